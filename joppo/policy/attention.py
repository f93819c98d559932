"""Attention over packed rows, in which a photo's G rollouts share one copy of its prompt.

The backbone's own layers do everything else. They reach `Packed`, `Windows` or `KeyCache` through the function that is
registered with transformers here.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.backends.cuda import SDPAParams, can_use_flash_attention
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sdpa
from transformers import AttentionInterface, AttentionMaskInterface

IMPLEMENTATION = "joppo"
# cuDNN is left out. It makes a plan for each new shape, and nearly every batch has one.
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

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
    with sdpa_kernel(BACKENDS):
        if attend is None:  # a tower, or a plain forward pass
            return AttentionInterface()["sdpa"](module, q, k, v, attention_mask, **kwargs)
        return attend(getattr(module, "layer_idx", 0), q, k, v, kwargs["scaling"]), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, AttentionMaskInterface()["sdpa"])


def mask_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


class _Runs:
    """Moves runs of unequal length between a flat [tokens, ...] tensor and a padded [runs, longest, ...] one."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        self.lengths, self.total, self.even = [*lengths], sum(lengths), min(lengths) == max(lengths)
        self.real = real.to(device)
        self.sources = (real.flatten().cumsum(0) - 1).clamp(min=0).to(device)
        self.targets = real.flatten().nonzero()[:, 0].to(device)

    def pad(self, flat: Tensor) -> Tensor:
        return (flat if self.even else flat.index_select(0, self.sources)).unflatten(0, self.real.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat if self.even else flat.index_select(0, self.targets)


class _Varlen:
    """FlashAttention over runs of unequal length, which needs no padding or mask. It takes a GPU and 16 bits."""

    def __init__(self, queries: Sequence[int], keys: Sequence[int], causal: bool, device: torch.device) -> None:
        """If `causal`, each run's queries stand for the last of its keys."""
        bounds = torch.tensor([[0, *accumulate(lengths)] for lengths in (queries, keys)], dtype=torch.int32)
        self.arguments = *bounds.to(device), max(queries), max(keys), 0.0, causal, False

    @staticmethod
    def takes(q: Tensor) -> bool:
        return q.is_cuda and can_use_flash_attention(SDPAParams(q, q, q, None, 0.0, False, False))

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        # The public `varlen_attn` has different arguments for grouped heads in the versions of torch that we support.
        return torch.ops.aten._flash_attention_forward(q, k, v, *self.arguments, scale=scale)[0][None]


def _tokens_first(*tensors: Tensor) -> list[Tensor]:
    """[tokens, heads, width] for each [1, heads, tokens, width]."""
    return [x.squeeze(0).transpose(0, 1) for x in tensors]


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
        varlen, (q, k, v) = _Varlen.takes(q), _tokens_first(q, k, v)
        if self.keep:
            self.keep(layer, *(self.prompts.pad(x).transpose(1, 2) for x in (k, v)))
        if varlen:
            return self._varlen(q, self._with_prompts(k), self._with_prompts(v), scale)
        return self._padded(q, k, v, scale)

    @cached_property
    def _varlen(self) -> _Varlen:
        prompts, own = self.prompts.lengths, self.completions.lengths if self.completions else []
        keys = [prompts[rollout // self.group] + length for rollout, length in enumerate(own)]
        return _Varlen(prompts + own, prompts + keys, True, self.prompts.real.device)

    def _with_prompts(self, x: Tensor) -> Tensor:
        """The same sequence, with a copy of its prompt before each completion."""
        if self.completions is None:
            return x
        photos, runs = len(self.prompts.lengths), x.split(self.prompts.lengths + self.completions.lengths)
        pairs = [(runs[rollout // self.group], own) for rollout, own in enumerate(runs[photos:])]
        return torch.cat(sum(pairs, runs[:photos]))

    def _padded(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        sizes = [self.prompts.total, self.completions.total if self.completions else 0]
        first, rest = zip(*(x.split(sizes) for x in (q, k, v)), strict=True)
        folds = q.shape[1] // k.shape[1]  # query heads for each key head

        q, k, v = (self.prompts.pad(x).transpose(1, 2) for x in first)  # [B, heads, P, D]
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
            self._mask = mask_bias(torch.cat([prompt, causal], 2), q.dtype).repeat(1, folds, 1)[:, None]
        return self._mask


class Windows:
    """Attention within each window of one flat sequence, in one call for all of them."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.windows, self.varlen = _Runs(lengths, device), _Varlen(lengths, lengths, False, device)

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        if _Varlen.takes(q):
            q, k, v = _tokens_first(q, k, v)
            return self.varlen(q, k, v, scale)
        q, k, v = (self.windows.pad(x).transpose(1, 2) for x in _tokens_first(q, k, v))
        mask = None if self.windows.even else self.windows.real[:, None, None]
        return self.windows.unpad(sdpa(q, k, v, mask, scale=scale).transpose(1, 2))[None]
