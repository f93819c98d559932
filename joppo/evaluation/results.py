"""A judge's verdicts on one split, beside its ratings and on its scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from joppo.data.photos import Photo
from joppo.data.sheets import inert_path, write_sheet
from joppo.data.splits import Scale
from joppo.errors import InputError
from joppo.evaluation.metrics import Metrics, measure
from joppo.evaluation.samples import Sample
from joppo.policy.verdict import Verdict


@dataclass(frozen=True)
class Results:
    photos: Sequence[Photo]
    verdicts: Sequence[Verdict]  # on `scale`
    names: Sequence[str]  # the attributes, then overall
    scale: Scale

    @property
    def scored(self) -> list[tuple[Photo, Verdict]]:
        pairs = [pair for pair in zip(self.photos, self.verdicts, strict=True) if not pair[1].error]
        if not pairs:
            first = self.verdicts[0]
            raise InputError(f"None of {len(self.photos)} photos could be scored. {first.image}: {first.error}.")
        return pairs

    def metrics(self, prefix: str) -> Metrics:
        photos, verdicts = zip(*self.scored, strict=True)
        scores = {name: np.array([verdict.scores[name] for verdict in verdicts]) for name in self.names}
        ratings = {name: np.array([photo.attributes.get(name, np.nan) for photo in photos]) for name in self.names}
        ratings["overall"] = np.array([self.scale.outward(photo.mos) for photo in photos])
        found = measure(scores, ratings) | {"skipped": len(self.photos) - len(photos)}
        return {f"{prefix}/{name}": value for name, value in found.items()}

    def points(self) -> list[tuple[float, float]]:
        """Each scored photo's rating and overall score."""
        return [(self.scale.outward(photo.mos), verdict.scores["overall"]) for photo, verdict in self.scored]

    def across_the_range(self, count: int) -> list[Sample]:
        """Photos at even steps of the ratings' order, best first."""
        ordered = sorted(self.scored, key=lambda pair: -pair[0].mos)
        places = np.unique(np.linspace(0, len(ordered) - 1, count).round().astype(int))
        return [Sample.of(*ordered[place], self.scale) for place in places]

    def worst(self, count: int) -> list[Sample]:
        def miss(pair: tuple[Photo, Verdict]) -> float:
            return abs(self.scale.outward(pair[0].mos) - pair[1].scores["overall"])

        return [Sample.of(*pair, self.scale) for pair in sorted(self.scored, key=miss, reverse=True)[:count]]

    def write(self, path: Path) -> None:
        rows = (
            [
                inert_path(one.image),
                *(round(one.scores[name], 6) if one.scores else "" for name in self.names),
                one.error,
            ]
            for one in self.verdicts
        )
        write_sheet(path, ["image", *self.names, "error"], rows)
