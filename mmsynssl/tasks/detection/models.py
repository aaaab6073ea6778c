"""The components of Fast R-CNN that mmdet lacks."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import Shared2FCBBoxHead, SingleRoIExtractor
from torch import Tensor, nn

from mmsynssl.registry import MODELS


@MODELS.register_module()
class DropoutBBoxHead(Shared2FCBBoxHead):
    """A box head whose fc6 and fc7 are each followed by dropout.

    Args:
        dropout_ratio: The dropout probability.
        **kwargs: The arguments of mmdet's ``Shared2FCBBoxHead``.
    """

    def __init__(self, dropout_ratio: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.relu = nn.Sequential(nn.ReLU(True), nn.Dropout(dropout_ratio))


@MODELS.register_module()
class Float32RoIExtractor(SingleRoIExtractor):
    """A ``SingleRoIExtractor`` that keeps boxes exact in mixed precision.

    The upstream class casts boxes to the dtype of the features, and bfloat16
    rounds a coordinate above 1,024 by up to four pixels. The arguments are
    those of the upstream class.
    """

    def forward(
        self, feats: Sequence[Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        """Pool the RoIs from the features in float32."""
        return super().forward([x.float() for x in feats], *args, **kwargs)
