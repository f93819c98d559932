"""Stage 1: teach the answer forms, from a file of answers, from the built-in teacher, or from the labels."""

from collections.abc import Sequence

import numpy as np

from joppo.data.photos import Photo
from joppo.policy.grammar import FORCED
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.tasks.form import Values
from joppo.tasks.task import Task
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


class Observed(SFT):
    """Its targets are the built-in teacher's, worded afresh each time. It sees no label."""

    title = "Stage 1 (built-in teacher)"

    def answers(self, policy: Policy, views: Sequence[View], seeds: Sequence[Sequence[int]]) -> list[Values]:
        pairs = zip(views, seeds, strict=True)
        return [self.target(policy.task, view.photo, np.random.default_rng([*seed, 1])) for view, seed in pairs]

    def target(self, task: Task, photo: Photo, rng: np.random.Generator) -> Values:
        return task.observed_target(photo, rng)


class Supervised(Observed):
    """Its targets are what the labels say, after the built-in teacher's reasons."""

    title = "Stage 1 (on the labels)"

    def target(self, task: Task, photo: Photo, rng: np.random.Generator) -> Values:
        return {**(task.observed_target(photo, rng) if task.form.texts else {}), **task.true_target(photo, rng)}
