"""Stage 1: teach the answer form, from a teacher's answers or, without any, from random scores."""

from collections.abc import Sequence

import numpy as np

from joppo.policy.grammar import FORCED
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.tasks.form import Values
from joppo.training.stage import Stage


class SFT(Stage):
    title, counter, number = "Stage 1", "sft/step", 1

    def training_step(self, batch: list[View]) -> dict[str, float]:
        views, seeds = self.readable(batch)
        targets = [self.policy.grammar.target(answer) for answer in self.answers(views, seeds)]
        tokens = sum(self.ranks.gather(sum(rule != FORCED for target in targets for _, rule in target)))
        shares = []
        with self.policy.updating(len(views)) as chunks:
            for rows in chunks:
                log_probs, _ = self.policy.log_probs(views[rows], Completions.targets(targets[rows]))
                loss = -log_probs.sum() / tokens
                self.manual_backward(loss)
                shares.append({"loss": loss.detach()})
        return {f"sft/{name}": value for name, value in self.descend(shares).items()}

    def answers(self, views: Sequence[View], seeds: Sequence[Sequence[int]]) -> list[Values]:
        return [view.photo.answer or {} for view in views]


class WarmStart(SFT):
    """Its targets are the model's own reasons with random scores, so any later gain is the reward's."""

    title = "Stage 1 (warm start)"
    whole_rate = 0.0  # random scores would only teach a projection to hide the photo

    def answers(self, views: Sequence[View], seeds: Sequence[Sequence[int]]) -> list[Values]:
        task = self.policy.task
        scores = [task.random_scores(np.random.default_rng([*seed, 1])) for seed in seeds]
        if not (views and task.form.texts):
            return scores
        texts = self.policy.grammar.decode(self.policy.sample(views, seeds, group=1).tokens[:, 0])
        reasons = [task.form.parse(text) or dict.fromkeys(task.form.texts, "Fair.") for text in texts]
        return [{**reason, **score} for reason, score in zip(reasons, scores, strict=True)]
