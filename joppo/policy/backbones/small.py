"""A judge for two cores: SigLIP's tower with pixel measurements, a trained projection and a small decoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from joppo.data.pixels import Size
from joppo.errors import check_range
from joppo.policy.backbones.base import Backbone, load_weights, pin
from joppo.policy.backbones.decoder import (
    HEAD_WIDTH,
    IS_PHOTO,
    SCORE,
    SCORE_GAIN,
    WIDTH,
    Head,
    codes,
    phrase_tokenizer,
    random_decoder,
)
from joppo.policy.backbones.siglip import EMBEDDING, MEASURED, ROWS, Siglip
from joppo.policy.grammar import Rule
from joppo.policy.hardware import Placement
from joppo.policy.head import rule_logits

MEASURED_GAIN = 6  # a few dozen measurements would be lost among the tower's thousands of features
SURE_SUBJECT = 0.25  # a subject with less of SigLIP's probability goes by its group's name


class Projection(nn.Module):
    """Standardises the first `tokens` rows of a photo's features, and maps them to tokens through `units` ReLUs.

    With no units, each row is mapped to its token by a matrix of its own.
    """

    mean: Tensor
    spread: Tensor
    kept: Tensor | None = None  # dropout's mask on the ReLUs' input

    def __init__(self, tokens: int, width: int, units: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(tokens, width))
        self.register_buffer("spread", torch.ones(tokens, width))
        # The first matrix starts near 0: whatever is random in it stays in the scores as noise.
        self.inner = _normal(0.02 / (tokens * width) ** 0.5, tokens * width, units) if units else None
        self.weight = _normal((0.1 if units else 0.002) / (units or width) ** 0.5, tokens, units or width, hidden)
        self.bias = _normal(0.1, tokens, hidden)

    def forward(self, features: Tensor) -> Tensor:
        return self.tokens(self.standardised(features)).flatten(0, 1)

    def standardised(self, features: Tensor) -> Tensor:
        return (features.unflatten(0, (-1, ROWS))[:, : len(self.mean)] - self.mean) / self.spread

    def tokens(self, seen: Tensor) -> Tensor:
        if self.inner is not None:
            seen = seen if self.kept is None else seen * self.kept
            seen = (seen.flatten(1) @ self.inner).relu()[:, None].expand(-1, len(self.mean), -1)
        return torch.einsum("bkw,kwh->bkh", seen, self.weight) + self.bias


class GuessingProjection(Projection):
    """Adds a token that the decoder reads as a score: a linear function of the features.

    A reward can then move all the scores through few weights, and without disturbing the reasons.
    """

    blank: Tensor

    def __init__(self, width: int, units: int, blank: Tensor) -> None:
        """`blank` is the embedding of the middle score."""
        super().__init__(ROWS, width, units, len(blank))
        self.bias.data[:, IS_PHOTO] = 1
        self.guess = nn.Linear(ROWS * width, 1)
        nn.init.zeros_(self.guess.weight)
        self.register_buffer("blank", blank.detach().float().clone(), persistent=False)

    def tokens(self, seen: Tensor) -> Tensor:
        guess = self.blank + nn.functional.pad(self.guess(seen.flatten(1)) / SCORE_GAIN, (SCORE, WIDTH - 1 - SCORE))
        return torch.cat([super().tokens(seen), guess[:, None]], 1)


class NamingProjection(GuessingProjection):
    """Adds a token that holds the code of the subject whose prompt the photo is most like, by SigLIP."""

    prompts: Tensor
    codes: Tensor

    def __init__(self, width: int, units: int, blank: Tensor, subjects: Sequence[Sequence[str]]) -> None:
        super().__init__(width, units, blank[:WIDTH])
        groups, exact = zip(*((group, one) for group, *own in subjects for one in own), strict=True)
        self.register_buffer("prompts", torch.zeros(len(exact), width))
        self.register_buffer("codes", torch.stack([codes(groups), codes(exact)]), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        unit = nn.functional.normalize(features[EMBEDDING::ROWS], dim=-1)
        chance, likeliest = (100 * unit @ self.prompts.T).softmax(-1).max(-1)
        marked = nn.functional.pad(self.codes[(chance >= SURE_SUBJECT).long(), likeliest], (1, 0), value=4)
        others = nn.functional.pad(self.tokens(self.standardised(features)), (0, HEAD_WIDTH))
        return torch.cat([others, nn.functional.pad(marked, (WIDTH, 0))[:, None]], 1).flatten(0, 1)


def _normal(spread: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * spread)


class Small(Backbone):
    """The decoder is its own, with a token for each phrase of `vocabulary`. Among those are the `subjects`,
    as lists that each start with the name of their group.

    With a `name`, it is the first layers of that Llama instead, which are not given the measurements.
    """

    def __init__(
        self,
        name: str | None,
        tower: str,
        layers: int,
        units: int,
        placement: Placement,
        revision: str | None = None,
        tower_revision: str | None = None,
        vocabulary: Sequence[str] | None = None,
        subjects: Sequence[Sequence[str]] | None = None,
    ) -> None:
        check_range("model.backbone.layers", layers, 1, 30, whole=True)
        check_range("model.backbone.units", units, 0, 2**14, whole=True)
        placement = replace(placement, small_decoder=True)
        self.siglip, self.placement = Siglip(tower, tower_revision, placement), placement
        self.tower, self.side = [self.siglip.vision], self.siglip.side
        self.settings = {"name": None, "layers": layers, "units": units, **self.identity[1]}
        width = self.siglip.vision.config.hidden_size
        whole: dict[str, nn.Module]
        if name:
            name, revision = pin(name, revision)
            self.settings |= {"name": name, "revision": revision}
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
            language = load_weights(
                transformers.LlamaForCausalLM, name, revision, num_hidden_layers=layers, dtype=placement.dtype
            )
            self.text, self.tokens = language.model, MEASURED
            whole = {"projection": Projection(MEASURED, width, units, self.text.config.hidden_size)}
        else:
            self.settings["vocabulary"] = list(vocabulary or ())
            self.tokenizer = phrase_tokenizer(self.settings["vocabulary"])
            self.text = language = random_decoder(self.tokenizer, layers, placement.dtype, bool(subjects))
            self.tokens, blank = ROWS + 1, self.text.embed_tokens.weight[self.tokenizer.convert_tokens_to_ids("3.0")]
            if subjects:
                self.settings["subjects"] = [list(group) for group in subjects]
                self.tokens += 1
                whole = {"projection": NamingProjection(width, units, blank, subjects)}
            else:
                whole = {"projection": GuessingProjection(width, units, blank)}
            names = [name for group in subjects or () for name in group]
            whole["words"] = Head(self.tokenizer, len(blank), names)
        self.model = nn.ModuleDict({"vision": self.tower[0], **whole, "language": language}).to(placement.device)
        self.trained_whole = tuple(whole)
        self.end_tokens = [self.tokenizer.eos_token_id]
        self.image_token = self.tokenizer.bos_token_id  # any special token can hold the photo's place

    @property
    def head(self) -> Any:
        """Looked up each time, as PEFT replaces a module that trains whole."""
        return self.model["words"] if "words" in self.model else self.model["language"].lm_head

    @property
    def identity(self) -> tuple[str, dict[str, Any]]:
        return self.siglip.identity

    def encode(self, images: Sequence[Image.Image]) -> list[Tensor]:
        return self.siglip.encode(images)

    def project(self, features: Tensor) -> Tensor:
        return self.model["projection"](features)[:, None]

    def calibrate(self, features: Tensor) -> None:
        spread, mean = torch.std_mean(features.unflatten(0, (-1, ROWS)), 0, correction=0)
        spread[MEASURED] = spread[MEASURED].clamp(min=0.03) / MEASURED_GAIN
        projection = self.model["projection"]
        projection.mean.copy_(mean[: len(projection.mean)])
        projection.spread.copy_(spread[: len(projection.mean)].clamp(min=1e-3))

    def set_dropout(self, share: float, seed: Sequence[int] = ()) -> None:
        for projection in self.model["projection"].modules():  # PEFT keeps the trained one inside a wrapper
            if isinstance(projection, GuessingProjection):
                kept = np.random.default_rng(seed).random(projection.mean.shape) >= share
                projection.kept = torch.from_numpy(kept).to(projection.mean) / (1 - share) if share else None

    def learn_subjects(self, prompts: Tensor) -> None:
        """Take SigLIP's embedding of each subject's prompt, in their order."""
        self.model["projection"].prompts.copy_(prompts)

    def prompt(self, question: str, *sizes: Size) -> tuple[Tensor, Tensor]:
        words = self.tokenizer.encode(question, add_special_tokens=False, split_special_tokens=True)
        ids = torch.tensor([self.image_token] * self.tokens * len(sizes) + words)
        return ids, torch.arange(len(ids))[None]

    def plain_logits(self, question: str, images: Sequence[Image.Image], completion: Tensor) -> Tensor:
        words = torch.cat([self.prompt(question)[0], completion[:-1].cpu()])
        photo = self.project(torch.cat(self.encode(images)))[:, 0].to(self.placement.dtype)
        embeds = torch.cat([photo, self.text.embed_tokens(words.to(photo.device))])
        hidden = self.text(inputs_embeds=embeds[None], use_cache=False).last_hidden_state
        return rule_logits(self.head, hidden[0, -len(completion) :], Rule(), 1)
