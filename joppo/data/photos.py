"""A rated photo, and the one function that turns a file into pixels."""

import hashlib
import io
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from joppo.files import stamp

pillow_heif.register_heif_opener()
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "GIF")
SUFFIXES = set(".jpg .jpeg .jfif .png .webp .tif .tiff .avif .heic .heif .hif .bmp .gif".split())  # noqa: SIM905
MAX_FILE_BYTES = 2**30
MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit would refuse a 200-megapixel phone photo

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Photo:
    """A photo, with whichever labels its data set has."""

    name: str  # as the labels spell it
    path: Path
    mos: float = float("nan")  # the overall rating, mapped to 1 to 5
    attributes: Mapping[str, float] = field(default_factory=dict)  # ratings for evaluation only
    answer: Mapping[str, str | float] | None = None  # a stage-1 target
    right: tuple[str, ...] = ()  # its classes, or the right answer to its question
    question: str = ""  # a question of its own, with lettered options
    options: int = 0  # how many
    topic: str = ""  # accuracy is also given for each
    wording: str = ""  # replaces the task's own question, where it has reasons written
    other: "Photo | None" = None  # is shown second, in the same prompt
    source: Path | None = None  # the real photo that this one was synthesised from
    edit: str = ""  # of `data/edits.py`, which is made to it as it is read
    pixels: Image.Image | None = None  # stands in for the file
    observations: Any = None  # the built-in teacher's, once it has looked: see `reasons/observations.py`

    @property
    def shown(self) -> list["Photo"]:
        return [self, self.other] if self.other else [self]


class Unreadable(Exception):
    pass


def locate(root: Path, name: str) -> Path:
    """Where a table's `name` points, as it would on the Mac or Windows machine that the table was made on."""
    return _on_disk(root / name.replace("\\", "/"))


def relative(root: Path, names: Iterable[str]) -> dict[str, str]:
    """New names for whole paths from another machine, such as C:\\shoot\\a.jpg.

    One folder there stands for `root`: the one under which most are found. No name takes a namesake from elsewhere.
    """
    whole = (name for name in names if re.match(r"[A-Za-z]:[\\/]|[\\/]", name) and not stamp(Path(name)))
    paths = {name: PureWindowsPath(name) for name in whole}
    found = Counter(
        top for path in paths.values() for top in path.parents if stamp(locate(root, path.relative_to(top).as_posix()))
    )
    if not found:
        return {}
    top = max(found, key=lambda top: (found[top], -len(top.parts)))
    return {name: path.relative_to(top).as_posix() for name, path in paths.items() if path.is_relative_to(top)}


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


def walk(folder: Path) -> Iterator[Path]:
    """Every file under a folder, in order, but for hidden ones. Links are followed once."""
    seen = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(place, name) for name in sorted(files) if not name.startswith("."))


def finder(root: Path) -> Callable[[str], Path]:
    """Finds a file by its name, wherever under `root` an archive put it. Of several sizes, the largest counts."""
    found: dict[str, Path] = {}
    for path in walk(root):
        if (known := found.setdefault(spelling(path.name), path)) is not path and stamp(path)[:1] > stamp(known)[:1]:
            found[spelling(path.name)] = path
    return lambda name: found.get(spelling(name)) or root / name


def read_photo(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise Unreadable("unreadable: no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"unreadable: the file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"unreadable: {error.strerror}") from error


def content(*paths: Path) -> str | None:
    """A digest of some photos' bytes, if all can be read."""
    try:
        return hashlib.sha256(b"".join(map(read_photo, paths))).hexdigest()
    except Unreadable:
        return None


def open_photo(source: Path | bytes | Image.Image, fit: Callable[[Size], Size]) -> Image.Image:
    """A photo upright, in sRGB, and at the size that `fit` gives for its own."""
    source = read_photo(source) if isinstance(source, Path) else source
    try:
        image = Image.open(io.BytesIO(source), formats=FORMATS) if isinstance(source, bytes) else source
        whole = image.size
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over the limit of {MAX_PIXELS:,} pixels")
        if image is not source:
            # A large JPEG is decoded smaller. At twice the size needed, it ends as any other format would.
            width, height = fit(whole)
            image.draft(None, (2 * width, 2 * height))
        stored, image = image.size, to_srgb(image)
        return image.resize(fit(whole if image.size == stored else whole[::-1]), Image.Resampling.BICUBIC)
    except MemoryError:
        raise
    except Exception as error:  # on a damaged file, decoders raise nearly every kind there is
        reason = "not a photo in a known format" if isinstance(error, UnidentifiedImageError) else error
        raise Unreadable(f"unreadable: {reason}") from error


def within(side: int) -> Callable[[Size], Size]:
    """A `fit` that keeps a photo's shape, and shrinks it until no side is longer than `side`."""

    def fit(size: Size) -> Size:
        shrink = min(1, side / max(size))
        return max(1, round(size[0] * shrink)), max(1, round(size[1] * shrink))

    return fit


def to_srgb(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: turned upright, its colour profile applied, on white if transparent."""
    profile = image.info.get("icc_profile")
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":  # from 0 to 1
        image = Image.fromarray((np.asarray(image).clip(0, 1) * 255).round().astype(np.uint8))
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
