"""Estimates of the memory that a pass needs, so that a GPU can be given no more than it holds."""

import math

from joppo.policy.backbones.base import Backbone
from joppo.policy.hardware import GIB

HEADROOM = 2 * GIB  # for the head's logits, the tower and gaps between allocations
LOGIT_BYTES = 32  # of all the tensors that a draw makes, for each word of the vocabulary


def _activations(backbone: Backbone) -> int:
    """Bytes that one layer keeps for the backward pass, for each token."""
    config = backbone.text.config
    return (4 * config.intermediate_size + 10 * config.hidden_size) * backbone.placement.dtype.itemsize


def to_sample(backbone: Backbone, prompt: int, group: int, answer: int) -> int:
    """Bytes for one photo with a `prompt` of so many tokens, and `group` rollouts of at most `answer`."""
    layers = backbone.text.layers
    token = 2 * len(layers) * layers[0].self_attn.k_proj.out_features * backbone.placement.dtype.itemsize
    writing = group * (answer * token + LOGIT_BYTES * backbone.head.out_features)
    return prompt * token + max(prompt * _activations(backbone), writing)


def layers_to_recompute(backbone: Backbone, tokens: int) -> int:
    """How many layers' activations there is no room to keep, in an update over so many tokens."""
    room = (backbone.placement.free_memory() - HEADROOM) / (tokens * _activations(backbone))
    return math.ceil(max(0, len(backbone.text.layers) + 2 - room))  # the backward pass itself takes two layers' worth
