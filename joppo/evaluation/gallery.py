"""Scored photos on one page that stands alone."""

import base64
import hashlib
import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from joppo.data.batches import ahead, chunks
from joppo.data.photos import Photo
from joppo.data.splits import Scale
from joppo.evaluation.pages import write_page
from joppo.evaluation.samples import thumbnail
from joppo.terminal import progress


def write_gallery(
    path: Path, records: Iterable[dict[str, Any]], count: int, names: Sequence[str], scale: Scale
) -> None:
    """Each record has a verdict's fields and its file's `path`. They go to the disk one at a time."""

    def entry(record: dict[str, Any]) -> dict[str, Any]:
        scores = {key: [round(record[key][name], 4) for name in record[key]] for key in ("scores", "spreads")}
        picture = "" if record["error"] else thumbnail(Photo("", Path(record["path"])), quality=65)
        bar.update()
        return {key: record[key] for key in ("image", "reasons", "error")} | scores | {"picture": picture}

    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    with progress("Making the gallery", count, "photo") as bar:
        write_page(
            path,
            "gallery.html",
            title=path.stem,
            about={"names": names, "low": scale.low, "high": scale.high},
            photos=chain.from_iterable(ahead(entry, chunks(records, 64), min(16, os.cpu_count() or 1))),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
