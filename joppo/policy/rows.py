"""Packed rows through the decoder: each photo's prompt once, then its completions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from joppo.policy.attention import Attend, Packed
from joppo.policy.backbones.base import Backbone
from joppo.policy.grammar import FORCED, PAD
from joppo.policy.memory import layers_to_recompute


@dataclass(frozen=True)
class Prompts:
    """B prompts, joined. Each lacks its last token, which instead starts each of its rollouts."""

    embeds: Tensor  # [tokens, layers, hidden]; see `Backbone.project`
    positions: Tensor  # [axes, tokens]
    lengths: list[int]
    last: Tensor  # [B]
    last_position: Tensor  # [B]

    @classmethod
    def build(cls, backbone: Backbone, prompts: Sequence[tuple[Tensor, Tensor]], features: Tensor) -> "Prompts":
        device = features.device
        ids = torch.cat([ids[:-1] for ids, _ in prompts])
        words, photos = backbone.text.embed_tokens(ids.to(device)), backbone.project(features)
        embeds = torch.nn.functional.pad(words[:, None], (0, 0, 0, photos.shape[1] - 1))
        slots = (ids == backbone.image_token).nonzero()[:, 0].to(device)
        return cls(
            embeds.index_copy(0, slots, photos.to(embeds.dtype)),
            torch.cat([positions[:, :-1] for _, positions in prompts], 1).to(device),
            [len(ids) - 1 for ids, _ in prompts],
            torch.stack([ids[-1] for ids, _ in prompts]).to(device),
            torch.stack([positions[0, -1] for _, positions in prompts]).to(device),
        )


@dataclass(frozen=True)
class Completions:
    """Rollouts or SFT targets, on the host. Each tensor is [B, G, T]."""

    tokens: Tensor  # then PAD
    rules: Tensor  # the rule that each token was chosen under, or FORCED
    log_probs: Tensor  # when it was sampled

    @classmethod
    def targets(cls, answers: Sequence[Sequence[tuple[int, int]]]) -> "Completions":
        """One answer for each photo, as pairs of a token and its rule."""
        tokens, rules = pad_sequence([torch.tensor(answer) for answer in answers], True, PAD)[:, None].unbind(-1)
        return cls(tokens, rules.masked_fill(tokens == PAD, FORCED), torch.zeros(tokens.shape))

    @classmethod
    def join(cls, parts: Sequence["Completions"]) -> "Completions":
        longest = max(part.tokens.shape[2] for part in parts)

        def joined(tensors: list[Tensor], fill: int) -> Tensor:
            return torch.cat([torch.nn.functional.pad(x, (0, longest - x.shape[2]), value=fill) for x in tensors])

        return cls(
            joined([part.tokens for part in parts], PAD),
            joined([part.rules for part in parts], FORCED),
            joined([part.log_probs for part in parts], 0),
        )

    def __getitem__(self, photos: slice) -> "Completions":
        return Completions(self.tokens[photos], self.rules[photos], self.log_probs[photos])

    @property
    def chosen(self) -> Tensor:
        return self.rules != FORCED


def run_layers(backbone: Backbone, embeds: Tensor, positions: Tensor, attend: Attend, recompute: int = 0) -> Tensor:
    """The decoder's output [rows, tokens, hidden] for `embeds` [rows, tokens, layers, hidden].

    The first `recompute` layers keep only their input for the backward pass.
    """
    hidden, *extras = embeds.unbind(2)
    rotation = backbone.text.rotary_emb(hidden, positions.squeeze(0))  # [axes, rows, tokens] or [rows, tokens]
    for index, layer in enumerate(backbone.text.layers):
        if index < recompute:
            hidden = checkpoint(layer, hidden, position_embeddings=rotation, attend=attend, use_reentrant=False)
        else:
            hidden = layer(hidden, position_embeddings=rotation, attend=attend)
        if index < len(extras):
            hidden = hidden + extras[index]
    return backbone.text.norm(hidden)


def chosen_states(backbone: Backbone, prompts: Prompts, completions: Completions, recompute: bool) -> Tensor:
    """The decoder's output [N, hidden] before each of the N chosen tokens, in their order."""
    device = prompts.embeds.device
    real = completions.tokens != PAD
    photo, _, offset = real.nonzero().to(device).T
    before = completions.tokens.roll(1, 2)[real].to(device)
    words = backbone.text.embed_tokens(prompts.last[photo].where(offset == 0, before))
    embeds = torch.nn.functional.pad(words[:, None], (0, 0, 0, prompts.embeds.shape[1] - 1))
    # Every rollout's positions start where its prompt ends.
    positions = (prompts.last_position[photo] + offset).expand(len(prompts.positions), -1)

    layers = 0
    if torch.is_grad_enabled():
        tokens = len(prompts.embeds) + len(embeds)
        layers = len(backbone.text.layers) if recompute else layers_to_recompute(backbone, tokens)
    hidden = run_layers(
        backbone,
        torch.cat([prompts.embeds, embeds])[None],
        torch.cat([prompts.positions, positions], 1)[:, None],
        Packed(prompts.lengths, real.sum(2).flatten().tolist(), device),
        layers,
    )
    places = sum(prompts.lengths) + completions.chosen[real].nonzero()[:, 0]
    return hidden[0].index_select(0, places.to(device))
