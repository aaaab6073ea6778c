"""Decode heads of fully convolutional networks."""

from collections.abc import Sequence
from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmsynssl.models import LightTop, PatchDecoder
from mmsynssl.registry import MODELS


@MODELS.register_module()
class SkipFCNHead(BaseDecodeHead):
    """An FCN head with skip connections, built as in pre-training.

    Args:
        in_channels: The channels of each backbone feature map, fine to coarse.
        channels: The channels of the block on the last feature map.
        skips: The indices of the feature maps to merge, coarse to fine.
        skip_channels: The channels after each merge.
        scale: The size of the square patch that each position of the finest
            merged feature map predicts.
        **kwargs: The arguments of mmseg's ``BaseDecodeHead``, such as
            ``num_classes`` and ``loss_decode``.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int,
        skips: Sequence[int],
        skip_channels: Sequence[int],
        scale: int = 1,
        **kwargs: Any,
    ) -> None:
        loss = dict(type='CrossEntropyLoss', avg_non_ignore=True)
        defaults = dict(dropout_ratio=0, init_cfg=None, loss_decode=loss)
        super().__init__(
            in_channels,
            [channels, *skip_channels][-1],
            in_index=list(range(len(in_channels))),
            input_transform='multiple_select',
            **(defaults | kwargs),
        )
        self.path = LightTop(in_channels, channels, skips, skip_channels)
        self.conv_seg = PatchDecoder(self.channels, self.out_channels, scale)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return N x num_classes x h x w logits of the features."""
        return self.cls_seg(self.path(self._transform_inputs(inputs))[-1])


@MODELS.register_module()
class FCN32sHead(BaseDecodeHead):
    """AlexNet's pool5, fc6 and fc7 as convolutions, as in Long et al.

    After a ``PaddedBackbone`` with ``padding=(96, 95)``, an image whose edges
    are multiples of 32 gets one score for each 32 x 32 block, at its center.
    mmseg's bilinear resize is then the paper's fixed up-convolution.

    Args:
        dropout_ratio: The dropout probability after fc6 and fc7.
        **kwargs: The arguments of mmseg's ``BaseDecodeHead``. ``channels`` is
            the number of channels of fc6 and fc7.
    """

    def __init__(self, dropout_ratio: float = 0.5, **kwargs: Any) -> None:
        super().__init__(dropout_ratio=0, **kwargs)
        self.top = nn.Sequential(nn.MaxPool2d(3, 2))
        layer_shapes = (self.in_channels, 6), (self.channels, 1)
        for in_channels, kernel_size in layer_shapes:
            conv = nn.Conv2d(in_channels, self.channels, kernel_size)
            nn.init.kaiming_normal_(conv.weight, nonlinearity='relu')
            self.top.extend([conv, nn.ReLU(True), nn.Dropout(dropout_ratio)])

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return N x num_classes x h x w logits of the features."""
        return self.cls_seg(self.top(self._transform_inputs(inputs)))
