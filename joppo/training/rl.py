"""Stage 2: sample a group for each photo, reward the rollouts together, and take one GRPO step."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from joppo.data.batches import chunks
from joppo.data.photos import Photo
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.rewards import group_advantages
from joppo.rewards.base import lowest_where_invalid
from joppo.tasks.task import Answers
from joppo.training.objective import Objective, grpo, token_weights
from joppo.training.ranks import Ranks
from joppo.training.settings import RLSettings
from joppo.training.stage import Lesson, Readable, Stage


class RL(Stage):
    """The adapter, as it is when this is made, is frozen as the reference."""

    title, counter, number, fewest = "Stage 2", "step", 2, 2

    def __init__(
        self, lessons: Sequence[Lesson], settings: RLSettings, steps: int, seed: int, ranks: Ranks, max_norm: float
    ) -> None:
        super().__init__(lessons, settings, steps, seed, ranks, max_norm)
        self.settings, self.reference = settings, self.policy.adapter.snapshot()

    def training_step(self, batch: list[Readable]) -> dict[str, float]:
        settings, shares = self.settings, []
        logs: dict[str, float] = {}
        rollouts = settings.group * sum(self.ranks.gather(sum(len(views) for views, _ in batch)))
        for lesson, (views, seeds) in zip(self.lessons, batch, strict=True):
            completions = lesson.policy.sample(views, seeds, settings.group, settings.temperature, settings.free)
            photos, answers, lengths, own = self.gather(views, self.parse(lesson.policy, completions), completions)
            if not photos:
                continue
            credit, found = self.credit(lesson, photos, answers)
            credit = credit[own]
            if lesson.reasons:
                worth = self.worth(lesson, photos, answers)
                # Scores come after the reasons and cannot change them, so only text is credited for them.
                text = lesson.policy.grammar.is_text(completions.rules)
                credit = credit + lesson.reasons * group_advantages(worth)[own, :, None] * text
                found["reasons"] = worth.mean().item()
            shares += self.accumulate(lesson.policy, views, completions, credit.float(), rollouts)
            found["tokens"] = lengths.double().mean().item()
            logs |= {lesson.prefix + name: value for name, value in found.items()}
        return {f"train/{name}": value for name, value in (self.descend(shares) | logs).items()}

    def parse(self, policy: Policy, completions: Completions) -> Answers:
        texts = policy.grammar.decode(completions.tokens.flatten(0, 1))
        return list(chunks(map(policy.task.form.parse, texts), self.settings.group))

    def gather(
        self, views: Sequence[View], answers: Answers, completions: Completions
    ) -> tuple[list[Photo], Answers, Tensor, slice]:
        """All ranks' photos, answers and lengths, since pairs and covariances span them, and where this rank's are."""
        parts = self.ranks.gather(([view.photo for view in views], answers, completions.chosen.sum(-1)))
        photos, everyones, lengths = zip(*parts, strict=True)
        start = sum(map(len, photos[: self.ranks.rank]))
        return sum(photos, []), sum(everyones, []), torch.cat(lengths), slice(start, start + len(views))

    def credit(self, lesson: Lesson, photos: Sequence[Photo], answers: Answers) -> tuple[Tensor, dict[str, float]]:
        """The advantages [B, G, 1], and figures to log."""
        rewards, logs = lesson.policy.task.reward(photos, answers, lesson.reward, self.settings.group)
        parsed = torch.tensor([[answer is not None for answer in own] for own in answers])
        rewards = lowest_where_invalid(rewards, parsed)  # whatever a task or a reward of the user's own gave them
        advantages = group_advantages(rewards + self.settings.format_reward * parsed)
        return advantages[..., None], logs | self.describe(rewards, advantages, answers)

    def worth(self, lesson: Lesson, photos: Sequence[Photo], answers: Answers) -> Tensor:
        """The reward [B, G] for true reasons. An answer that does not parse gets the least."""
        task, pairs = lesson.policy.task, zip(photos, answers, strict=True)
        return torch.tensor([[task.worth(photo, one) if one else -1.0 for one in own] for photo, own in pairs]).double()

    def accumulate(
        self, policy: Policy, views: Sequence[View], completions: Completions, credit: Tensor, rollouts: int
    ) -> list[dict[str, Tensor]]:
        """Add up the objective's gradient, a chunk of photos at a time."""
        shares = []
        with policy.updating(len(views)) as slices:
            for rows in slices:
                found = self.objective(policy, views[rows], completions[rows], credit[rows].to(policy.device), rollouts)
                self.manual_backward(found.loss)
                shares.append(
                    {key: value.detach() for key, value in vars(found).items() if key != "kl" or self.settings.kl}
                )
        return shares

    def objective(
        self, policy: Policy, views: Sequence[View], completions: Completions, credit: Tensor, rollouts: int
    ) -> Objective:
        settings, chosen = self.settings, completions.chosen.to(policy.device)
        reference = self.under_reference(lambda: policy.log_probs(views, completions, settings.temperature)[0])
        log_probs, entropy = policy.log_probs(views, completions, settings.temperature)
        return grpo(
            log_probs,
            completions.log_probs[completions.chosen].to(policy.device),
            log_probs.detach() if reference is None else reference,
            credit.expand_as(chosen)[chosen],
            token_weights(chosen, rollouts),
            settings.clip,
            settings.kl,
            entropy,
        )

    def under_reference(self, log_probs: Callable[[], Tensor]) -> Tensor | None:
        """With no KL term, this pass is skipped."""
        if not self.settings.kl:
            return None
        with torch.no_grad(), self.policy.adapter.swapped(self.reference):
            return log_probs()

    @staticmethod
    def describe(rewards: Tensor, advantages: Tensor, answers: Answers) -> dict[str, float]:
        return {
            "reward": rewards.mean().item(),
            "reward_std": rewards.std(1).mean().item(),
            "flat_groups": (advantages == 0).all(1).double().mean().item(),
            "parse_failures": sum(own.count(None) for own in answers) / rewards.numel(),
        }
