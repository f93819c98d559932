"""What every reward is given and returns."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from joppo.rewards.ranking import nearness


def lowest_where_invalid(rewards: Tensor, valid: Tensor) -> Tensor:
    """Give each invalid rollout 0, or its group's lowest valid reward if that is less."""
    rewards = rewards.where(valid, 0)
    return rewards.where(valid, rewards.amin(1, keepdim=True))


class Reward(ABC):
    anchor: float = 0.0  # the weight of a term that holds every score near the label

    def __call__(
        self,
        attributes: Tensor,
        overall: Tensor,
        mos: Tensor,
        valid: Tensor | None = None,
        group: int | None = None,
        deviations: Tensor | None = None,
    ) -> Tensor:
        """Reward [B, G] rollouts from `attributes` [B, G, d], `overall` [B, G] and `mos` [B], all on 1 to 5.

        A rollout that is not `valid` gets 0 or less, and never beats one that is. The result is float64.
        Rollouts after each photo's first `group` are rewarded, but count in no mean, covariance or pair.
        The anchor holds each attribute `deviations` [B, d] above the label.
        """
        valid = torch.ones_like(overall, dtype=torch.bool) if valid is None else valid.bool()
        if overall.ndim != 2 or (attributes.shape[:-1], valid.shape, mos.shape) != (
            overall.shape,
            overall.shape,
            overall.shape[:1],
        ):
            shapes = ", ".join(str(list(x.shape)) for x in (attributes, overall, mos, valid))
            raise ValueError(f"Expected attributes [B, G, d], overall [B, G], mos [B], valid [B, G]; got {shapes}.")
        attributes = attributes.double().where(valid[..., None], 0)
        overall = overall.double().where(valid, 0)
        counted = valid & (torch.arange(valid.shape[1], device=valid.device) < (group or valid.shape[1]))
        rewards = self.compute(attributes, overall, mos.double(), counted)
        if self.anchor:
            centred = attributes if deviations is None else attributes - deviations[:, None]
            rewards = rewards + self.anchor * nearness(torch.cat([centred, overall[..., None]], -1), mos[:, None])
        return lowest_where_invalid(rewards, valid)

    @abstractmethod
    def compute(self, attributes: Tensor, overall: Tensor, mos: Tensor, valid: Tensor) -> Tensor:
        """The reward itself, of every rollout. Only those that are `valid` may affect the others'."""
