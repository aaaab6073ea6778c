"""She & Xu's Eqs. 3 to 5 and a segmentation loss, in float32.

Each is a mean over an image's valid pixels and then over images, so it does
not depend on how a batch is divided between ranks. An image without valid
pixels counts as zero.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.registry import MODELS

# The angle has an infinite slope where the cosine is 1.
_MAX_COSINE = 0.9999


def average_per_image(values: Tensor, valid: Tensor) -> Tensor:
    """Return N means of N x H x W values that are 0 where not ``valid``."""
    return values.sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)


def depth_loss(
    log_depth: Tensor, depth: Tensor, shift_weight: float = 0.5
) -> Tensor:
    """Compute Eq. 3, the partly scale-invariant error of log depth.

    Args:
        log_depth: N x H x W predicted logarithms of depth in meters.
        depth: N x H x W true depth in meters, 0 where invalid.
        shift_weight: Fraction of an image's squared mean error to subtract.

    Returns:
        A scalar.
    """
    valid = depth > 0
    target = depth.float().clamp(min=1e-6).log()
    error = torch.where(valid, target - log_depth.float(), 0)
    mean_square = average_per_image(error**2, valid)
    mean = average_per_image(error, valid)
    return (mean_square - mean**2 * shift_weight).mean()


def contour_loss(logits: Tensor, contour: Tensor) -> Tensor:
    """Compute Eq. 4, a class-balanced binary cross-entropy, as a mean.

    Edge pixels weigh (1 - p) / p, where p is their fraction of the image.

    Args:
        logits: N x H x W predicted logits.
        contour: N x H x W binary targets.

    Returns:
        A scalar.
    """
    contour = contour.float()
    fraction = contour.mean((1, 2), keepdim=True)
    pos_weight = (1 - fraction) / fraction.clamp(min=1e-8)
    return F.binary_cross_entropy_with_logits(
        logits.float(), contour, pos_weight=pos_weight
    )


def _compute_cosines(
    prediction: Tensor, normal: Tensor
) -> tuple[Tensor, Tensor]:
    """Return N x H x W cosines, and the mask of valid pixels."""
    prediction, normal = prediction.float(), normal.float()
    length = (prediction * prediction).sum(1).clamp(min=1e-12).sqrt()
    return (prediction * normal).sum(1) / length, (normal * normal).sum(1) > 0


def normal_loss(prediction: Tensor, normal: Tensor) -> Tensor:
    """Compute Eq. 5, the negative cosine between normals.

    Args:
        prediction: N x 3 x H x W vectors of any length.
        normal: N x 3 x H x W unit vectors, 0 where invalid.

    Returns:
        A scalar between -1 and 1.
    """
    return -average_per_image(*_compute_cosines(prediction, normal)).mean()


def angular_normal_loss(prediction: Tensor, normal: Tensor) -> Tensor:
    """Compute the mean angle between normals.

    Args:
        prediction: N x 3 x H x W vectors of any length.
        normal: N x 3 x H x W unit vectors, 0 where invalid.

    Returns:
        A scalar, in radians.
    """
    cosine, valid = _compute_cosines(prediction, normal)
    angle = cosine.clamp(-_MAX_COSINE, _MAX_COSINE).acos()
    return average_per_image(angle * valid, valid).mean()


def coarse_cross_entropy_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """Compute the cross-entropy of labels that are finer than the logits.

    Each pixel is scored by the cell of the logits that contains it, so the
    logits are never upsampled.

    Args:
        logits: N x C x h x w predicted logits.
        classes: N x H x W class indices, 0 where invalid.

    Returns:
        A scalar.
    """
    height, width = logits.shape[2:]
    cells = torch.arange(height * width, device=logits.device).float()
    cells = F.interpolate(
        cells.view(1, 1, height, width),
        classes.shape[1:],
        mode='nearest-exact',
    )
    indices = classes.long() * (height * width) + cells[0].long()
    scores = logits.float().log_softmax(1).flatten(1)
    errors = -scores.gather(1, indices.flatten(1)).view_as(indices)
    return average_per_image(errors * (classes > 0), classes > 0).mean()


@MODELS.register_module()
class ScaleInvariantDepthLoss(nn.Module):
    """The squared error of log depth, less its shift (She & Xu, Eq. 3).

    It takes N x H x W predicted log depth, and true depth in meters that is 0
    where invalid.

    Args:
        shift_weight: Fraction of an image's squared mean error to subtract.
            At 1 the loss ignores scale, and at 0 it is the squared error.
    """

    def __init__(self, shift_weight: float = 0.5) -> None:
        super().__init__()
        self.shift_weight = shift_weight

    def forward(self, log_depth: Tensor, depth: Tensor) -> Tensor:
        return depth_loss(log_depth, depth, self.shift_weight)


@MODELS.register_module()
class BalancedContourLoss(nn.Module):
    """A binary cross-entropy balanced in each image (She & Xu, Eq. 4).

    It takes N x H x W logits and binary targets.
    """

    def forward(self, logits: Tensor, contour: Tensor) -> Tensor:
        return contour_loss(logits, contour)


@MODELS.register_module()
class CosineNormalLoss(nn.Module):
    """The negative cosine between normals (She & Xu, Eq. 5).

    It takes N x 3 x H x W predicted vectors of any length, and unit normals
    that are 0 where invalid.

    Args:
        offset: A constant to add. At 1, a perfect prediction has the loss 0.
    """

    def __init__(self, offset: float = 0.0) -> None:
        super().__init__()
        self.offset = offset

    def forward(self, prediction: Tensor, normal: Tensor) -> Tensor:
        return self.offset + normal_loss(prediction, normal)


@MODELS.register_module()
class AngularNormalLoss(nn.Module):
    """The mean angle between normals, in radians.

    It takes N x 3 x H x W predicted vectors of any length, and unit normals
    that are 0 where invalid.
    """

    def forward(self, prediction: Tensor, normal: Tensor) -> Tensor:
        return angular_normal_loss(prediction, normal)


@MODELS.register_module()
class CoarseCrossEntropyLoss(nn.Module):
    """The cross-entropy of labels that are finer than the logits.

    It takes N x C x h x w logits, and N x H x W classes that are 0 where
    invalid.
    """

    def forward(self, logits: Tensor, classes: Tensor) -> Tensor:
        return coarse_cross_entropy_loss(logits, classes)
