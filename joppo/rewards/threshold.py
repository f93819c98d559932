"""Q-Insight's reward: 1 for an overall score near the label."""

from dataclasses import dataclass

from torch import Tensor

from joppo.errors import check_range
from joppo.rewards.base import Reward


@dataclass(frozen=True)
class ThresholdReward(Reward):
    tolerance: float = 0.35

    def __post_init__(self) -> None:
        check_range("reward.tolerance", self.tolerance, 0, above=True)

    def compute(self, attributes: Tensor, overall: Tensor, mos: Tensor, valid: Tensor) -> Tensor:
        # Rounded, so that a miss of exactly the tolerance counts the same from above and below.
        return ((overall - mos[:, None]).abs().round(decimals=6) < self.tolerance).double()
