"""Faster forms of the layers in which the time goes. Each computes what the layer that it replaces does."""

from functools import partial
from typing import Any

import peft
import torch
from torch import Tensor, nn

# torch's fp32 products go through MKL, which leaves AVX-512 unused on AMD's CPUs; oneDNN uses it on all.
# Without AVX-512, MKL is the faster of the two for all but a few rows.
ONEDNN = torch.backends.mkldnn.is_available()
ONEDNN_ROWS = 2**31 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None, None]:
        return linear(slope, ctx.weight.T), None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear` for frozen weights."""
    if not (ONEDNN and x.is_cpu and x.dtype == torch.float32 and 0 < x.numel() <= ONEDNN_ROWS * x.shape[-1]):
        return nn.functional.linear(x, weight, bias)
    if x.requires_grad:
        return _FrozenProduct.apply(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _frozen(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _lora(base: nn.Module, down: Tensor, up: Tensor, scale: float, x: Tensor) -> Tensor:
    """PEFT casts the activations to the adapter's fp32, and keeps the copy. This casts the adapter instead."""
    flat = x.flatten(0, -2)
    out = base.forward(flat)
    add = out.addmm_ if type(base) is nn.Linear else out.addmm  # a 4-bit layer's output is a view
    return add(flat @ down.to(x.dtype).T, up.to(x.dtype).T, alpha=scale).unflatten(0, x.shape[:-1])


def _gelu_mlp(mlp: Any, x: Tensor) -> Tensor:
    return mlp.fc2(torch.ops.mkldnn._linear_pointwise(x, mlp.fc1.weight, mlp.fc1.bias, "gelu", [], "tanh"))


def _rms_norm(norm: Any, x: Tensor) -> Tensor:
    return nn.functional.rms_norm(x, norm.weight.shape, norm.weight, norm.variance_epsilon)


def speed_up(model: nn.Module) -> None:
    """Give an adapted model's layers their faster forms."""
    module: Any
    for module in model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            down, up = module.lora_A["default"].weight, module.lora_B["default"].weight
            module.forward = partial(_lora, module.base_layer, down, up, module.scaling["default"])
        elif type(module) is nn.Linear and not module.weight.requires_grad:
            module.forward = partial(_frozen, module)
        elif type(module).__name__.endswith("RMSNorm") and module.weight.is_cuda:  # fused there alone
            module.forward = partial(_rms_norm, module)
        elif ONEDNN and _is_frozen_gelu_mlp(module):
            module.forward = partial(_gelu_mlp, module)


def _is_frozen_gelu_mlp(module: Any) -> bool:
    if type(getattr(module, "fc1", None)) is not nn.Linear or module.config.hidden_act != "gelu_pytorch_tanh":
        return False
    weight = module.fc1.weight
    return weight.is_cpu and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
