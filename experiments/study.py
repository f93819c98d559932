"""The tables and figures of docs/results.md, from finished sweeps: python experiments/study.py OUT_FOLDER SWEEP...

Each figure is a mean over seeds, with the half-width of its 95% t interval.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from joppo.evaluation import plots
from joppo.evaluation.folder import RunFolder
from joppo.files import read_json

Runs = dict[str, list[RunFolder]]
COLUMNS = {
    "srcc": "SRCC",
    "plcc": "PLCC",
    "mae": "MAE",
    "attribute_srcc": "Attribute SRCC",
    "attribute_partial_srcc": "Partial SRCC",
    "halo": "Halo",
    "edits/specificity": "Specificity",
    "ridge/mse": "Ridge MSE",
    "ridge/rmse": "RMSE",
    "ridge/r2": "R²",
    "ridge/cv_r2": "CV R²",
}
DRAWN = ("srcc", "mae", "attribute_srcc", "attribute_partial_srcc", "halo", "edits/specificity")
CURVES = ["within", "paper", "summed", "anchored"]
QUESTIONS = {
    "rewards": ["within", "group", "batch", "thurstone", "threshold", "supervised"],
    "settings": ["within", "gamma_1", "no_color", "uncalibrated", "paper"],
    "ours": ["within", "summed", "anchored", "edits", "para_cpu"],
    "scenes": ["scenes within", "scenes anchored", "scenes edits"],
}


def read_runs(sweeps: list[Path]) -> Runs:
    runs = defaultdict(list)
    for run in (run for sweep in sweeps for run in RunFolder.within(sweep) if run.metrics.exists()):
        variant = re.search(r"study-(\w+)", run.path.name)
        scenes = "scenes " * ("scenes" in read_json(run.config)["data"]["_target_"])
        runs[scenes + (variant[1] if variant else run.path.name.partition("+")[0])].append(run)
    return runs


def figures(runs: list[RunFolder], key: str) -> np.ndarray:
    """In the order of the seeds."""
    return np.array([read_json(run.metrics).get(f"test/{key}") for run in runs], float)


def cell(values: np.ndarray, interval: bool = True) -> str:
    half = f"±{stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.3f}" if interval and len(values) > 1 else ""
    return "" if np.isnan(values).any() else re.sub(r"(?<!\d)0\.", ".", f"{values.mean():.3f}{half}")


def table(runs: Runs) -> str:
    """Runs with one seed share their stage 1 and their batches, so the gain over the first row is paired by seed."""
    first = figures(next(iter(runs.values())), "srcc")
    rows = [["", "SRCC gain", *COLUMNS.values()], ["---"] * (2 + len(COLUMNS))]
    for index, (name, own) in enumerate(runs.items()):
        gain = cell(figures(own, "srcc") - first) if index and len(own) == len(first) else ""
        rows.append([f"`{name}`", gain, *(cell(figures(own, key), key in DRAWN) for key in COLUMNS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def dots(runs: Runs) -> Figure:
    """A dot for each seed."""
    figure, axes = plots.panels(len(DRAWN), len(DRAWN), (1.9, 0.9 + 0.26 * len(runs)))
    for panel, key in zip(axes, DRAWN, strict=True):
        for row, own in enumerate(runs.values()):
            panel.plot(figures(own, key), [row] * len(own), "o", color=plots.BLUE, alpha=0.6, markersize=5)
        if key == "halo":
            rated = figures(next(iter(runs.values())), "halo_rated")[0]
            panel.axvline(rated, color="grey", linestyle="--", linewidth=1)
        panel.set_yticks(range(len(runs)), list(runs) if panel is axes[0] else [])
        panel.set(title=COLUMNS[key], ylim=(len(runs) - 0.5, -0.5))
        panel.locator_params("x", nbins=2)
        panel.grid(alpha=0.2)
    return figure


def by_rollouts(runs: Runs) -> Figure:
    figure, (panel,) = plots.panels(1, 1, (6.4, 3.2))
    for name, own in runs.items():
        settings = read_json(own[0].config)["rl"]
        curves = np.array(
            [[(row["step"], row["val/srcc"]) for row in run.read_history() if "val/srcc" in row] for run in own], float
        )
        rollouts, values = curves[0, 1:, 0] * settings["batch_size"] * settings["group"], curves[:, 1:, 1]
        panel.plot(rollouts, values.mean(0), "o-", markersize=4, label=name)
        panel.fill_between(rollouts, values.min(0), values.max(0), alpha=0.15)
        print(
            name,
            *(f"{count:,.0f}: {value:.3f}" for count, value in zip(rollouts, values.mean(0), strict=True)),
            sep=" | ",
        )
    panel.set(xlabel="Rollouts", ylabel="Validation SRCC", title="Mean and range of the seeds")
    panel.legend(frameon=False)
    panel.grid(alpha=0.2)
    return figure


if __name__ == "__main__":
    out, found = Path(sys.argv[1]), read_runs(list(map(Path, sys.argv[2:])))
    for question, names in QUESTIONS.items():
        if chosen := {name: found[name] for name in names if name in found}:
            print(f"\n{question}\n\n{table(chosen)}\n")
            dots(chosen).savefig(out / f"study_{question}.png", dpi=90)
    if compared := {name: found[name] for name in CURVES if name in found}:
        by_rollouts(compared).savefig(out / "study_rollouts.png", dpi=90)
