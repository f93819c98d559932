"""Score a photo's attributes, then the photo (the supplement's figure 3)."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from joppo.data.photos import Photo
from joppo.errors import InputError
from joppo.tasks.form import Field, Form, Score, Text, Values
from joppo.tasks.task import Answers, Task

if TYPE_CHECKING:
    from torch import Tensor

    from joppo.rewards import Reward

ATTRIBUTES = ("composition", "color", "depth_of_field", "lighting", "content")
RESERVED = {"overall", "image", "split", "error", "scores", "reason", "choice"}
AGREES_WITHIN = 0.5  # of the rating, on 1 to 5


def _title(name: str) -> str:
    return " ".join(word if word == "of" else word.capitalize() for word in name.split("_"))


class Scoring(Task):
    kind, headline, needs, cue = "scoring", "srcc", "ratings", "Ratings:"
    wordings: Sequence[str] = (
        "Judge this photo as a photographer would",
        "Assess how well this picture works as a photograph",
        "Give this image the critique that a photo editor would",
        "Say how pleasing this photo is to look at",
    )
    whole = "the photo"  # what the overall score is of

    def __init__(
        self,
        attributes: Sequence[str] = ATTRIBUTES,
        style: str = "reasoned",
        reason_tokens: int = 80,
        question: str | None = None,
        show_form: bool = False,
        overall_first: bool = False,
    ) -> None:
        usable = {name for name in attributes if re.fullmatch("[a-z][a-z0-9_]*", str(name))} - RESERVED
        if isinstance(attributes, str) or not attributes or len(usable) != len(attributes):
            raise InputError(
                f"task.attributes is {attributes}: list distinct lower_case names, "
                f"other than {', '.join(sorted(RESERVED))}."
            )
        self.attributes, self.names, self.overall_first = list(attributes), [*attributes, "overall"], overall_first
        super().__init__(style, reason_tokens, question, show_form)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"attributes": self.attributes, "overall_first": self.overall_first}

    def form_in(self, style: str) -> Form:
        names = ["overall", *self.attributes] if self.overall_first else self.names
        if style == "levels":
            return Form(tuple((" " + name.replace("_", " "), Score(name, levels=True)) for name in names))
        fields: list[tuple[str, Field]] = []
        if style == "reasoned":
            for index, name in enumerate(names):
                lead = "" if index else "Reason:\n"
                fields.append((f"{lead}{_title(name)}:", Text(f"{name}/reason", self.reason_tokens)))
        for index, name in enumerate(names):
            lead = "; " if index else "Scores:\n"
            fields.append((f"{lead}{_title(name)}: ", Score(name)))
        return Form(tuple(fields))

    def worded(self, wording: str) -> str:
        aspects = ", ".join(_title(name).lower() for name in self.attributes)
        reason = "Write one line of reasons for each, then one overall. " if self.style == "reasoned" else ""
        return (
            f"{wording}, on {aspects}. {reason}"
            f"Score each of them and {self.whole} overall, from 1.0 (poor) to 5.0 (excellent)."
        )

    def read_target(self, answer: str) -> Values | None:
        """In either order, so that one file serves the ablation too."""
        turned = Scoring(self.attributes, self.style, overall_first=not self.overall_first)
        return super().read_target(answer) or Task.read_target(turned, answer)

    def examples(self, photos: Sequence[Photo], split: str) -> list[Photo]:
        return [photo for photo in photos if not math.isnan(photo.mos)]

    def random_target(self, photo: Photo, rng: np.random.Generator) -> Values:
        """The overall score follows the attributes' mean, because the rank reward needs a positive slope on each.

        The attributes share half their variance: from independent ones, a small model is slow to learn that.
        """
        attributes = (3 + rng.normal(0, 0.64) + rng.normal(0, 0.64, len(self.attributes))).clip(1, 5)
        overall = np.clip(attributes.mean() + rng.normal(0, 0.2), 1, 5)
        return dict(zip(self.names, [*attributes.tolist(), float(overall)], strict=True))

    def true_target(self, photo: Photo, rng: np.random.Generator) -> Values:
        """The rating, for every score. Each is rounded at random, so that its expected value is the rating."""
        step = 0.5 if self.style == "levels" else 0.1
        return {name: photo.mos + rng.uniform(-step / 2, step / 2) for name in self.names}

    def hint(self, photo: Photo) -> str:
        return f"People rated {self.whole} {photo.mos:.1f} overall."

    def agrees(self, photo: Photo, answer: Values) -> bool:
        return round(abs(float(answer["overall"]) - photo.mos), 6) <= AGREES_WITHIN

    def reward(
        self, photos: Sequence[Photo], answers: Answers, of_scores: "Reward | None", group: int
    ) -> tuple["Tensor", dict[str, float]]:
        from joppo.rewards.moments import slopes

        assert of_scores
        scores = self.table(answers)
        overall, mos = scores[..., -1], scores.new_tensor([photo.mos for photo in photos])
        valid = ~overall.isnan()
        found = zip(self.attributes, slopes(scores[:, :group], valid[:, :group]).tolist(), strict=True)
        logs = {"mae": (overall[:, :group] - mos[:, None]).abs().nanmean().item()} | {f"slope/{k}": v for k, v in found}
        return of_scores(scores[..., :-1], overall, mos, valid, group=group), logs

    def table(self, answers: Answers) -> "Tensor":
        """Scores [B, N, d + 1], the overall one last. They are NaN where an answer does not parse."""
        import torch  # here, so that bad settings are refused before it has loaded

        rows = [[[answer[name] if answer else math.nan for name in self.names] for answer in one] for one in answers]
        return torch.tensor(rows, dtype=torch.float64)
