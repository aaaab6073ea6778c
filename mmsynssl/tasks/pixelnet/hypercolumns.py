"""Sampling of feature maps at single pixels.

A point is (x, y) as fractions of the image's width and height, so it denotes
the same location in every feature map.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_pixels(valid: Tensor, count: int) -> Tensor:
    """Sample valid pixels of each image uniformly.

    Args:
        valid: An N x P boolean mask.
        count: The number of pixels for each image.

    Returns:
        N x ``count`` indices. None repeats until all of an image's valid
        pixels are used. An image without any gets an invalid one.
    """
    keys = torch.rand(valid.shape, device=valid.device) + 2 * valid
    order = keys.topk(min(count, valid.shape[1])).indices
    ranks = torch.arange(count, device=valid.device)
    return order.gather(1, ranks % valid.sum(1, keepdim=True).clamp(min=1))


def get_pixel_centers(indices: Tensor, size: Sequence[int]) -> Tensor:
    """Convert pixel indices to the points at their centers.

    Args:
        indices: Row-major indices of any shape.
        size: The height and width of the image.

    Returns:
        The points, with a further last dimension of size 2.
    """
    height, width = size
    x, y = indices % width, indices // width
    return torch.stack([(x + 0.5) / width, (y + 0.5) / height], -1)


def interpolate_features(features: Tensor, points: Tensor) -> Tensor:
    """Read features at points, with the values of bilinear upsampling.

    Args:
        features: N x C x H x W features. They are not copied if they are in
            channels-last memory format.
        points: N x P x 2 points.

    Returns:
        N x P x C values.
    """
    batch_size, channels, height, width = features.shape
    limits = points.new_tensor([width - 1, height - 1])
    positions = (points * (limits + 1) - 0.5).clamp(min=0).minimum(limits)
    lower = positions.floor()
    x0, y0 = lower.long().unbind(-1)
    x1, y1 = (lower + 1).minimum(limits).long().unbind(-1)
    right, bottom = (positions - lower).unbind(-1)
    left, top = 1 - right, 1 - bottom
    offsets = (
        torch.arange(batch_size, device=features.device)[:, None] * height
    )
    row0, row1 = (offsets + y0) * width, (offsets + y1) * width
    indices = torch.stack([row0 + x0, row0 + x1, row1 + x0, row1 + x1], -1)
    weights = torch.stack(
        [top * left, top * right, bottom * left, bottom * right], -1
    )
    # This sums all channels at once; grid_sample visits them one by one.
    values = F.embedding_bag(
        indices.view(-1, 4),
        features.permute(0, 2, 3, 1).reshape(-1, channels),
        mode='sum',
        per_sample_weights=weights.view(-1, 4).to(features.dtype),
    )
    return values.view(batch_size, -1, channels)
