"""Checkpoint files: written whole or not at all, and read without running any code."""

import io
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from joppo.errors import InputError
from joppo.files import write_bytes
from joppo.training.stage import CHECKPOINT_FORMAT


def save(checkpoint: dict[str, Any], path: Path) -> None:
    data = io.BytesIO()  # torch would report a full disk as a bare RuntimeError
    torch.save(checkpoint, data)
    write_bytes(path, [data.getbuffer()])


def load(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["format"]
    except Exception as error:  # a damaged archive raises many kinds
        raise InputError(
            f"{path} is damaged, or is not a joppo checkpoint ({type(error).__name__}). "
            "Restore it, or delete it to train that stage again."
        ) from error
    if version != CHECKPOINT_FORMAT:
        raise InputError(f"{path} has format {version}, which a newer joppo wrote. Upgrade joppo.")
    return checkpoint


class CheckpointFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return load(Path(path))
