"""The terms that the ranking rewards share."""

import torch
from torch import Tensor

PAIRS_AT_ONCE = 2**20  # bounds memory, whatever the batch


def rank_fidelity(own: Tensor, rivals: Tensor, counted: Tensor, variance: Tensor, mos: Tensor, gamma: float) -> Tensor:
    """How well each of `own` [B, G] ranks against the other photos' `rivals` [B, N] that are `counted`.

    The preference is p = Φ((own − rival) / √(σ_i² + σ_j² + γ)) (eq. 22), with `variance` [B]. Against the
    labels' p* of 1, ½ or 0 it earns √(p*·p) + √((1 − p*)(1 − p)). A photo with no rival earns 0.
    """
    used = counted.any(0)
    rivals, counted = rivals[:, used], counted[:, used]
    photos = torch.arange(len(own), device=own.device)
    found = torch.empty_like(own)  # small parts, kept between the large ones, would fragment the heap
    for i in photos.split(max(1, PAIRS_AT_ONCE // max(1, own.shape[1] * rivals.numel()))):
        spread = (variance[i, None] + variance + gamma).sqrt()[:, None, :, None]  # [i, 1, j, 1]
        z = (own[i, :, None, None] - rivals) / spread  # [i, G, j, N]
        target = ((mos[i, None] - mos).sign()[:, None, :, None] + 1) / 2
        fidelity = (target * torch.special.ndtr(z)).sqrt() + ((1 - target) * torch.special.ndtr(-z)).sqrt()
        pairs = ((i[:, None] != photos)[..., None] & counted)[:, None]  # [i, 1, j, N]
        found[i] = (fidelity * pairs).sum((2, 3)) / pairs.sum((2, 3)).clamp(min=1)
    return found


def closeness(overall: Tensor, mos: Tensor) -> Tensor:
    """The calibration term, which is ours: ranks alone push scores to the ends of the scale."""
    return torch.exp(-0.5 * ((overall - mos[:, None]) / 0.5) ** 2)


def nearness(scores: Tensor, wanted: Tensor) -> Tensor:
    """The anchor term [B, G] of `scores` [B, G, k], which is ours. It is 1 where all are as `wanted` [B, k or 1].

    It is as curved as `closeness`, but has no flat tails, so the best answer in doubt is the mean and not the mode.
    """
    return 1 - 2 * ((scores - wanted[:, None]) ** 2).mean(-1)
