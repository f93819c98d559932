"""A trained model, for people to use. It needs neither Hydra, Lightning nor W&B."""

import importlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from joppo.data.photos import Photo
from joppo.data.splits import Scale
from joppo.errors import InputError
from joppo.files import atomically, read_json, write_json
from joppo.policy.adapter import WEIGHTS_FILE, Adapter
from joppo.policy.backbones.base import Backbone
from joppo.policy.hardware import Placement, best_device
from joppo.policy.policy import Policy
from joppo.policy.verdict import Verdict
from joppo.tasks.scoring import Scoring

FORMAT = 1
CARD = "judge.json"
FAMILIES = "joppo.policy.backbones."
DECODING = "each score is its expected value, given the greedy answer so far"


class Judge:
    def __init__(self, policy: Policy, scale: Scale) -> None:
        self.policy, self.scale = policy, scale

    @property
    def names(self) -> list[str]:
        """The attributes, then `overall`."""
        return self.policy.task.names

    def score(self, photos: Iterable[str | os.PathLike[str]]) -> list[Verdict]:
        """A verdict for each photo, in order, on the scale of the ratings that the judge was trained on."""
        return list(self.stream([photos] if isinstance(photos, str | os.PathLike) else photos))

    def stream(self, photos: Iterable[str | os.PathLike[str]]) -> Iterator[Verdict]:
        """`score`, a verdict at a time."""
        named = (Photo(os.fspath(photo), Path(photo)) for photo in photos)
        return (verdict.on(self.scale) for verdict in self.policy.score(named))

    def save(self, folder: Path) -> None:
        backbone, task = self.policy.backbone, self.policy.task
        family = f"{type(backbone).__module__}.{type(backbone).__name__}".removeprefix(FAMILIES)
        card = {
            "format": FORMAT,
            "family": family,
            "backbone": backbone.settings,
            "precision": backbone.placement.precision,
            "adapter": self.policy.adapter.settings,
            "task": {key: getattr(task, key) for key in ("attributes", "style", "reason_tokens", "question")},
            "scale": [self.scale.low, self.scale.high],
            "decoding": DECODING,
        }
        with atomically(folder) as draft:
            write_json(draft / CARD, card)
            self.policy.adapter.save(draft)
            if (folder / CARD).exists():
                shutil.rmtree(folder)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | None = None, precision: str | None = None) -> "Judge":
        """Open a judge's folder, or the run folder that holds it. The base model is downloaded if need be."""
        folder = Path(path).expanduser()
        folder = folder / "judge" if (folder / "judge" / CARD).exists() else folder
        card = read_json(folder / CARD)
        try:
            if card["format"] != FORMAT:
                raise InputError(f"{folder} has format {card['format']}, which a newer joppo wrote. Upgrade joppo.")
            weights = safetensors.torch.load_file(folder / WEIGHTS_FILE)
            task, scale, family = Scoring(**card["task"]), Scale.of(card["scale"]), _family(card["family"])
            placement = Placement(torch.device(device) if device else best_device(), precision or card["precision"])
            settings, adapter_settings = dict(card["backbone"]), dict(card["adapter"])
        except (KeyError, TypeError, OSError, safetensors.SafetensorError) as error:
            raise InputError(f"{folder} is an incomplete or damaged judge: {error!r}. Copy it again.") from error
        with torch.random.fork_rng(devices=[]):  # making an adapter draws from the caller's generator
            backbone = family(placement=placement, **settings)
            adapter = Adapter(backbone, **adapter_settings)
        adapter.load(weights)
        return cls(Policy(backbone, adapter, task), scale)


def _family(name: str) -> Any:
    """One of joppo's own backbones: a stranger's judge can name no other code."""
    if match := re.fullmatch(r"([a-z]\w*)\.(\w+)", name):
        try:
            family = getattr(importlib.import_module(FAMILIES + match[1]), match[2])
            if isinstance(family, type) and issubclass(family, Backbone):
                return family
        except (ImportError, AttributeError):
            pass
    raise InputError(f"This judge is for the model family {name!r}, which this joppo does not have. Upgrade joppo.")
