"""Stage 1: teach the answer forms, from a teacher's answers, from the labels, or from random targets."""

from collections.abc import Sequence

import numpy as np

from joppo.policy.grammar import FORCED
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.tasks.form import Values
from joppo.training.stage import Readable, Stage


class SFT(Stage):
    title, counter, number = "Stage 1", "sft/step", 1

    def training_step(self, batch: list[Readable]) -> dict[str, float]:
        lessons = [
            (lesson.policy, views, list(map(lesson.policy.grammar.target, self.answers(lesson.policy, views, seeds))))
            for lesson, (views, seeds) in zip(self.lessons, batch, strict=True)
        ]
        rules = [rule for *_, targets in lessons for target in targets for _, rule in target]
        tokens, shares = sum(self.ranks.gather(len(rules) - rules.count(FORCED))), []
        for policy, views, targets in lessons:
            with policy.updating(len(views)) as slices:
                for rows in slices:
                    log_probs, _ = policy.log_probs(views[rows], Completions.targets(targets[rows]))
                    loss = -log_probs.sum() / tokens
                    self.manual_backward(loss)
                    shares.append({"loss": loss.detach()})
        return {f"sft/{name}": value for name, value in self.descend(shares).items()}

    def answers(self, policy: Policy, views: Sequence[View], seeds: Sequence[Sequence[int]]) -> list[Values]:
        return [view.photo.answer or {} for view in views]


class Supervised(SFT):
    """Its targets are the model's own reasons, then what the labels say."""

    title = "Stage 1 (on the labels)"

    def answers(self, policy: Policy, views: Sequence[View], seeds: Sequence[Sequence[int]]) -> list[Values]:
        form, draws = policy.task.form, (np.random.default_rng([*seed, 1]) for seed in seeds)
        targets = [self.target(policy, view, rng) for view, rng in zip(views, draws, strict=True)]
        if not (views and form.texts):
            return targets
        texts = policy.grammar.decode(policy.sample(views, seeds, group=1).tokens[:, 0])
        reasons = [form.parse(text) or dict.fromkeys(form.texts, "Fair.") for text in texts]
        return [{**reason, **target} for reason, target in zip(reasons, targets, strict=True)]

    def target(self, policy: Policy, view: View, rng: np.random.Generator) -> Values:
        return policy.task.true_target(view.photo, rng)


class WarmStart(Supervised):
    """Its targets are random, so any later gain is the reward's."""

    title = "Stage 1 (warm start)"
    trains_whole = False  # random targets would only teach a projection to hide the photo

    def target(self, policy: Policy, view: View, rng: np.random.Generator) -> Values:
        return policy.task.random_target(view.photo, rng)
