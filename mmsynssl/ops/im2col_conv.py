"""im2col gradients for wide convolutions on small inputs, under autocast.

In that case torch's weight gradient, and its input gradient if the kernel is
dilated, run at a half to a sixth of the speed of one matrix product.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

_MAX_PIXELS = 14 * 14
_MIN_CHANNELS = 256


def _im2col(
    inputs: Tensor,
    kernel_size: int,
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Tensor:
    """Unfold (N, C, H, W) inputs to one row of K * K * C per output pixel."""
    inputs = inputs.permute(0, 2, 3, 1)
    if any(padding):
        inputs = F.pad(inputs, (0, 0, *[padding[1]] * 2, *[padding[0]] * 2))
    for axis, step in enumerate(dilation, 1):
        extent = step * (kernel_size - 1) + 1
        inputs = inputs.unfold(axis, extent, 1)[..., ::step]
    return inputs.movedim(3, -1).flatten(3).flatten(0, 2)


def _col2im(
    columns: Tensor, padding: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    """Apply the transpose of ``_im2col`` to (N, H, W, K, K, C) columns."""
    batch_size, height, width, kernel_size, _, channels = columns.shape
    y_offsets, x_offsets = (
        [step * i for i in range(kernel_size)] for step in dilation
    )
    inputs = columns.new_zeros(
        (batch_size, height + y_offsets[-1], width + x_offsets[-1], channels),
        dtype=torch.promote_types(columns.dtype, torch.float32),
    )
    for y, row in zip(y_offsets, columns.unbind(3)):
        for x, values in zip(x_offsets, row.unbind(3)):
            inputs[:, y : y + height, x : x + width] += values
    inputs = F.pad(inputs, (0, 0, *[-padding[1]] * 2, *[-padding[0]] * 2))
    return inputs.movedim(3, 1).to(columns.dtype)


class Im2colConvolution(torch.autograd.Function):
    """``torch.conv2d`` with its slow gradients replaced by matrix products."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        padding: Sequence[int],
        dilation: Sequence[int],
    ) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.padding, ctx.dilation = padding, dilation
        return torch.conv2d(inputs, weight, bias, 1, padding, dilation)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        padding, dilation = ctx.padding, ctx.dilation
        out_channels, _, kernel_size, _ = weight.shape
        grad_input = grad_bias = None
        grad_output = grad_output.contiguous(memory_format=torch.channels_last)
        grad_rows = grad_output.movedim(1, 3)
        if ctx.needs_input_grad[0] and max(dilation) > 1:
            columns = grad_rows @ weight.movedim(1, 3).flatten(1)
            columns = columns.unflatten(3, (kernel_size, kernel_size, -1))
            grad_input = _col2im(columns, padding, dilation)
        elif ctx.needs_input_grad[0]:
            grad_input = torch.ops.aten.convolution_backward(
                *(grad_output, inputs, weight, None, (1, 1), padding),
                *(dilation, False, (0, 0), 1, (True, False, False)),
            )[0]
        grad_rows = grad_rows.flatten(0, 2)
        columns = _im2col(inputs, kernel_size, padding, dilation)
        shape = out_channels, kernel_size, kernel_size, -1
        grad_weight = (grad_rows.T @ columns).view(shape).movedim(3, 1)
        if ctx.needs_input_grad[2]:
            grad_bias = grad_rows.sum(0)
        return grad_input, grad_weight, grad_bias, None, None


def convolve(
    inputs: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Tensor | None:
    """Convolve with stride 1 by im2col, if that is faster than torch.

    Args:
        inputs: A CPU tensor of shape (N, C_in, H, W).
        weight: A square kernel of shape (C_out, C_in, K, K).
        bias: A tensor of shape (C_out,), or ``None``.
        padding: The zero padding in (y, x).
        dilation: The dilation in (y, x).

    Returns:
        The output of shape (N, C_out, H_out, W_out), or ``None`` if the caller
        should use ``torch.conv2d``.
    """
    if not (
        weight.requires_grad
        and torch.is_grad_enabled()
        and inputs.shape[2] * inputs.shape[3] <= _MAX_PIXELS
        and min(weight.shape[:2]) >= _MIN_CHANNELS
    ):
        return None
    dtype = torch.get_autocast_dtype('cpu')
    bias = None if bias is None else bias.to(dtype)
    return Im2colConvolution.apply(
        inputs.to(dtype), weight.to(dtype), bias, padding, dilation
    )
