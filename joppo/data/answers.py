"""Stage 1's file: one JSON object on each line, with an `image` and its `answer`."""

import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from joppo.data.photos import Photo, locate
from joppo.data.sheets import read_text
from joppo.errors import InputError


def read_answers(path: Path, parse: Callable[[str], Mapping[str, str | float] | None]) -> list[Photo]:
    """Photos with their parsed answers. Images are relative to the file's folder."""
    photos = []
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not one JSON object ({error}). Put each on a line of its own.") from None
        match {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else None:
            case {"image": str(image), "answer": str(answer)}:
                if (values := parse(answer)) is None:
                    raise InputError(
                        f"{where}: the answer is not in the task's form, with scores from 1 to 5. "
                        "docs/data.md shows the form; answers without reasons need task.style=scores."
                    )
                photos.append(Photo(image.strip(), locate(path.parent, image.strip()), answer=values))
            case _:
                raise InputError(f'{where} needs the text keys "image" and "answer".')
    if not any(photo.path.is_file() for photo in photos):
        example = f", for example {photos[0].path}" if photos else ""
        raise InputError(f"{path} names no photo that exists{example}. Images are relative to the file's folder.")
    return photos
