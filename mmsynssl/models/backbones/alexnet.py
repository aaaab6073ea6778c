"""The AlexNet of Ren & Lee (2018), which She & Xu train."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmsynssl.registry import MODELS


class GrayAwareConv2d(nn.Conv2d):
    """A convolution that does a third of the work on a repeated channel.

    A gray image expanded to three channels shares one plane of memory, and
    convolving that plane with the summed kernels gives the same result.
    """

    def forward(self, input: Tensor) -> Tensor:
        if input.stride(1) != 0:
            return super().forward(input)
        kernels = self.weight.sum(1, keepdim=True)
        # With these strides the output is channels-last, like later features.
        plane = input[:, 0].contiguous().unsqueeze(3).permute(0, 3, 1, 2)
        return self._conv_forward(plane, kernels, self.bias)


def _build_block(conv: nn.Conv2d, batch_norm: bool) -> nn.Sequential:
    norm = nn.BatchNorm2d(conv.out_channels) if batch_norm else nn.Identity()
    return nn.Sequential(OrderedDict(conv=conv, bn=norm, relu=nn.ReLU(True)))


@MODELS.register_module()
class AlexNet(BaseModule):
    """conv1 to conv5, without groups or local response normalisation.

    Each stage's features are taken after its ReLU and before any pooling. For
    an input of 227 pixels their sizes are 56, 27, 13, 13 and 13.

    Args:
        out_indices: Indices of the stages to return, from 0 for conv1. Later
            stages are not run.
        batch_norm: Whether BatchNorm follows each convolution.
        init_cfg: MMEngine's config of the weight initialization.
    """

    def __init__(
        self,
        out_indices: Sequence[int] = (0, 1, 2, 3, 4),
        batch_norm: bool = True,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_indices = tuple(out_indices)
        self.conv1 = _build_block(GrayAwareConv2d(3, 96, 11, 4, 2), batch_norm)
        self.conv2 = _build_block(nn.Conv2d(96, 256, 5, padding=2), batch_norm)
        self.conv3 = _build_block(
            nn.Conv2d(256, 384, 3, padding=1), batch_norm
        )
        self.conv4 = _build_block(
            nn.Conv2d(384, 384, 3, padding=1), batch_norm
        )
        self.conv5 = _build_block(
            nn.Conv2d(384, 256, 3, padding=1), batch_norm
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = []
        blocks = list(self.children())[: max(self.out_indices) + 1]
        for index, block in enumerate(blocks):
            if index in (1, 2):
                x = F.max_pool2d(x, 3, 2)
            x = block(x)
            features.append(x)
        return tuple(features[index] for index in self.out_indices)
