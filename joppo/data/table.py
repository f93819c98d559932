"""A user's own photos, rated in `labels.csv`."""

from collections.abc import Sequence
from functools import partial

from joppo.data.photos import locate, relative
from joppo.data.sheets import read_sheet
from joppo.data.splits import Scale, Splits, data_folder, make_splits, rated_photo
from joppo.errors import InputError

TERMS = "A table of its maker's own ratings, under the terms of those photos."
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read(
    root: str | None,
    attributes: Sequence[str],
    scale: Sequence[float] = (1, 5),
    val_size: int = 1000,
    train_size: int | None = None,
) -> Splits:
    folder, ratings = data_folder(root, "your photos and labels.csv"), Scale.of(scale)
    rows = read_sheet(folder / "labels.csv", ["image", "overall"], ["split", *attributes])
    has_splits = any(row.cells.get("split") for row in rows)
    columns = {name: name for name in attributes}
    labelled, moved = [], relative(folder, (row.cells["image"] for row in rows))
    for row in rows:
        split = row.text("split") if has_splits else "train"
        if split.lower() not in SPLITS:
            raise InputError(f"{row.where}: `split` is {split!r}. Write train, val or test.")
        name = moved.get(row.text("image"), row.cells["image"])
        photo = rated_photo(row, partial(locate, folder), name, "overall", columns, ratings)
        labelled.append((SPLITS[split.lower()], photo, row.where))
    return make_splits("table", TERMS, ratings, labelled, val_size, train_size)
