"""The training settings, checked as they are made. Nothing here imports torch."""

import math
import os
from dataclasses import dataclass, field

from joppo.errors import InputError, check_range


def started_by() -> str | None:
    """What has started this process as one of several ranks. A shell under `srun --pty` is no rank."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return "torchrun"
    return "srun" if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not os.isatty(0) else None


@dataclass(frozen=True)
class Schedule:
    """AdamW with a linear warm-up and a cosine decay."""

    batch_size: int  # photos in one step, over all ranks
    lr: float
    warmup: float  # a share of the steps
    whole_lr: float = field(default=0.0, kw_only=True)  # for a module that trains without LoRA
    guess_lr: float = field(default=0.0, kw_only=True)  # for the linear guess at a score in `small`
    dropout: float = field(default=0.0, kw_only=True)  # of the features that `small`'s hidden layer sees

    def check(self, stage: str, fewest: int) -> None:
        check_range(f"{stage}.batch_size", self.batch_size, fewest, whole=True)
        check_range(f"{stage}.lr", self.lr, 0, above=True)
        check_range(f"{stage}.whole_lr", self.whole_lr, 0)
        check_range(f"{stage}.guess_lr", self.guess_lr, 0)
        check_range(f"{stage}.dropout", self.dropout, 0, 0.95)
        check_range(f"{stage}.warmup", self.warmup, 0, 1)

    def steps_per_epoch(self, photos: int) -> int:
        return max(1, photos // self.batch_size)

    def factor(self, steps: int, step: int) -> float:
        warm = math.ceil(self.warmup * steps)
        if step < warm:
            return (step + 1) / warm
        return (1 + math.cos(math.pi * (step - warm) / max(1, steps - warm))) / 2


@dataclass(frozen=True)
class SFTSettings(Schedule):
    file: str | None
    labels: bool  # without a file, train on the data's own labels
    epochs: int  # over the file or the labels
    warm_steps: int  # with neither, on the built-in teacher's answers

    def __post_init__(self) -> None:
        self.check("sft", 1)
        if self.file and self.labels:
            raise InputError("Stage 1 trains on sft.file or on sft.labels, not on both. Set one to null or false.")
        check_range("sft.epochs", self.epochs, 1, whole=True)
        check_range("sft.warm_steps", self.warm_steps, 0, whole=True)

    def steps(self, photos: int) -> int:
        return self.epochs * self.steps_per_epoch(photos) if self.file or self.labels else self.warm_steps


@dataclass(frozen=True)
class RLSettings(Schedule):
    group: int
    temperature: float
    clip: float
    kl: float
    free: bool
    format_reward: float
    summed: bool = False
    entropy: float = 0.0

    def __post_init__(self) -> None:
        self.check("rl", 2)
        check_range("rl.group", self.group, 2, whole=True)
        check_range("rl.temperature", self.temperature, 0, above=True)
        check_range("rl.clip", self.clip, 0, 1, above=True)
        check_range("rl.kl", self.kl, 0)
        check_range("rl.entropy", self.entropy, 0)
        check_range("rl.format_reward", self.format_reward, 0)


@dataclass(frozen=True)
class ReasonsSettings:
    weight: float  # of the reward for true reasons
    train_size: int  # edited photos that teach them
    val_size: int  # edited photos on which they are measured
    test_size: int

    def __post_init__(self) -> None:
        check_range("reasons.weight", self.weight, 0)
        for name in ("train_size", "val_size", "test_size"):
            check_range(f"reasons.{name}", getattr(self, name), 0, whole=True)


@dataclass(frozen=True)
class TrainerSettings:
    accelerator: str
    devices: int | None  # ranks on each node
    num_nodes: int | None
    max_steps: int | None
    max_epochs: int
    min_steps: int
    val_check_interval: int
    merit_margin: float
    gradient_clip_val: float
    enable_progress_bar: bool

    def __post_init__(self) -> None:
        if self.accelerator not in ("auto", "cpu", "gpu", "cuda"):
            raise InputError(f"trainer.accelerator is {self.accelerator!r}: choose auto, cpu or gpu.")
        for name, low in (("devices", 1), ("num_nodes", 1), ("max_steps", 0)):
            if getattr(self, name) is not None:
                check_range(f"trainer.{name}", getattr(self, name), low, whole=True)
        for name in ("max_epochs", "min_steps", "val_check_interval"):
            check_range(f"trainer.{name}", getattr(self, name), 1, whole=True)
        check_range("trainer.merit_margin", self.merit_margin, 0)
        check_range("trainer.gradient_clip_val", self.gradient_clip_val, 0, above=True)

    def steps(self, per_epoch: int) -> int:
        """Stage 2's length."""
        return max(self.min_steps, self.max_epochs * per_epoch) if self.max_steps is None else self.max_steps


@dataclass(frozen=True)
class CheckpointSettings:
    every_n_steps: int | None

    def __post_init__(self) -> None:
        if self.every_n_steps is not None:
            check_range("checkpoint.every_n_steps", self.every_n_steps, 1, whole=True)


@dataclass(frozen=True)
class LoggerSettings:
    mode: str
    project: str
    entity: str | None
    group: str | None
    photos: bool
    log_model: bool

    def __post_init__(self) -> None:
        if self.mode not in ("auto", "offline", "disabled"):
            raise InputError(f"logger.mode is {self.mode!r}: choose auto, offline or disabled.")
