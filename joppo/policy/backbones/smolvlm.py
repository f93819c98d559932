"""SmolVLM, which sees a photo as one square: tiling would make it 14 times as many tokens."""

from collections.abc import Sequence

from PIL import Image
from torch import Tensor

from joppo.errors import InputError
from joppo.policy.backbones.base import Pretrained
from joppo.policy.hardware import Placement


class SmolVLM(Pretrained):
    text_layers = "text_model"
    tower_parts = ("vision_model", "connector")

    def __init__(self, name: str, side: int, placement: Placement, revision: str | None = None) -> None:
        self.load(name, revision, placement, side=side)
        cell = self.model.config.vision_config.patch_size * self.model.config.scale_factor
        if not isinstance(side, int) or side <= 0 or side % cell:
            raise InputError(f"model.backbone.side is {side!r}: set it to a multiple of {cell}.")
        self.side = side
        self.processor.image_seq_len = (side // cell) ** 2
        self.processor.image_processor.do_image_splitting = False
        self.processor.image_processor.max_image_size = {"longest_edge": side}
        # joppo fits photos itself. These make an exported processor do the same, in one resize.
        self.processor.image_processor.do_resize = False
        self.processor.image_processor.resample = Image.Resampling.BICUBIC

    def encode(self, images: Sequence[Image.Image]) -> list[Tensor]:
        inputs = self.processor.image_processor([list(images)], do_resize=False, return_tensors="pt")
        pixels = inputs["pixel_values"][0].to(self.placement.device, self.placement.tower_dtype)
        vision, connector = self.tower
        return list(connector(vision(pixels).last_hidden_state))
