"""Convolutions with a third of the multiplications, for CPUs in float32.

Winograd's algorithm (Lavin & Gray, 2016) treats a tile of the input and the
kernel as polynomials. It evaluates both at a few points, multiplies the
values and interpolates. Every step is a matrix product on channels-last data.
torch's CPU convolutions no longer offer it.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# With the point at infinity, at most 11 are used. The relative error then
# reaches 2e-4, about that of TF32, in which GPUs convolve by default.
_POINTS = 0, 1, -1, 2, -2, 0.5, -0.5, 4, -0.25, 0.25


class AxisTransforms(NamedTuple):
    """The Winograd transforms along one spatial axis, for T tiles of P points.

    Attributes:
        inputs: Shape (T, P, input length); it includes the zero padding.
        kernel: Shape (P, kernel size).
        outputs: Shape (T, P, output length).
    """

    inputs: Tensor
    kernel: Tensor
    outputs: Tensor


def _build_vandermonde(point_count: int, term_count: int) -> Tensor:
    """Return the matrix from a polynomial's coefficients to its values."""
    finite = torch.tensor(_POINTS[: point_count - 1], dtype=torch.float64)
    leading = torch.eye(term_count, dtype=torch.float64)[-1:]
    return torch.cat([finite[:, None] ** torch.arange(term_count), leading])


@functools.lru_cache(256)
@torch.inference_mode(False)
def plan_axis(
    length: int, kernel_size: int, padding: int, dilation: int, tile_size: int
) -> AxisTransforms:
    """Compute the transforms that cover one axis with tiles.

    Args:
        length: The input's length along the axis.
        kernel_size: The kernel's length.
        padding: The zero padding at each end.
        dilation: The spacing of the kernel's elements.
        tile_size: The number of outputs per tile.

    Returns:
        The float32 transforms.
    """
    point_count = tile_size + kernel_size - 1
    out_length = length + 2 * padding - dilation * (kernel_size - 1)
    starts = [
        s for s in range(out_length) if s % (tile_size * dilation) < dilation
    ]
    span = out_length + point_count * dilation
    inputs, outputs = torch.zeros(2, len(starts), point_count, span)
    interpolation = _build_vandermonde(point_count, point_count).inverse().T
    evaluation = _build_vandermonde(point_count, tile_size)
    for index, start in enumerate(starts):
        window = slice(start, None, dilation)
        inputs[index, :, window][:, :point_count] = interpolation
        outputs[index, :, window][:, :tile_size] = evaluation
    return AxisTransforms(
        inputs[..., padding : padding + length].contiguous(),
        _build_vandermonde(point_count, kernel_size).float(),
        outputs[..., :out_length].contiguous(),
    )


def _left_multiply(
    matrix: Tensor, batch: Tensor, out: Tensor | None = None
) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch, out=out)


def _transform_rows(transform: Tensor, features: Tensor) -> Tensor:
    """Transform (N, C, H, W) features along H, to shape (P, T * N, W, C)."""
    batch_size, channels, height, width = features.shape
    matrix = transform.transpose(0, 1).flatten(0, 1)
    rows = features.new_empty(len(matrix), batch_size, width * channels)
    flat = features.permute(0, 2, 3, 1).reshape(batch_size, height, -1)
    _left_multiply(matrix, flat, rows.transpose(0, 1))
    return rows.view(transform.shape[1], -1, width, channels)


def _transform_rows_transposed(transform: Tensor, rows: Tensor) -> Tensor:
    """Apply the transpose of ``_transform_rows``."""
    width, channels = rows.shape[2:]
    matrix = transform.transpose(0, 1).flatten(0, 1).T
    flat = rows.view(matrix.shape[1], -1, width * channels).transpose(0, 1)
    features = torch.empty(
        (len(flat), channels, len(matrix), width),
        memory_format=torch.channels_last,
    )
    _left_multiply(matrix, flat, features.permute(0, 2, 3, 1).flatten(2))
    return features


def _transform_tiles(transform: Tensor, rows: Tensor) -> Tensor:
    """Transform (R, W, C) rows along W, to shape (P, R * T, C)."""
    tiles = _left_multiply(transform.flatten(0, 1), rows)
    return tiles.view(-1, transform.shape[1], rows.shape[2]).transpose(0, 1)


def _mix_channels(
    tiles: Tensor, kernels: Tensor, transform: Tensor, rows: Tensor
) -> None:
    """Apply the kernels at each point, and transform back into ``rows``."""
    channels = kernels.shape[2]
    mixed = tiles.new_empty(tiles.shape[1], len(tiles), channels)
    torch.bmm(tiles, kernels, out=mixed.transpose(0, 1))
    _left_multiply(
        transform.flatten(0, 1).T, mixed.view(len(rows), -1, channels), rows
    )


class WinogradConvolution(torch.autograd.Function):
    """Processes one point of the y axis at a time, to stay in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        y_axis: AxisTransforms,
        x_axis: AxisTransforms,
    ) -> Tensor:
        point_count, kernel_size = y_axis.kernel.shape
        rows = _transform_rows(y_axis.inputs, features)
        weight_rows = weight.permute(2, 3, 0, 1).reshape(kernel_size, -1)
        kernel_rows = y_axis.kernel @ weight_rows
        kernel_rows = kernel_rows.view(point_count, kernel_size, -1)
        results = features.new_empty(
            *rows.shape[:2], x_axis.outputs.shape[2], len(weight)
        )
        for row, kernel_row, result in zip(rows, kernel_rows, results):
            kernels = (x_axis.kernel @ kernel_row).view(-1, *weight.shape[:2])
            tiles = _transform_tiles(x_axis.inputs, row)
            _mix_channels(tiles, kernels.mT, x_axis.outputs, result)
        ctx.save_for_backward(rows, kernel_rows)
        ctx.axes = y_axis, x_axis
        return _transform_rows_transposed(y_axis.outputs, results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        (rows, kernel_rows), (y_axis, x_axis) = ctx.saved_tensors, ctx.axes
        kernel_size = kernel_rows.shape[1]
        channels = grad_output.shape[1], rows.shape[3]
        grad_rows = torch.empty_like(rows)
        grad_kernel_rows = torch.empty_like(kernel_rows)
        grad_results = _transform_rows(y_axis.outputs, grad_output)
        for point, grad_result in enumerate(grad_results):
            tiles = _transform_tiles(x_axis.outputs, grad_result)
            if ctx.needs_input_grad[0]:
                kernels = x_axis.kernel @ kernel_rows[point]
                kernels = kernels.view(-1, *channels)
                _mix_channels(tiles, kernels, x_axis.inputs, grad_rows[point])
            if ctx.needs_input_grad[1]:
                input_tiles = _transform_tiles(x_axis.inputs, rows[point])
                kernels = tiles.mT @ input_tiles
                torch.mm(
                    x_axis.kernel.T,
                    kernels.flatten(1),
                    out=grad_kernel_rows[point],
                )
        grad_input = grad_weight = None
        if ctx.needs_input_grad[0]:
            grad_input = _transform_rows_transposed(y_axis.inputs, grad_rows)
        if ctx.needs_input_grad[1]:
            grad_weight = y_axis.kernel.T @ grad_kernel_rows.flatten(1)
            grad_weight = grad_weight.view(
                kernel_size, kernel_size, *channels
            ).permute(2, 3, 0, 1)
        return grad_input, grad_weight, None, None


@functools.lru_cache(1024)
def select_tile_size(
    input_shape: Sequence[int],
    weight_shape: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> int | None:
    """Select the tile size with the lowest estimated cost.

    The cost is a model, not a timing, so that a resumed run rounds
    identically. Its unit is one multiplication, and its terms for memory
    traffic are fitted to measurements.

    Args:
        input_shape: (N, C_in, H, W).
        weight_shape: (C_out, C_in, K, K).
        padding: The zero padding in (y, x).
        dilation: The dilation in (y, x).

    Returns:
        The tile size, or ``None`` if direct convolution is about as fast.
    """
    batch_size, in_channels, *sizes = input_shape
    out_channels, _, kernel_size, _ = weight_shape
    lengths = [
        size + 2 * pad - step * (kernel_size - 1)
        for size, pad, step in zip(sizes, padding, dilation)
    ]
    channel_pairs = in_channels * out_channels
    memory_cost = (in_channels + out_channels) * (40 + 1.1 * sum(sizes))
    cost_per_value = channel_pairs + memory_cost

    def estimate_cost(tile_size: int) -> float:
        tile_count = batch_size
        for length, step in zip(lengths, dilation):
            tile_count *= step * -(-length // (tile_size * step))
        point_count = (tile_size + kernel_size - 1) ** 2
        cost_per_point = tile_count * cost_per_value + 57 * channel_pairs
        return point_count * cost_per_point + 5e7

    candidates = range(2, len(_POINTS) + 3 - kernel_size)
    tile_size = min(candidates, key=estimate_cost, default=None)
    output_count = batch_size * lengths[0] * lengths[1]
    direct_cost = output_count * kernel_size**2 * channel_pairs
    is_faster = (
        tile_size
        and min(lengths) > 0
        and estimate_cost(tile_size) < 0.8 * direct_cost
    )
    return tile_size if is_faster else None


def convolve(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Tensor | None:
    """Convolve with stride 1 by Winograd, if that is faster than torch.

    Args:
        features: A float32 CPU tensor of shape (N, C_in, H, W).
        weight: A square kernel of shape (C_out, C_in, K, K).
        bias: A tensor of shape (C_out,), or ``None``.
        padding: The zero padding in (y, x).
        dilation: The dilation in (y, x).

    Returns:
        The output of shape (N, C_out, H_out, W_out), or ``None`` if the caller
        should use ``torch.conv2d``.
    """
    tile_size = select_tile_size(
        features.shape, weight.shape, padding, dilation
    )
    if tile_size is None:
        return None
    axes = (
        plan_axis(size, weight.shape[2], pad, step, tile_size)
        for size, pad, step in zip(features.shape[2:], padding, dilation)
    )
    output = WinogradConvolution.apply(features, weight, *axes)
    if 1 not in (features.stride(1), weight.stride(1)):
        output = output.contiguous()  # the layout that torch would give
    return output if bias is None else output.add_(bias[:, None, None])
