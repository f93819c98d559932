"""Mistakes that the user can put right."""

import math


class InputError(ValueError):
    """Names a cause and the way out. Entry points print it without a traceback."""


def check_range(
    name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False, above: bool = False
) -> None:
    """Refuse a setting that is not a finite number from `low` (or `above` it) to `high`."""
    if isinstance(value, int if whole else (int, float)) and not isinstance(value, bool):
        assert isinstance(value, int | float)
        if math.isfinite(value) and (value > low if above else value >= low) and value <= high:
            return
    bounds = f"above {low}" if above else f"of at least {low}"
    if high < math.inf:
        bounds += f" and at most {high}"
    raise InputError(f"{name} is {value!r}: set it to a {'whole ' if whole else ''}number {bounds}.")
