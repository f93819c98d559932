"""Stage 2: sample a group for each photo, reward the rollouts together, and take one GRPO step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from joppo.data.batches import chunks
from joppo.data.photos import Photo
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.rewards import group_advantages
from joppo.tasks.task import Answers
from joppo.training.objective import grpo, per_token, token_weights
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
            rewards, found = lesson.policy.task.reward(photos, answers, lesson.reward)
            valid = torch.tensor([[answer is not None for answer in group] for group in answers])
            advantages = group_advantages(rewards + settings.format_reward * valid)
            shares += self.accumulate(lesson.policy, views, completions, advantages[own].float(), rollouts)
            found |= describe(rewards, advantages, valid, lengths)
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

    def accumulate(
        self, policy: Policy, views: Sequence[View], completions: Completions, advantages: Tensor, rollouts: int
    ) -> list[dict[str, Tensor]]:
        """Add up the objective's gradient, a chunk of photos at a time."""
        settings, shares = self.settings, []
        with policy.updating(len(views)) as slices:
            for rows in slices:
                part, reference = completions[rows], None
                if settings.kl:
                    with torch.no_grad(), policy.adapter.swapped(self.reference):
                        reference, _ = policy.log_probs(views[rows], part, settings.temperature)
                log_probs, entropy = policy.log_probs(views[rows], part, settings.temperature)
                weights = token_weights(part.chosen, rollouts).to(policy.device)
                objective = grpo(
                    log_probs,
                    part.log_probs[part.chosen].to(policy.device),
                    log_probs.detach() if reference is None else reference,
                    per_token(advantages[rows], part.chosen).to(policy.device),
                    weights,
                    settings.clip,
                    settings.kl,
                )
                self.manual_backward(objective.loss)
                share = {"loss": objective.loss.detach(), "clipped": objective.clipped, "entropy": weights @ entropy}
                shares.append(share if reference is None else share | {"kl": objective.kl})
        return shares


def describe(rewards: Tensor, advantages: Tensor, valid: Tensor, lengths: Tensor) -> dict[str, float]:
    logs = {
        "reward": rewards,
        "reward_std": rewards.std(1),
        "flat_groups": (advantages == 0).all(1),
        "parse_failures": ~valid,
        "tokens": lengths,
    }
    return {name: values.double().mean().item() for name, values in logs.items()}
