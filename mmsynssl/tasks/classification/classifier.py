"""An mmpretrain classifier whose head adapts to the backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample
from torch import Tensor

from mmsynssl.registry import MODELS


@MODELS.register_module()
class TransferClassifier(ImageClassifier):
    """An image classifier that infers the head's ``in_channels``.

    Its pipelines must give uint8 RGB images, as ``LoadPhoto`` does. A test
    pipeline may give several crops of each image, which the head receives as
    consecutive rows of the batch.

    Args:
        backbone: The config of a ``TransferBackbone``.
        head: The config of a head. Its ``in_channels`` defaults to the
            channels of each backbone output, keyed by the output's name.
    """

    def __init__(
        self, backbone: Mapping[str, Any], head: Mapping[str, Any]
    ) -> None:
        module = MODELS.build(backbone)
        channels = dict(zip(module.out_names, module.out_channels))
        super().__init__(
            module,
            head=MODELS.build(head, default_args=dict(in_channels=channels)),
            data_preprocessor=dict(
                type='mmpretrain.ClsDataPreprocessor',
                mean=[0.0] * 3,
                std=[255.0] * 3,
            ),
        )
        self.to(memory_format=torch.channels_last)

    def predict(
        self,
        inputs: Tensor,
        data_samples: Sequence[DataSample] | None = None,
        **kwargs: Any,
    ) -> list[DataSample]:
        """Classify N x 3 x H x W images or N x crops x 3 x H x W crops."""
        samples = data_samples or [DataSample() for _ in inputs]
        return super().predict(inputs.flatten(0, -4), samples, **kwargs)
