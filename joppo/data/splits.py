"""From rated rows to training, validation and test photos that share nothing."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from joppo.data.photos import Photo, locate, spelling
from joppo.data.sheets import Row
from joppo.errors import InputError, check_range

HELD_OUT = 0.15  # the share of photos carved out for a split that the labels do not name
FEWEST = 4  # photos in any split


@dataclass(frozen=True)
class Scale:
    """A data set's range of ratings. The judge itself always works from 1 to 5."""

    low: float = 1.0
    high: float = 5.0

    @classmethod
    def of(cls, bounds: Sequence[float]) -> "Scale":
        match bounds:
            case [int() | float() as low, int() | float() as high] if -math.inf < low < high < math.inf:
                return cls(low, high)
        raise InputError(f"data.scale is {bounds}: give the lowest and highest rating, as in data.scale=[0,10].")

    def inward(self, rating: float) -> float:
        return 1 + (rating - self.low) * (4 / (self.high - self.low))

    def outward(self, score: float) -> float:
        return self.low + (score - 1) * ((self.high - self.low) / 4)


@dataclass(frozen=True)
class Splits:
    name: str
    scale: Scale
    train: list[Photo]
    val: list[Photo]
    test: list[Photo]
    twins: list[str]  # photos left out because a held-out photo is the same file
    synthetic: bool = False


def fingerprint(*splits: Sequence[Photo]) -> str:
    """Changes with any photo's name, split or label, but not with where the data set is kept."""
    rows = [[(photo.name, photo.mos, photo.attributes, photo.answer) for photo in split] for split in splits]
    return hashlib.sha256(repr(rows).encode("utf-8", "backslashreplace")).hexdigest()[:16]


def data_folder(root: str | None, layout: str) -> Path:
    if root is None or not Path(str(root)).expanduser().is_dir():
        problem = "is not set" if root is None else f"is {root}, which is not a folder"
        raise InputError(
            f"data.root {problem}. Point it at the folder that holds {layout}, "
            "or try +experiment=demo, which needs no data."
        )
    return Path(str(root)).expanduser()


def rated_photo(row: Row, root: Path, name: str, overall: str, attributes: Mapping[str, str], scale: Scale) -> Photo:
    """The photo of one row. `overall` and the values of `attributes` are column names."""
    largest = max(abs(scale.low), abs(scale.high))
    rating = row.number(overall, largest)
    if not scale.low <= rating <= scale.high:
        raise InputError(
            f"{row.where}: `{overall}` is {rating:g}, outside the scale of {scale.low:g} to {scale.high:g}. "
            "Correct it or, for your own table, give the ratings' range as data.scale=[low,high]."
        )
    rated = {key: row.number(column, largest) for key, column in attributes.items() if row.has_number(column)}
    return Photo(name, locate(root, name), scale.inward(rating), rated)


def make_splits(
    name: str, scale: Scale, labelled: Iterable[tuple[str, Photo, str]], val_size: int, train_size: int | None = None
) -> Splits:
    """Sort (split, photo, where it was listed) into splits, carving from train those that are empty."""
    check_range("data.val_size", val_size, FEWEST, whole=True)
    if train_size is not None:
        check_range("data.train_size", train_size, FEWEST, whole=True)
    parts: dict[str, list[Photo]] = {"test": [], "val": [], "train": []}
    listed: dict[Path, tuple[str, float, str]] = {}
    for split, photo, where in labelled:
        if photo.path not in listed:
            listed[photo.path] = split, photo.mos, where
            parts[split].append(photo)
        elif (first := listed[photo.path])[:2] != (split, photo.mos):
            clash = f"in both {first[0]} and {split}" if first[0] != split else "twice, with different ratings"
            raise InputError(f"{photo.name} is listed {clash} ({first[2]}; {where}). Keep one of the rows.")

    # Ordered by a hash of the path, so the carving depends on neither the seed nor the order of rows.
    pool = sorted(parts["train"], key=lambda photo: hashlib.sha256(spelling(photo.name).encode()).digest())
    share = max(FEWEST, round(HELD_OUT * len(pool)))
    for split, size in (("test", share), ("val", min(share, val_size))):
        if not parts[split]:
            parts[split], pool = pool[:size], pool[size:]
    parts["train"] = pool

    twins: list[str] = []
    for split, held_out in (("val", parts["test"]), ("train", parts["test"] + parts["val"])):
        parts[split], dropped = without_twins(parts[split], held_out)
        twins += dropped
    for split, photos in parts.items():
        _check_usable(split, photos)
    # Dropped here, so that no later code can train on an attribute's label.
    train = [replace(photo, attributes={}) for photo in parts["train"][:train_size]]
    return Splits(name, scale, train, parts["val"], parts["test"], twins)


def without_twins(photos: Sequence[Photo], held_out: Sequence[Photo]) -> tuple[list[Photo], list[str]]:
    """The photos whose bytes are not those of a held-out photo, and the names of the rest."""
    by_size = defaultdict(list)
    for photo in held_out:
        by_size[_size(photo.path)].append(photo.path)
    digests: dict[int, set[bytes]] = {}
    kept, dropped = [], []
    for photo in photos:
        # Only files of equal size are read, so this costs little more than listing them.
        if (size := _size(photo.path)) and size in by_size:
            if size not in digests:
                digests[size] = {_digest(path) for path in by_size[size]}
            if _digest(photo.path) in digests[size]:
                dropped.append(photo.name)
                continue
        kept.append(photo)
    return kept, dropped


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except (OSError, ValueError):
        return 0


def _digest(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError:
        return bytes(path)  # unreadable, so it is skipped later and is nobody's twin


def _check_usable(split: str, photos: list[Photo]) -> None:
    if len(photos) < FEWEST:
        raise InputError(
            f"The {split} split has {len(photos)} distinct photos and needs at least {FEWEST}. "
            "Rate more photos: a hundred is a good start."
        )
    if not any(_size(photo.path) for photo in photos):
        raise InputError(
            f"None of the {len(photos)} {split} photos was found, for example {photos[0].path}. "
            "Check data.root and the names in the labels."
        )
    if split == "train" and len({photo.mos for photo in photos}) == 1:
        raise InputError("Every training photo has the same rating, so there is no ranking to learn.")
