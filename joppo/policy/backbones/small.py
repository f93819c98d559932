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
from joppo.policy.attention import IMPLEMENTATION
from joppo.policy.backbones.base import Backbone, pin
from joppo.policy.hardware import Placement

DEPTHS = (4, 6, 8, 10, 12)  # each gives one token, the mean of its patches; the tower's pooler gives one more
TOKENS = len(DEPTHS) + 1


class Projection(nn.Module):
    """Standardises each depth's features, and maps each depth to a token by a matrix of its own."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(TOKENS, width))
        self.register_buffer("spread", torch.ones(TOKENS, width))
        # Nearly 0: whatever is random here stays in the scores as noise.
        self.weight = nn.Parameter(torch.randn(TOKENS, width, hidden) * 0.002 / width**0.5)
        self.bias = nn.Parameter(torch.randn(TOKENS, hidden) * 0.1)

    def forward(self, features: Tensor) -> Tensor:
        standard = (features.unflatten(0, (-1, TOKENS)) - self.mean) / self.spread
        return (torch.einsum("bkw,kwh->bkh", standard, self.weight) + self.bias).flatten(0, 1)


class Small(Backbone):
    trained_whole = ("projection",)

    def __init__(
        self,
        name: str,
        tower: str,
        layers: int,
        placement: Placement,
        revision: str | None = None,
        tower_revision: str | None = None,
    ) -> None:
        check_range("model.backbone.layers", layers, 1, 30, whole=True)
        (name, revision), (tower, tower_revision) = pin(name, revision), pin(tower, tower_revision)
        self.settings = {
            "name": name,
            "revision": revision,
            "layers": layers,
            "tower": tower,
            "tower_revision": tower_revision,
        }
        safely: dict[str, Any] = {"use_safetensors": True, "attn_implementation": IMPLEMENTATION}
        vision = transformers.SiglipVisionModel.from_pretrained(
            tower, revision=tower_revision, dtype=placement.tower_dtype, **safely
        )
        language = transformers.LlamaForCausalLM.from_pretrained(
            name, revision=revision, num_hidden_layers=layers, dtype=placement.dtype, **safely
        )
        projection = Projection(vision.config.hidden_size, language.config.hidden_size)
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
