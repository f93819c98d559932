"""A run's settings and data, built and checked before any model is downloaded. The quickest checks come first."""

import copy
import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.utils import get_object

from joppo.building import MODEL_PARTS, PARTS, STAGE1_DATA, Node, build, check_keys, checked
from joppo.card import FAMILIES, WEIGHTS, Card, find_judge
from joppo.data.splits import Splits, fingerprint
from joppo.errors import InputError, check_range
from joppo.evaluation.folder import decisive
from joppo.migration import MARK
from joppo.mix import nodes_of, read_parts, with_answers, with_rewards
from joppo.origin import origin_of
from joppo.parts import Part
from joppo.training import settings as kinds

if TYPE_CHECKING:
    import torch

    from joppo.teaching.observer import Observer

CPU_BILLIONS = 1  # of weights. A larger model runs on a CPU only if that is asked for


@dataclass(frozen=True)
class Plan:
    config: Node  # as resolved, with fingerprints of the labels
    origin: Node  # the code and the photos
    parts: list[Part]  # the main task first
    judge: Path | None  # to start from
    earlier_data: dict[str, str]  # what that judge was trained on, with the terms
    sft: kinds.SFTSettings
    rl: kinds.RLSettings
    reasons: kinds.ReasonsSettings
    trainer: kinds.TrainerSettings
    checkpoint: kinds.CheckpointSettings
    logger: kinds.LoggerSettings

    @classmethod
    def of(cls, config: Node, typed: Collection[str] = (), read: dict[str, Splits] | None = None) -> "Plan":
        """`typed` has the keys that the user set, which a judge's own settings do not replace."""
        check_keys("", config, (*PARTS, *STAGE1_DATA, MARK))
        check_keys("model.", config["model"], MODEL_PARTS)
        check_range("seed", config["seed"], 0, 2**32 - 1, whole=True)
        settings = {name: checked(config, name) for name in ("sft", "rl", "reasons", "trainer", "checkpoint", "logger")}
        config, labels = {key: value for key, value in config.items() if key not in STAGE1_DATA}, {}
        judge = find_judge(str(config["judge"])) if config["judge"] else None
        card = Card.read(judge) if judge else None
        sft, rl = settings["sft"], settings["rl"]
        trains = bool(settings["trainer"].max_steps != 0 or sft.file or sft.labels or sft.warm_steps and not card)
        if card:
            if trains and config["model"]["backbone"]["_target_"] != FAMILIES + card.family:
                presets = f"model={card.family.partition('.')[0]}"
                raise InputError(f"To train this judge further, choose the preset that it was trained with: {presets}…")
            config, labels["judge"] = _with_judge(config, card, typed), card.files[WEIGHTS][:16]
            rl = settings["rl"] = checked(config, "rl")
        parts = read_parts(config, trains, read)
        trained = [part for part in parts if part.weight]
        check_range("rl.batch_size, for this many tasks,", rl.batch_size, 2 * len(trained), whole=True)
        if rl.free and not all(part.task.form.writable for part in trained):
            raise InputError("rl.free=true needs task.style=reasoned or scores.")
        if rl.summed and any(part.task.form.writable for part in trained):
            raise InputError("rl.summed=true needs task.style=levels. Set one or the other.")
        if sft.file:
            parts = with_answers(parts, Path(sft.file).expanduser())
        labels["data"] = fingerprint(*(photos for part in parts for photos in part.used.values()))
        labels["sft.file"] = fingerprint(*(part.answers for part in parts))
        parts = with_rewards(parts, config["reward"])
        earlier = card.about["data"] if card else {}
        return cls(config | {"fingerprint of": labels}, origin_of(parts, config), parts, judge, earlier, **settings)

    def check_room(self) -> None:
        """Refuse a model that this machine cannot hold."""
        from joppo.policy.hardware import Placement, best_device

        model = self.config["model"]
        check_range("model.billions", model["billions"], 0)
        placement = Placement(best_device(self.trainer.accelerator), model["precision"])
        placement.check_room(model["billions"], training=any(part.weight for part in self.parts))
        if (self.trainer.accelerator, placement.device.type) == ("auto", "cpu") and model["billions"] > CPU_BILLIONS:
            raise InputError(
                f"torch finds no GPU that it can use, and a model of {model['billions']:g} billion weights would take "
                "days on a CPU. If there is a GPU, its driver may be too old for this torch: compare nvidia-smi with "
                "torch.version.cuda. Or choose model=small, or set trainer.accelerator=cpu."
            )

    def check_model(self) -> None:
        """Last, because naming a backbone imports transformers."""
        if self.judge:
            from joppo.judge import backbone_class

            backbone_class(Card.read(self.judge).family)
        for name in ("chunking", "adapter", "backbone"):
            check_keys(f"model.{name}.", self.config["model"][name])
        build(self.config["model"]["chunking"])
        check_range("model.adapter.rank", self.config["model"]["adapter"]["rank"], 1, whole=True)
        check_range("model.adapter.alpha", self.config["model"]["adapter"]["alpha"], 0, above=True)
        check_keys("observer.", self.config["observer"])
        checked(self.config, "cache")

    @property
    def stage1_key(self) -> str:
        """Equal for runs whose stage 1 is the same."""
        matters = (
            "seed",
            "model.",
            "task.",
            "mix.",
            "sft.",
            "observer.",
            "data.keep_groups",
            "reasons.train_size",
            "fingerprint",
            "trainer.gradient_clip_val",
        )
        chosen = {key: value for key, value in decisive(self.config).items() if key.startswith(matters)}
        chosen |= {key: self.origin[key] for key in ("photos", "tasks")}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]


def looks_cache(config: Node) -> Path | None:
    return Path(config["cache"]["folder"]).expanduser() / "looks" if config["cache"]["gigabytes"] else None


def observer_of(config: Node, device: "torch.device | None" = None) -> "Observer":
    """Its tower has the number format of the policy's, so that `small` and it share their features."""
    from joppo.policy.hardware import Placement, best_device

    placement = Placement(device or best_device(config["trainer"]["accelerator"]), config["model"]["precision"])
    return build(config["observer"], placement=placement, cache=build(config["cache"]))


def _with_judge(config: Node, card: Card, typed: Collection[str]) -> Node:
    """A judge brings its model, and the settings of the tasks that it knows."""
    config = copy.deepcopy(config)

    def adopt(start: str, node: Node, settings: Node) -> Node:
        return settings | {key: value for key, value in node.items() if start + key in typed}

    model = config["model"]
    model |= adopt("model.", model, {"billions": card.billions, "precision": card.precision})
    model["backbone"] = adopt(
        "model.backbone.", model["backbone"], card.backbone | {"_target_": FAMILIES + card.family}
    )
    model["adapter"] |= adopt("model.adapter.", model["adapter"], card.adapter)
    style = {key: next(iter(card.tasks.values()))[key] for key in ("style", "reason_tokens")}
    for start, node in nodes_of(config).items():
        known = card.tasks.get(get_object(node["task"]["_target_"]).kind, style)
        if any(key.startswith(f"{start}task.") for key in typed):  # its question would describe another form
            known = {key: value for key, value in known.items() if key != "question"}
        node["task"] |= adopt(f"{start}task.", node["task"], known)
    if config["task"]["style"] != "levels" and config["rl"]["summed"]:  # the preset is for a judge that does not write
        config["rl"] |= adopt("rl.", config["rl"], {"summed": False, "group": 4, "kl": 0.04, "lr": 3e-4})
    return config
