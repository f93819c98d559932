"""A photo with its verdict, to be looked at."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

from joppo.data.edits import edited
from joppo.data.photos import Photo, Unreadable, open_photo, within

SIDE = 288


def thumbnail(photo: Photo, side: int = SIDE, quality: int = 75) -> str:
    """A WebP in base64, without the photo's metadata. Two photos stand side by side."""
    try:
        parts = [open_photo(one.path, within(side)) for one in photo.shown]
        parts = [edited(part, one.edit) if one.edit else part for one, part in zip(photo.shown, parts, strict=True)]
    except Unreadable:  # the file has gone since it was scored
        parts = [Image.new("RGB", (side, side), "grey")]
    picture, data = Image.new("RGB", (sum(one.width for one in parts), max(one.height for one in parts))), io.BytesIO()
    for index, part in enumerate(parts):
        picture.paste(part, (index * parts[0].width, 0))
    picture.save(data, "WEBP", quality=quality, method=2)
    return base64.b64encode(data.getvalue()).decode()


@dataclass(frozen=True)
class Sample:
    image: str
    rows: list[list[str]]  # a name, what the judge says and what the labels say; the main one is last
    texts: dict[str, str]  # its question and reasons
    answer: str
    thumbnail: str

    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(base64.b64decode(self.thumbnail)))
