"""A rated photo, and the one function that turns a file into pixels."""

import io
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

pillow_heif.register_heif_opener()
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "GIF")
MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit would refuse a 200-megapixel phone photo


@dataclass(frozen=True)
class Photo:
    name: str  # as the labels spell it
    path: Path
    mos: float = float("nan")  # the overall rating, mapped to 1 to 5
    attributes: Mapping[str, float] = field(default_factory=dict)  # ratings for evaluation only
    answer: Mapping[str, str | float] | None = None  # a stage-1 target


def locate(root: Path, name: str) -> Path:
    """Where a table's `name` points, as it would on the Mac or Windows machine that the table was made on."""
    return _on_disk(root / name.replace("\\", "/"))


def spelling(name: str) -> str:
    """The same for names that differ only in their slashes, letter case or Unicode form."""
    return unicodedata.normalize("NFKC", posixpath.normpath(name.replace("\\", "/"))).casefold()


def _on_disk(path: Path) -> Path:
    try:
        if path.exists() or path == path.parent:
            return path
        folder = _on_disk(path.parent)
        alike = _listing(folder, folder.stat().st_mtime_ns).get(spelling(path.name), [])
    except (OSError, ValueError, RecursionError):
        return path  # whoever opens it reports why that fails
    return alike[0] if len(alike) == 1 else path


@lru_cache(4096)
def _listing(folder: Path, changed: int) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in folder.iterdir():
        found[spelling(path.name)].append(path)
    return found


def open_photo(data: bytes, side: int) -> Image.Image:
    """Decode a photo upright and in sRGB. A large JPEG is decoded smaller, but no side falls below `side`."""
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}x{image.height} is over the limit of {MAX_PIXELS:,} pixels")
    image.draft(None, (side, side))
    return to_srgb(image)


def to_srgb(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: turned upright, its colour profile applied, on white if transparent."""
    profile = image.info.get("icc_profile")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode == "LA" else "RGB")
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            image = ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass  # viewers, too, ignore a profile that is broken or made for another colour space
    image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
