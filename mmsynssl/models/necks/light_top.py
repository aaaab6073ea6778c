"""A lightweight neck for small compute budgets."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmsynssl.models.layers import append_norm_relu, resize_bilinear
from mmsynssl.registry import MODELS


@MODELS.register_module()
class LightTop(nn.Module):
    """A neck of one convolution block and a top-down path, as in an FPN.

    It returns the block's output on the backbone's last stage, followed by
    the output of each level of the path, from coarse to fine.

    Args:
        in_channels: Number of channels of each of the backbone's outputs.
            ``MultiTaskSSL`` fills it in.
        channels: Number of output channels of the block.
        skips: Indices of the backbone outputs to merge, from coarse to fine.
        skip_channels: Number of channels of the path after each merge.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 256,
        skips: Sequence[int] = (),
        skip_channels: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.skips = tuple(skips)
        self.top = append_norm_relu(
            nn.Conv2d(in_channels[-1], channels, 3, 1, 1)
        )
        # The top-down, lateral and output convolutions, by state-dict key.
        self.above, self.beside, self.merge = (
            nn.ModuleList() for _ in range(3)
        )
        for index, out_channels in zip(skips, skip_channels, strict=True):
            self.above.append(nn.Conv2d(channels, out_channels, 1))
            self.beside.append(nn.Conv2d(in_channels[index], out_channels, 1))
            conv = nn.Conv2d(out_channels, out_channels, 3, 1, 1)
            self.merge.append(append_norm_relu(conv))
            channels = out_channels

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = [self.top(features[-1])]
        for index, top_down_conv, lateral_conv, output_conv in zip(
            self.skips, self.above, self.beside, self.merge
        ):
            lateral = lateral_conv(features[index])
            top_down = resize_bilinear(
                top_down_conv(outputs[-1]), lateral.shape[2:]
            )
            outputs.append(output_conv(lateral + top_down))
        return tuple(outputs)
