"""Score a photo's composition, as CADB rates it. The form is that of scoring, so the joint reward applies."""

from joppo.tasks.scoring import Scoring


class Composition(Scoring):
    kind, cue, whole = "composition", "Composition ratings:", "the composition"
    wordings = (
        "Judge how well this photo is composed",
        "Assess how the parts of this picture are arranged in its frame",
        "Give this image's framing the critique that a photo editor would",
    )
