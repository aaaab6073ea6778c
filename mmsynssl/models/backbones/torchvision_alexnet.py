"""The narrower AlexNet for which supervised weights are published."""

from collections.abc import Sequence
from typing import Any

from mmsynssl.models.backbones.alexnet import AlexNet
from mmsynssl.registry import MODELS

# The indices of conv1 to conv5 in torchvision's `features`.
FEATURE_INDICES = 0, 3, 6, 8, 10


@MODELS.register_module()
class TorchvisionAlexNet(AlexNet):
    """conv1 to conv5 of torchvision, mmpretrain and the Places365 release.

    The layers have 64, 192, 384, 256 and 256 channels, and no BatchNorm.

    Args:
        out_indices: The stages whose features are returned, from 0 for conv1.
        init_cfg: MMEngine's initialization config.
    """

    def __init__(
        self, out_indices: Sequence[int] = range(5), init_cfg: Any = None
    ) -> None:
        super().__init__(out_indices, False, init_cfg)
        channels = 3, 64, 192, 384, 256, 256
        for block, in_channels, out_channels in zip(
            self.children(), channels, channels[1:]
        ):
            conv = block.conv
            block.conv = type(conv)(
                in_channels,
                out_channels,
                conv.kernel_size,
                conv.stride,
                conv.padding,
            )
