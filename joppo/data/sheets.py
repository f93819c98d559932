"""Reading and writing tables, as people and spreadsheets really save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer

from joppo.errors import InputError
from joppo.files import write_text

MAX_BYTES = 2**30
HEADER_WITHIN = 50  # lines
NUMBER = re.compile(r"[+\-−]?(\d{1,20}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


@dataclass(frozen=True)
class Row:
    where: str  # file and line, for messages
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise InputError(f"{self.where}: `{column}` is empty. Fill it in or delete the row.")
        return self.cells[column]

    def has_number(self, column: str) -> bool:
        return self.cells.get(column, "").lower() not in BLANKS

    def number(self, column: str, largest: float = math.inf) -> float:
        """The cell as a number, with a decimal point or comma. Nothing above `largest` can be meant."""
        cell = self.text(column).replace("−", "-")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) and abs(float(cell.replace(",", ""))) <= largest:
            raise InputError(
                f"{self.where}: the comma in `{column}` = {cell} may mark decimals or thousands. "
                "Write a decimal point, or no separator."
            )
        if not NUMBER.fullmatch(cell):
            raise InputError(f"{self.where}: `{column}` is {cell!r}, which is not a number.")
        return float(cell.replace(",", "."))


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} does not exist. docs/data.md shows the files that are expected.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**30} GiB for a table.")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return str(text)


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Where each line that is not empty stands, and its text."""
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def read_list(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """A table with no header, and with spaces between its cells."""
    if not (lines := list(read_lines(path))):
        raise InputError(f"{path} is empty.")
    for where, line in lines:
        if len(cells := line.split()) != len(columns):
            raise InputError(f"{where} has {len(cells)} values with spaces between them, and needs {len(columns)}.")
        yield Row(where, dict(zip(columns, cells, strict=True)))


def parse_json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not one JSON value ({error}).") from None


def read_objects(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of a JSONL file, or of a JSON file's list, with their keys in lower case."""
    if path.suffix.lower() == ".json":
        whole = parse_json(read_text(path), path)
        found = [(f"{path}, entry {n}", one) for n, one in enumerate(whole if isinstance(whole, list) else [whole], 1)]
    else:
        found = [(where, parse_json(line, where)) for where, line in read_lines(path)]
    for where, record in found:
        if not isinstance(record, dict):
            raise InputError(f"{where} is not a JSON object.")
        yield where, {key.strip().lower(): value for key, value in record.items()}


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _snake(heading: str) -> str:
    return re.sub(r"\s+", "_", heading.strip().lower())


def _keys(headings: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    keys = [_key(heading) for heading in headings]
    renamed = {_key(alias): _key(name) for alias, name in aliases.items() if _key(name) not in keys}
    return [renamed.get(key, key) for key in keys]


def _header(path: Path, lines: list[str], required: Sequence[str], aliases: Mapping[str, str]) -> tuple[int, str]:
    """The first line, and its separator, that names every required column."""
    nearest: tuple[list[str], list[str]] = (list(required), [])
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in ",;\t|":
            headings = line.split(separator)
            missing = [column for column in required if _key(column) not in _keys(headings, aliases)]
            if not missing:
                return index, separator
            if (len(missing), -len(headings)) < (len(nearest[0]), -len(nearest[1])):
                nearest = missing, headings
    found = ", ".join(heading.strip() for heading in nearest[1])[:200] or "nothing"
    raise InputError(
        f"{path} has no column {' or '.join(f'`{column}`' for column in nearest[0])} (found: {found}). "
        f"Its header needs {', '.join(required)}."
    )


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    others: bool = False,
) -> list[Row]:
    """The named columns of a table and, with `others`, the rest under their headings in snake_case.

    Headings match in any letter case and spacing, or else by one of their `aliases`.
    """
    lines = io.StringIO(read_text(path), newline=None).readlines()
    start, separator = _header(path, lines, required, aliases or {})
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        headings = next(reader)
        header = _keys(headings, aliases or {})
        named = {name: header.index(_key(name)) for name in (*required, *optional) if _key(name) in header}
        rest = [
            (_snake(headings[at]), at) for at, key in enumerate(header) if others and key and at not in named.values()
        ]
        columns = named | dict(rest)
        twice = [name for name, at in named.items() if header.count(header[at]) > 1]
        if twice := twice + [name for name, at in rest if columns[name] != at]:
            raise InputError(f"{path} has two columns named `{twice[0]}`. Delete or rename one.")
        width = max(index for index, heading in enumerate(header) if heading) + 1
        for record in reader:
            cells = [cell.strip() for cell in record] + [""] * (len(header) - len(record))
            if not any(cells) or all(_key(cells[at]) == _key(headings[at]) for at in named.values()):
                continue  # an empty row, or the header again where two files were joined
            where = f"{path}, line {start + reader.line_num}"
            if any(cells[width:]):
                raise InputError(
                    f"{where} has more cells than the header. Put quotes around any cell that holds {separator!r}."
                )
            if any("\n" in cells[at] for at in named.values()):
                raise InputError(f"{where}: a cell runs over several lines. Look for an unclosed quote above it.")
            rows.append(Row(where, {name: cells[at] for name, at in columns.items()}))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}. Look for an unclosed quote.") from None
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    return rows


def inert_path(name: str) -> str:
    """A name for the same file that no spreadsheet takes for a formula."""
    return f"./{name}" if _is_formula(name) else name


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))


def csv_line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(f"'{cell}" if _is_formula(cell) else cell for cell in cells)
    return text.getvalue()


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, "".join(map(csv_line, (header, *rows))))
