"""From rewards to advantages."""

from torch import Tensor


def group_advantages(rewards: Tensor, eps: float = 1e-4) -> Tensor:
    """Standardise [B, G] rewards over each photo's rollouts, as GRPO does."""
    if rewards.shape[1] < 2:
        raise ValueError("One rollout has nothing to be compared with: sample at least 2 for each photo.")
    # Measured from the group's best, equal rewards are exactly 0 and leave no rounding error to divide.
    gaps = rewards - rewards.amax(1, keepdim=True)
    return (gaps - gaps.mean(1, keepdim=True)) / (gaps.std(1, keepdim=True) + eps)
