"""Color transforms, sampled in a worker and applied on the device.

They are applied in the order of the pipeline, after all geometric transforms.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmsynssl.datasets.transforms.geometric import Results
from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils import UserError

# The index of the hue among ColorJitterViews' four changes. It is also the
# number of the other three, which are all blends.
_HUE = 3


def _broadcast_parameters(parameters: Tensor, images: Tensor) -> Tensor:
    """Reshape N x K to K x N x 1 x 1 x 1, on the device of ``images``."""
    parameters = parameters.to(images.device, non_blocking=True)
    return parameters.T[..., None, None, None]


def _compute_luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blend_images(images: Tensor, weights: Tensor) -> Tensor:
    """Sum each image, its luma and its mean luma, with N x 3 host weights."""
    uses_luma, uses_mean = (w.any() for w in weights.numpy().T[1:])
    if (weights.numpy()[:, 0] == 1).all():
        return images
    image_weight, luma_weight, mean_weight = _broadcast_parameters(
        weights, images
    )
    if not (uses_luma or uses_mean):
        return images.mul_(image_weight).clamp_(max=1)
    luma = _compute_luma(images)
    offset = mean_weight
    if uses_mean:
        offset = luma.mean((2, 3), keepdim=True) * mean_weight
    if uses_luma:
        offset = torch.addcmul(offset, luma, luma_weight, out=luma)
    return torch.addcmul(offset, images, image_weight, out=images).clamp_(0, 1)


def _shift_hue(images: Tensor, shifts: Tensor) -> Tensor:
    """Shift the HSV hue by N x 1 fractions of the circle."""
    if not shifts.any():
        return images
    red, green, blue = images.split(1, 1)
    minimum = red.minimum(green).minimum(blue)
    span = red.maximum(green).maximum(blue).sub_(minimum).mul_(6)
    # The hue's distance from red has the same formula in all six sectors.
    hue = (green + blue).sub_(red).sub_(minimum).div_(span + 1e-12).add_(1 / 6)
    hue.copysign_(green - blue)
    offsets = _broadcast_parameters(shifts - torch.arange(3) / 3, images)
    distance = hue + torch.cat(list(offsets), 1)
    # A channel is at its maximum within 1/6 of its own hue, and at its minimum
    # from 1/3 away.
    distance.sub_(distance.round()).abs_().clamp_(1 / 6, 1 / 3)
    return torch.addcmul(
        minimum.add_(span, alpha=1 / 3), distance, span, value=-1
    )


def _filter_by_shifting(images: Tensor, kernel: Tensor) -> Tensor:
    """Filter columns and rows with a K x N x 1 x 1 x 1 kernel, unpadded."""
    for axis in 2, 3:
        first, *others = (
            images.narrow(axis, start, images.shape[axis] - len(kernel) + 1)
            for start in range(len(kernel))
        )
        images = first * kernel[0]
        for shifted, weight in zip(others, kernel[1:]):
            images.addcmul_(shifted, weight)
    return images


def _filter_by_convolution(images: Tensor, kernel: Tensor) -> Tensor:
    """Compute ``_filter_by_shifting`` with two grouped convolutions."""
    kernels = kernel.expand(-1, -1, images.shape[1], 1, 1).flatten(1).T
    planes = images.flatten(0, 1)[None]
    for weight in kernels[:, None, :, None], kernels[:, None, None]:
        planes = F.conv2d(planes, weight.contiguous(), groups=len(kernels))
    return planes.view(*images.shape[:2], *planes.shape[2:])


class ColorTransform:
    """Base class of color transforms.

    A subclass implements ``sample_parameters`` and ``apply``, and is
    registered in ``TRANSFORMS`` under its class name.

    Attributes:
        mixes_channels: Whether an output channel depends on other input
            channels. If that holds for no transform of a pipeline, a grayscale
            model selects its channel first, to save two thirds of the work.
    """

    mixes_channels = True

    def sample_parameters(self) -> Sequence[float]:
        """Sample the K values that determine the change of one view."""
        raise NotImplementedError

    @staticmethod
    def apply(images: Tensor, parameters: Tensor) -> Tensor:
        """Transform a batch of images, possibly in place.

        Args:
            images: N x C x H x W floats in [0, 1], on the training device.
            parameters: The N x K sampled values. They stay on the host, so
                branching on them does not synchronize with a GPU.

        Returns:
            N x C x H x W floats in [0, 1].
        """
        raise NotImplementedError

    def __call__(self, results: Results) -> Results:
        rows = [self.sample_parameters() for _ in results['views']]
        # The index keeps two transforms of the same class apart.
        key = f'{len(results["color"])} {type(self).__name__}'
        color = {**results['color'], key: np.array(rows, np.float32)}
        return {**results, 'color': color}


@TRANSFORMS.register_module()
class RandomToneViews(ColorTransform):
    """Randomly change the gamma and the gain of each view.

    Args:
        strength: Gamma and gain are log-uniform between ``1 / (1 + strength)``
            and ``1 + strength``.
    """

    mixes_channels = False

    def __init__(self, strength: float = 0.3) -> None:
        self.strength = strength

    def sample_parameters(self) -> Sequence[float]:
        return ((1 + self.strength) ** np.random.uniform(-1, 1, 2)).tolist()

    @staticmethod
    def apply(images: Tensor, parameters: Tensor) -> Tensor:
        gamma, gain = _broadcast_parameters(parameters, images)
        # On a CPU, this is several times faster than a tensor exponent.
        powers = images.clamp_(min=1e-6).log_().mul_(gamma).exp_()
        return powers.mul_(gain).clamp_(max=1)


@TRANSFORMS.register_module()
class ColorJitterViews(ColorTransform):
    """Apply the four changes of torchvision's ``ColorJitter`` in random order.

    The defaults are SimCLR's.

    Args:
        brightness: The brightness factor differs from 1 by at most this.
        contrast: The contrast factor differs from 1 by at most this.
        saturation: The saturation factor differs from 1 by at most this.
        hue: The maximum hue shift, as a fraction of the circle; at most 0.5.
        prob: The probability that a view is changed.
    """

    def __init__(
        self,
        brightness: float = 0.8,
        contrast: float = 0.8,
        saturation: float = 0.8,
        hue: float = 0.2,
        prob: float = 0.8,
    ) -> None:
        self.strengths = np.array([brightness, saturation, contrast, hue])
        if self.strengths.min() < 0 or hue > 0.5:
            raise UserError(
                'ColorJitterViews takes a `brightness`, `contrast`, '
                '`saturation` and `hue` of 0 or more, and a `hue` of at most '
                '0.5.'
            )
        self.prob = prob

    def sample_parameters(self) -> Sequence[float]:
        # Three blends before the hue shift and three after it can express
        # every order, so the views of a batch can have different orders.
        blends = [[1.0, 0.0, 0.0] for _ in range(2 * _HUE)]
        hue_shift, index = 0.0, 0
        if np.random.random() < self.prob:
            for change in np.random.permutation(4):
                strength = self.strengths[change]
                if change == _HUE:
                    hue_shift, index = (
                        np.random.uniform(-strength, strength),
                        _HUE,
                    )
                    continue
                factor = np.random.uniform(max(0, 1 - strength), 1 + strength)
                blends[index][change] = 1 - factor
                blends[index][0] = factor
                index += 1
        return [hue_shift, *(weight for blend in blends for weight in blend)]

    @staticmethod
    def apply(images: Tensor, parameters: Tensor) -> Tensor:
        for index, weights in enumerate(parameters[:, 1:].split(3, 1)):
            if index == _HUE:
                images = _shift_hue(images, parameters[:, :1])
            images = _blend_images(images, weights)
        return images


@TRANSFORMS.register_module()
class RandomGreyViews(ColorTransform):
    """Randomly convert views to grayscale, with the luma in each channel.

    Args:
        prob: The probability that a view is converted.
    """

    def __init__(self, prob: float = 0.2) -> None:
        self.prob = prob

    def sample_parameters(self) -> Sequence[float]:
        return (0, 1, 0) if np.random.random() < self.prob else (1, 0, 0)

    @staticmethod
    def apply(images: Tensor, parameters: Tensor) -> Tensor:
        return _blend_images(images, parameters)


@TRANSFORMS.register_module()
class RandomBlurViews(ColorTransform):
    """Randomly apply a Gaussian blur to views.

    Args:
        sigma: The range of the standard deviation, in output pixels.
        prob: The probability that a view is blurred.
    """

    mixes_channels = False

    def __init__(
        self, sigma: Sequence[float] = (0.1, 2.0), prob: float = 0.5
    ) -> None:
        self.sigma, self.prob = sigma, prob

    def sample_parameters(self) -> Sequence[float]:
        radius = math.ceil(3 * self.sigma[1])
        offsets = np.arange(-radius, radius + 1)
        sigma = np.random.uniform(self.sigma[0], self.sigma[1])
        if np.random.random() >= self.prob:
            sigma = 0
        kernel = np.exp(-0.5 * (offsets / max(sigma, 0.01)) ** 2)
        # Such weights cannot change an 8-bit value, and zeros are skipped.
        kernel[kernel < 1e-3] = 0
        return (kernel / kernel.sum()).tolist()

    @staticmethod
    def apply(images: Tensor, parameters: Tensor) -> Tensor:
        support = parameters.any(0).nonzero()
        if len(support) == 1:
            return images
        kernel = _broadcast_parameters(parameters, images)
        kernel = kernel[int(support[0]) : int(support[-1]) + 1]
        padded = F.pad(images, (len(kernel) // 2,) * 4, 'replicate')
        # Each method is several times faster than the other on its device.
        if images.is_cpu:
            return _filter_by_shifting(padded, kernel)
        return _filter_by_convolution(padded, kernel)
