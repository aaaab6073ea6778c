"""AlexNet's fully connected layers, as convolutions."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmsynssl.models.layers import append_norm_relu
from mmsynssl.registry import MODELS


@MODELS.register_module()
class DilatedTop(nn.Module):
    """Ren & Lee's pool5, fc6 and fc7, which keep the resolution of conv5.

    It reads the backbone's last output, and returns a tuple of one.

    Args:
        in_channels: Number of channels of each of the backbone's outputs.
            ``MultiTaskSSL`` fills it in.
        channels: Number of output channels of fc6 and of fc7.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 4096
    ) -> None:
        super().__init__()
        self.pool5 = nn.MaxPool2d(3, stride=1, padding=1)
        self.fc6 = append_norm_relu(
            nn.Conv2d(in_channels[-1], channels, 6, padding=5, dilation=2)
        )
        self.fc7 = append_norm_relu(nn.Conv2d(channels, channels, 1))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor]:
        return (self.fc7(self.fc6(self.pool5(features[-1]))),)
