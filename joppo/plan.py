"""A run's settings and data, built and checked before any model is downloaded. The quickest checks come first."""

import difflib
import hashlib
import inspect
import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from joppo.data.answers import read_answers
from joppo.data.photos import Photo
from joppo.data.splits import Splits, fingerprint, without_twins
from joppo.errors import InputError, check_range
from joppo.evaluation.folder import decisive
from joppo.tasks.scoring import ATTRIBUTES, Scoring
from joppo.training import settings as checked

if TYPE_CHECKING:
    from joppo.rewards import Reward

Node = dict[str, Any]
PARTS = ("seed", "data", "task", "reward", "model", "sft", "rl", "trainer", "checkpoint", "cache", "logger")
MODEL_PARTS = ("billions", "precision", "backbone", "adapter", "chunking")


def build(node: Node, **more: Any) -> Any:
    try:
        return instantiate(node, _convert_="all", _partial_=True)(**more)
    except InstantiationException as error:
        raise InputError(str(error)) from error


def check_keys(name: str, node: Node, known: Collection[str] | None = None) -> None:
    """Refuse keys that are not `known` or, by default, arguments of the node's `_target_`."""
    arguments = {} if known else dict(inspect.signature(get_object(node["_target_"])).parameters)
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
    task: Scoring
    splits: Splits
    answers: list[Photo]  # stage 1's file, if there is one
    reward: "Reward"
    sft: checked.SFTSettings
    rl: checked.RLSettings
    trainer: checked.TrainerSettings
    checkpoint: checked.CheckpointSettings
    logger: checked.LoggerSettings

    @classmethod
    def of(cls, config: Node) -> "Plan":
        check_keys("", config, PARTS)
        check_keys("model.", config["model"], MODEL_PARTS)
        check_range("seed", config["seed"], 0, 2**32 - 1, whole=True)
        parts = {name: _checked(config, name) for name in ("task", "sft", "rl", "trainer", "checkpoint", "logger")}
        task, file = parts["task"], parts["sft"].file
        if parts["rl"].free and not task.form.writable:
            raise InputError("rl.free=true needs a model that writes, with task.style=reasoned or scores.")
        check_keys("data.", config["data"])
        splits = _splits(json.dumps(config["data"]), tuple(task.attributes))
        answers = _answers(file, task, splits) if file else []
        labels = {"data": fingerprint(splits.train, splits.val, splits.test), "sft.file": fingerprint(answers)}
        reward = _checked({"reward": _listed_weights(config["reward"], task)}, "reward")
        return cls(config | {"fingerprint of": labels}, splits=splits, answers=answers, reward=reward, **parts)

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
        _checked(self.config, "cache")

    @property
    def stage1_key(self) -> str:
        """Equal for runs whose stage 1 is the same."""
        matters = ("seed", "model.", "task.", "sft.", "fingerprint", "trainer.gradient_clip_val")
        chosen = {key: value for key, value in decisive(self.config).items() if key.startswith(matters)}
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]


def _checked(config: Node, name: str) -> Any:
    check_keys(f"{name}.", config[name])
    return build(config[name])


@lru_cache(1)  # a sweep's jobs mostly share their data
def _splits(node: str, attributes: tuple[str, ...]) -> Splits:
    return build(json.loads(node), attributes=attributes)


def _answers(file: str, task: Scoring, splits: Splits) -> list[Photo]:
    answers, _ = without_twins(read_answers(Path(file).expanduser(), task.read_target), splits.val + splits.test)
    if not answers:
        raise InputError(f"Every photo in {file} is a validation or test photo. Give stage 1 other photos.")
    return answers


def _listed_weights(reward: Node, task: Scoring) -> Node:
    """The reward's weights, which are set by name, in the attributes' order. An attribute not named has 1."""
    if not isinstance(weights := reward.get("weights"), dict):
        return reward
    for name, weight in weights.items():
        check_range(f"reward.weights.{name}", weight, 0, 1)
        if name not in task.attributes and (weight != 1 or name not in ATTRIBUTES):
            raise unknown_setting(f"reward.weights.{name}", [f"reward.weights.{one}" for one in task.attributes])
    return reward | {"weights": [weights.get(name, 1.0) for name in task.attributes]}
