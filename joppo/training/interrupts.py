"""Ctrl-C, pre-emption and Slurm's time limit: finish the step, save, and stop."""

import logging
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

log = logging.getLogger(__name__)

WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)  # that the time limit is near: submitit sends USR2
SIGNALS = (signal.SIGINT, signal.SIGTERM, *WARNINGS)
MOST_REQUEUES = 100


class Stopped(SystemExit):
    """Not an `Exception`, so that neither Hydra nor submitit records it as the job's result."""


@contextmanager
def handling(signals: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


class Interrupts:
    """While `deferred`, a signal is noted for the next step boundary. At other times it stops the run at once."""

    def __init__(self) -> None:
        self.received, self.deferred, self.stopping = 0, False, False

    def handle(self, number: int, frame: object) -> None:
        urgent = number == self.received == signal.SIGINT
        self.received = self.received or number
        if urgent or not (self.deferred or self.stopping):
            self.stop(self.received)

    def defer(self, deferred: bool) -> None:
        self.deferred = deferred
        if self.received and not deferred:
            self.stop(self.received)

    def stop(self, number: int) -> None:
        self.received, self.stopping = number, True
        raise Stopped(128 + number)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Catch the signals and, after a warning from Slurm, requeue the job.

        TERM never requeues: it is also how scancel ends a job, and Slurm itself requeues one that it pre-empts.
        """
        with handling(SIGNALS, self.handle):
            try:
                yield
            except Stopped:
                job, restarts = os.environ.get("SLURM_JOB_ID"), int(os.environ.get("SLURM_RESTART_COUNT", 0))
                if job and self.received in WARNINGS and restarts < MOST_REQUEUES:
                    if "SLURM_ARRAY_JOB_ID" in os.environ:  # a bare id would name the whole array
                        job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
                    log.info("Requeueing Slurm job %s", job)
                    subprocess.run(["scontrol", "requeue", job], check=False)
                raise
