"""Scoring a run's held-out photos on all ranks, and writing down how it did."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joppo.data.looks import Look
from joppo.evaluation.choices import Choices
from joppo.evaluation.folder import RunFolder
from joppo.evaluation.metrics import Metrics
from joppo.evaluation.results import Results
from joppo.evaluation.scores import Scores
from joppo.evaluation.specificity import Specificity
from joppo.evaluation.summary import figure
from joppo.files import write_json
from joppo.parts import Part
from joppo.policy.policy import Policy
from joppo.terminal import progress
from joppo.training.ranks import Ranks
from joppo.training.tracker import Tracker

log = logging.getLogger(__name__)

RESULTS: dict[str, Any] = {"srcc": Scores, "accuracy": Choices, "specificity": Specificity}  # by a task's headline


@dataclass(frozen=True)
class Examiner:
    parts: Sequence[Part]
    policies: Mapping[str, Policy]  # by the part's name
    ranks: Ranks
    tracker: Tracker
    shown: bool  # progress bars

    def validate(self, step: int) -> Metrics:
        """Only the first rank gets the metrics. The merit is the mean of the tasks' headlines.

        Specificity is left out of it, so that the kinds of edit in the test have no say in the choice of weights.
        """
        trained = [part for part in self.parts if part.weight]
        results = [self.score(part, "val", f"Validation at step {step}") for part in trained]
        if not self.ranks.first:
            return {}
        metrics = _metrics("val", trained, results)
        headlines = [f"val/{part.prefix}{part.task.headline}" for part in trained]
        counted = [metrics[key] for key in headlines if not key.endswith("specificity")]
        metrics["val/merit"] = sum(filter(None, counted)) / len(counted) if set(counted) != {None} else None
        self.tracker.record({"step": step, **metrics})
        self.tracker.show([sample for one in results for sample in one.across_the_range(8)], step)
        log.info("Step %d: %s", step, ", ".join(f"{key} {figure(metrics, key)}" for key in headlines))
        return metrics

    def test(self) -> list[Results]:
        return [self.score(part, "test", "Test") for part in self.parts]

    def score(self, part: Part, split: str, title: str) -> Results:
        policy, photos, scale = self.policies[part.name], part.examples(split), part.splits.scale
        own, verdicts = self.ranks.share(photos), []
        with progress(f"{title} ({part.name or part.splits.name})", len(own), "photo", self.shown) as bar:
            for verdict in policy.score(own):
                verdicts.append(verdict.on(scale))
                bar.update()
        return RESULTS[part.task.headline](part.task, photos, self.ranks.joined(verdicts), scale)

    def write(
        self, folder: RunFolder, tests: Sequence[Results], looks: Mapping[Path, Look], skipped: Mapping[str, str]
    ) -> Metrics:
        """The predictions, and what the report shows. Returns the tests' metrics."""
        sections = []
        for part, test in zip(self.parts, tests, strict=True):
            test.write(folder.sheet("predictions", part.name), folder.sheet("test_labels", part.name))
            about = {
                "title": part.title,
                "prefix": part.prefix,
                "headline": part.task.headline,
                "synthetic": part.splits.synthetic,
                "trained": len({photo.name for photo in part.examples("train")}) if part.weight else 0,
                "attributes": part.task.attributes,
                "topics": sorted({photo.topic or photo.edit for photo, _ in test.every}),
            }
            sections.append(about | test.study(looks))
        twins = list(dict.fromkeys(twin for part in self.parts for twin in part.splits.twins))
        write_json(folder.samples, {"parts": sections, "skipped": list(skipped.items()), "twins": twins})
        return {"skipped": len(skipped), "twins": len(twins)} | _metrics("test", self.parts, tests)


def _metrics(split: str, parts: Sequence[Part], results: Sequence[Results]) -> Metrics:
    pairs = zip(parts, results, strict=True)
    return {f"{split}/{part.prefix}{key}": value for part, one in pairs for key, value in one.metrics().items()}
