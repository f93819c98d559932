"""Sampling G rollouts for each photo, one part of the form at a time.

All rollouts are in the same part, so a run of forced tokens and a score take one pass together. In free text,
a rollout that has finished leaves the batch and waits for the rest.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from joppo.policy.attention import KeyCache, Packed
from joppo.policy.backbones.base import Backbone
from joppo.policy.grammar import FORCED, PAD, Grammar, Pick, Rule, Words
from joppo.policy.head import rule_logits
from joppo.policy.rows import Completions, Prompts, run_layers

STATIC_RUN = 16  # tokens that a GPU samples between the host's looks at which rollouts have finished


def draws(parts: Sequence[Words | Pick]) -> list[int]:
    """How many random numbers each part takes for one rollout."""
    return [part.limit if isinstance(part, Words) else 1 for part in parts]


def _draw(log_probs: Tensor, uniform: Tensor) -> Tensor:
    """Sample by inverting the distribution function, so that a rollout depends on its own numbers alone."""
    total = log_probs.exp().cumsum(-1, dtype=torch.float64)
    return torch.searchsorted(total, uniform[:, None] * total[:, -1:], right=True)[:, 0].clamp(max=total.shape[1] - 1)


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class _Replay:
    """Runs a step once as it is, to warm it up, then captures it as a CUDA graph and replays that."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self.step, self.device, self.warm = step, device, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if not self.warm:
            self.warm = True
            return self.step()
        with torch.cuda.device(self.device):  # a graph captured on any other device's stream would be empty
            if self.graph is None:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, stream=_stream(self.device), capture_error_mode="thread_local"):
                    self.step()
            return self.graph.replay()


class Sampler:
    """Writes one batch of rollouts. `uniform` [B, G, draws] holds their random numbers; None decodes greedily.

    Each rollout has one `pending` token, chosen but not yet fed to the model. With `static`, the default on a
    GPU, a step's shapes are fixed and it needs nothing from the host.
    """

    def __init__(
        self,
        backbone: Backbone,
        grammar: Grammar,
        parts: list[Words | Pick],
        prompts: Prompts,
        uniform: Tensor | None,
        temperature: float = 1.0,
        static: bool | None = None,
    ) -> None:
        self.backbone, self.rules, self.parts, self.temperature = backbone, grammar.rules, parts, temperature
        self.device, self.axes = prompts.embeds.device, len(prompts.positions)
        self.static = self.device.type == "cuda" if static is None else static
        self.group, self.greedy = 1 if uniform is None else uniform.shape[1], uniform is None
        self.pending = prompts.last.repeat_interleave(self.group)
        self.position = prompts.last_position.repeat_interleave(self.group)
        rollouts = len(self.pending)
        self.uniform = (torch.zeros(rollouts, 1, sum(draws(parts))) if uniform is None else uniform).flatten(0, 1)
        self.writing = torch.ones(rollouts, dtype=torch.bool, device=self.device)
        self.log_prob, self.chance = torch.zeros(2, rollouts, device=self.device)  # of, and for, the next token
        self.steps: dict[int, tuple[Tensor, Callable[[], None]]] = {}
        self.written: list[tuple[Tensor, Tensor, Tensor]] = []  # tokens, rules and log-probabilities, [R, n] each
        self.distributions: list[Tensor] = []  # [R, options] for each Pick

        packed = Packed(prompts.lengths, [], self.device)
        self.cache = KeyCache(packed, self.group, grammar.columns(parts), self.static)
        run_layers(backbone, prompts.embeds[None], prompts.positions[:, None], packed)

    def run(self) -> Completions:
        for part, uniform in zip(self.parts, self.uniform.to(self.device).split(draws(self.parts), 1), strict=True):
            self._write(self.pending.new_tensor(part.lead).expand(len(self.pending), -1), FORCED, 0)
            if isinstance(part, Words):
                self._words(part, uniform)
            else:
                self._pick(part, uniform[:, 0])
        self.steps.clear()  # they refer back to this object, and would keep its cache alive
        tokens, rules, log_probs = (torch.cat(columns, 1).cpu() for columns in zip(*self.written, strict=True))
        absent = tokens == PAD
        order = absent.argsort(dim=1, stable=True)[:, : (~absent).sum(1).max()]  # closes the gaps left by waiting
        rules = rules.masked_fill(absent, FORCED)
        columns = tokens, rules, log_probs.masked_fill(rules == FORCED, 0)
        return Completions(*(x.gather(1, order).unflatten(0, (-1, self.group)) for x in columns))

    def _write(self, tokens: Tensor, rules: Tensor | int, log_probs: Tensor | int) -> None:
        zero = torch.zeros_like(tokens)
        self.written.append((tokens, zero + rules, zero.float() + log_probs))

    def _feed(self, tokens: Tensor, sees: Tensor | None = None, rows: Tensor | None = None) -> Tensor:
        """The decoder's output for `tokens` [rows, n]. A token's position is set by how many of them it `sees`."""
        start = (self.position if rows is None else self.position[rows])[:, None]
        positions = start if sees is None else start + sees.sum(1) - 1
        embeds = self.backbone.text.embed_tokens(tokens)[:, :, None]
        attend = self.cache.append(tokens.shape[1], sees, rows)
        return run_layers(self.backbone, embeds, positions.expand(self.axes, -1, -1), attend)

    def _keep(self, kept: Tensor) -> None:
        """Of the tokens just fed, make those that are `kept` [R, n] part of each rollout."""
        self.cache.retain(kept)
        self.position += kept.sum(1)

    def _lead(self, lead: list[int], part: Pick | None = None) -> Tensor:
        """Feed the pending token, the forced ones and a Pick's tree. Returns the output at the tree's nodes."""
        shared = self.pending.new_tensor(lead + (part.inner if part else []))
        sees = self.writing.new_ones(1 + len(shared), 1 + len(shared)).tril()
        if part:
            sees[1 + len(lead) :, 1 + len(lead) :] = part.ancestors
        tokens = torch.cat([self.pending[:, None], shared.expand(len(self.pending), -1)], 1)
        return self._feed(tokens, sees)[:, len(lead) :]

    def _pick(self, part: Pick, uniform: Tensor) -> None:
        logits = rule_logits(self.backbone.head, self._lead(part.lead, part), Rule(part.ids), self.temperature)
        at_nodes = logits.masked_fill(~part.allowed, -torch.inf).log_softmax(-1)  # [R, N, U]
        real, places = part.tokens != PAD, torch.searchsorted(part.ids, part.tokens)
        steps = at_nodes[:, part.nodes, places].where(part.rules != FORCED, 0)  # [R, O, depth]
        if self.greedy:  # the likeliest token at each node, which need not lead to the likeliest option
            likeliest = at_nodes.argmax(-1)[:, part.nodes] == places
            option = (likeliest | (part.rules == FORCED)).all(-1).int().argmax(-1)
        else:
            option = _draw(steps.sum(-1), uniform)
        self.distributions.append(steps.sum(-1).double().softmax(-1))
        tokens = part.tokens[option]
        self._write(tokens, part.rules[option], steps.take_along_dim(option[:, None, None], 1)[:, 0])
        self._keep(torch.cat([real.new_ones(len(option), 1 + len(part.lead)), part.passes[option]], 1))
        self.pending.copy_(tokens.gather(1, real[option].sum(1, keepdim=True) - 1)[:, 0])

    def _words(self, part: Words, uniform: Tensor) -> None:
        rows = torch.arange(len(self.pending), device=self.device)
        hidden = self._lead(part.lead)[:, 0]
        self._keep(self.writing.new_ones(len(rows), 1 + len(part.lead)))
        self.writing.fill_(True)
        self.chance.copy_(uniform[:, 0])
        self._choose(hidden, part.first_rule, rows)
        self._record(part, part.first_rule)
        step: Callable[[], None] | None = None
        for count in range(1, part.limit + (part.closer is not None)):
            if not self.static or count % STATIC_RUN == 1:
                step = self._plan(part)
            if step is None:
                break
            self.chance.copy_(uniform[:, count % part.limit])
            step()
            if count < part.limit:
                self._record(part, part.rule)
            elif part.closer is not None:  # out of room: the line is closed, so that the rollout still scores
                self.pending.masked_fill_(self.writing, part.closer)
                self._record(part, FORCED)

    def _plan(self, part: Words) -> Callable[[], None] | None:
        """The step for the rollouts that are still writing, if any. Static steps come in a few sizes."""
        size = left = int(self.writing.sum())
        if left == 0:
            return None
        order = (~self.writing).argsort(stable=True)
        if not self.static:
            return partial(self._step, part.rule, order[:size])
        size = len(order)
        while size // 2 >= max(left, 8):
            size //= 2
        if size not in self.steps:  # every line of a form has the same rule, so they share these
            rows = order[:size].clone()
            step = partial(self._step, part.rule, rows)
            self.steps[size] = rows, _Replay(step, self.device) if self.device.type == "cuda" else step
        self.steps[size][0].copy_(order[:size])
        return self.steps[size][1]

    def _step(self, rule: int, rows: Tensor) -> None:
        hidden = self._feed(self.pending[rows][:, None], rows=rows)[:, 0]
        self._keep(self.writing[:, None])
        self._choose(hidden, rule, rows)

    def _choose(self, hidden: Tensor, rule: int, rows: Tensor) -> None:
        log_probs = rule_logits(self.backbone.head, hidden, self.rules[rule], self.temperature).log_softmax(-1)
        token = log_probs.argmax(-1) if self.greedy else _draw(log_probs, self.chance[rows])
        self.pending.index_copy_(0, rows, token.where(self.writing[rows], self.pending[rows]))
        self.log_prob.index_copy_(0, rows, log_probs.gather(1, token[:, None])[:, 0])

    def _record(self, part: Words, rule: int) -> None:
        self._write(self.pending.where(self.writing, PAD)[:, None], rule, self.log_prob[:, None])
        self.writing &= ~part.stops[self.pending]
