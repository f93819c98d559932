"""Progress bars, with the time left."""

import sys

from tqdm import tqdm


def progress(title: str, total: int, unit: str, shown: bool = True, done: int = 0, keep: bool = False) -> tqdm:
    """A bar that appears if the work takes over a second, and is redrawn seldom when it goes to a log file."""
    pause = 0.1 if sys.stderr.isatty() else 10
    options = {"initial": done, "leave": keep, "delay": 1, "mininterval": pause, "smoothing": 0.05}
    return tqdm(desc=title, total=total, unit=unit, disable=not shown, **options)
