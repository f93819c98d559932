"""A run's settings and data, built and checked before any model is downloaded. The quickest checks come first."""

import copy
import difflib
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from joppo.card import FAMILIES, WEIGHTS, Card, find_judge
from joppo.data.answers import read_answers
from joppo.data.splits import Splits, fingerprint
from joppo.errors import InputError, check_range
from joppo.evaluation.folder import decisive
from joppo.parts import Part
from joppo.tasks.scoring import ATTRIBUTES
from joppo.training import settings as kinds

if TYPE_CHECKING:
    from joppo.rewards import Reward

Node = dict[str, Any]
PARTS = (
    *("seed", "datasets", "judge", "data", "task", "mix", "reward", "model"),
    *("sft", "rl", "trainer", "checkpoint", "cache", "logger"),
)
STAGE1_DATA = ("teacher", "synthesis")  # settings of the commands that make it, which a run does not keep
MODEL_PARTS = ("billions", "precision", "backbone", "adapter", "chunking")


def build(node: Node, **more: Any) -> Any:
    try:
        return instantiate(node, _convert_="all", _partial_=True)(**more)
    except InstantiationException as error:
        raise InputError(str(error)) from error


def check_keys(name: str, node: Node, known: Collection[str] | None = None) -> None:
    """Refuse keys that are not `known` or, by default, arguments of the node's `_target_`."""
    arguments = {} if known else dict(inspect.signature(get_object(node["_target_"])).parameters)
    if any(one.kind is one.VAR_KEYWORD for one in arguments.values()):  # it passes the rest to its base class
        arguments |= inspect.signature(get_object(node["_target_"]).__base__).parameters
    known = known or ["_target_", *arguments]
    for key, value in node.items():
        if key in arguments and arguments[key].annotation is bool and not isinstance(value, bool):
            raise InputError(f"{name}{key} is {value!r}: set it to true or false.")
        if key not in known:
            raise unknown_setting(f"{name}{key}", [f"{name}{other}" for other in node if other in known])


def unknown_setting(key: str, settings: Collection[str]) -> InputError:
    usable = [name for name in settings if not name.endswith("_target_")]
    near = difflib.get_close_matches(key, usable, n=3, cutoff=0.75)
    part = [name for name in usable if name.rpartition(".")[0] == key.rpartition(".")[0]]
    advice = f"Did you mean {' or '.join(near)}?" if near else f"There are: {', '.join(part or PARTS)}."
    return InputError(f"There is no setting {key} in this run. {advice}")


@dataclass(frozen=True)
class Plan:
    config: Node  # as resolved, with fingerprints of the labels
    parts: list[Part]  # the main task first
    judge: Path | None  # to start from
    earlier_data: dict[str, str]  # what that judge was trained on, with the terms
    sft: kinds.SFTSettings
    rl: kinds.RLSettings
    trainer: kinds.TrainerSettings
    checkpoint: kinds.CheckpointSettings
    logger: kinds.LoggerSettings

    @classmethod
    def of(cls, config: Node, typed: Collection[str] = ()) -> "Plan":
        """`typed` has the keys that the user set, which a judge's own settings do not replace."""
        check_keys("", config, (*PARTS, *STAGE1_DATA))
        check_keys("model.", config["model"], MODEL_PARTS)
        check_range("seed", config["seed"], 0, 2**32 - 1, whole=True)
        settings = {name: checked(config, name) for name in ("sft", "rl", "trainer", "checkpoint", "logger")}
        config, labels = {key: value for key, value in config.items() if key in PARTS}, {}
        judge = find_judge(str(config["judge"])) if config["judge"] else None
        card = Card.read(judge) if judge else None
        if card:
            config, labels["judge"] = _with_judge(config, card, typed), card.files[WEIGHTS][:16]
        sft, rl = settings["sft"], settings["rl"]
        parts = read_parts(
            config, trains=not card or bool(settings["trainer"].max_steps != 0 or sft.file or sft.labels)
        )
        trained = [part for part in parts if part.weight]
        check_range("rl.batch_size, for this many tasks,", rl.batch_size, 2 * len(trained), whole=True)
        if rl.free and not all(part.task.form.writable for part in trained):
            raise InputError("rl.free=true needs a model that writes, with task.style=reasoned or scores.")
        if rl.summed and any(part.task.form.writable for part in trained):
            raise InputError("rl.summed=true needs task.style=levels. Set one or the other.")
        if sft.file:
            parts = _with_answers(parts, Path(sft.file).expanduser())
        labels["data"] = fingerprint(*(photos for part in parts for photos in part.used.values()))
        labels["sft.file"] = fingerprint(*(part.answers for part in parts))
        parts = _with_rewards(parts, config["reward"])
        return cls(config | {"fingerprint of": labels}, parts, judge, card.about["data"] if card else {}, **settings)

    def check_room(self) -> None:
        """Refuse a model that this machine cannot hold."""
        from joppo.policy.hardware import Placement, best_device

        model = self.config["model"]
        check_range("model.billions", model["billions"], 0)
        Placement(best_device(self.trainer.accelerator), model["precision"]).check_room(model["billions"])

    def check_model(self) -> None:
        """Last, because naming a backbone imports transformers."""
        for name in ("chunking", "adapter", "backbone"):
            check_keys(f"model.{name}.", self.config["model"][name])
        build(self.config["model"]["chunking"])
        check_range("model.adapter.rank", self.config["model"]["adapter"]["rank"], 1, whole=True)
        check_range("model.adapter.alpha", self.config["model"]["adapter"]["alpha"], 0, above=True)
        checked(self.config, "cache")

    @property
    def stage1_key(self) -> str:
        """Equal for runs whose stage 1 is the same."""
        matters = ("seed", "model.", "task.", "mix.", "sft.", "fingerprint", "trainer.gradient_clip_val")
        chosen = {key: value for key, value in decisive(self.config).items() if key.startswith(matters)}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]


def looks_cache(config: Node) -> Path | None:
    return Path(config["cache"]["folder"]).expanduser() / "looks" if config["cache"]["gigabytes"] else None


def checked(config: Node, name: str, within: str = "") -> Any:
    check_keys(f"{within}{name}.", config[name])
    return build(config[name])


def _nodes(config: Node) -> dict[str, Node]:
    """Each part's task and data, by the start of their keys."""
    return {"": config, **{f"mix.{name}.": node for name, node in config["mix"].items()}}


def read_parts(config: Node, trains: bool = True) -> list[Part]:
    parts: list[Part] = []
    nodes = _nodes(config)
    tasks = {start: checked(node, "task", start) for start, node in nodes.items()}
    for start, node in nodes.items():
        name, weight = start[4:-1], node.get("weight", 1)
        if name:
            check_keys(start, node, ("task", "data", "weight"))
            check_range(f"{start}weight", 1 if weight is None else weight, 0)
            if not re.fullmatch(r"[a-z]\w*", name) or name in (*tasks[""].attributes, "ridge", "slope"):
                raise InputError(f"mix.{name} needs another name: a lower_case word that no metric or attribute has.")
        check_keys(f"{start}data.", node["data"])
        try:
            splits = _splits(json.dumps(node["data"]), tuple(tasks[start].attributes))
        except InputError as error:
            raise InputError(re.sub(r"(?<![\w/.])data\.(?=\w{4})", f"{start}data.", str(error))) from error
        if weight is None:  # as if the data sets were shuffled together
            weight = len(splits.train) / max(1, len(parts[0].splits.train))
        parts.append(Part(name, tasks[start], splits, weight * trains))
        parts[-1].check()
    return parts


@lru_cache(8)  # a sweep's jobs mostly share their data
def _splits(node: str, attributes: tuple[str, ...]) -> Splits:
    return build(json.loads(node), attributes=attributes)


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
    for start, node in _nodes(config).items():
        known = card.tasks.get(get_object(node["task"]["_target_"]).kind, style)
        if any(key.startswith(f"{start}task.") for key in typed):  # its question would describe another form
            known = {key: value for key, value in known.items() if key != "question"}
        node["task"] |= adopt(f"{start}task.", node["task"], known)
    return config


def _with_answers(parts: list[Part], file: Path) -> list[Part]:
    """The lines of each kind of task go to the first part of that kind."""
    if not file.exists():
        raise InputError(f"sft.file is {file}, which does not exist. `joppo teach` with the same settings writes it.")
    first: dict[str, Part] = {}
    for part in parts:
        first.setdefault(part.task.kind, part)
    found = read_answers(file, {kind: part.task.read_target for kind, part in first.items()})
    for kind in found.keys() - first.keys():
        print(f"{file}: {len(found[kind]):,} lines are left out, as this run has no task `{kind}`.", file=sys.stderr)
    return [
        replace(part, answers=found.get(part.task.kind, [])) if first[part.task.kind] is part else part
        for part in parts
    ]


def _with_rewards(parts: list[Part], reward: Node) -> list[Part]:
    """The reward's weights are set by name. An attribute that is not named has 1."""
    check_keys("reward.", reward)
    weights, known = reward.get("weights"), [name for part in parts for name in part.task.attributes]
    for name, weight in weights.items() if isinstance(weights, dict) else ():
        check_range(f"reward.weights.{name}", weight, 0, 1)
        if name not in known and (weight != 1 or name not in ATTRIBUTES):
            raise unknown_setting(f"reward.weights.{name}", [f"reward.weights.{one}" for one in known])

    def built(attributes: Collection[str]) -> "Reward":
        listed = {"weights": [weights.get(name, 1.0) for name in attributes]} if isinstance(weights, dict) else {}
        return build(reward | listed)

    return [replace(part, reward=built(part.task.attributes)) if part.task.names else part for part in parts]
