"""Running transforms on views, and packing the result for the device."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import cast

import numpy as np
import torch

from mmsynssl.datasets.collate import collate_views, stack_padded
from mmsynssl.datasets.targets import (
    CAMERA_TARGETS,
    SOURCE_MAPS,
    resolve_targets,
)
from mmsynssl.datasets.transforms.color import ColorTransform
from mmsynssl.datasets.transforms.geometric import (
    RandomFlipViews,
    Results,
    to_size,
)
from mmsynssl.datasets.transforms.upstream import reject_upstream_transform
from mmsynssl.datasets.unpack import unpack_views
from mmsynssl.geometry import VirtualCamera, compute_contours
from mmsynssl.registry import TRANSFORMS
from mmsynssl.store.views import QuantizedView, dequantize_view
from mmsynssl.utils import UserError


def _get_sources(views: Sequence[VirtualCamera]) -> list[QuantizedView]:
    return [cast(QuantizedView, view.view) for view in views]


def _stack_cameras(views: Sequence[VirtualCamera]) -> dict[str, np.ndarray]:
    return {
        name: np.array([getattr(view, name) for view in views])
        for name in CAMERA_TARGETS
    }


def _stack_sources(sources: Sequence[QuantizedView], name: str) -> np.ndarray:
    stacked = stack_padded([getattr(source, name) for source in sources])
    # Few torch operators accept uint16.
    return stacked.view(np.int16) if stacked.dtype == np.uint16 else stacked


_to_float32 = functools.partial(np.array, dtype=np.float32)


@TRANSFORMS.register_module()
class PackViews:
    """End a pipeline with the stored pixels and the transforms to apply.

    ``ViewPreprocessor`` applies the transforms to a whole batch on the device.
    The color channel on which a grayscale model trains is sampled here, so
    that it depends on the sample and not on the rank.

    Args:
        target_size: The size of the targets, as one number or as width and
            height. By default it is the size of the images.
    """

    def __init__(self, target_size: int | Sequence[int] | None = None) -> None:
        self.target_size = to_size(target_size) if target_size else None

    def __call__(self, results: Results) -> Results:
        channel = np.random.randint(3, size=len(results['views']))
        return self.pack_results(results) | dict(channel=channel)

    def pack_results(self, results: Results) -> Results:
        """Return the item that ``unpack_views`` takes, without ``channel``."""
        size = results['views'][0].size
        if any(view.size != size for view in results['views']):
            raise UserError(
                f'The views of a sample have the sizes '
                f'{[view.size for view in results["views"]]}. Add ResizeViews '
                'to the pipeline.'
            )
        views = [view.downsample_source() for view in results['views']]
        sources = _get_sources(views)
        depth_units = [source.depth_unit for source in sources]
        if all(source is sources[0] for source in sources):
            del sources[1:]

        targets, derived_targets = resolve_targets(results['targets'])
        target_size = self.target_size or size
        cameras = {}
        if names := [name for name in CAMERA_TARGETS if name in targets]:
            arrays = _stack_cameras(
                [view.resize(target_size) for view in views]
            )
            cameras = {name: _to_float32(arrays[name]) for name in names}
        homographies = np.array([view.homography for view in views])
        item = dict(
            img=_stack_sources(sources, 'img'),
            maps={
                name: _stack_sources(sources, SOURCE_MAPS[name])
                for name in targets
                if name in SOURCE_MAPS
            },
            cameras=cameras,
            homography=_to_float32(homographies * (*size, 1)),
            rotation=_to_float32([view.rotation for view in views]),
            extent=_to_float32([view.view.size for view in views]),
            depth_unit=_to_float32(depth_units),
            sizes=np.array([size, target_size]),
            color=results['color'],
        )
        if derived_targets:
            # As keys, the names pass through any collate function unchanged.
            item['derived_targets'] = {name: {} for name in derived_targets}
        return item


def _get_stored_arrays(results: Results) -> Results:
    """Return the arrays of views that no transform has changed."""
    views = list(map(dequantize_view, _get_sources(results['views'])))
    arrays = dict(img=np.stack([view.img for view in views]))
    for name in SOURCE_MAPS.keys() & results['targets']:
        arrays[name] = np.stack([getattr(v, SOURCE_MAPS[name]) for v in views])
    if 'contour' in arrays:
        arrays['contour'] = compute_contours(arrays['contour'])
    return arrays


def _compute_transformed_arrays(results: Results) -> Results:
    """Return what ``unpack_views`` makes of one sample, with channels last."""
    batch = collate_views([PackViews().pack_results(results)])
    images, targets = unpack_views(batch, torch.device('cpu'))
    targets['img'] = images.mul_(255).round_().byte()
    arrays = {
        name: (x.movedim(1, -1).contiguous() if x.ndim == 4 else x).numpy()
        for name, x in targets.items()
    }
    if 'instance' in arrays:
        arrays['instance'] = arrays['instance'].astype(np.uint16)
    return arrays


class ViewCompose:
    """Run a sequence of view transforms.

    Args:
        transforms: Transforms, or their configs.

    Raises:
        UserError: If a transform is one of another library that acts on
            images, and not on views.
    """

    def __init__(self, transforms: Sequence[Mapping | Callable]) -> None:
        for transform in transforms:
            reject_upstream_transform(transform)
        self.transforms = [
            transform if callable(transform) else TRANSFORMS.build(transform)
            for transform in transforms
        ]

    @property
    def min_source_size(self) -> int | None:
        """The smallest width and height of a source that lose no detail.

        It is ``None`` if the result depends on the source's resolution.
        """
        for transform in self.transforms:
            if not isinstance(transform, ColorTransform | RandomFlipViews):
                return getattr(transform, 'min_source_size', None)
        return None

    def __call__(
        self, views: list[VirtualCamera], targets: Collection[str]
    ) -> Results:
        """Transform the views of one sample.

        Args:
            views: The cameras of the V views.
            targets: The names of the targets to provide.

        Returns:
            The item of ``PackViews`` if that is the last transform. Otherwise
            ``img``, the targets, ``intrinsics`` and ``pose``, as arrays with a
            leading axis of size V and their channels last.
        """
        results: Results = dict(views=views, targets=targets, color={})
        for transform in self.transforms:
            results = transform(results)
        if 'views' not in results:
            return results
        cameras = _stack_cameras(results['views'])
        is_unchanged = all(view.is_identity for view in results['views'])
        _, derived_targets = resolve_targets(targets)
        if is_unchanged and not (results['color'] or derived_targets):
            return _get_stored_arrays(results) | cameras
        return _compute_transformed_arrays(results) | cameras
