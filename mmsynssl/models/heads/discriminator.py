"""The network that classifies features as synthetic or real."""

import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.registry import MODELS


@MODELS.register_module()
class PatchDiscriminator(nn.Sequential):
    """Ren & Lee's discriminator, with a logit for each 3 x 3 window.

    It has no BatchNorm, whose statistics would either reveal the domain or
    hide the domains' difference, depending on how batches are mixed.

    Args:
        in_channels: Number of input channels. The hook fills it in.
        channels: Number of channels of the two hidden layers.
    """

    def __init__(self, in_channels: int, channels: int = 512) -> None:
        super().__init__(
            nn.Conv2d(in_channels, channels, 3, stride=2),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(channels, channels, 1),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(channels, 1, 1),
        )

    def forward(self, input: Tensor) -> Tensor:
        """Return logits. Features under 3 x 3 are padded to one window."""
        rows, columns = (max(3 - size, 0) for size in input.shape[2:])
        if rows or columns:
            input = F.pad(input, (0, columns, 0, rows), mode='replicate')
        return super().forward(input)
