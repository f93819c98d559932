"""Stage 2 with less noise: where an answer is a few single tokens, sum the reward over every value of each.

This is ours. A token's values are tried with the rest of its rollout held as it was sampled, which is exact for the
last token and leaves out, for the others, their effect on the tokens after them.
"""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from joppo.data.photos import Photo
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.rewards import group_advantages
from joppo.tasks.task import Answers
from joppo.training.objective import Objective, summed
from joppo.training.rl import RL
from joppo.training.stage import Lesson


class Summed(RL):
    def credit(self, lesson: Lesson, photos: Sequence[Photo], answers: Answers) -> tuple[Tensor, dict[str, float]]:
        """The reward [B, G, fields, options] that each rollout would have had with each value of each field."""
        task, group = lesson.policy.task, self.settings.group
        fields = [field for _, field in task.form.fields]
        changes = [{field.name: value} for field in fields for value in field.options.values()]  # type: ignore[union-attr]
        tried = [[*own, *({**(one or {}), **change} for one in own for change in changes)] for own in answers]
        rewards, logs = task.reward(photos, tried, lesson.reward, group)
        logs |= self.describe(rewards[:, :group], group_advantages(rewards[:, :group]), answers)
        return rewards[:, group:].unflatten(1, (group, len(fields), -1)), logs

    def objective(
        self, policy: Policy, views: Sequence[View], completions: Completions, credit: Tensor, rollouts: int
    ) -> Objective:
        settings = self.settings
        weigh = partial(policy.option_log_probs, views, completions, settings.temperature)
        reference, log_probs = self.under_reference(weigh), weigh()
        reference = log_probs.detach() if reference is None else reference
        return summed(log_probs, reference, credit, rollouts, settings.kl, settings.entropy)
