"""Low-rank adapters (LoRA, Hu et al. 2022).

An adapted layer acts as if its weight were ``weight + lora_b @ lora_a``. It
keeps its own tensors under their names. There is no scale factor, which is
LoRA with alpha equal to the rank, so a state dict can be merged by itself.
"""

import re
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.utils import UserError


class _AdaptedLinear(nn.Linear):
    lora_a: Tensor
    lora_b: Tensor

    def forward(self, input: Tensor) -> Tensor:
        update = F.linear(F.linear(input, self.lora_a), self.lora_b)
        return super().forward(input) + update


class _AdaptedConv2d(nn.Conv2d):
    lora_a: Tensor
    lora_b: Tensor

    def forward(self, input: Tensor) -> Tensor:
        hidden = self._conv_forward(input, self.lora_a, None)
        return super().forward(input) + F.conv2d(hidden, self.lora_b)


# Subclasses may transform their weight or input, and so are not adapted.
_ADAPTED_CLASSES: dict[type, type] = {
    nn.Linear: _AdaptedLinear,
    nn.Conv2d: _AdaptedConv2d,
}


def add_adapters(network: nn.Module, rank: int, pattern: str = '') -> None:
    """Freeze a network, and add trainable adapters that start at zero.

    Args:
        network: The network, which is modified in place.
        rank: The rank of each adapter.
        pattern: A regular expression. Each linear layer and ungrouped
            convolution in whose name it is found gets an adapter.

    Raises:
        UserError: ``rank`` is invalid, or ``pattern`` selects no layer.
    """
    if type(rank) is not int or rank < 1:
        raise UserError(
            f'adapter_rank is {rank!r}. Use a positive integer such as 8, or '
            '0 for no adapters.'
        )
    candidates: dict[str, Any] = {
        name: layer
        for name, layer in network.named_modules()
        if type(layer) in _ADAPTED_CLASSES and getattr(layer, 'groups', 1) == 1
    }
    try:
        layers = [v for k, v in candidates.items() if re.search(pattern, k)]
    except re.error as error:
        raise UserError(
            f'adapter_layers {pattern!r} is not a regular expression: {error}.'
        ) from error
    if not layers:
        raise UserError(
            f'adapter_layers {pattern!r} matches no layer. Their names look '
            f'like {", ".join(list(candidates)[:5])}.'
        )
    network.requires_grad_(False)
    for layer in layers:
        weight = layer.weight
        out_channels, *input_shape = weight.shape
        bound = weight[0].numel() ** -0.5
        lora_a = weight.new_empty(rank, *input_shape).uniform_(-bound, bound)
        lora_b = weight.new_zeros(out_channels, rank, *[1] * (weight.ndim - 2))
        layer.lora_a, layer.lora_b = nn.Parameter(lora_a), nn.Parameter(lora_b)
        layer.__class__ = _ADAPTED_CLASSES[type(layer)]
    module: Any
    for module in network.modules():
        # Otherwise timm's EVA and Swin V2 read qkv.weight and never call qkv.
        if hasattr(module, 'qkv_bias_separate'):
            module.qkv_bias_separate = True


def merge_adapter_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a state dict with each adapter added to its layer's weight.

    Args:
        tensors: A state dict, with or without adapters. It is not modified.
    """
    merged = dict(tensors)
    for name in tensors:
        prefix = name.removesuffix('lora_a')
        if prefix != name:
            lora_a, lora_b = merged.pop(name), merged.pop(f'{prefix}lora_b')
            weight = merged[f'{prefix}weight']
            update = lora_b.flatten(1) @ lora_a.flatten(1)
            merged[f'{prefix}weight'] = weight + update.view(weight.shape)
    return merged


@torch.no_grad()
def merge_adapters(model: nn.Module) -> None:
    """Add each adapter to its layer's weight, and remove it.

    The outputs stay the same up to rounding, without the adapters' cost.

    Args:
        model: Any module, with or without adapters. It is modified in place.
    """
    for layer in model.modules():
        if isinstance(layer, _AdaptedLinear | _AdaptedConv2d):
            merged = merge_adapter_tensors(layer.state_dict())
            layer.weight.copy_(merged['weight'])
            del layer.lora_a, layer.lora_b
            layer.__class__ = type(layer).__bases__[0]
