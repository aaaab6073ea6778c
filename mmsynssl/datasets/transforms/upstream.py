"""Rejecting the image transforms of other libraries in a view pipeline.

They read and write pixels in ``results['img']``. A view pipeline has no such
key: it changes cameras in a worker, and pixels later on the device.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from mmcv.transforms import BaseTransform, Compose, RandomApply, RandomChoice
from mmengine import registry

from mmsynssl.datasets.transforms.color import ColorTransform
from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils import UserError

_UPSTREAM_PACKAGES = frozenset(
    ['albumentations', 'mmcv', 'mmdet', 'mmpretrain', 'mmseg', 'torchvision']
)
# These call the transforms that they contain and never read the pixels.
_WRAPPERS = Compose, RandomApply, RandomChoice
# Our transform for each pattern of upstream names. The first match is used.
_REPLACEMENTS = {
    'Gr[ae]y': 'RandomGreyViews',
    'Blur': 'RandomBlurViews',
    'Gamma': 'RandomToneViews',
    'Color|PhotoMetric|Bright|Contrast|Saturation|Hue|HSV|Lighting': (
        'ColorJitterViews'
    ),
    'Flip': 'RandomFlipViews',
    'ResizedCrop|EfficientNetRandomCrop': 'RandomAreaCropViews',
    'Crop': 'CropViews',
    'Resize': 'ResizeViews',
    'Pack|ToTensor': 'PackViews',
    'Normalize': "the `mean` and `std` of the model's ViewPreprocessor",
}
_GENERAL_ADVICE = (
    'ColorJitterViews, RandomToneViews, RandomGreyViews or RandomBlurViews, '
    'or register a subclass of mmsynssl.datasets.ColorTransform'
)


def _is_upstream(cls: Any) -> bool:
    return any(
        base.__module__.partition('.')[0] in _UPSTREAM_PACKAGES
        for base in getattr(cls, '__mro__', [cls])
        if base is not BaseTransform
    )


def _resolve_class(transform: Mapping | Callable) -> tuple[str, Any]:
    """Return a transform's name and its class, or ``None`` if unknown."""
    if not isinstance(transform, Mapping):
        return type(transform).__name__, type(transform)
    cls = transform.get('type', '')
    if not isinstance(cls, str):
        return cls.__name__, cls
    if scope := transform.get('_scope_'):
        with registry.TRANSFORMS.switch_scope_and_registry(scope) as scoped:
            return cls, scoped.get(cls)
    return cls, TRANSFORMS.get(cls)


def _list_children(transform: Any) -> list[Any]:
    """Return the transforms inside a wrapper, its config or a list."""
    if isinstance(transform, list | tuple | Compose):
        return list(transform)
    if isinstance(transform, Mapping):
        return [transform.get('transforms', [])]
    return [transform.transforms]


def reject_upstream_transform(transform: Any, wrapper: str = '') -> None:
    """Raise an error that names our replacement for an upstream transform.

    Args:
        transform: A transform or its config.
        wrapper: The name of the wrapper that contains ``transform``, if any.

    Raises:
        UserError: If ``transform``, or one that it wraps, cannot act on views.
    """
    name, cls = '', list
    if not isinstance(transform, list | tuple):
        name, cls = _resolve_class(transform)
    if cls is list or cls in _WRAPPERS:
        is_random = cls in (RandomApply, RandomChoice)
        for child in _list_children(transform):
            reject_upstream_transform(child, name if is_random else wrapper)
        return
    if wrapper and isinstance(cls, type) and issubclass(cls, ColorTransform):
        raise UserError(
            f'{name} cannot be inside {wrapper}, because every item of a '
            'batch needs its parameters. Put it directly in the pipeline, and '
            'set its `prob` if it has one.'
        )
    if cls is None or _is_upstream(cls):
        matches = (v for k, v in _REPLACEMENTS.items() if re.search(k, name))
        reason = (
            'is not registered'
            if cls is None
            else 'acts on images, not on views'
        )
        raise UserError(
            f'The transform {name} {reason}, so this pipeline cannot use it. '
            f'Use {next(matches, _GENERAL_ADVICE)}.'
        )
