"""A run's report: one page that needs no network."""

from pathlib import Path
from typing import Any

import jinja2

from joppo.evaluation import plots, summary
from joppo.evaluation.folder import RunFolder, flatten
from joppo.files import read_json, write_text

PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_run_report(folder: RunFolder, metrics: dict[str, Any] | None = None) -> Path:
    """A run that has not finished has no `metrics`, and shows its curves so far."""
    config, history = read_json(folder.config), folder.read_history()
    page: dict[str, Any] = {
        "title": folder.path.resolve().name,
        "settings": flatten(config),
        "curves": plots.data_url(plots.curves({"": [history]})),
        "status": folder.status,
        "metrics": metrics,
    }
    if metrics:
        samples = read_json(folder.samples)
        attributes = [
            [name, *(summary.figure(metrics, f"test/{name}/{key}") for key in ("srcc", "partial_srcc"))]
            for name in config["task"]["attributes"]
            if f"test/{name}/srcc" in metrics
        ]
        outcome = plots.data_url(plots.outcome(history, samples["points"]))
        page |= {"samples": samples, "table": summary.table(metrics), "attributes": attributes, "outcome": outcome}
    write_text(folder.report, PAGES.get_template("run.html").render(page))
    return folder.report
