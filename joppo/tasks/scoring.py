"""Score a photo's attributes, then the photo (the supplement's figure 3)."""

import re
from collections.abc import Sequence

import numpy as np

from joppo.errors import InputError, check_range
from joppo.tasks.form import Field, Form, Score, Text, Values

ATTRIBUTES = ("composition", "color", "depth_of_field", "lighting", "content")
RESERVED = {"overall", "image", "split", "error", "scores", "reason"}


def _title(name: str) -> str:
    return " ".join(word if word == "of" else word.capitalize() for word in name.split("_"))


class Scoring:
    """The scoring task in one of three styles.

    `reasoned` writes a line of at most `reason_tokens` on each attribute before the scores. `scores` writes
    the scores alone. `levels` is the shortest, one token for each score, for a model that cannot write.
    """

    def __init__(
        self,
        attributes: Sequence[str] = ATTRIBUTES,
        style: str = "reasoned",
        reason_tokens: int = 80,
        question: str | None = None,
    ) -> None:
        if style not in ("reasoned", "scores", "levels"):
            raise InputError(f"task.style is {style!r}: choose reasoned, scores or levels.")
        usable = {name for name in attributes if re.fullmatch("[a-z][a-z0-9_]*", str(name))} - RESERVED
        if isinstance(attributes, str) or not attributes or len(usable) != len(attributes):
            raise InputError(
                f"task.attributes is {attributes}: list distinct lower_case names, "
                f"other than {', '.join(sorted(RESERVED))}."
            )
        check_range("task.reason_tokens", reason_tokens, 1, 2048, whole=True)
        self.attributes, self.style, self.reason_tokens = list(attributes), style, reason_tokens
        self.names = [*attributes, "overall"]
        self.form = self._form(style)
        self.question = question or self._question()

    def _form(self, style: str) -> Form:
        if style == "levels":
            return Form(tuple((" " + name.replace("_", " "), Score(name, levels=True)) for name in self.names))
        fields: list[tuple[str, Field]] = []
        if style == "reasoned":
            for index, name in enumerate(self.names):
                lead = "" if index else "Reason:\n"
                fields.append((f"{lead}{_title(name)}:", Text(f"{name}/reason", self.reason_tokens)))
        for index, name in enumerate(self.names):
            lead = "; " if index else "Scores:\n"
            fields.append((f"{lead}{_title(name)}: ", Score(name)))
        return Form(tuple(fields))

    def _question(self) -> str:
        if self.style == "levels":
            return "Ratings:"
        aspects = ", ".join(_title(name).lower() for name in self.attributes)
        reason = "Write one line of reasons for each, then one overall. " if self.style == "reasoned" else ""
        return (
            f"Judge this photo as a photographer would, on {aspects}. {reason}"
            "Score each of them and the photo overall, from 1.0 (poor) to 5.0 (excellent)."
        )

    def read_target(self, answer: str) -> Values | None:
        """A stage-1 answer's fields. One with reasons also serves the styles that have none."""
        values = self._form("reasoned").parse(answer)
        return values if values or self.style == "reasoned" else self._form("scores").parse(answer)

    def random_scores(self, rng: np.random.Generator) -> Values:
        """Warm-start targets, which know no rating.

        The overall score follows the attributes' mean, because the rank reward needs a positive slope on each.
        The attributes share half their variance: from independent ones, a small model is slow to learn that.
        """
        attributes = (3 + rng.normal(0, 0.64) + rng.normal(0, 0.64, len(self.attributes))).clip(1, 5)
        overall = np.clip(attributes.mean() + rng.normal(0, 0.2), 1, 5)
        return dict(zip(self.names, [*attributes.tolist(), float(overall)], strict=True))
