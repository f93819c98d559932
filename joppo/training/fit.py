"""Running a stage in Lightning's Trainer, from its checkpoint if it has one."""

import logging
import signal
import warnings
from collections.abc import Callable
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
    for message in (
        "You're resuming from a checkpoint",
        "GPU available but not used",
        "The `srun` command",
        ".*LeafSpec",
    ):
        warnings.filterwarnings("ignore", message)
    return pl.Trainer(
        accelerator=ranks.device.type,
        devices=ranks.per_node,
        num_nodes=ranks.size // ranks.per_node,
        strategy=_SyncOnce() if ranks.size > 1 else "auto",
        plugins=[_Started(ranks), checkpoints.CheckpointFiles()],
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
    save_every: int
    interrupts: Interrupts
    record: Callable[[dict[str, float]], None]
    show_progress: bool
    validate: Callable[[int], None] | None = None
    validate_every: int = 0

    def run(self) -> None:
        stage, start = self.stage, 0
        if resumed := stage.ranks.from_first(self.path.exists):
            checkpoint = stage.ranks.from_first(lambda: checkpoints.load(self.path))
            stage.restore(checkpoint)
            start = checkpoint["global_step"]
            if start < stage.steps:
                log.info("%s goes on after step %d of %d", stage.title, start, stage.steps)
            if self._validates(start):
                self._validate(start)
        elif stage.steps == 0:
            if stage.ranks.first:
                checkpoints.save(stage.weights() | {"global_step": 0}, self.path)
            self._validate(0)
        if start < stage.steps:
            shown = self.show_progress and stage.ranks.first
            with progress(stage.title, stage.steps, "step", shown, done=start, keep=True) as self.bar:
                trainer = make_trainer(stage.ranks, stage.steps, [self])
                trainer.fit(stage, ckpt_path=self.path if resumed else None)

    def _validates(self, step: int) -> bool:
        return self.validate is not None and (step == self.stage.steps or step % self.validate_every == 0)

    def _validate(self, step: int) -> None:
        if self.validate:
            self.validate(step)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        signal.signal(signal.SIGTERM, self.interrupts.handle)  # Lightning's own would stop without saving
        self.interrupts.defer(True)

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: Any, outputs: Any, *args: Any) -> None:
        step = trainer.global_step
        self.record({self.stage.counter: step, **outputs})
        self.bar.set_postfix({key.split("/")[1]: outputs[key] for key in SHOWN if key in outputs}, refresh=False)
        self.bar.update()
        received = max(self.stage.ranks.gather(self.interrupts.received))
        pausing = step == self.stage.steps or self._validates(step)
        if received or pausing or step % self.save_every == 0:
            trainer.save_checkpoint(self.path, weights_only=False)
        if received:
            log.info("Saved after step %d", step)
            self.interrupts.stop(received)
        if pausing:
            self.interrupts.defer(False)
            self._validate(step)
            self.interrupts.defer(step < self.stage.steps)
