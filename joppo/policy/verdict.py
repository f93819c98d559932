"""What a judge makes of one photo. Reports read it too, so nothing here imports torch."""

from dataclasses import dataclass, field, replace

from joppo.data.splits import Scale


@dataclass(frozen=True)
class Verdict:
    """Each score is an expected value. A photo that could not be read has an `error` and no scores."""

    image: str
    scores: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)  # each score's standard deviation
    answer: str = ""  # as the model wrote it
    error: str = ""

    def on(self, scale: Scale) -> "Verdict":
        """From the model's 1 to 5 to a data set's own scale."""
        return replace(
            self,
            scores={name: scale.outward(score) for name, score in self.scores.items()},
            spreads={name: scale.outward(1 + spread) - scale.low for name, spread in self.spreads.items()},
        )
