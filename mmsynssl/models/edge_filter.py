"""A learned filter that aligns the blurred edges of a map with an image's."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_GUIDE_CHANNELS = 6
# The network's outputs are amplified, so that they change quickly in training.
_GAIN = 3.0


def gather_neighbors(x: Tensor, dilation: int) -> list[Tensor]:
    """Return nine shifts of N x C x H x W maps, with replicated borders."""
    padded = F.pad(x, [dilation] * 4, mode='replicate')
    # Bounds that do not name the size are much faster to export.
    shifts = [
        slice(start, start - 2 * dilation or None)
        for start in (0, dilation, 2 * dilation)
    ]
    return [
        padded[:, :, rows, columns]
        for rows, columns in product(shifts, repeat=2)
    ]


class EdgeFilter(nn.Module):
    """Averages each pixel of a map with similar and confident neighbors.

    Each pass is a 3 x 3 joint bilateral filter with another dilation. A small
    network predicts the features that are compared, which begin as the image's
    colors, and for each pass a pixel's confidence and the extra weight of its
    own value.

    Args:
        map_channels: The channels of the map.
        feature_channels: The channels of the features that predicted it.
        dilations: The dilation of each pass, in pixels of the map.
        width: The hidden channels of the network.
    """

    def __init__(
        self,
        map_channels: int,
        feature_channels: int,
        dilations: Sequence[int] = (6, 3, 1),
        width: int = 24,
    ) -> None:
        super().__init__()
        self.dilations = tuple(dilations)
        pass_count = len(self.dilations)
        self.network = nn.Sequential(
            nn.Conv2d(3 + map_channels + feature_channels, width, 3, 1, 1),
            nn.ReLU(True),
            nn.Conv2d(width, width, 3, 1, 2, 2),
            nn.ReLU(True),
            nn.Conv2d(width, _GUIDE_CHANNELS + 2 * pass_count, 1),
        )

    def forward(self, maps: Tensor, features: Tensor, image: Tensor) -> Tensor:
        """Filter N x C x h x w maps.

        Args:
            maps: The maps.
            features: N x F x h x w features.
            image: The standardized N x 3 x H x W image.
        """
        colors = F.interpolate(image, maps.shape[2:], mode='bilinear')
        inputs = torch.cat([colors, maps, features], 1)
        outputs = self.network(
            inputs.contiguous(memory_format=torch.channels_last)
        )
        outputs, maps = outputs.float().contiguous(), maps.float().contiguous()
        guide = _GAIN * (
            outputs[:, :_GUIDE_CHANNELS] + colors.repeat(1, 2, 1, 1) / 2
        )
        controls = (_GAIN * outputs[:, _GUIDE_CHANNELS:]).split(1, 1)
        for index, dilation in enumerate(self.dilations):
            confidence, inertia = controls[2 * index : 2 * index + 2]
            logits = [
                other_confidence - (other - guide).abs().sum(1, keepdim=True)
                for other, other_confidence in zip(
                    gather_neighbors(guide, dilation),
                    gather_neighbors(confidence, dilation),
                )
            ]
            logits[4] = logits[4] + inertia
            weights = torch.cat(logits, 1).softmax(1).split(1, 1)
            neighbors = gather_neighbors(maps, dilation)
            maps = reduce(torch.add, map(torch.mul, weights, neighbors))
        return maps
