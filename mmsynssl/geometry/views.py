"""Labeled views, and transforms that keep their maps and camera consistent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from mmsynssl.geometry.cameras import Size, crop_intrinsics, resize_intrinsics

MAP_NAMES = 'depth', 'normal', 'instance', 'semantic'
# Placeholder for a map that is unavailable or was not requested.
ABSENT: np.ndarray = np.empty((0, 0, 3), np.float32)


@dataclass(frozen=True)
class View:
    """An image with its label maps and its camera.

    Any label map may be ``ABSENT``, and transforms then skip it.

    Args:
        img: RGB uint8 image of shape (H, W, 3).
        depth: float32 z depth in meters, of shape (H, W); 0 is invalid.
        normal: float32 unit normals in the camera frame, of shape (H, W, 3); 0
            is invalid.
        instance: uint16 instance ids of shape (H, W), consistent within a
            scene; 0 is the background.
        semantic: uint8 class indices of shape (H, W); 0 is unknown.
        intrinsics: Intrinsic matrix of shape (3, 3).
        pose: Camera-to-world matrix of shape (4, 4).
    """

    img: np.ndarray
    depth: np.ndarray
    normal: np.ndarray
    instance: np.ndarray
    semantic: np.ndarray
    intrinsics: np.ndarray
    pose: np.ndarray

    @property
    def size(self) -> Size:
        """Width and height of the image, in pixels."""
        return self.img.shape[1], self.img.shape[0]


def _transform_view(
    view: View,
    img: np.ndarray,
    transform_map: Callable[[np.ndarray], np.ndarray],
    intrinsics: np.ndarray,
) -> View:
    source_maps = {name: getattr(view, name) for name in MAP_NAMES}
    maps: Any = {
        name: transform_map(x) for name, x in source_maps.items() if x.size
    }
    return replace(view, img=img, intrinsics=intrinsics, **maps)


def crop_view(view: View, left: int, top: int, size: Size) -> View:
    """Crop the image and the label maps of a view.

    Args:
        view: The view to crop.
        left: Left edge of the crop in pixels.
        top: Top edge of the crop in pixels.
        size: Width and height of the crop in pixels.

    Returns:
        A view with updated intrinsics that shares memory with ``view``.
    """
    window = np.s_[top : top + size[1], left : left + size[0]]
    intrinsics = crop_intrinsics(view.intrinsics, left, top)
    return _transform_view(
        view, view.img[window], lambda x: x[window], intrinsics
    )


def resize_view(view: View, size: Size) -> View:
    """Resize a view, with nearest-neighbor sampling for the label maps.

    Args:
        view: The view to resize.
        size: Output width and height in pixels. The aspect ratio may change.

    Returns:
        A view with updated intrinsics, or ``view`` if it already has ``size``.
    """
    if view.size == tuple(size):
        return view
    scale = np.divide(size, view.size)
    interpolation = cv2.INTER_AREA if scale.max() <= 1 else cv2.INTER_LINEAR
    return _transform_view(
        view,
        cv2.resize(view.img, size, interpolation=interpolation),
        lambda x: cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT),
        resize_intrinsics(view.intrinsics, view.size, size),
    )
