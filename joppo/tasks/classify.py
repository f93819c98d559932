"""Name a photo's class of composition (the supplement's figure 2). Any one of its labels is right."""

from collections.abc import Sequence
from typing import Any

from joppo.data.picd import CLASSES
from joppo.errors import InputError
from joppo.tasks.choosing import Choosing


class Classify(Choosing):
    kind, needs, cue, label = "classify", "classes", "Composition:", " Composition Category:"
    wordings = (
        "Does this photo follow a rule of composition? If so, which?",
        "How is this picture composed?",
        "Which kind of composition, if any, did the photographer use here?",
        "Look at how the points, lines and shapes in this image are arranged, and name the arrangement.",
    )

    def __init__(
        self,
        classes: Sequence[str] | None = None,
        style: str = "reasoned",
        reason_tokens: int = 80,
        question: str | None = None,
        show_form: bool = False,
    ) -> None:
        self.answers = [*CLASSES, "No composition"] if classes is None else [str(name) for name in classes]
        distinct = {"".join(name.lower().split()) for name in self.answers} - {""}
        most = 26 if style == "levels" else 1000
        if isinstance(classes, str) or not 2 <= len(distinct) == len(self.answers) <= most:
            raise InputError(f"task.classes is {classes}: list from 2 to {most} distinct names.")
        super().__init__(style, reason_tokens, question, show_form)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"classes": self.answers}

    def worded(self, wording: str) -> str:
        return f"{wording} Choose one of: {'; '.join(self.answers)}."
