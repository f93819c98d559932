"""Checkpoint files: written whole or not at all, and read without running any code."""

import io
import logging
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from joppo.errors import InputError
from joppo.files import write_bytes

log = logging.getLogger(__name__)

FORMAT = 1
Checkpoint = dict[str, Any]


class Damaged(InputError):
    pass


def spare(path: Path) -> Path:
    """Where the checkpoint before this one is kept."""
    return path.with_suffix(".before")


def save(checkpoint: Checkpoint, path: Path, keep_spare: bool = False) -> None:
    data = io.BytesIO()  # torch would report a full disk as a bare RuntimeError
    torch.save({"format": FORMAT, **checkpoint}, data)
    if keep_spare:
        with suppress(OSError):  # there is none yet, or the file system has no links
            spare(path).unlink(missing_ok=True)
            spare(path).hardlink_to(path)
    write_bytes(path, [data.getbuffer()])


def load(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch writes checksums, and reads none
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["format"]
    except MemoryError:
        raise
    except Exception as error:  # a damaged archive raises many kinds
        raise Damaged(
            f"{path} is damaged, or is not a joppo checkpoint ({type(error).__name__}). "
            "Restore it, or delete it to go on without it."
        ) from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}, which a newer joppo wrote. Upgrade joppo.")
    return checkpoint


def latest(path: Path) -> Checkpoint | None:
    """The checkpoint at `path`, if there is one. If it is damaged, its spare takes its place."""
    try:
        return load(path) if path.exists() else None
    except Damaged:
        if not spare(path).exists():
            raise
    checkpoint = load(spare(path))
    spare(path).replace(path)
    log.warning("%s was damaged, so the one before it is used.", path)
    return checkpoint
