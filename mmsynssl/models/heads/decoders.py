"""Decoders from features to a dense prediction."""

from collections.abc import Sequence

from torch import nn

from mmsynssl.models.layers import append_norm_relu
from mmsynssl.registry import MODELS


@MODELS.register_module()
class DeconvDecoder(nn.Sequential):
    """Ren & Lee's unpadded transposed convolutions, each of stride 2.

    The default kernels upsample a size of 13 to 27, 55, 113 and 227.

    Args:
        in_channels: Number of input channels. The head fills it in.
        out_channels: Number of output channels. The head fills it in.
        channels: Number of channels of the hidden layers.
        kernels: Kernel size of each layer.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        channels: int = 64,
        kernels: Sequence[int] = (3, 3, 5, 3),
    ) -> None:
        super().__init__()
        for kernel in kernels[:-1]:
            layer = nn.ConvTranspose2d(in_channels, channels, kernel, 2)
            self.append(append_norm_relu(layer))
            in_channels = channels
        output = nn.ConvTranspose2d(in_channels, out_channels, kernels[-1], 2)
        # torch's initialization divides by the number of output channels,
        # here 1 to 3, and such large weights make the first steps overshoot.
        nn.init.normal_(output.weight, std=0.01)
        self.append(output)


@MODELS.register_module()
class PatchDecoder(nn.Sequential):
    """A 1 x 1 convolution that predicts a patch of pixels at each position.

    Args:
        in_channels: Number of input channels. The head fills it in.
        out_channels: Number of output channels. The head fills it in.
        scale: Height and width of a patch, which is the upsampling factor.
    """

    def __init__(
        self, in_channels: int, out_channels: int, scale: int = 4
    ) -> None:
        super().__init__(
            nn.Conv2d(in_channels, out_channels * scale**2, 1),
            nn.PixelShuffle(scale),
        )
