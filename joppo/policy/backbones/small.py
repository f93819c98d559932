"""A judge for two cores: SigLIP's tower, a trained projection and the first layers of SmolLM2.

It scores but cannot write.
"""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from joppo.data.photos import Size
from joppo.errors import check_range
from joppo.policy.backbones.base import Backbone, load_weights, pin
from joppo.policy.hardware import Placement

DEPTHS = (4, 6, 8, 10, 12)  # each gives one token, the mean of its patches; the tower's pooler gives one more
TOKENS = len(DEPTHS) + 1


class Projection(nn.Module):
    """Standardises the depths' features, and maps them to tokens through `units` ReLUs.

    With no units, each depth is mapped to its token by a matrix of its own.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, units: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(TOKENS, width))
        self.register_buffer("spread", torch.ones(TOKENS, width))
        # The first matrix starts near 0: whatever is random in it stays in the scores as noise.
        self.inner = _normal(0.02 / (TOKENS * width) ** 0.5, TOKENS * width, units) if units else None
        self.weight = _normal((0.1 if units else 0.002) / (units or width) ** 0.5, TOKENS, units or width, hidden)
        self.bias = _normal(0.1, TOKENS, hidden)

    def forward(self, features: Tensor) -> Tensor:
        seen = (features.unflatten(0, (-1, TOKENS)) - self.mean) / self.spread
        if self.inner is not None:
            seen = (seen.flatten(1) @ self.inner).relu()[:, None].expand(-1, TOKENS, -1)
        return (torch.einsum("bkw,kwh->bkh", seen, self.weight) + self.bias).flatten(0, 1)


def _normal(spread: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * spread)


class Small(Backbone):
    trained_whole = ("projection",)

    def __init__(
        self,
        name: str,
        tower: str,
        layers: int,
        units: int,
        placement: Placement,
        revision: str | None = None,
        tower_revision: str | None = None,
    ) -> None:
        check_range("model.backbone.layers", layers, 1, 30, whole=True)
        check_range("model.backbone.units", units, 0, 2**14, whole=True)
        (name, revision), (tower, tower_revision) = pin(name, revision), pin(tower, tower_revision)
        self.settings = {
            "name": name,
            "revision": revision,
            "layers": layers,
            "units": units,
            "tower": tower,
            "tower_revision": tower_revision,
        }
        vision = load_weights(transformers.SiglipVisionModel, tower, tower_revision, dtype=placement.tower_dtype)
        language = load_weights(
            transformers.LlamaForCausalLM, name, revision, num_hidden_layers=layers, dtype=placement.dtype
        )
        projection = Projection(vision.config.hidden_size, units, language.config.hidden_size)
        self.model = nn.ModuleDict({"vision": vision, "projection": projection, "language": language})
        self.model.to(placement.device)
        self.placement, self.tower, self.side = placement, [vision], vision.config.image_size
        self.text, self.head = language.model, language.lm_head
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        self.end_tokens = [self.tokenizer.eos_token_id]
        self.image_token = self.tokenizer.bos_token_id  # any special token can hold the photo's place
        self.pixels = transformers.AutoImageProcessor.from_pretrained(
            tower, revision=tower_revision, trust_remote_code=False
        )

    @property
    def tower_settings(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in ("tower", "tower_revision")}

    def encode(self, images: Sequence[Image.Image]) -> list[Tensor]:
        pixels = self.pixels(list(images), do_resize=False, return_tensors="pt")["pixel_values"]
        seen = self.tower[0](pixels.to(self.placement.device, self.placement.tower_dtype), output_hidden_states=True)
        pooled = [seen.hidden_states[depth].float().mean(1) for depth in DEPTHS]
        return list(torch.stack([*pooled, seen.pooler_output.float()], 1))

    def project(self, features: Tensor) -> Tensor:
        return self.model["projection"](features)[:, None]

    def calibrate(self, features: Tensor) -> None:
        spread, mean = torch.std_mean(features.unflatten(0, (-1, TOKENS)), 0, correction=0)
        self.model["projection"].mean.copy_(mean)
        self.model["projection"].spread.copy_(spread.clamp(min=1e-3))

    def prompt(self, question: str, *sizes: Size) -> tuple[Tensor, Tensor]:
        words = self.tokenizer.encode(question, add_special_tokens=False, split_special_tokens=True)
        ids = torch.tensor([self.image_token] * TOKENS * len(sizes) + words)
        return ids, torch.arange(len(ids))[None]

    def plain_logits(self, question: str, images: Sequence[Image.Image], completion: Tensor) -> Tensor:
        words = torch.cat([self.prompt(question)[0], completion[:-1].cpu()])
        photo = self.project(torch.cat(self.encode(images)))[:, 0].to(self.placement.dtype)
        embeds = torch.cat([photo, self.text.embed_tokens(words.to(photo.device))])
        return self.model["language"](inputs_embeds=embeds[None], use_cache=False).logits[0, -len(completion) :]
