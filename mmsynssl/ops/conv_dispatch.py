"""Dispatch of CPU convolutions to the fastest available algorithm."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmengine.device import get_device
from torch import Tensor
from torch.nn.modules.utils import _pair

from mmsynssl.compat.function_mode import ReplaceFunctions
from mmsynssl.ops import im2col_conv, winograd_conv


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Compute ``torch.conv2d``, by Winograd or im2col where that is faster.

    The arguments and the result are those of ``torch.conv2d``.
    """
    output = None
    if (
        input.is_cpu
        and input.dim() == 4
        and weight.dtype == torch.float32
        and weight.shape[1:3] == (input.shape[1], weight.shape[3])
        and (_pair(stride), groups) == ((1, 1), 1)
        and not isinstance(padding, str)
    ):
        arguments = input, weight, bias, _pair(padding), _pair(dilation)
        if torch.is_autocast_enabled('cpu'):
            output = im2col_conv.convolve(*arguments)
        elif input.dtype == torch.float32:
            output = winograd_conv.convolve(*arguments)
    if output is None:
        return torch.conv2d(
            input, weight, bias, stride, padding, dilation, groups
        )
    return output


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """Compute ``torch.conv_transpose2d``, adding the bias separately.

    In bfloat16, torch's bias gradient takes longer than the convolution. The
    arguments and the result are those of ``torch.conv_transpose2d``.
    """
    output = torch.conv_transpose2d(input, weight, None, *args, **kwargs)
    if bias is None:
        return output
    return output.add_(bias.to(output.dtype)[:, None, None])


_REPLACEMENTS: dict[Callable, Callable] = {
    torch.conv2d: conv2d,
    torch.conv_transpose2d: conv_transpose2d,
}


def use_fast_convolutions(enabled: bool = True) -> AbstractContextManager:
    """Return a context in which all modules use this module's convolutions.

    Args:
        enabled: If false, or if the device is not the CPU, the context has no
            effect.
    """
    return (
        ReplaceFunctions(_REPLACEMENTS)
        if enabled and get_device() == 'cpu'
        else nullcontext()
    )
