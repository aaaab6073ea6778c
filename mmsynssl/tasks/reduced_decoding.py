"""Decoding large images only at the resolution that a pipeline keeps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import RandomChoiceResize, RandomResize, Resize

# The resize transform still downsamples by at least this factor, so its own
# filter dominates the result.
_OVERSAMPLING = 2


def _get_short_edge(scale: Any, resize: Any) -> float:
    """Bound the shorter edge that ``resize`` outputs for ``scale``."""
    return np.min(scale) if resize.keep_ratio else np.max(scale)


def _get_min_input_size(transform: Any) -> float | None:
    """Return the shorter edge below which ``transform`` would upsample.

    It is ``None`` if the output depends on the resolution of the input.
    """
    name = type(transform).__name__
    if isinstance(transform, Resize):
        return transform.scale and _get_short_edge(transform.scale, transform)
    if name == 'ResizeEdge':
        return transform.scale
    if name == 'RandomResizedCrop':
        min_area = min(transform.crop_ratio_range)
        min_aspect_ratio = min(transform.aspect_ratio_range)
        return max(transform.scale) / math.sqrt(min_area * min_aspect_ratio)
    if isinstance(getattr(transform, 'resize', None), Resize):
        if isinstance(transform, RandomChoiceResize):
            scales = transform.scales
        elif isinstance(transform, RandomResize):
            max_ratio = max(transform.ratio_range or [1])
            scales = max_ratio * np.reshape(transform.scale, (-1, 2))
        else:
            return None
        return max(_get_short_edge(s, transform.resize) for s in scales)
    return getattr(transform, 'min_input_size', None)


def enable_reduced_decoding(transforms: Sequence[Any]) -> None:
    """Set ``min_size`` of the image loader from the resize that follows it.

    Nothing changes unless the pipeline starts with ``LoadPhoto`` or
    ``LoadUprightImage``, optionally followed by ``LoadMask``, and then resizes
    to an absolute size. A custom transform qualifies by having the attribute
    ``min_input_size``. ``scale_factor`` then refers to the reduced image, so
    this does not suit pipelines with boxes.

    Args:
        transforms: The built transforms of a pipeline, modified in place.
    """
    transforms = list(transforms)
    if transforms and type(transforms[0]).__name__ == 'KeepInMemory':
        transforms[:1] = transforms[0].transforms.transforms
    transforms = [t for t in transforms if type(t).__name__ != 'LoadMask']
    if len(transforms) < 2 or not hasattr(transforms[0], 'min_size'):
        return
    if size := _get_min_input_size(transforms[1]):
        transforms[0].min_size = math.ceil(_OVERSAMPLING * size)
