"""Scoring a run's held-out photos on all ranks, and writing down how it did."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from joppo.data.edits import with_edits
from joppo.data.looks import Look
from joppo.data.photos import Photo
from joppo.evaluation.choices import Choices
from joppo.evaluation.folder import RunFolder
from joppo.evaluation.metrics import Metrics, defined
from joppo.evaluation.reasons import matched, naming, text_srcc
from joppo.evaluation.results import Judged, Results
from joppo.evaluation.scores import Scores
from joppo.evaluation.specificity import Specificity
from joppo.evaluation.summary import figure
from joppo.files import write_json
from joppo.parts import Part
from joppo.policy.policy import Policy
from joppo.policy.verdict import Verdict
from joppo.teaching.observer import Observer
from joppo.terminal import progress
from joppo.training.ranks import Ranks
from joppo.training.settings import ReasonsSettings
from joppo.training.tracker import Tracker

log = logging.getLogger(__name__)

RESULTS: dict[str, Any] = {"srcc": Scores, "accuracy": Choices, "specificity": Specificity}  # by a task's headline
MOST_MATCHED = 1000  # photos in `reasons/matched`, each of which passes through the built-in teacher's tower


@dataclass(frozen=True)
class Examiner:
    parts: Sequence[Part]
    policies: Mapping[str, Policy]  # by the part's name
    observer: Observer
    reasons: ReasonsSettings
    ranks: Ranks
    tracker: Tracker
    shown: bool  # progress bars

    def validate(self, step: int) -> Metrics:
        """Only the first rank gets the metrics. The merit is the mean of the tasks' headlines.

        Specificity is left out of it, so that the kinds of edit in the test have no say in the choice of weights.
        """
        trained = [part for part in self.parts if part.weight]
        results, metrics = self.examine(trained, "val", f"Validation at step {step}")
        if not self.ranks.first:
            return {}
        headlines = [f"val/{part.prefix}{part.task.headline}" for part in trained]
        counted = [metrics[key] for key in headlines if not key.endswith("specificity")]
        metrics["val/merit"] = sum(filter(None, counted)) / len(counted) if set(counted) != {None} else None
        self.tracker.record({"step": step, **metrics})
        self.tracker.show([sample for one in results for sample in one.across_the_range(8)], step)
        log.info("Step %d: %s", step, ", ".join(f"{key} {figure(metrics, key)}" for key in headlines))
        return metrics

    def examine(self, parts: Sequence[Part], split: str, title: str) -> tuple[list[Results], Metrics]:
        """Each part's results on a split. Only the first rank gets their metrics."""
        results: list[Results] = []
        metrics: Metrics = {}
        for part in parts:
            photos = part.examples(split)
            one = RESULTS[part.task.headline](part.task, photos, self.score(part, photos, title), part.splits.scale)
            found = one.metrics() if self.ranks.first else {}
            if isinstance(one, Scores) and part.task.form.texts:
                found |= {f"reasons/{key}": value for key, value in self.read(part, split, title, one.judged).items()}
            results.append(one)
            metrics |= {f"{split}/{part.prefix}{key}": value for key, value in found.items()}
        return results, metrics

    def score(self, part: Part, photos: Sequence[Photo], title: str) -> list[Verdict]:
        own, verdicts = self.ranks.share(photos), []
        with progress(f"{title} ({part.name or part.splits.name})", len(own), "photo", self.shown) as bar:
            for verdict in self.policies[part.name].score(own):
                verdicts.append(verdict.on(part.splits.scale))
                bar.update()
        return self.ranks.joined(verdicts)

    def read(self, part: Part, split: str, title: str, judged: Judged) -> Metrics:
        """The measures of reasons. The test's kinds of edit are in neither training nor validation."""
        photos, size = [photo for photo, _ in judged], getattr(self.reasons, f"{split}_size")
        edits = [photo for photo in with_edits(photos, part.task.attributes, split, size) if photo.edit]
        verdicts = self.score(part, edits, f"{title}, edited")
        described = self.ranks.joined(self.observer.describe(self.ranks.share(photos[:MOST_MATCHED])))
        if not self.ranks.first:
            return {}
        texts = ["\n".join(verdict.reasons.values()) for _, verdict in judged]
        pairs = [(text, row) for text, row in zip(texts, described, strict=False) if row is not None]
        found = {
            "matched": matched([text for text, _ in pairs], np.array([row for _, row in pairs], float)),
            "text_srcc": text_srcc(texts, np.array([photo.mos for photo in photos])),
        }
        edited = [(photo, verdict) for photo, verdict in zip(edits, verdicts, strict=True) if not verdict.error]
        return naming([*judged, *edited]) | defined(found)

    def write(
        self, folder: RunFolder, tests: Sequence[Results], looks: Mapping[Path, Look], skipped: Mapping[str, str]
    ) -> Metrics:
        """The predictions, and what the report shows. Returns how many photos were left out."""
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
        return {"skipped": len(skipped), "twins": len(twins)}
