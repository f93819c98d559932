"""A photo with its verdict, to be looked at."""

import base64
import io
from contextlib import suppress
from dataclasses import dataclass

from PIL import Image

from joppo.data.photos import Photo, open_photo
from joppo.data.splits import Scale
from joppo.policy.verdict import Verdict

SIDE = 288


@dataclass(frozen=True)
class Sample:
    image: str
    rated: float
    scores: dict[str, float]
    answer: str
    thumbnail: str  # a JPEG in base64

    @classmethod
    def of(cls, photo: Photo, verdict: Verdict, scale: Scale) -> "Sample":
        picture, data = Image.new("RGB", (SIDE, SIDE), "grey"), io.BytesIO()
        with suppress(OSError):  # the file has gone since it was scored
            picture = open_photo(photo.path.read_bytes(), SIDE)
        picture.thumbnail((SIDE, SIDE))
        picture.save(data, "JPEG", quality=85)
        encoded = base64.b64encode(data.getvalue()).decode()
        return cls(photo.name, scale.outward(photo.mos), verdict.scores, verdict.answer, encoded)

    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(base64.b64decode(self.thumbnail)))
