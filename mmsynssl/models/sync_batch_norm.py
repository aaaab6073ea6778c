"""Batch normalization with the statistics of all ranks, on GPUs and CPUs.

``torch.nn.SyncBatchNorm`` needs a GPU, waits for it in every layer, and fails
under bfloat16 without running statistics. Converting to it also discards the
behavior of BatchNorm subclasses. Here a layer keeps its class, and only its
call of ``F.batch_norm`` is replaced.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmsynssl.compat.function_mode import ReplaceFunctions


def _gather_statistics(input: Tensor, eps: float) -> tuple[Tensor, ...]:
    """Return the C means and variances over all ranks, and each count."""
    channels = input.shape[1]
    if not input.numel():
        mean = variance = torch.zeros(channels, device=input.device)
    elif input.is_cuda:
        mean, inverse_std = torch.batch_norm_stats(input, eps)
        variance = inverse_std.pow_(-2).sub_(eps)
    else:
        dtype = torch.promote_types(input.dtype, torch.float32)
        mean, variance = torch.batch_norm_update_stats(
            input.to(dtype), None, None, 0
        )
    count = mean.new_full((1,), input.numel() // channels)
    local = torch.cat([mean, variance, count])
    rows = local.new_empty(dist.get_world_size(), len(local))
    dist.all_gather(list(rows), local)
    means, variances, counts = rows.split([channels, channels, 1], 1)
    weights = counts / counts.sum()
    mean = (weights * means).sum(0)
    variance = (weights * (variances + (means - mean).square())).sum(0)
    return mean, variance.clamp_(min=0), counts.flatten()


class _GlobalBatchNorm(torch.autograd.Function):
    """Normalizes by global statistics, and differentiates through them."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        statistics: Sequence[Tensor],
        eps: float,
    ) -> Tensor:
        mean, variance, counts = statistics
        inverse_std = (variance + eps).rsqrt()
        ctx.save_for_backward(input, weight, mean, inverse_std, counts)
        if input.is_cuda and input.numel():
            return torch.batch_norm_elemt(
                input, weight, bias, mean, inverse_std, eps
            )
        return F.batch_norm(input, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Any, ...]:
        input, weight, mean, inverse_std, counts = ctx.saved_tensors
        grad = grad_outputs[0]
        is_fused = input.is_cuda and input.numel() > 0
        if is_fused:
            # These kernels need both tensors in one memory format.
            if grad.stride() != input.stride():
                grad = torch.empty_like(input).copy_(grad)
            arguments = grad, input, mean, inverse_std, weight
            sums = torch.batch_norm_backward_reduce(
                *arguments, True, False, False
            )[:2]
        else:
            shape = -1, *[1] * (input.dim() - 2)
            dims = [0, *range(2, input.dim())]
            centered, grad = input - mean.view(shape), grad.to(mean.dtype)
            sums = grad.sum(dims), (grad * centered).sum(dims)
        # The parameters' gradients stay local, as DDP averages them.
        grad_bias, grad_weight = sums[0], sums[1] * inverse_std
        totals = torch.stack(sums)
        dist.all_reduce(totals)
        if is_fused:
            grad_input = torch.batch_norm_backward_elemt(
                *arguments, totals[0], totals[1], counts.int()
            )
        else:
            offset, slope = totals / counts.sum()
            scale = inverse_std if weight is None else inverse_std * weight
            centered.mul_((-slope * inverse_std.square()).view(shape))
            centered.add_(grad).sub_(offset.view(shape))
            grad_input = centered.mul_(scale.view(shape))
        return (
            grad_input,
            grad_weight if ctx.needs_input_grad[1] else None,
            grad_bias if ctx.needs_input_grad[2] else None,
            None,
            None,
        )


def sync_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Apply ``F.batch_norm`` as if the batches of all ranks were one.

    It takes the arguments of ``F.batch_norm``. In training, every rank must
    call it. The ranks' batches may differ in size.

    Returns:
        A tensor of the shape of ``input``, N x C x ...
    """
    if not training:
        return F.batch_norm(
            input, running_mean, running_var, weight, bias, eps=eps
        )
    if not input.is_contiguous(memory_format=torch.channels_last):
        input = input.contiguous()
    with torch.no_grad():
        statistics = mean, variance, counts = _gather_statistics(input, eps)
        if running_mean is not None and running_var is not None:
            count = counts.sum()
            unbiased = variance * (count / (count - 1).clamp(min=1))
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(unbiased, momentum)
    return _GlobalBatchNorm.apply(input, weight, bias, statistics, eps)


@torch.compiler.disable
def _forward_synchronized(layer: _BatchNorm, *args: Any) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, *args)
    with ReplaceFunctions({F.batch_norm: sync_batch_norm}):
        return type(layer).forward(layer, *args)


def synchronize_batch_norm(model: nn.Module, all_layers: bool) -> nn.Module:
    """Make BatchNorm layers use the statistics of all ranks in training.

    Args:
        model: The model, which is changed in place. Its state dict is not.
        all_layers: Synchronize every BatchNorm layer, and not only those of
            class ``SyncBatchNorm``.

    Returns:
        The model.
    """
    cls = _BatchNorm if all_layers else nn.SyncBatchNorm
    names = [name for name, m in model.named_modules() if isinstance(m, cls)]
    model = revert_sync_batchnorm(model)
    for layer in map(model.get_submodule, names):
        layer.forward = functools.partial(_forward_synchronized, layer)
    return model
