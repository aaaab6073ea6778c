"""BatchNorm folding, and the calibration of Krähenbühl et al. (2016).

These functions apply to AlexNet only: a sequence of convolutions, ReLUs and
max pooling layers.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmsynssl.utils.images import (
    find_images,
    get_sample_image_paths,
    read_image,
)

_MAX_PATCHES = 20_000
_MAX_COMPONENTS = 256


def _list_convolutions(network: nn.Module) -> Sequence[nn.Conv2d]:
    return [m for m in network.modules() if isinstance(m, nn.Conv2d)]


@torch.no_grad()
def fold_batch_norm(network: nn.Module) -> None:
    """Merge each BatchNorm, with its running statistics, into its convolution.

    Args:
        network: An AlexNet, which is modified in place.
    """
    for block in network.children():
        conv, norm = block.get_submodule('conv'), block.get_submodule('bn')
        if isinstance(norm, nn.BatchNorm2d) and isinstance(conv, nn.Conv2d):
            state = norm.state_dict()
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                state['running_mean'],
                state['running_var'],
                norm.eps,
                state['weight'],
                state['bias'],
            )
            block.bn = nn.Identity()


def load_calibration_images(
    folder: str | None = None, count: int = 20, size: int = 227
) -> Tensor:
    """Load random square crops, the same on every rank and in every run.

    Args:
        folder: A directory that is searched recursively for images. By
            default, the sample images of scikit-image are used.
        count: The number of crops.
        size: Their height and width after resizing, in pixels.

    Returns:
        ``count`` x 3 x ``size`` x ``size`` RGB values in [0, 1].
    """
    paths = (
        [Path(folder, name) for name in find_images(folder)]
        if folder
        else get_sample_image_paths()
    )
    rng = np.random.default_rng(0)
    crops = []
    for index in np.resize(rng.permutation(len(paths)), count):
        image = Image.fromarray(read_image(paths[index]))
        crop_size = rng.uniform(0.5, 1) * min(image.size)
        x, y = rng.uniform(0, np.subtract(image.size, crop_size))
        box = x, y, x + crop_size, y + crop_size
        crops.append(image.resize((size, size), box=box))
    return torch.from_numpy(np.array(crops)).permute(0, 3, 1, 2) / 255


def rescale_layers(network: nn.Module, inputs: Tensor) -> list[float]:
    """Equalize the layers' change rates, and give the last output a std of 1.

    A layer's change rate is the norm of its gradient, for a random output
    gradient, divided by the norm of its weights. Scaling the weights by a
    divides it by a², up to a factor common to all layers. The fixed point of
    the iteration in Krähenbühl et al. therefore has a closed form.

    Args:
        network: An AlexNet without BatchNorm, which is modified in place.
        inputs: N x 3 x H x W preprocessed images.

    Returns:
        For each layer, the factor by which its features are now multiplied.
    """
    layers = _list_convolutions(network)
    with torch.enable_grad():
        output = network(inputs)[-1]
        noise = torch.randn(
            output.shape, generator=torch.Generator().manual_seed(0)
        )
        gradients = torch.autograd.grad(
            output, [layer.weight for layer in layers], noise
        )
    with torch.no_grad():
        log_rates = torch.stack(
            [g.norm() / c.weight.norm() for g, c in zip(gradients, layers)]
        ).log()
        log_factors = (
            log_rates - log_rates.mean()
        ) / 2 - output.std().log() / len(layers)
        feature_scales = log_factors.cumsum(0).exp()
        for layer, factor, scale in zip(
            layers, log_factors.exp(), feature_scales
        ):
            layer.weight.mul_(factor)
            layer.get_parameter('bias').mul_(scale)
    return feature_scales.tolist()


def _cluster_patches(patches: Tensor, count: int) -> Tensor:
    """Return ``count`` filters by spherical k-means on the whitened rows."""
    patches = patches - patches.mean(0)
    _, singular_values, axes = torch.pca_lowrank(
        patches, min(_MAX_COMPONENTS, *patches.shape), center=False
    )
    whitening = axes / (singular_values + 0.01 * singular_values[0])
    whitened = patches @ whitening
    centers = F.normalize(torch.randn(count, whitened.shape[1]))
    for _ in range(20):
        similarity, nearest = (whitened @ centers.T).max(1)
        # Adding to the old centers keeps those that attract no patch.
        centers = F.normalize(
            centers.index_add(0, nearest, similarity[:, None] * whitened)
        )
    return centers @ whitening.T


@torch.no_grad()
def initialize_from_data(network: nn.Module, inputs: Tensor) -> None:
    """Fit each convolution in turn to the patches of its input.

    Its filters are k-means centers, scaled and shifted so that every channel
    has mean 0.1 and standard deviation 1 before the ReLU.

    Args:
        network: An AlexNet without BatchNorm, which is modified in place.
        inputs: N x 3 x H x W preprocessed images.
    """

    def fit_layer(layer: Any, arguments: tuple[Tensor]) -> None:
        (x,) = arguments
        conv_options = dict(padding=layer.padding, stride=layer.stride)
        patches = []
        for image in x:
            rows = F.unfold(image, layer.kernel_size, **conv_options).T
            patch_count = -(-_MAX_PATCHES // len(x))
            patches.append(rows[torch.randperm(len(rows))[:patch_count]])
        filters = _cluster_patches(torch.cat(patches), layer.out_channels)
        filters = filters.view(layer.weight.shape)
        std, mean = torch.std_mean(
            F.conv2d(x, filters, **conv_options), (0, 2, 3)
        )
        layer.weight.copy_(filters / std.view(-1, 1, 1, 1))
        layer.bias.copy_(0.1 - mean / std)

    with ExitStack() as hooks:
        for layer in _list_convolutions(network):
            hooks.enter_context(layer.register_forward_pre_hook(fit_layer))
        network(inputs)
