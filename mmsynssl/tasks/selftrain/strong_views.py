"""Color distortion and CutMix on a preprocessed batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.datasets.transforms.color import (
    ColorJitterViews,
    RandomBlurViews,
    RandomGreyViews,
)

_COLOR_TRANSFORMS = (
    ColorJitterViews(brightness=0.5, contrast=0.5, saturation=0.5, hue=0.1),
    RandomGreyViews(prob=0.1),
    RandomBlurViews(sigma=(0.1, 1.5)),
)
# The area of a CutMix box as a fraction of the image's, and the maximum factor
# between its relative width and its relative height.
_BOX_AREA_RANGE = 0.05, 0.4
_MAX_BOX_ASPECT_RATIO = 2.5


def distort_colors(inputs: Tensor, preprocessor: Any) -> Tensor:
    """Apply random color jitter, grayscale conversion and blur to each image.

    Args:
        inputs: N x 3 x H x W normalized images.
        preprocessor: The ``SegDataPreProcessor`` that normalized them.

    Returns:
        New images with the same normalization.
    """
    mean = getattr(preprocessor, 'mean', 0)
    std = getattr(preprocessor, 'std', 1)
    with torch.autocast(inputs.device.type, enabled=False):
        images = ((inputs * std + mean) / 255).clamp_(0, 1)
        for transform in _COLOR_TRANSFORMS:
            rows = [transform.sample_parameters() for _ in range(len(images))]
            images = transform.apply(images, torch.tensor(rows).float())
    return (images * 255 - mean) / std


def _sample_box() -> np.ndarray:
    """Return [[top, bottom], [left, right]] as fractions of the image size."""
    area = np.random.uniform(*_BOX_AREA_RANGE)
    ratio = _MAX_BOX_ASPECT_RATIO ** np.random.uniform(-1, 1)
    size = np.sqrt([area * ratio, area / ratio])
    start = np.random.uniform(0, 1 - size)
    return np.stack([start, start + size], 1)


def _paste_boxes(values: Tensor, boxes: dict[int, np.ndarray]) -> Tensor:
    """Fill each box of N x C x H x W ``values`` from the preceding item."""
    mixed = values.clone()
    for index, box in boxes.items():
        rows, columns = (
            slice(*(limits * size).round().astype(int).tolist())
            for limits, size in zip(box, values.shape[2:])
        )
        mixed[index, :, rows, columns] = values[index - 1, :, rows, columns]
    return mixed


def apply_cutmix(
    inputs: Tensor, samples: Sequence[SegDataSample], prob: float
) -> Tensor:
    """Paste a random box of another image into images of a batch.

    Args:
        inputs: N x C x H x W images.
        samples: Their data samples. Every dense field that all of them have
            is replaced by one with the same boxes pasted.
        prob: The probability that an image receives a box.

    Returns:
        The mixed images.
    """
    indices = np.flatnonzero(np.random.random(len(inputs)) < prob).tolist()
    boxes = {index: _sample_box() for index in indices}
    for name, value in list(samples[0].items()):
        if isinstance(value, PixelData) and all(name in s for s in samples):
            maps = torch.stack([sample.get(name).data for sample in samples])
            for sample, data in zip(samples, _paste_boxes(maps, boxes)):
                setattr(sample, name, PixelData(data=data))
    return _paste_boxes(inputs, boxes)
