"""A run's report: one page that needs no network."""

import base64
from pathlib import Path
from typing import Any

from joppo.data.splits import short_digest
from joppo.evaluation import plots, summary
from joppo.evaluation.folder import RunFolder, flatten
from joppo.evaluation.pages import write_page
from joppo.files import read_json, write_bytes


def write_run_report(folder: RunFolder, metrics: dict[str, Any] | None = None) -> Path:
    """A run that has not finished has no `metrics`, and shows its curves so far."""
    history = folder.read_history()
    samples = read_json(folder.samples) if metrics else {}
    config, origin = read_json(folder.config), read_json(folder.origin) if folder.origin.exists() else {}
    for part in samples.get("parts", []):
        for sample in (*part["range"], *part["worst"]):
            sample["source"] = _source(sample["thumbnail"], folder, part["synthetic"] or config["logger"]["photos"])
    return write_page(
        folder.report,
        "run.html",
        title=folder.path.resolve().name,
        settings=flatten(config),
        origin=origin,
        curves=plots.data_url(plots.curves({"": [history]})) if history else None,
        status=folder.status,
        metrics=metrics,
        samples=samples,
        parts=[_section(part, metrics or {}, history) for part in samples.get("parts", [])],
    )


def _source(thumbnail: str, folder: RunFolder, embedded: bool) -> str:
    """A photo that may be restricted lies beside the page, so that the page can be passed on without it."""
    if embedded:
        return f"data:image/webp;base64,{thumbnail}"
    path = folder.thumbnails / f"{short_digest(thumbnail)}.webp"
    write_bytes(path, [base64.b64decode(thumbnail)])
    return path.relative_to(folder.path).as_posix()


def _section(part: dict[str, Any], metrics: dict[str, Any], history: plots.History) -> dict[str, Any]:
    def rows(names: list[str], keys: list[str]) -> list[list[str]]:
        starts = {name: f"test/{part['prefix']}{name}/" for name in names}
        found = [name for name in names if starts[name] + keys[0] in metrics]
        return [
            [name.replace("_", " "), *(summary.figure(metrics, starts[name] + key) for key in keys)] for name in found
        ]

    quarters = part["sharpness"]
    keys = list(next(iter(quarters.values()), []))
    return part | {
        "table": summary.table(metrics, part),
        "collapsed": summary.collapsed(metrics, f"test/{part['prefix']}"),
        "attributes": rows(part["attributes"], ["srcc", "partial_srcc"]),
        "topics": rows(part["topics"], [part["headline"]]),
        "sharpness": [
            ["", *(summary.ROWS[key] for key in keys)],
            *([title, *(summary.figure(found, key) for key in keys)] for title, found in quarters.items()),
        ],
        "outcome": plots.data_url(plots.outcome(history, part)),
    }
