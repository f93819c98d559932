"""A run's settings and data, built and checked before any model is downloaded. The quickest checks come first."""

import copy
import hashlib
import inspect
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.utils import get_object

from joppo.config.building import MODEL_PARTS, PARTS, STAGE1_DATA, Node, build, check_keys, checked, naming
from joppo.config.mix import nodes_of, read_tasks, with_answers, with_rewards
from joppo.config.origin import origin_of
from joppo.data.splits import Splits, fingerprint
from joppo.errors import InputError, check_range
from joppo.evaluation.folder import decisive
from joppo.inference.card import FAMILIES, WEIGHTS, Card, find_judge
from joppo.migration import MARK
from joppo.tasks.task_data import TaskData
from joppo.training import settings as kinds

CPU_BILLIONS = 1  # billions of weights. A larger model runs on a CPU only if that is asked for


@dataclass(frozen=True)
class Plan:
    config: Node  # as resolved, with fingerprints of the labels
    origin: Node  # the code and the photos
    tasks: list[TaskData]  # the main task first
    judge: Path | None  # to start from
    earlier_data: dict[str, str]  # what that judge was trained on, with the terms of use
    sft: kinds.SFTSettings
    rl: kinds.RLSettings
    reasons: kinds.ReasonsSettings
    trainer: kinds.TrainerSettings
    checkpoint: kinds.CheckpointSettings
    rollouts: kinds.RolloutSettings

    @classmethod
    def of(cls, config: Node, typed: Collection[str] = (), read: dict[str, Splits] | None = None) -> "Plan":
        """`typed` has the keys that the user set, which a judge's own settings do not replace."""
        check_keys("", config, (*PARTS, *STAGE1_DATA, MARK))
        check_keys("model.", config["model"], MODEL_PARTS)
        check_range("seed", config["seed"], 0, 2**32 - 1, whole=True)
        settings = {name: checked(config, name) for name in ("sft", "rl", "reasons", "checkpoint", "rollouts")}
        settings["trainer"] = kinds.TrainerSettings.of(config["trainer"])
        if (mode := config["logger"].get("mode", "auto")) not in ("auto", "offline", "disabled"):
            raise InputError(f"logger.mode is {mode!r}: choose auto, offline or disabled.")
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
        tasks = read_tasks(config, trains, read)
        trained = [data for data in tasks if data.weight]
        check_range("rl.batch_size, for this many tasks,", rl.batch_size, 2 * len(trained), whole=True)
        if rl.free and not all(data.task.form.writable for data in trained):
            raise InputError("rl.free=true needs task.style=reasoned or scores.")
        if rl.summed and any(data.task.form.writable for data in trained):
            raise InputError("rl.summed=true needs task.style=levels. Set one or the other.")
        if sft.file:
            tasks = with_answers(tasks, Path(sft.file).expanduser())
        labels["data"] = fingerprint(*(photos for data in tasks for photos in data.used.values()))
        labels["sft.file"] = fingerprint(*(data.answers for data in tasks))
        tasks = with_rewards(tasks, config["reward"])
        check_keys("garbage.", config["garbage"])
        if tasks[0].weight and tasks[0].task.names:
            tasks[0] = replace(tasks[0], garbage=build(config["garbage"], photos=len(tasks[0].splits.train)))
        earlier = card.about["data"] if card else {}
        return cls(config | {"fingerprint of": labels}, origin_of(tasks, config), tasks, judge, earlier, **settings)

    def check_room(self) -> None:
        """Refuse a model that this machine cannot hold."""
        from joppo.policy.hardware import Placement, best_device

        model = self.config["model"]
        check_range("model.billions", model["billions"], 0)
        placement = Placement(best_device(self.trainer.accelerator), model["precision"])
        placement.check_room(model["billions"], training=any(data.weight for data in self.tasks))
        if (self.trainer.accelerator, placement.device.type) == ("auto", "cpu") and model["billions"] > CPU_BILLIONS:
            raise InputError(
                f"torch finds no GPU that it can use, and a model of {model['billions']:g} billion weights would take "
                "days on a CPU. If there is a GPU, its driver may be too old for this torch: compare nvidia-smi with "
                "torch.version.cuda. Or choose model=small, or set trainer.accelerator=cpu."
            )

    def check_model(self) -> None:
        """Last, because naming a backbone imports transformers."""
        if self.judge:
            from joppo.inference.judge import backbone_class

            backbone_class(Card.read(self.judge).family)
        for name in ("chunking", "adapter", "backbone"):
            check_keys(f"model.{name}.", self.config["model"][name])
        build(self.config["model"]["chunking"])
        check_range("model.adapter.rank", self.config["model"]["adapter"]["rank"], 1, whole=True)
        check_range("model.adapter.alpha", self.config["model"]["adapter"]["alpha"], 0, above=True)
        check_keys("observer.", self.config["observer"])
        checked(self.config, "cache")

    def check_trainer(self) -> None:
        """Make a Trainer, an optimizer and a schedule once, so that a bad setting fails before the long work."""
        import torch
        from pytorch_lightning import Trainer

        from joppo.training.schedules import schedule
        from joppo.training.trainer import make_trainer

        check_keys("trainer.", self.config["trainer"], [*inspect.signature(Trainer).parameters, "merit_margin"])
        check_keys("logger.", {key: value for key, value in self.config["logger"].items() if key != "photos"})
        for name in ("optimizer", "scheduler"):
            check_keys(f"{name}.", self.config[name])
        # LoRA trains only matrices, and some optimizers take nothing else. `small` trains vectors too.
        shape = (1,) if "vocabulary" in self.config["model"]["backbone"] else (1, 1)
        with naming("optimizer"):
            optimizer = build(self.config["optimizer"], params=[torch.zeros(shape, requires_grad=True)], lr=1e-3)
        with naming("scheduler"):
            schedule(build(self.config["scheduler"], _partial_=True), optimizer, 1, 0)
        with naming("trainer"):
            make_trainer(**self.trainer.arguments, accelerator="cpu", logger=False, callbacks=self.callbacks())

    def callbacks(self) -> list[Any]:
        """The user's own."""
        found = []
        for name, node in self.config["callbacks"].items():
            check_keys(f"callbacks.{name}.", node)
            with naming(f"callbacks.{name}"):
                found.append(build(node))
        return found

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
            "optimizer.",
            "scheduler.",
            "data.keep_groups",
            "reasons.train_size",
            "fingerprint",
            "trainer.gradient_clip_val",
        )
        chosen = {key: value for key, value in decisive(self.config).items() if key.startswith(matters)}
        chosen |= {key: self.origin[key] for key in ("photos", "tasks")}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]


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
