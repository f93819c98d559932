"""What both stages share: one batch is one optimizer step, and a checkpoint holds no base weights."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import pytorch_lightning as pl
import torch

from joppo.data.batches import batches
from joppo.data.photos import Photo
from joppo.errors import InputError
from joppo.policy.policy import Policy
from joppo.policy.vision import View
from joppo.training.ranks import Ranks
from joppo.training.settings import Schedule

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
MOST_LOST_STEPS = 10  # in a row


class Stage(pl.LightningModule):
    """The policy is a plain attribute, so Lightning neither moves, wraps nor saves the base model.

    Nothing draws on a global random state. A step's photos and rollouts follow from the seed and the step's
    number, so that number is all that a checkpoint needs for the data position and the randomness.
    """

    title: str
    counter: str  # the logged key that counts this stage's steps
    number: int
    whole_rate = 0.25  # a module that trains without LoRA learns at this share of the rate

    def __init__(
        self,
        policy: Policy,
        photos: Sequence[Photo],
        schedule: Schedule,
        steps: int,
        seed: int,
        ranks: Ranks,
        max_norm: float,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.policy, self.photos, self.schedule, self.steps = policy, photos, schedule, steps
        self.seed, self.ranks, self.max_norm = seed, ranks, max_norm
        self.lost_steps = 0

    def train_dataloader(self) -> Iterator[list[View]]:
        everyone = batches(self.photos, self.schedule.batch_size, [self.seed, self.number], self.global_step)
        yield from self.policy.vision.stream(self.ranks.share(batch) for batch in everyone)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch

    def readable(self, batch: list[View]) -> tuple[list[View], list[list[int]]]:
        """This rank's readable photos, and for each a seed that does not depend on the number of ranks."""
        places = self.ranks.share(range(min(self.schedule.batch_size, len(self.photos))))
        kept = [(view, place) for view, place in zip(batch, places, strict=True) if not view.error]
        return [view for view, _ in kept], [[self.seed, self.number, self.global_step, at] for _, at in kept]

    def on_train_start(self) -> None:
        self.policy.backbone.text.train()

    def configure_optimizers(self) -> Any:
        named = self.policy.adapter.parameters.items()
        groups = [
            {"params": [value for name, value in named if ("lora_" in name) == lora], "lr": self.schedule.lr * rate}
            for lora, rate in ((True, 1), (False, self.whole_rate))
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.schedule.factor(self.steps, step))
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def descend(self, shares: Sequence[dict[str, torch.Tensor]]) -> dict[str, float]:
        """Take the step whose gradients have been accumulated. Returns the sums of all ranks' chunks' `shares`."""
        own = [{name: value.item() for name, value in share.items()} for share in shares]
        parts = self.ranks.joined(own)
        totals = {name: sum(part[name] for part in parts) for name in (parts[0] if parts else ())}
        optimizer: Any = self.optimizers()
        scheduler: Any = self.lr_schedulers()
        parameters = [*self.policy.adapter.parameters.values()]
        self.ranks.sum_gradients(parameters)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self.max_norm)
        if parts and norm.isfinite():
            self.lost_steps = 0
        else:
            self._lose_step("its gradient is not finite" if parts else "none of its photos is readable", bool(parts))
            optimizer.zero_grad()  # AdamW then changes nothing, but Lightning still counts the step
        totals |= {"grad_norm": norm.item(), "lr": scheduler.get_last_lr()[0]}
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        return totals

    def _lose_step(self, reason: str, diverged: bool) -> None:
        log.warning("%s, step %d changes nothing: %s.", self.title, self.global_step + 1, reason)
        self.lost_steps += diverged
        if self.lost_steps >= MOST_LOST_STEPS:
            raise InputError(
                f"{self.title} has diverged: {MOST_LOST_STEPS} steps in a row had no finite gradient. "
                "Start again in a new folder with a lower sft.lr or rl.lr."
            )

    def weights(self) -> dict[str, Any]:
        """The part of a checkpoint that `restore` reads."""
        return {
            "format": CHECKPOINT_FORMAT,
            "backbone": self.policy.backbone.settings,
            "adapter": self.policy.adapter.state(),
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(self.weights(), skipped=self.skipped())

    def skipped(self) -> dict[str, str]:
        """Why each photo that any rank could not read was skipped."""
        return dict(self.ranks.joined(self.policy.vision.skipped.copy().items()))

    def restore(self, checkpoint: dict[str, Any]) -> None:
        for key, now in self.policy.backbone.settings.items():
            if (then := checkpoint["backbone"].get(key)) != now:
                raise InputError(
                    f"This run began on a base model whose {key} was {then}, and it is now {now}. "
                    f"Set model.backbone.{key}={then}, or choose a new folder."
                )
        self.policy.adapter.load(checkpoint["adapter"])
        self.policy.vision.skipped.update(checkpoint.get("skipped", {}))
