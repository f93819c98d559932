"""Means and covariances of rollouts' scores, leaving invalid rollouts out."""

import torch
from torch import Tensor


def moments(scores: Tensor, valid: Tensor, pooled: bool = False) -> tuple[Tensor, Tensor]:
    """Each group's mean [B, 1, k] and unbiased covariance [B, k, k] of [B, G, k] scores.

    `pooled` gives one covariance [1, k, k] instead: the groups' own, weighted by their degrees of freedom.
    """
    keep = valid[..., None]
    count = keep.sum(1, keepdim=True)  # [B, 1, 1]
    mean = scores.where(keep, 0).sum(1, keepdim=True) / count.clamp(min=1)
    centred = (scores - mean).where(keep, 0)
    scatter, freedom = centred.mT @ centred, (count - 1).clamp(min=0)
    if pooled:
        scatter, freedom = scatter.sum(0, keepdim=True), freedom.sum(0, keepdim=True)
    return mean, scatter / freedom.clamp(min=1)


def slopes(scores: Tensor, valid: Tensor, ridge: float = 1e-4) -> Tensor:
    """The regression [d] of the last score on the others, within groups.

    The rank reward reaches an attribute only through its slope: at 0 it teaches nothing, below 0 the opposite.
    """
    covariance = moments(scores.double(), valid, pooled=True)[1][0]
    among = covariance[:-1, :-1]
    return torch.linalg.solve(among + ridge * torch.eye(len(among)).to(among), covariance[:-1, -1])
