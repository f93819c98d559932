"""The W&B dashboard, as code."""

from collections.abc import Sequence

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

HEALTH = ("reward", "reward_std", "kl", "entropy", "flat_groups", "grad_norm", "clipped", "parse_failures", "tokens")


def _section(name: str, panels: list) -> ws.Section:
    return ws.Section(name=name, panels=panels, is_open=True)


def _lines(keys: Sequence[str], x: str = "step") -> list[wr.LinePlot]:
    return [wr.LinePlot(title=key, x=x, y=[key]) for key in keys]


def dashboard(entity: str, project: str, attributes: Sequence[str]) -> ws.Workspace:
    swept = ["reward.gamma", *(f"reward.weights.{name}" for name in attributes)]
    axes = [
        *(wr.ParallelCoordinatesPlotColumn(wr.Config(key), log=key == "reward.gamma") for key in swept),
        wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric("best/srcc")),
    ]
    each = [key.format(name) for key in ("train/slope/{}", "val/{}/srcc") for name in attributes]
    sections = [
        _section("Sweep", [wr.ParallelCoordinatesPlot(title="Validation SRCC by γ and the weights", columns=axes)]),
        _section("Validation", _lines(["val/srcc", "val/plcc", "val/mae", "val/std"])),
        _section("Training health", _lines([f"train/{key}" for key in HEALTH]) + _lines(["sft/loss"], "sft/step")),
        _section("Reasons", _lines(["train/reasons", "val/reasons/named", "val/reasons/false_alarms"])),
        _section("Attributes", _lines(["val/halo", "val/attribute_partial_srcc", *each])),
    ]
    return ws.Workspace(entity=entity, project=project, name="joppo", sections=sections)
