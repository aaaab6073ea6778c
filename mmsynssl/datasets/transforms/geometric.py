"""Crops, resizes and flips that keep the labels and cameras consistent.

Each transform takes and returns a dict whose ``views`` are
``geometry.VirtualCamera`` objects. It changes a camera, and leaves the pixels
to the device. Random values come from NumPy's global generator, which the
training loop seeds for each sample.

A transform whose output does not depend on the resolution of its input has
the attribute ``min_source_size``: the width and height from which it never
enlarges its input. Large images are decoded at about that size.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmsynssl.geometry import VirtualCamera
from mmsynssl.geometry.cameras import Size
from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils import UserError

Results = dict[str, Any]

_MAX_CROP_ATTEMPTS = 10


def to_size(size: int | Sequence[int]) -> Size:
    """Return width and height, from those or from the size of a square."""
    width, height = (size, size) if isinstance(size, int) else size
    return width, height


def _compute_min_source_size(size: Size, min_fraction: float) -> int | None:
    """Return the size of which ``min_fraction`` still spans ``size``."""
    return math.ceil(max(size) / min_fraction) if min_fraction > 0 else None


def _crop_randomly(view: VirtualCamera, size: Size) -> VirtualCamera:
    left = np.random.randint(view.size[0] - size[0] + 1)
    top = np.random.randint(view.size[1] - size[1] + 1)
    return view.crop(left, top, size)


class ViewTransform:
    """Base class of transforms that treat each view independently."""

    def transform_view(self, view: VirtualCamera) -> VirtualCamera:
        """Return the transformed view."""
        raise NotImplementedError

    def __call__(self, results: Results) -> Results:
        views = [self.transform_view(view) for view in results['views']]
        return {**results, 'views': views}


@TRANSFORMS.register_module()
class ResizeViews(ViewTransform):
    """Resize each view, without keeping its aspect ratio.

    Args:
        size: The output size, as one number or as width and height.
    """

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = to_size(size)
        self.min_source_size = max(self.size)

    def transform_view(self, view: VirtualCamera) -> VirtualCamera:
        return view.resize(self.size)


@TRANSFORMS.register_module()
class CropViews(ViewTransform):
    """Crop a window of a fixed size from each view.

    Args:
        size: The window's size, as one number or as width and height.
        random: Whether the window is at a random position, or at the center.
    """

    def __init__(self, size: int | Sequence[int], random: bool = True) -> None:
        self.size = to_size(size)
        self.random = random

    def transform_view(self, view: VirtualCamera) -> VirtualCamera:
        margin_x, margin_y = (a - b for a, b in zip(view.size, self.size))
        if min(margin_x, margin_y) < 0:
            raise UserError(
                f'CropViews cannot crop {self.size} from a view of size '
                f'{view.size}. Put a large enough ResizeViews before it.'
            )
        if self.random:
            return _crop_randomly(view, self.size)
        return view.crop(margin_x // 2, margin_y // 2, self.size)


@TRANSFORMS.register_module()
class RandomResizedCropViews(ViewTransform):
    """Crop a random window from each view and resize it.

    Args:
        size: The output size, as one number or as width and height.
        sides: The scale range: the window's width and height are sampled
            independently from it, as fractions of the view's.
    """

    def __init__(
        self, size: int | Sequence[int], sides: Sequence[float] = (0.7, 1.0)
    ) -> None:
        self.size = to_size(size)
        self.scale_range = sides
        self.min_source_size = _compute_min_source_size(self.size, sides[0])

    def transform_view(self, view: VirtualCamera) -> VirtualCamera:
        min_scale, max_scale = self.scale_range
        width = math.ceil(
            view.size[0] * np.random.uniform(min_scale, max_scale)
        )
        height = math.ceil(
            view.size[1] * np.random.uniform(min_scale, max_scale)
        )
        return _crop_randomly(view, (width, height)).resize(self.size)


@TRANSFORMS.register_module()
class RandomAreaCropViews(ViewTransform):
    """Apply the random resized crop of Inception and SimCLR to each view.

    If ten sampled windows do not fit, the largest central window with an
    allowed aspect ratio is used.

    Args:
        size: The output size, as one number or as width and height.
        area: The range of the window's area, as a fraction of the view's.
        aspect: The range of the window's width divided by its height.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        area: Sequence[float] = (0.08, 1.0),
        aspect: Sequence[float] = (3 / 4, 4 / 3),
    ) -> None:
        self.size = to_size(size)
        self.area, self.aspect = area, aspect
        min_fraction = math.sqrt(area[0] * min(aspect[0], 1 / aspect[1]))
        self.min_source_size = _compute_min_source_size(
            self.size, min_fraction
        )

    def transform_view(self, view: VirtualCamera) -> VirtualCamera:
        (width, height), (min_aspect, max_aspect) = view.size, self.aspect
        for _ in range(_MAX_CROP_ATTEMPTS):
            fraction = np.random.uniform(self.area[0], self.area[1])
            aspect = (
                min_aspect * (max_aspect / min_aspect) ** np.random.random()
            )
            crop_height = math.sqrt(fraction * width * height / aspect)
            crop_size = round(crop_height * aspect), round(crop_height)
            if 0 < crop_size[0] <= width and 0 < crop_size[1] <= height:
                return _crop_randomly(view, crop_size).resize(self.size)
        crop_size = (
            min(width, math.ceil(height * max_aspect)),
            min(height, math.ceil(width / min_aspect)),
        )
        center_crop = CropViews(crop_size, random=False)
        return center_crop.transform_view(view).resize(self.size)


@TRANSFORMS.register_module()
class RandomPatchPairs:
    """Replace the views by pairs of patches, cropped from each view in turn.

    The patches of a pair are two random distortions of one square window.

    Args:
        size: The size of a patch, as one number or as width and height.
        pairs: The number of pairs.
        sides: The scale range: the window's size as a fraction of the smaller
            of the view's width and height.
        shift: The maximum translation along each axis, as a fraction of the
            window's size.
        zoom: The maximum factor by which the window grows or shrinks.
        stretch: The maximum factor by which its aspect ratio changes.
        roll: The maximum in-plane rotation, in degrees.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        pairs: int = 1,
        sides: Sequence[float] = (0.3, 0.6),
        shift: float = 0.2,
        zoom: float = 1.35,
        stretch: float = 1.3,
        roll: float = 11,
    ) -> None:
        self.size = to_size(size)
        self.pair_count, self.scale_range = pairs, sides
        log_limits = math.log(zoom), math.log(stretch) / 2
        self.limits = np.array([shift, shift, *log_limits, math.radians(roll)])
        min_fraction = sides[0] / math.exp(sum(map(abs, log_limits)))
        self.min_source_size = _compute_min_source_size(
            self.size, min_fraction
        )

    def _sample_pair(self, view: VirtualCamera) -> Iterator[VirtualCamera]:
        min_scale, max_scale = self.scale_range
        size = min(view.size) * np.random.uniform(min_scale, max_scale)
        center = size / 2 + np.random.random(2) * np.subtract(view.size, size)
        for parameters in np.random.uniform(-1, 1, (2, 5)) * self.limits:
            log_zoom, log_stretch, roll = parameters[2:]
            scale = np.exp([log_zoom + log_stretch, log_zoom - log_stretch])
            yield view.crop_rotated_window(
                center + size * parameters[:2], size * scale, roll, self.size
            )

    def __call__(self, results: Results) -> Results:
        views = itertools.islice(
            itertools.cycle(results['views']), self.pair_count
        )
        patches = [
            patch for view in views for patch in self._sample_pair(view)
        ]
        return {**results, 'views': patches}


@TRANSFORMS.register_module()
class RandomFlipViews:
    """Flip views horizontally at random.

    Args:
        prob: The probability of a flip.
        together: Whether all views of a sample share one decision.
    """

    def __init__(self, prob: float = 0.5, together: bool = True) -> None:
        self.prob, self.together = prob, together

    def __call__(self, results: Results) -> Results:
        views = results['views']
        values = np.random.random(len(views)).tolist()
        if self.together:
            values = values[:1] * len(views)
        views = [
            view.flip() if value < self.prob else view
            for view, value in zip(views, values)
        ]
        return {**results, 'views': views}
