"""What both stages share: one batch is one optimizer step, and a checkpoint holds no base weights."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pytorch_lightning as pl
import torch

from joppo.data.batches import batches, portions
from joppo.data.photos import Photo
from joppo.errors import InputError
from joppo.policy.policy import Policy
from joppo.policy.vision import View, Vision
from joppo.rewards import Reward
from joppo.training.checkpoints import Checkpoint
from joppo.training.ranks import Ranks
from joppo.training.settings import Schedule

log = logging.getLogger(__name__)

MOST_LOST_STEPS = 10  # in a row


@dataclass(frozen=True)
class Lesson:
    """One task on one data set. All of a stage's lessons share a model, and each has a part of every batch."""

    policy: Policy
    photos: Sequence[Photo]
    reward: Reward | None = None  # of scores; without one they earn nothing
    weight: float = 1.0
    prefix: str = ""  # of its logged keys
    observe: Callable[[Sequence[View], Vision], list[View]] | None = None  # adds the built-in teacher's observations
    reasons: float = 0.0  # the weight of the reward for true reasons, which needs those


Readable = tuple[list[View], list[list[int]]]  # photos, and a seed for each


class Stage(pl.LightningModule):
    """The policy is a plain attribute, so Lightning neither moves, wraps nor saves the base model.

    Nothing draws on a global random state. A step's photos and rollouts follow from the seed and the step's
    number, so that number is all that a checkpoint needs for the data position and the randomness.
    """

    title: str
    counter: str  # the logged key that counts this stage's steps
    number: int
    fewest = 1  # photos of each lesson in a step

    def __init__(
        self,
        lessons: Sequence[Lesson],
        schedule: Schedule,
        steps: int,
        seed: int,
        ranks: Ranks,
        max_norm: float,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.lessons, self.policy, self.schedule, self.steps = lessons, lessons[0].policy, schedule, steps
        sizes = portions(schedule.batch_size, [lesson.weight for lesson in lessons], self.fewest)
        self.sizes = [min(size, len(lesson.photos)) for size, lesson in zip(sizes, lessons, strict=True)]
        self.seed, self.ranks, self.max_norm = seed, ranks, max_norm
        self.taken = self.lost_steps = 0
        self.base = self.policy.backbone.fingerprint()  # for each checkpoint
        groups: dict[str, list[torch.Tensor]] = {"lr": [], "whole_lr": []}  # by the setting that has their rate
        for name, value in self.policy.adapter.parameters.items():
            rate = "lr" if "lora_" in name else "guess_lr" if ".guess." in name else "whole_lr"
            groups.setdefault(rate, []).append(value)
        self.rates = [getattr(schedule, rate) for rate in groups]
        self.optimizer = torch.optim.AdamW([{"params": own} for own in groups.values()], weight_decay=0, fused=True)

    def train_dataloader(self) -> Iterator[list[Readable]]:
        """For each lesson, this rank's readable photos, with seeds that do not depend on the number of ranks."""
        first, seeds = self.taken, [[self.seed, self.number, index] for index in range(len(self.lessons))]
        drawn = (batches(one.photos, self.sizes[at], seeds[at], first) for at, one in enumerate(self.lessons))
        own = (list(chain(*map(self.ranks.share, batch))) for batch in zip(*drawn, strict=True))
        for step, views in enumerate(self.policy.vision.stream(own), first):
            remaining, batch = iter(views), []
            for lesson, size, seed in zip(self.lessons, self.sizes, seeds, strict=True):
                places = self.ranks.share(range(size))
                taken = list(islice(remaining, len(places)))
                taken = lesson.observe(taken, self.policy.vision) if lesson.observe else taken
                kept = [pair for pair in zip(taken, places, strict=True) if not pair[0].error]
                batch.append(([view for view, _ in kept], [[*seed, step, place] for _, place in kept]))
            yield batch

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def on_train_start(self) -> None:
        self.policy.backbone.text.train()

    def on_train_batch_start(self, *_: Any) -> None:
        self.policy.backbone.set_dropout(self.schedule.dropout, [self.seed, self.number, self.taken])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def descend(self, shares: Sequence[dict[str, torch.Tensor]]) -> dict[str, float]:
        """Take the step whose gradients have been accumulated. Returns the sums of all ranks' chunks' `shares`."""
        self.policy.backbone.set_dropout(0)
        parts = self.ranks.joined({name: value.item() for name, value in share.items()} for share in shares)
        totals = {name: sum(part[name] for part in parts) for name in (parts[0] if parts else ())}
        parameters = [*self.policy.adapter.parameters.values()]
        self.ranks.sum_gradients(parameters)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self.max_norm)
        if parts and norm.isfinite():
            self.lost_steps = 0
        else:
            self._lose_step("its gradient is not finite" if parts else "none of its photos is readable", bool(parts))
            self.optimizer.zero_grad()  # AdamW then changes nothing, but Lightning still counts the step
        rates = [rate * self.schedule.factor(self.steps, self.taken) for rate in self.rates]
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.taken += 1
        self.optimizers().step()  # type: ignore[union-attr]
        self.optimizer.zero_grad()
        return totals | {"grad_norm": norm.item(), "lr": rates[0]}

    def _lose_step(self, reason: str, diverged: bool) -> None:
        log.warning("%s, step %d changes nothing: %s.", self.title, self.taken + 1, reason)
        self.lost_steps += diverged
        if self.lost_steps >= MOST_LOST_STEPS:
            raise InputError(
                f"{self.title} has diverged: {MOST_LOST_STEPS} steps in a row had no finite gradient. "
                "Start again in a new folder with a lower sft.lr or rl.lr."
            )

    def weights(self) -> Checkpoint:
        return {
            "global_step": self.taken,
            "backbone": self.policy.backbone.settings,
            "base": self.base,
            "adapter": self.policy.adapter.state(),
        }

    def checkpoint(self) -> Checkpoint:
        """All that a resumed run needs. It holds nothing of Lightning's, so it outlasts that library's versions."""
        # Photos are read ahead, so one that has just vanished may belong to a step that a resumed run takes whole.
        gone = set(self.policy.vision.gone.values())
        skipped = {name: why for name, why in self.policy.vision.skipped.items() if name not in gone}
        return self.weights() | {"optimizer_states": [self.optimizer.state_dict()], "skipped": skipped}

    def restore(self, checkpoint: Checkpoint) -> None:
        for key, now in self.policy.backbone.settings.items():
            if (then := checkpoint["backbone"].get(key)) != now:
                raise InputError(
                    f"This run began on a base model whose {key} was {then}, and it is now {now}. "
                    f"Set model.backbone.{key}={then}, or choose a new folder."
                )
        if "base" in checkpoint and not self.policy.backbone.fits(checkpoint["base"]):
            raise InputError("The base model's weights have changed since this run began. Choose a new folder.")
        self.policy.adapter.load(checkpoint["adapter"])
        self.policy.vision.skipped.update(checkpoint.get("skipped", {}))
        self.taken = checkpoint["global_step"]
        for state in checkpoint.get("optimizer_states", ()):
            self.optimizer.load_state_dict(state)
