"""Answer a photo's own question with a letter, as MMPerspective asks."""

from joppo.data.mmperspective import LETTERS
from joppo.tasks.choosing import Choosing


class MultipleChoice(Choosing):
    kind, needs, cue, answers = "multiple_choice", "questions with options", "Letter:", tuple(LETTERS)
    wordings = (
        "Answer with the letter of one option.",
        "Look at the perspective in the image, then give the right option's letter.",
        "Which option fits the picture? Give its letter.",
    )
