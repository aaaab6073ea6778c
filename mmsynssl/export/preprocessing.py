"""Test transforms as tensor operations that ``torch.export`` can trace.

Images are (N, 3, H, W) floats from 0 to 255. Their sizes may be symbolic, so
sizes are computed in integer arithmetic and without branches.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.transforms import CenterCrop, Resize
from torch import Tensor

from mmsynssl.utils import UserError

Transform = Callable[[Tensor], Tensor]


def _resize_bilinear(
    images: Tensor, size: Sequence[Any], antialias: bool = False
) -> Tensor:
    return F.interpolate(
        images, tuple(size), mode='bilinear', antialias=antialias
    ).round()


def _resize_within(
    images: Tensor, scale: Sequence[int], **options: Any
) -> Any:
    """Resize as ``Resize(scale, keep_ratio=True)`` does."""
    size = images.shape[2:]
    long_edge, short_edge = torch.sym_max(*size), torch.sym_min(*size)
    new_size = [
        torch.sym_min(
            (2 * length * max(scale) + long_edge) // (2 * long_edge),
            (2 * length * min(scale) + short_edge) // (2 * short_edge),
        )
        for length in size
    ]
    return _resize_bilinear(images, new_size, **options)


def _resize_short_edge(images: Tensor, scale: int, **options: Any) -> Tensor:
    size = images.shape[2:]
    new_size = [scale * length // torch.sym_min(*size) for length in size]
    return _resize_bilinear(images, new_size, **options)


def _crop_center(images: Tensor, size: Sequence[int]) -> Tensor:
    # A slice would give the result a symbolic size.
    for dim, length in enumerate(size, 2):
        # mmcv rounds the offset half to even.
        margin = torch.full((), images.shape[dim] - length)
        indices = torch.arange(length) + (margin / 2).round().long()
        images = images.index_select(dim, indices)
    return images


def _compute_area_weights(old_length: int, new_length: int) -> Tensor:
    """Return the (old, new) fraction that an old pixel has in a new one."""
    old_edges = torch.arange(old_length)[:, None] * new_length
    new_edges = torch.arange(new_length) * old_length
    stops = torch.minimum(old_edges + new_length, new_edges + old_length)
    overlaps = (stops - torch.maximum(old_edges, new_edges)).clamp(min=0)
    return overlaps.float() / old_length


def resize_to_square(images: Tensor, size: int) -> Tensor:
    """Resize as ``MultiTaskPredictor`` does: by area if both edges shrink."""
    height, width = images.shape[2:]
    reduced = images @ _compute_area_weights(width, size)
    reduced = _compute_area_weights(height, size).T @ reduced
    is_reduced = torch.full((), torch.sym_min(height, width)) >= size
    return torch.where(
        is_reduced, reduced.round(), _resize_bilinear(images, (size, size))
    )


def convert_transform(transform: Any) -> Transform | None:
    """Return the tensor operation that equals a test transform.

    Args:
        transform: A built transform of a test pipeline.

    Returns:
        The operation, or ``None`` if the transform only packs the sample.

    Raises:
        UserError: If there is no such operation.
    """
    name = type(transform).__name__
    if name.startswith('Pack'):
        return None
    if isinstance(transform, CenterCrop):
        return partial(_crop_center, size=transform.crop_size[::-1])
    if getattr(transform, 'interpolation', None) == 'bilinear':
        options = dict(antialias=transform.backend == 'pillow')
        if name == 'ResizeEdge' and transform.edge == 'short':
            return partial(
                _resize_short_edge, scale=transform.scale, **options
            )
        if isinstance(transform, Resize) and (scale := transform.scale):
            if transform.keep_ratio:
                return partial(_resize_within, scale=scale, **options)
            return partial(_resize_bilinear, size=scale[::-1], **options)
    raise UserError(
        f'its test transform {name} is not supported. Supported are a '
        'bilinear Resize with a scale, a bilinear ResizeEdge of the short '
        'edge, and CenterCrop'
    )
