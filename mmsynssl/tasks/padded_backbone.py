"""A backbone whose features are aligned with the input image."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from mmsynssl.models.backbones.transfer import TransferBackbone
from mmsynssl.registry import MODELS

# Close to the ImageNet mean, so close to zero after normalization.
_PAD_VALUE = 0.45


@MODELS.register_module()
class PaddedBackbone(TransferBackbone):
    """A ``TransferBackbone`` that pads its input with gray.

    AlexNet's pooling layers have no padding, so the first cell of conv5 is
    centered 15 pixels inside the image. Fast R-CNN and FCN each assume a
    different offset, which their Caffe networks obtain by padding.

    Args:
        padding: The number of pixels to add before and after the image,
            along both axes.
        **kwargs: The arguments of ``TransferBackbone``.
    """

    def __init__(self, padding: Sequence[int], **kwargs: Any) -> None:
        self.padding = tuple(padding)
        super().__init__(**kwargs)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return the features of N x 3 x H x W RGB images in [0, 1]."""
        padded = F.pad(images, self.padding * 2, value=_PAD_VALUE)
        return super().forward(padded)
