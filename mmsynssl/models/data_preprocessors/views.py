"""Conversion of a packed batch of views to inputs and targets."""

from collections.abc import Mapping
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor

from mmsynssl.datasets import unpack_views
from mmsynssl.models.data_preprocessors.normalizer import Normalizer
from mmsynssl.registry import MODELS


@MODELS.register_module()
class ViewPreprocessor(BaseDataPreprocessor):
    """Applies the transforms of a ``PackViews`` batch on the device.

    It returns normalized ``inputs`` and the targets as ``data_samples``. The
    views of a sample become adjacent rows.

    Args:
        input_size: Height and width of the training images. Checkpoints store
            it, so that images are predicted and probed at that size.
        **normalizer: The arguments of ``Normalizer``: ``grey``, ``mean``,
            ``std`` and ``local_contrast``.
    """

    def __init__(self, input_size: int = 227, **normalizer: Any) -> None:
        super().__init__(non_blocking=True)
        self.input_size = input_size
        self.normalizer = Normalizer(**normalizer)

    def forward(
        self, data: Mapping[str, Any], training: bool = False
    ) -> dict[str, Any]:
        if 'inputs' in data:  # preprocessed before a CUDA graph
            return dict(data)
        one_channel = training and self.normalizer.grey
        unpack = unpack_views
        if torch.compiler.is_compiling():  # it branches on random parameters
            unpack = torch.compiler.disable(unpack)
        images, targets = unpack(data, self.device, one_channel)
        if 'patches' in data:
            patches, _ = unpack(data['patches'], self.device, one_channel)
            targets['patches'] = self.normalizer(patches)
        return dict(inputs=self.normalizer(images), data_samples=targets)
