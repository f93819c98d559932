"""Attention over packed rows, in which a photo's G rollouts share one copy of its prompt.

The backbone's own layers do everything else. They reach `Packed` or `KeyCache` through the function that is
registered with transformers here.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as sdpa
from transformers import AttentionInterface, AttentionMaskInterface

IMPLEMENTATION = "joppo"
SHARED, NOBODY = -1, -2  # owners of a cache column, besides the rollouts 0 to G - 1

# (layer number, queries, keys, values as [rows, heads, tokens, width], scale) -> [rows, tokens, heads, width]
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


def _attention(
    module: nn.Module,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attention_mask: Tensor | None,
    attend: Attend | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if attend is None:  # the vision tower, or a plain forward pass
        return AttentionInterface()["sdpa"](module, q, k, v, attention_mask, **kwargs)
    return attend(module.layer_idx, q, k, v, kwargs["scaling"]), None  # type: ignore[arg-type]


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, AttentionMaskInterface()["sdpa"])


def _bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


class _Runs:
    """Moves runs of unequal length between a flat [tokens, ...] tensor and a padded [runs, longest, ...] one."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        self.total, self.even = sum(lengths), min(lengths) == max(lengths)
        self.real = real.to(device)
        self.sources = (real.flatten().cumsum(0) - 1).clamp(min=0).to(device)
        self.targets = real.flatten().nonzero()[:, 0].to(device)

    def pad(self, flat: Tensor) -> Tensor:
        return (flat if self.even else flat.index_select(0, self.sources)).unflatten(0, self.real.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat if self.even else flat.index_select(0, self.targets)


class Packed:
    """Attention for one flat sequence without padding: B prompts, then each prompt's G completions.

    A completion attends to its prompt and itself, which costs G·T·(P + T), not a dense mask's (P + G·T)².
    """

    def __init__(self, prompts: Sequence[int], completions: Sequence[int], device: torch.device) -> None:
        self.prompts = _Runs(prompts, device)
        self.completions = _Runs(completions, device) if completions else None
        self.group = len(completions) // len(prompts)
        self.keep: Callable[[int, Tensor, Tensor], None] | None = None  # is handed the prompts' keys and values
        self._mask: Tensor | None = None

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        sizes = [self.prompts.total, self.completions.total if self.completions else 0]
        first, rest = zip(*(x[0].transpose(0, 1).split(sizes) for x in (q, k, v)), strict=True)  # [tokens, heads, D]
        folds = q.shape[1] // k.shape[1]  # query heads for each key head

        q, k, v = (self.prompts.pad(x).transpose(1, 2) for x in first)  # [B, heads, P, D]
        if self.keep:
            self.keep(layer, k, v)
        # Padding follows a prompt, so causality alone hides it.
        wide_k, wide_v = (x.repeat_interleave(folds, 1) for x in (k, v))
        out = self.prompts.unpad(sdpa(q, wide_k, wide_v, is_causal=True, scale=scale).transpose(1, 2))
        if self.completions is None:
            return out[None]

        q, own_k, own_v = (self.completions.pad(x).transpose(1, 2) for x in rest)  # [R, heads, T, D]
        k, v = (self._after_prompt(*pair) for pair in ((k, own_k), (v, own_v)))  # [R, key heads, P + T, D]
        # Query heads that share a key head are folded into the length, so that keys are not repeated for them.
        folded = q.reshape(len(q), k.shape[1], -1, q.shape[-1])
        own = sdpa(folded, k, v, self._completion_mask(q, folds), scale=scale).reshape(q.shape)
        return torch.cat([out, self.completions.unpad(own.transpose(1, 2))])[None]

    def _after_prompt(self, prompt: Tensor, own: Tensor) -> Tensor:
        shared = prompt[:, None].expand(-1, self.group, -1, -1, -1)
        return torch.cat([shared, own.unflatten(0, (-1, self.group))], 3).flatten(0, 1)

    def _completion_mask(self, q: Tensor, folds: int) -> Tensor:
        if self._mask is None:
            rollouts, _, length, _ = q.shape
            prompt = self.prompts.real.repeat_interleave(self.group, 0)[:, None].expand(-1, length, -1)
            causal = prompt.new_ones(length, length).tril().expand(rollouts, -1, -1)
            self._mask = _bias(torch.cat([prompt, causal], 2), q.dtype).repeat(1, folds, 1)[:, None]
        return self._mask


class KeyCache:
    """Keys and values for sampling: one row for each photo, in which each column has an owner.

    A step appends adjacent columns for all G rollouts and reads the prompt's once. With `static`, no shape
    depends on how far sampling has come, so a step can be replayed as a CUDA graph.
    """

    def __init__(self, prompts: Packed, group: int, tokens: int, static: bool) -> None:
        real = prompts.prompts.real
        self.photos, self.used = real.shape
        self.group, self.static = group, static
        capacity = -(-(self.used + group * tokens) // 16) * 16
        self.owner = torch.full((self.photos, capacity), NOBODY, device=real.device)
        self.owner[:, : self.used].masked_fill_(real, SHARED)
        self.cursor = torch.tensor(self.used, device=real.device)
        self.members = torch.arange(group, device=real.device)
        self.layers: dict[int, list[Tensor]] = {}
        prompts.keep = self._keep_prompt

    def _keep_prompt(self, layer: int, k: Tensor, v: Tensor) -> None:
        self.layers[layer] = [nn.functional.pad(x, (0, 0, 0, self.owner.shape[1] - x.shape[2])) for x in (k, v)]

    def append(self, length: int, sees: Tensor | None, rows: Tensor | None) -> Attend:
        """Open `length` columns for each rollout. Among them token i `sees` [i, j] token j.

        `rows` names the rollouts that the model will be given, if not all.
        """
        self.columns = self.cursor + torch.arange(self.group * length, device=self.owner.device)  # rollout-major
        self.cursor += self.group * length
        self.used += self.group * length
        self.retain(self.owner.new_ones(self.photos * self.group, length, dtype=torch.bool))
        width = self.owner.shape[1] if self.static else self.used
        owner = self.owner[:, None, None, :width]
        visible = (owner == SHARED) | (owner == self.members[:, None, None])  # [B, G, 1, width]
        if sees is not None:
            visible = visible & sees.new_ones(length, width).index_copy(1, self.columns, sees.repeat(1, self.group))
        masks: list[Tensor] = []

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
            q, k, v = (self._by_photo(x, rows) for x in (q, k, v))  # [B, G, heads, length, D]
            for stored, new in zip(self.layers[layer], (k, v), strict=True):
                stored.index_copy_(2, self.columns, new.transpose(1, 2).flatten(2, 3))
            keys, values = (stored[:, :, :width] for stored in self.layers[layer])
            q = q.unflatten(2, (k.shape[2], -1)).transpose(1, 2)  # [B, key heads, G, folds, length, D]
            if not masks:
                folded = _bias(visible, q.dtype)[:, :, None].expand(-1, -1, q.shape[3], length, -1)
                masks.append(folded.flatten(1, 3)[:, None])
            out = sdpa(q.flatten(2, 4), keys, values, masks[0], scale=scale).reshape(q.shape)
            out = out.permute(0, 2, 4, 1, 3, 5).flatten(3, 4).flatten(0, 1)  # [R, length, heads, D]
            return out if rows is None else out.index_select(0, rows)

        return attend

    def retain(self, kept: Tensor) -> None:
        """Of the columns last appended, hide from now on those that are not `kept` [R, length]."""
        owners = self.members[:, None].where(kept.unflatten(0, (self.photos, self.group)), NOBODY)
        self.owner.index_copy_(1, self.columns, owners.flatten(1))

    def _by_photo(self, x: Tensor, rows: Tensor | None) -> Tensor:
        if rows is not None:
            x = x.new_zeros(self.photos * self.group, *x.shape[1:]).index_copy_(0, rows, x)
        return x.unflatten(0, (self.photos, self.group))
