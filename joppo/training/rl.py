"""Stage 2: sample a group for each photo, reward the rollouts together, and take one GRPO step."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from joppo.data.photos import Photo
from joppo.policy.policy import Policy
from joppo.policy.rows import Completions
from joppo.policy.vision import View
from joppo.rewards import Reward, group_advantages
from joppo.rewards.moments import slopes
from joppo.training.objective import grpo, per_token, token_weights
from joppo.training.ranks import Ranks
from joppo.training.settings import RLSettings
from joppo.training.stage import Stage


@dataclass(frozen=True)
class Rollouts:
    """What the reward needs of B photos' rollouts."""

    scores: Tensor  # [B, G, d + 1], the overall score last; NaN where an answer does not parse
    lengths: Tensor  # [B, G], in chosen tokens
    mos: Tensor  # [B]

    @property
    def valid(self) -> Tensor:
        return ~self.scores[..., -1].isnan()


class RL(Stage):
    """The policy's adapter, as it is when this is made, is frozen as the reference."""

    title, counter, number = "Stage 2", "step", 2

    def __init__(
        self,
        policy: Policy,
        photos: Sequence[Photo],
        settings: RLSettings,
        steps: int,
        seed: int,
        ranks: Ranks,
        max_norm: float,
        reward: Reward,
    ) -> None:
        super().__init__(policy, photos, settings, steps, seed, ranks, max_norm)
        self.settings, self.reward = settings, reward
        self.reference = policy.adapter.snapshot()

    def training_step(self, batch: list[View]) -> dict[str, float]:
        settings = self.settings
        views, seeds = self.readable(batch)
        completions = self.policy.sample(views, seeds, settings.group, settings.temperature, settings.free)
        everyone, own = self.gather(self.parse(views, completions))
        if len(everyone.mos) == 0:
            return {f"train/{name}": value for name, value in self.descend([]).items()}

        rewards = self.reward(everyone.scores[..., :-1], everyone.scores[..., -1], everyone.mos, everyone.valid)
        advantages = group_advantages(rewards + settings.format_reward * everyone.valid)
        shares = self.accumulate(views, completions, advantages[own].float(), advantages.numel())
        logs = self.descend(shares) | self.describe(everyone, rewards, advantages)
        return {f"train/{name}": value for name, value in logs.items()}

    def parse(self, views: Sequence[View], completions: Completions) -> Rollouts:
        task = self.policy.task
        answers = map(task.form.parse, self.policy.grammar.decode(completions.tokens.flatten(0, 1)))
        scores = [[answer[name] if answer else torch.nan for name in task.names] for answer in answers]
        return Rollouts(
            torch.tensor(scores, dtype=torch.float64).reshape(len(views), self.settings.group, len(task.names)),
            completions.chosen.sum(-1),
            torch.tensor([view.photo.mos for view in views], dtype=torch.float64),
        )

    def gather(self, own: Rollouts) -> tuple[Rollouts, slice]:
        """The whole step's rollouts, since pairs and covariances span all ranks, and where this rank's are."""
        parts = self.ranks.gather(own)
        start = sum(len(part.mos) for part in parts[: self.ranks.rank])
        joined = (torch.cat(column) for column in zip(*(vars(part).values() for part in parts), strict=True))
        return Rollouts(*joined), slice(start, start + len(own.mos))

    def accumulate(
        self, views: Sequence[View], completions: Completions, advantages: Tensor, rollouts: int
    ) -> list[dict[str, Tensor]]:
        """Add up the objective's gradient, a chunk of photos at a time."""
        policy, settings, shares = self.policy, self.settings, []
        with policy.updating(len(views)) as chunks:
            for rows in chunks:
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

    def describe(self, rollouts: Rollouts, rewards: Tensor, advantages: Tensor) -> dict[str, float]:
        overall, valid = rollouts.scores[..., -1], rollouts.valid
        logs = {
            "reward": rewards.mean(),
            "reward_std": rewards.std(1).mean(),
            "flat_groups": (advantages == 0).all(1).double().mean(),
            "parse_failures": 1 - valid.double().mean(),
            "tokens": rollouts.lengths.double().mean(),
            "mae": (overall - rollouts.mos[:, None]).abs().nanmean(),
        }
        found = zip(self.policy.task.attributes, slopes(rollouts.scores, valid), strict=True)
        return {name: value.item() for name, value in (logs | {f"slope/{k}": v for k, v in found}).items()}
