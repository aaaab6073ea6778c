"""Building blocks and context managers that several networks share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmsynssl.utils import UserError


def append_norm_relu(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Build a block of a convolution, BatchNorm and ReLU.

    Args:
        layer: The convolution.

    Returns:
        The three layers in sequence.
    """
    return nn.Sequential(
        layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True)
    )


def resize_bilinear(features: Tensor, size: Sequence[int]) -> Tensor:
    """Resize features by bilinear interpolation.

    Args:
        features: N x C x h x w features.
        size: (H, W) of the result.

    Returns:
        N x C x H x W features; ``features`` itself if it has that size.
    """
    if features.shape[-2:] == tuple(size):
        return features
    return F.interpolate(features, tuple(size), mode='bilinear')


@contextmanager
def eval_mode(module: nn.Module) -> Iterator[None]:
    """Temporarily put a module in evaluation mode, and disable gradients.

    Args:
        module: The module. Each submodule gets its own mode back.
    """
    modes = [(submodule, submodule.training) for submodule in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for submodule, mode in modes:
            submodule.training = mode


@contextmanager
def freeze_batch_norm_statistics(module: nn.Module) -> Iterator[None]:
    """Temporarily stop BatchNorm from updating its running statistics.

    Layers in training mode still normalize by the statistics of the batch.

    Args:
        module: The module that contains the layers.
    """
    layers = [
        layer
        for layer in module.modules()
        if isinstance(layer, _BatchNorm) and layer.track_running_stats
    ]
    for layer in layers:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.track_running_stats = True


def extract_features(
    module: nn.Module, inputs: Tensor | Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """Call a backbone or neck, and validate its outputs.

    Args:
        module: The backbone or neck.
        inputs: Its inputs.

    Returns:
        Its outputs as a tuple, each N x C x H x W.

    Raises:
        UserError: If an output has another form, such as a class token.
    """
    outputs = module(inputs)
    features = (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)
    if not all(isinstance(x, Tensor) and x.dim() == 4 for x in features):
        raise UserError(
            f'{type(module).__name__} must return N x C x H x W features. Set '
            "its out_type='featmap' or gap_before_final_norm=False."
        )
    return features
