"""What a user sees in a terminal: progress bars, tables and the log."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm


def progress(title: str, total: int, unit: str, shown: bool = True, done: int = 0, keep: bool = False) -> tqdm:
    """A bar that appears if the work takes over a second, and is redrawn seldom when it goes to a log file."""
    pause = 0.1 if sys.stderr.isatty() else 10
    options = {"initial": done, "leave": keep, "delay": 1, "mininterval": pause, "smoothing": 0.05}
    return tqdm(desc=title, total=total, unit=unit, disable=not shown, **options)


def printable(text: str) -> str:
    """A name or an answer, with nothing in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class _AboveBars:
    def write(self, text: str) -> None:
        tqdm.write(text, end="")


@contextmanager
def logging_to(file: Path | None) -> Iterator[None]:
    """Show joppo's log and keep it in a file or, without one, show its warnings alone."""
    own = logging.getLogger("joppo")
    own.setLevel(logging.INFO if file else logging.WARNING)
    handlers: list[logging.Handler] = [logging.StreamHandler(_AboveBars())]
    if file:
        handlers.append(logging.FileHandler(file, encoding="utf-8", errors="backslashreplace"))
    own.handlers, own.propagate = handlers, False
    try:
        yield
    finally:
        own.handlers, own.propagate = [], True
        for handler in handlers:
            handler.close()
