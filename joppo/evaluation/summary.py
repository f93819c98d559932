"""A finished run's results as a table, for the terminal and for the report."""

from collections.abc import Mapping

from joppo.evaluation.folder import RunFolder
from joppo.files import read_json

COLUMNS = {"before": "Before stage 2 (validation)", "val": "After (validation)", "test": "After (test)"}
ROWS = {
    "srcc": "SRCC",
    "plcc": "PLCC",
    "mae": "MAE",
    "attribute_srcc": "Attribute SRCC",
    "attribute_partial_srcc": "Attribute partial SRCC",
    "halo": "Halo",
    "halo_rated": "Halo of the ratings",
    "count": "Photos",
}


def figure(metrics: Mapping[str, float | None], key: str) -> str:
    """A metric, with its interval if it has one."""
    value, low, high = (metrics.get(key + suffix) for suffix in ("", "_low", "_high"))
    if value is None:
        return "undefined" if key in metrics else "-"
    text = f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
    return text if low is None else f"{text} [{low:.3f}, {high:.3f}]"


def table(metrics: Mapping[str, float | None]) -> list[list[str]]:
    rows = [[title, *(figure(metrics, f"{split}/{key}") for split in COLUMNS)] for key, title in ROWS.items()]
    return [["", *COLUMNS.values()], *(row for row in rows if set(row[1:]) != {"-"})]


def summary(folder: RunFolder) -> str:
    metrics = read_json(folder.metrics)
    rows = table(metrics)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["", *("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
    lines.append(f"Validation chose step {metrics['best_step']} of {metrics['steps']}. Intervals are 95%.")
    if metrics["skipped"]:
        lines.append(f"Unreadable photos skipped: {metrics['skipped']}. The report names them.")
    return "\n".join([*lines, f"Report: {folder.report}", f"Judge:  {folder.judge}"])
