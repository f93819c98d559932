"""Any system's scores from a file, matched with a file of labels photo by photo."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from joppo.data import aadb, para
from joppo.data.photos import spelling
from joppo.data.sheets import NUMBER, Row, read_sheet
from joppo.data.table import SPLITS
from joppo.errors import InputError
from joppo.evaluation.metrics import Array

# So that the label files of PARA, AADB and TAD66K can be given as they are.
ALIASES = {
    **dict.fromkeys(["imageName", "ImageFile"], "image"),
    **dict.fromkeys([para.OVERALL, "score", "mos"], "overall"),
    **{column: name for name, column in (*aadb.COLUMNS.items(), *para.COLUMNS.items()) if column != "ColorHarmony"},
    "colour": "color",
}
KNOWN = list(dict.fromkeys([*para.COLUMNS, *aadb.COLUMNS]))
NO_ATTRIBUTE = re.compile(
    r"image|overall|split|error|id|index|rank|unnamed:_\d+|\w*(score|votes|width|height)\w*|\w+_(std|spread|reason|id)"
)


@dataclass(frozen=True)
class ScoreFile:
    path: Path
    rows: list[Row]
    attributes: list[str]

    @classmethod
    def read(cls, path: Path, attributes: Sequence[str] | None = None) -> "ScoreFile":
        """Unless the `attributes` are named, they are the columns of numbers that are not plainly something else."""
        rows = read_sheet(path, ["image", "overall"], ["split", *(attributes or KNOWN)], ALIASES, others=True)
        columns = rows[0].cells
        filled = {name: [row.cells[name] for row in rows if row.has_number(name)] for name in columns}
        if attributes is None:
            # One stray word does not hide a column: it is refused by its line when the numbers are read.
            numeric = [
                name for name, cells in filled.items() if 2 * sum(bool(NUMBER.fullmatch(c)) for c in cells) > len(cells)
            ]
            attributes = [name for name in numeric if not NO_ATTRIBUTE.fullmatch(name)]
            if "sessionid" in columns:  # PARA's own file, which has some 90 columns
                attributes = list(para.COLUMNS)
        return cls(path, rows, [name for name in attributes if filled.get(name)])

    def only(self, split: str) -> "ScoreFile":
        if not (rows := [row for row in self.rows if SPLITS.get(row.cells.get("split", "").lower()) == split]):
            raise InputError(f"{self.path} has no rows whose `split` is {split}.")
        return ScoreFile(self.path, rows, self.attributes)

    def columns(self, rows: Sequence[Row]) -> dict[str, Array]:
        return {
            name: np.array([row.number(name, 100) if row.has_number(name) else np.nan for row in rows])
            for name in (*self.attributes, "overall")
        }


def _count(what: str, names: Sequence[str]) -> list[str]:
    more = ", …" * (len(names) > 3)
    return [f"  {what}: {len(names):,} ({', '.join(map(repr, names[:3]))}{more})"] if names else []


def _endings(name: str) -> list[str]:
    parts = spelling(name).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def match(scores: ScoreFile, labels: ScoreFile, partial: bool) -> tuple[list[Row], list[Row], str]:
    """Rows of the same photos, in the labels' order, and what was left out. One name may be the end of the other.

    Missing and unmatched photos are an error unless `partial`. Duplicates always are.
    """
    names = [row.text("image") for row in labels.rows]
    whole, by_ending = {spelling(name): at for at, name in enumerate(names)}, defaultdict(list)
    for at, name in enumerate(names):
        for ending in _endings(name):
            by_ending[ending].append(at)
    found: dict[int, list[Row]] = defaultdict(list)
    unmatched: list[str] = []
    ambiguous: list[str] = []
    for row in scores.rows:
        endings = _endings(name := row.text("image"))
        places = [whole[endings[0]]] if endings[0] in whole else by_ending.get(endings[0])
        places = places or [whole[ending] for ending in endings if ending in whole][:1]
        if len(places) == 1:
            found[places[0]].append(row)
        else:
            (ambiguous if places else unmatched).append(name)
    wrong = [
        *_count("Labelled twice", [name for name, times in Counter(map(spelling, names)).items() if times > 1]),
        *_count("Scored twice", [names[at] for at, rows in found.items() if len(rows) > 1]),
        *_count("Scored under a name that fits several labels", ambiguous),
    ]
    rated = [at for at, row in enumerate(labels.rows) if row.has_number("overall")]
    kept = [at for at in rated if at in found and found[at][0].has_number("overall")]
    gaps = [
        *_count("Labelled but missing from the scores", [names[at] for at in rated if at not in found]),
        *_count("Listed with no overall score", [names[at] for at in sorted(set(rated) & set(found) - set(kept))]),
        *_count("Scored but not labelled", unmatched + [names[at] for at in sorted(set(found) - set(rated))]),
    ]
    head = f"{scores.path} and {labels.path} do not list the same photos:"
    if wrong or len(kept) < 3 or (gaps and not partial):
        advice = f"Add --partial to evaluate the {len(kept):,} that both have"
        advice += ", or --split test for that split's labels alone." if "split" in labels.rows[0].cells else "."
        advice = "Give each photo one row." if wrong else advice if len(kept) >= 3 else "At least 3 must match."
        raise InputError("\n".join([*([head] if wrong or gaps else []), *wrong, *gaps, advice]))
    return [found[at][0] for at in kept], [labels.rows[at] for at in kept], "\n".join([head, *gaps]) if gaps else ""
