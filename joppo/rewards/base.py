"""What every reward is given and returns."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class Reward(ABC):
    def __call__(self, attributes: Tensor, overall: Tensor, mos: Tensor, valid: Tensor | None = None) -> Tensor:
        """Reward [B, G] rollouts from `attributes` [B, G, d], `overall` [B, G] and `mos` [B], all on 1 to 5.

        A rollout that is not `valid` gets 0, and its scores may be anything. The result is float64.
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
        return self.compute(attributes, overall, mos.double(), valid).where(valid, 0)

    @abstractmethod
    def compute(self, attributes: Tensor, overall: Tensor, mos: Tensor, valid: Tensor) -> Tensor:
        """The reward itself, on float64 inputs in which invalid rollouts are zeroed."""
