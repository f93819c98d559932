"""A size-capped folder of tensors that several processes, and machines, can fill at once."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import safetensors.torch
from torch import Tensor

from joppo.errors import check_range
from joppo.files import atomically

log = logging.getLogger(__name__)


class TensorCache:
    """One file for each key, renamed into place, so there is no lock and no index to corrupt.

    A damaged entry is a miss and a failed write is skipped: the cache never stops a run. Nothing used since the run
    began is deleted. If a data set is larger than the cache, each entry would be gone before its photo came again.
    """

    def __init__(self, folder: Path | str, gigabytes: float) -> None:
        check_range("cache.gigabytes", gigabytes, 0)
        self.folder, self.limit = Path(folder).expanduser(), int(gigabytes * 1e9)
        self.room = 0  # bytes that may be written before the folder is measured again
        self.warned, self.full, self.began = False, False, time.time_ns()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.safetensors"

    def get(self, key: str) -> dict[str, Tensor] | None:
        try:
            tensors = safetensors.torch.load(self._path(key).read_bytes())
        except (OSError, safetensors.SafetensorError):
            return None
        with suppress(OSError):  # a shared cache may be read-only
            os.utime(self._path(key))
        return tensors

    def put(self, key: str, tensors: dict[str, Tensor]) -> None:
        data = safetensors.torch.save(tensors)
        if len(data) > self.limit:
            return
        try:
            if len(data) > self.room and not self.full:
                self._make_room(max(len(data), self.limit // 20))
                self.full = len(data) > self.room
            if len(data) <= self.room:
                with atomically(self._path(key)) as draft:
                    draft.write_bytes(data)
                self.room -= len(data)
        except OSError as error:
            if not self.warned:
                log.warning("Cannot write to the vision cache, so later epochs will be slower: %s", error)
            self.warned = True

    def _make_room(self, size: int) -> None:
        """Delete the entries used longest ago until `size` bytes are free, or none from earlier runs is left.

        Other processes write too, so no more than this is claimed at a time.
        """
        entries = []
        for path in self.folder.glob(f"??/{'?' * 64}.safetensors"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        excess = sum(entry[1] for entry in entries) + size - self.limit
        for used, freed, path in sorted(entries):
            if excess <= 0 or used >= self.began:
                break
            path.unlink(missing_ok=True)
            excess -= freed
        self.room = size - max(0, excess)
