"""The weights that train: a PEFT LoRA adapter, and any module that the backbone trains whole."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import peft
from safetensors.torch import save
from torch import Tensor, nn

from joppo.errors import InputError
from joppo.files import write_bytes
from joppo.policy.backbones.base import Backbone
from joppo.policy.kernels import speed_up

Weights = Mapping[str, Tensor]


class Adapter:
    """LoRA on every projection of the text layers and, with `train_tower`, of the tower. It has no dropout."""

    def __init__(self, backbone: Backbone, rank: int, alpha: float, train_tower: bool = False) -> None:
        self.settings = {"rank": rank, "alpha": alpha, "train_tower": train_tower}
        self.backbone, self.train_tower = backbone, train_tower
        roots = [backbone.text.layers, *(backbone.tower if train_tower else [])]
        # Full names, since the tower's layers share short ones such as q_proj. MultiheadAttention's output
        # layer is left out, because its parent uses the weight without calling it.
        inside = {module for root in roots for module in root.modules() if isinstance(module, nn.Linear)}
        targets = [name for name, module in backbone.model.named_modules() if module in inside]
        config = peft.LoraConfig(
            r=rank,
            lora_alpha=alpha,
            target_modules=[name for name in targets if not name.endswith("attention.out_proj")],
            modules_to_save=list(backbone.trained_whole) or None,
        )
        self.model = peft.get_peft_model(backbone.model, config)
        speed_up(self.model)
        config.base_model_name_or_path = backbone.settings.get("name")
        config.revision = backbone.settings.get("revision")
        self.parameters = {name: value for name, value in self.model.named_parameters() if value.requires_grad}

    def state(self) -> Weights:
        """A copy of all that is not the base model, under PEFT's names."""
        state = peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)
        return {name: value.detach().to("cpu", copy=True) for name, value in state.items()}

    def load(self, state: Weights) -> None:
        have, want = ({(name, value.shape) for name, value in weights.items()} for weights in (state, self.state()))
        if have != want:
            raise InputError(f"These weights were trained for another model: {min(have ^ want)[0]} does not match.")
        peft.set_peft_model_state_dict(self.model, dict(state))

    def save(self, folder: Path, name: str = "adapter_model.safetensors") -> None:
        self.model.peft_config["default"].save_pretrained(str(folder))
        write_bytes(folder / name, [save(dict(self.state()), {"format": "pt"})])  # `save_file` would ignore the umask

    def snapshot(self) -> Weights:
        return {name: parameter.detach().clone() for name, parameter in self.parameters.items()}

    def rounded(self) -> AbstractContextManager[None]:
        """Run the model with LoRA's weights in the layers' own precision, so that no pass has to cast them."""
        dtype = self.backbone.placement.dtype
        own = self.parameters.items()
        return self.swapped({name: value.data.to(dtype if "lora_" in name else value.dtype) for name, value in own})

    @contextmanager
    def swapped(self, snapshot: Weights) -> Iterator[None]:
        """Run the model with a snapshot's weights. Only pointers move, and `requires_grad` is left alone."""
        own = {name: parameter.data for name, parameter in self.parameters.items()}
        try:
            for name, parameter in self.parameters.items():
                parameter.data = snapshot[name]
            yield
        finally:
            for name, parameter in self.parameters.items():
                parameter.data = own[name]
