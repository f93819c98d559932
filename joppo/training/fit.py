"""Running a stage in Lightning's Trainer, from its checkpoint if it has one."""

import logging
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from joppo.terminal import progress
from joppo.training import checkpoints
from joppo.training.interrupts import Interrupts
from joppo.training.ranks import Ranks
from joppo.training.stage import Stage

log = logging.getLogger(__name__)

SHOWN = ("sft/loss", "train/reward", "train/kl")  # beside the progress bar
SAVING_SHARE = 0.03  # of the time, unless `checkpoint.every_n_steps` is set


class _Started(LightningEnvironment):
    """Ranks that `launch` has started and joined already."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks = ranks

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.ranks.rank % self.ranks.per_node

    def node_rank(self) -> int:
        return self.ranks.rank // self.ranks.per_node


class _SyncOnce(DDPStrategy):
    """DDP without its wrapper, which expects one backward pass on each rank. `Stage.descend` sums gradients."""

    def configure_ddp(self) -> None:
        pass


def make_trainer(ranks: Ranks, steps: int, callbacks: list[pl.Callback]) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for message in ("GPU available but not used", "The `srun` command", ".*LeafSpec"):
        warnings.filterwarnings("ignore", message)
    return pl.Trainer(
        accelerator=ranks.device.type,
        devices=ranks.per_node,
        num_nodes=ranks.size // ranks.per_node,
        strategy=_SyncOnce() if ranks.size > 1 else "auto",
        plugins=[_Started(ranks)],
        max_steps=steps,
        max_epochs=-1,
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )


@dataclass(eq=False)
class Fit(pl.Callback):
    """At each step boundary, in this order: log, save, stop if a signal came, validate.

    Saving comes before validating, so a validation may be cut off at any moment: a resumed run repeats it.
    """

    stage: Stage
    path: Path
    save_every: int | None  # steps, or else as often as is cheap
    interrupts: Interrupts
    record: Callable[[dict[str, float]], None]
    show_progress: bool
    validate: Callable[[int], None] = lambda step: None
    validate_every: int = 0
    next_save: float = 0.0  # on the monotonic clock
    unsaved: int | None = None  # a step that every rank has finished

    def run(self) -> None:
        stage = self.stage
        if self._resumed() or not stage.steps:
            if not stage.steps:
                self._save()
            if self._pauses():
                self.validate(stage.taken)
        if left := stage.steps - stage.taken:
            shown = self.show_progress and stage.ranks.first
            with progress(stage.title, stage.steps, "step", shown, done=stage.taken, keep=True) as self.bar:
                make_trainer(stage.ranks, left, [self]).fit(stage)

    def _resumed(self) -> bool:
        stage = self.stage
        if checkpoint := stage.ranks.tensors_from_first(lambda: checkpoints.latest(self.path)):
            stage.restore(checkpoint)
            if stage.taken < stage.steps:
                log.info("%s goes on after step %d of %d", stage.title, stage.taken, stage.steps)
        return bool(checkpoint)

    def _pauses(self) -> bool:
        step = self.stage.taken
        return step == self.stage.steps or bool(self.validate_every and step % self.validate_every == 0)

    def _save(self) -> None:
        start, skipped = time.monotonic(), self.stage.policy.vision.skipped
        skipped.update(self.stage.ranks.merged(skipped))
        if self.stage.ranks.first:
            checkpoints.save(self.stage.checkpoint(), self.path, keep_spare=True)
        self.unsaved, self.next_save = None, start + (time.monotonic() - start) / SAVING_SHARE

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        signal.signal(signal.SIGTERM, self.interrupts.handle)  # Lightning's own would stop without saving
        self.interrupts.defer(True)

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: Any, outputs: Any, *args: Any) -> None:
        step = self.stage.taken
        self.record({self.stage.counter: step, **outputs})
        self.bar.set_postfix({key.split("/")[1]: outputs[key] for key in SHOWN if key in outputs}, refresh=False)
        self.bar.update()
        due = step % self.save_every == 0 if self.save_every else time.monotonic() >= self.next_save
        signals, (due, *_) = zip(*self.stage.ranks.gather((self.interrupts.received, due)), strict=True)
        self.unsaved = step
        if any(signals) or due or self._pauses():
            self._save()
        if any(signals):
            log.info("Saved after step %d", step)
            self.interrupts.stop(max(signals))
        if self._pauses():
            self.interrupts.defer(False)
            self.validate(step)
            self.interrupts.defer(step < self.stage.steps)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        """Save the last whole step. All ranks hold the same weights, so the second serves if the first has died."""
        if isinstance(exception, Exception) and self.unsaved == self.stage.taken and self.stage.ranks.rank < 2:
            with suppress(Exception):  # the fault to report is the first
                checkpoints.save(self.stage.checkpoint(), self.path)
                log.info("Saved after step %d", self.stage.taken)
