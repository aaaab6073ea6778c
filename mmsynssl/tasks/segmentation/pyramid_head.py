"""A light top-down decode head for convolutional networks and ViTs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmsynssl.models.edge_filter import EdgeFilter
from mmsynssl.models.layers import append_norm_relu
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError


def _build_conv(
    in_channels: int, out_channels: int, stride: int = 1
) -> nn.Sequential:
    return append_norm_relu(
        nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    )


class _Level(nn.Module):
    """Adds a backbone's features to the coarser level, and refines the sum."""

    def __init__(
        self, in_channels: int, coarse_channels: int, width: int, depth: int
    ) -> None:
        super().__init__()
        self.lateral = nn.Conv2d(in_channels, width, 1)
        self.reduce = (
            nn.Conv2d(coarse_channels, width, 1, bias=False)
            if coarse_channels
            else None
        )
        self.blocks = nn.ModuleList(
            _build_conv(width, width) for _ in range(depth)
        )

    def forward(self, features: Tensor, coarse: Tensor) -> Tensor:
        x = self.lateral(features)
        if self.reduce is not None:
            coarse = self.reduce(coarse)
            x = x + F.interpolate(coarse, x.shape[2:], mode='bilinear')
        for block in self.blocks:
            x = x + block(x)
        return x


@MODELS.register_module()
class PyramidHead(BaseDecodeHead):
    """Merges feature maps from coarse to fine, with few channels at the end.

    Without ``stem_channels``, each of the backbone's feature maps is a level.
    With them, the head suits a ViT, whose features have no detail below the
    patch size: the backbone must have ``return_input=True``, strided
    convolutions on that image give the levels of stride 2, 4 and so on, and
    the features of all blocks together are the coarsest level.

    Args:
        in_channels: The channels of each backbone output, fine to coarse.
        widths: The channels of each level, fine to coarse.
        depths: The number of residual 3 x 3 convolutions of each level; by
            default one.
        stem_channels: The channels of each strided convolution.
        edge_dilations: The dilations of an ``EdgeFilter`` on the outputs,
            which needs the stem. By default there is no filter.
        **kwargs: The arguments of mmseg's ``BaseDecodeHead``, such as
            ``num_classes`` and ``loss_decode``.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        widths: Sequence[int],
        depths: Sequence[int] | None = None,
        stem_channels: Sequence[int] = (),
        edge_dilations: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        loss = dict(type='CrossEntropyLoss', avg_non_ignore=True)
        defaults = dict(dropout_ratio=0, loss_decode=loss)
        super().__init__(
            list(in_channels),
            widths[0],
            in_index=list(range(len(in_channels))),
            input_transform='multiple_select',
            **(defaults | kwargs),
        )
        self.stem = nn.ModuleList(
            _build_conv(before, after, stride=2)
            for before, after in pairwise([in_channels[0], *stem_channels])
        )
        if stem_channels:
            in_channels = [*stem_channels, sum(in_channels[1:])]
        depths = depths or [1] * len(widths)
        if not len(in_channels) == len(widths) == len(depths):
            raise UserError(
                f'PyramidHead has {len(in_channels)} levels, but '
                f'{len(widths)} widths and {len(depths)} depths. Give one of '
                'each for every level.'
            )
        self.levels = nn.ModuleList(
            map(_Level, in_channels, [*widths[1:], 0], widths, depths)
        )
        self.edge_filter = None
        if edge_dilations:
            if not stem_channels:
                raise UserError('edge_dilations needs stem_channels.')
            self.edge_filter = EdgeFilter(
                self.out_channels, widths[0], edge_dilations
            )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return N x num_classes x h x w outputs at the finest level."""
        features = self._transform_inputs(inputs)
        if self.stem:
            x, *tokens = features
            x = x.contiguous(memory_format=torch.channels_last)
            features = [x := conv(x) for conv in self.stem]
            features.append(torch.cat(tokens, 1))
        x = features[-1]  # the coarsest level ignores it
        for level, level_features in zip(self.levels[::-1], features[::-1]):
            level_features = level_features.contiguous(
                memory_format=torch.channels_last
            )
            x = level(level_features, x)
        outputs = self.cls_seg(x)
        if self.edge_filter is None:
            return outputs
        return self.edge_filter(outputs, x, inputs[0][:, :3])
