"""Keys and values for sampling, in which a photo's G rollouts share one copy of its prompt's."""

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.functional import scaled_dot_product_attention as sdpa

from joppo.policy.attention import Attend, Packed, mask_bias

SHARED, NOBODY = -1, -2  # owners of a column, besides the rollouts 0 to G - 1
GROWTH = 512  # columns are added in multiples of this, or of 64 for each rollout if that is more


class KeyCache:
    """One row for each photo, in which each column has an owner. A pass appends adjacent columns for all G rollouts.

    With `static`, attention spans the unused columns too, so shapes change only when the cache grows.
    """

    def __init__(self, prompts: Packed, group: int, tokens: int, static: bool) -> None:
        """No rollout is fed more than `tokens`."""
        real = prompts.prompts.real
        self.photos, self.width = real.shape
        self.group, self.static = group, static
        self.most = _round_up(self.width + group * tokens, 16)
        self.owner = torch.where(real, SHARED, NOBODY)
        self.cursor = torch.tensor(self.width, device=real.device)
        self.members = torch.arange(group, device=real.device)
        self.layers: dict[int, list[Tensor]] = {}
        prompts.keep = self._keep_prompt

    def _keep_prompt(self, layer: int, k: Tensor, v: Tensor) -> None:
        self.layers[layer] = [k, v]

    def reserve(self, tokens: int) -> None:
        """Make room for so many more tokens of each rollout."""
        needed = int(self.cursor) + self.group * tokens
        if needed > self.owner.shape[1]:
            more = min(self.most, _round_up(needed, max(GROWTH, 64 * self.group))) - self.owner.shape[1]
            self.owner = pad(self.owner, (0, more), value=NOBODY)
            for stored in self.layers.values():
                stored[:] = (pad(x, (0, 0, 0, more)).contiguous() for x in stored)
        self.width = self.owner.shape[1] if self.static else needed

    def append(self, length: int, sees: Tensor | None, rows: Tensor) -> Attend:
        """Open `length` columns for each rollout. Among them token i `sees` [i, j] token j.

        `rows` names the rollouts that the model will be given.
        """
        device, rollouts = self.owner.device, self.photos * self.group
        self.columns = self.cursor + torch.arange(self.group * length, device=device)  # rollout-major
        self.cursor += self.group * length
        self.retain(self.owner.new_ones(rollouts, length, dtype=torch.bool))
        owner = self.owner[:, None, None, : self.width]
        visible = (owner == SHARED) | (owner == self.members[:, None, None])  # [B, G, 1, width]
        if sees is not None:
            everything = sees.new_ones(length, self.width)
            visible = visible & everything.index_copy(1, self.columns, sees.repeat(1, self.group))
        photo, member = rows // self.group, rows % self.group
        written = photo[:, None], slice(None), self.columns.view(self.group, length)[member]
        # A rollout that is not among the rows borrows the first one's queries, and its output is dropped.
        source = rows.new_zeros(rollouts).index_copy_(0, rows, torch.arange(len(rows), device=device))
        masks: list[Tensor] = []

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
            for stored, new in zip(self.layers[layer], (k, v), strict=True):
                stored[written] = new.transpose(1, 2)
            keys, values = (stored[:, :, : self.width] for stored in self.layers[layer])
            q = q.unflatten(1, (k.shape[1], -1)).index_select(0, source)
            q = q.unflatten(0, (self.photos, self.group)).transpose(1, 2)  # [B, key heads, G, folds, length, D]
            if not masks:
                folded = mask_bias(visible, q.dtype)[:, :, None].expand(-1, -1, q.shape[3], length, -1)
                masks.append(folded.flatten(1, 3)[:, None])
            out = sdpa(q.flatten(2, 4), keys, values, masks[0], scale=scale).view(q.shape)
            return out[photo, :, member].flatten(1, 2).transpose(1, 2)

        return attend

    def retain(self, kept: Tensor) -> None:
        """Of the columns last appended, hide from now on those that are not `kept` [R, length]."""
        owners = self.members[:, None].where(kept.unflatten(0, (self.photos, self.group)), NOBODY)
        self.owner.index_copy_(1, self.columns, owners.flatten(1))


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
