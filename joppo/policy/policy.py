"""A backbone with its adapter and task: sample answers, weigh them, score photos."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from joppo.data.batches import chunks
from joppo.data.photos import Photo
from joppo.errors import InputError, check_range
from joppo.policy.adapter import Adapter
from joppo.policy.backbones.base import Backbone
from joppo.policy.cache import TensorCache
from joppo.policy.grammar import ANY, Grammar, Pick
from joppo.policy.head import chosen_log_probs
from joppo.policy.rows import Completions, Prompts, chosen_states
from joppo.policy.sampler import Sampler, draws
from joppo.policy.verdict import Verdict
from joppo.policy.vision import View, Vision
from joppo.tasks.scoring import Scoring


@dataclass(frozen=True)
class Chunking:
    """How many photos' rows pass through the model at once. It sets memory and speed, never the result."""

    sample_rows: int = 16
    update_rows: int = 4
    recompute: bool = False  # gradient checkpointing

    def __post_init__(self) -> None:
        check_range("model.chunking.sample_rows", self.sample_rows, 1, whole=True)
        check_range("model.chunking.update_rows", self.update_rows, 1, whole=True)


@contextmanager
def _if_memory_runs_out(advice: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise InputError(f"Out of memory. {advice} Neither changes the result.") from error
        raise


class Policy:
    def __init__(
        self,
        backbone: Backbone,
        adapter: Adapter,
        task: Scoring,
        chunking: Chunking = Chunking(),  # noqa: B008
        cache: TensorCache | None = None,
    ) -> None:
        self.backbone, self.adapter, self.task, self.chunking = backbone, adapter, task, chunking
        self.grammar = Grammar(task.form, backbone)
        self.vision = Vision(backbone, cache, adapter.train_tower)
        self.device = backbone.placement.device

    def prompts(self, views: Sequence[View]) -> Prompts:
        texts = [self.backbone.prompt(self.task.question, view.size) for view in views]
        return Prompts.build(self.backbone, texts, self.vision.features(views))

    @torch.no_grad()
    def sample(
        self,
        views: Sequence[View],
        seeds: Sequence[Sequence[int]],
        group: int,
        temperature: float = 1.0,
        free: bool = False,
    ) -> Completions:
        """`group` rollouts for each view. They depend on its seed, not on the batch, the chunking or the rank."""
        if not views:
            return Completions(*torch.zeros(3, 0, group, 1, dtype=torch.long))
        parts = self.grammar.free if free else self.grammar.constrained
        shape = group, sum(draws(parts))
        uniform = torch.from_numpy(np.stack([np.random.default_rng(seed).random(shape, np.float32) for seed in seeds]))
        rows, sampled = self.chunking.sample_rows, []
        with _if_memory_runs_out(f"Lower model.chunking.sample_rows from {rows}, or use more GPUs."):
            for chunk, numbers in zip(chunks(views, rows), uniform.split(rows), strict=True):
                sampled.append(
                    Sampler(self.backbone, self.grammar, parts, self.prompts(chunk), numbers, temperature).run()
                )
        return Completions.join(sampled)

    def log_probs(
        self, views: Sequence[View], completions: Completions, temperature: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """The log-probability and entropy [N] of each chosen token, under the rule that it was chosen by."""
        hidden = chosen_states(self.backbone, self.prompts(views), completions, self.chunking.recompute)
        tokens, rules = completions.tokens[completions.chosen], completions.rules[completions.chosen]
        log_probs, entropy = torch.zeros(2, len(tokens), device=self.device)
        for rule in rules.unique().tolist():
            at = (rules == rule).nonzero()[:, 0]
            at, chosen = at.to(self.device), tokens[at].to(self.device)
            found = chosen_log_probs(
                self.backbone.head, hidden.index_select(0, at), chosen, self.grammar.rules[rule], temperature
            )
            log_probs, entropy = log_probs.index_copy(0, at, found[0]), entropy.index_copy(0, at, found[1])
        return log_probs, entropy

    @contextmanager
    def updating(self, photos: int) -> Iterator[list[slice]]:
        """The chunks in which to take an update over so many photos."""
        rows = self.chunking.update_rows
        with _if_memory_runs_out(
            f"Lower model.chunking.update_rows from {rows}, or set model.chunking.recompute=true."
        ):
            yield [slice(start, start + rows) for start in range(0, photos, rows)]

    def score(self, photos: Iterable[Photo]) -> Iterator[Verdict]:
        """A verdict for each photo, in order, on the scale of 1 to 5."""
        for views in self.vision.stream(chunks(photos, self.chunking.sample_rows)):
            readable = [view for view in views if not view.error]
            verdicts = iter(self.score_views(readable) if readable else [])
            yield from (Verdict(view.photo.name, error=view.error) if view.error else next(verdicts) for view in views)

    @torch.no_grad()
    def score_views(self, views: Sequence[View]) -> list[Verdict]:
        """Each score is its expected value given the greedy answer so far: repeatable, and free of ties."""
        parts = self.grammar.constrained
        with _if_memory_runs_out(f"Lower model.chunking.sample_rows from {len(views)}, or use a larger GPU."):
            sampler = Sampler(self.backbone, self.grammar, parts, self.prompts(views), None)
            answers = self.grammar.decode(sampler.run().tokens[:, 0])
        probs = torch.stack(sampler.distributions, 1)  # [B, scores, options]
        values = torch.stack([part.values for part in parts if isinstance(part, Pick)])
        means = (probs * values).sum(-1)
        spreads = (probs * (values - means[..., None]) ** 2).sum(-1).sqrt()
        names = self.task.form.scores
        return [
            Verdict(view.photo.name, dict(zip(names, mean, strict=True)), dict(zip(names, spread, strict=True)), answer)
            for view, mean, spread, answer in zip(views, means.tolist(), spreads.tolist(), answers, strict=True)
        ]

    @torch.no_grad()
    def check(self) -> None:
        """Refuse a backbone that cannot hold the longest row, or whose packed rows disagree with its own pass."""
        backbone, question = self.backbone, self.task.question
        name = backbone.settings.get("name", type(backbone).__name__)
        longest = len(backbone.prompt(question, backbone.fit((backbone.side, backbone.side)))[0])
        longest += self.grammar.columns(self.grammar.constrained)
        if longest > (limit := backbone.text.config.max_position_embeddings):
            raise InputError(
                f"A photo, its prompt and its answer take up to {longest} tokens, and {name} has a limit of {limit}. "
                "Nothing is truncated: lower task.reason_tokens or the photo's size in model.backbone."
            )
        image = Image.effect_mandelbrot(backbone.fit((160, 96)), (-2, -1, 1, 1), 32).convert("RGB")
        answer = self.grammar.encode("The light is soft and the subject is sharp.")
        plain = backbone.plain_logits(question, image, torch.tensor(answer)).float().log_softmax(-1)
        view = View(Photo("check", Path()), size=image.size, image=image)
        packed, _ = self.log_probs([view], Completions.targets([[(token, ANY) for token in answer]]))
        gap = (packed - plain[range(len(answer)), answer]).abs().mean().item()
        if not gap < (1e-3 if backbone.placement.dtype == torch.float32 else 0.25):
            raise InputError(
                f"{name} is not supported: on packed rows, its log-probabilities differ from those of its own "
                f"forward pass by {gap:.2g}. Choose a model that has a preset in conf/model."
            )
