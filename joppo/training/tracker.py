"""Where a run's curves go: its folder's history, and its one W&B run."""

import logging
import os
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

import wandb

from joppo.errors import quoted
from joppo.evaluation.folder import RunFolder
from joppo.evaluation.samples import Sample
from joppo.files import write_text
from joppo.training.interrupts import Stopped
from joppo.training.settings import LoggerSettings

log = logging.getLogger(__name__)

PATIENCE = 60  # seconds to wait for W&B's server, at the start and at the end
SLOWEST_UPLOAD = 10**6  # bytes a second


class Tracker:
    """The tracker of every rank but the first, which records nothing."""

    def record(self, row: Mapping[str, Any]) -> None:
        pass

    def show(self, samples: Sequence[Sample], step: int) -> None:
        pass

    def summarise(self, metrics: Mapping[str, Any], judge: Path) -> None:
        pass

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        pass


class WandbTracker(Tracker):
    def __init__(self, folder: RunFolder, settings: LoggerSettings, config: dict[str, Any], photos: bool) -> None:
        self.folder, self.photos, self.log_model, self.lost = folder, photos, settings.log_model, False
        identity = folder.path / "wandb" / "run_id"
        if not identity.exists():
            write_text(identity, uuid.uuid4().hex[:12])
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        if not os.access(Path.home(), os.W_OK):  # W&B stages its tables there
            for kind in ("data", "cache", "config"):
                os.environ.setdefault(f"WANDB_{kind.upper()}_DIR", str(identity.with_name(kind).absolute()))

        def start(mode: Any) -> wandb.Run:
            return wandb.init(
                mode=mode,
                id=identity.read_text(),
                resume="allow",
                dir=folder.path,
                name=folder.path.name,
                project=settings.project,
                entity=settings.entity,
                group=settings.group,
                config=config,
                allow_val_change=True,
                reinit="create_new",
                settings=wandb.Settings(
                    console="off", silent=mode != "online", init_timeout=PATIENCE, finish_timeout=PATIENCE
                ),
            )

        mode = os.environ.get("WANDB_MODE", "online") if settings.mode == "auto" else settings.mode
        try:
            self.run = start("offline" if mode == "online" and not wandb.login(prompt=False, verify=False) else mode)
        except wandb.Error as error:
            log.warning("W&B did not start the run, so it is logged offline: %s", quoted(error, "WANDB_API_KEY"))
            wandb.teardown()  # its helper would go on trying, and keep the run's id
            self.run = start("offline")
        self.run.define_metric("*", step_metric="step")
        self.run.define_metric("sft/*", step_metric="sft/step")

    def _send(self, call: Callable[[], object]) -> None:
        """W&B's helper process may die, as it does when Slurm sends TERM to all of a job. Training goes on."""
        if not self.lost:
            try:
                call()
            except Exception as error:
                self.lost = True
                log.warning("W&B has stopped (%r). The curves still go to %s.", error, self.folder.history)

    def record(self, row: Mapping[str, Any]) -> None:
        self.folder.append_history(row)
        self._log(row)

    def _log(self, row: Mapping[str, Any]) -> None:
        self._send(lambda: self.run.log({key: value for key, value in row.items() if value is not None}))

    def show(self, samples: Sequence[Sample], step: int) -> None:
        columns: list[Any] = ["image", "verdict", "label", "answer", *(["photo"] if self.photos else [])]
        rows = [
            [one.image, *one.rows[-1][1:], one.answer]
            + ([wandb.Image(one.picture(), file_type="jpg")] if self.photos else [])
            for one in samples
        ]
        self._log({"step": step, "val/samples": wandb.Table(columns, rows)})

    def summarise(self, metrics: Mapping[str, Any], judge: Path) -> None:
        # In W&B's summary, `val/*` is the last validation, so the chosen one is `best/*`.
        self._log({re.sub("^val/", "best/", key): value for key, value in metrics.items()})
        if not (self.log_model and judge.exists()):
            return
        artifact = wandb.Artifact(f"judge-{self.run.id}", type="model")
        for file in judge.iterdir():
            artifact.add_file(str(file), policy="immutable", skip_cache=True)
        self._send(lambda: self.run.log_artifact(artifact))
        if not (self.run.offline or self.run.disabled):  # `finish` would not wait for a large judge
            self._send(lambda: artifact.wait(PATIENCE + artifact.size // SLOWEST_UPLOAD))

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, Stopped):
            self._send(self.run.mark_preempting)
        self._send(lambda: self.run.finish(exit_code=int(error is not None)))
        if self.lost:
            with suppress(Exception):
                wandb.teardown()  # so that a sweep's next job starts a new helper
