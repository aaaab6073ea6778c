"""Crops, resizes, flips and rotations of a view, as changes of its camera.

None of them moves the camera center, so any sequence of them is a single
homography, and the pixels are resampled only once.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mmsynssl.geometry.cameras import Size, crop_intrinsics, resize_intrinsics
from mmsynssl.geometry.views import View, crop_view, resize_view

_IDENTITY = np.eye(3)
_MIRROR_X = np.diag([-1.0, 1, 1])
# Bilinear sampling aliases above this many source pixels per output pixel.
_MAX_STRIDE = 1.5


@dataclass(frozen=True)
class VirtualCamera:
    """A camera that has the same center as the camera of a source view.

    Methods return new cameras.

    Args:
        view: The source view, which provides the pixels.
        intrinsics: Intrinsic matrix of this camera, of shape (3, 3).
        rotation: Matrix of shape (3, 3) from the frame of this camera to that
            of ``view``. It is a reflection after a flip.
        size: Output width and height in pixels.
    """

    view: View
    intrinsics: np.ndarray
    rotation: np.ndarray
    size: Size

    @classmethod
    def from_view(cls, view: View) -> 'VirtualCamera':
        """Create the camera that reproduces ``view`` unchanged."""
        return cls(view, view.intrinsics, _IDENTITY, view.size)

    @property
    def is_identity(self) -> bool:
        """Whether this camera equals the camera of the source view."""
        return (
            self.size == self.view.size
            and np.array_equal(self.intrinsics, self.view.intrinsics)
            and np.array_equal(self.rotation, _IDENTITY)
        )

    @property
    def pose(self) -> np.ndarray:
        """Camera-to-world matrix of shape (4, 4)."""
        pose = self.view.pose.astype(float)
        pose[:3, :3] = pose[:3, :3] @ self.rotation
        return pose

    @property
    def homography(self) -> np.ndarray:
        """The (3, 3) map from output pixel coordinates to source ones.

        The third coordinate of a mapped point is the ratio of its depth in the
        source view to its depth in this camera.
        """
        inverse = np.linalg.inv(self.intrinsics)
        return self.view.intrinsics @ self.rotation @ inverse

    def crop(self, left: int, top: int, size: Size) -> 'VirtualCamera':
        """Crop the output image.

        Args:
            left: Left edge of the crop in pixels.
            top: Top edge of the crop in pixels.
            size: Width and height of the crop in pixels.

        Returns:
            The camera of the crop.
        """
        intrinsics = crop_intrinsics(self.intrinsics, left, top)
        return VirtualCamera(self.view, intrinsics, self.rotation, size)

    def resize(self, size: Size) -> 'VirtualCamera':
        """Resize the output image to ``size``, given as (width, height)."""
        intrinsics = resize_intrinsics(self.intrinsics, self.size, size)
        return VirtualCamera(self.view, intrinsics, self.rotation, size)

    def flip(self) -> 'VirtualCamera':
        """Flip the output image horizontally.

        Returns:
            A camera whose pose includes a reflection, so that each pixel keeps
            its world position.
        """
        pixel_flip = np.array([[-1, 0, self.size[0]], [0, 1, 0], [0, 0, 1]])
        intrinsics = pixel_flip @ self.intrinsics @ _MIRROR_X
        return VirtualCamera(
            self.view, intrinsics, self.rotation @ _MIRROR_X, self.size
        )

    def crop_rotated_window(
        self,
        center: np.ndarray,
        window_size: np.ndarray,
        roll: float,
        size: Size,
    ) -> 'VirtualCamera':
        """Crop a rotated window from the output image and resize it.

        The window is moved, and shrunk if necessary, to lie within the image.

        Args:
            center: (x, y) center of the window in pixels.
            window_size: Width and height of the window in pixels.
            roll: Rotation of the window in radians, from +x toward +y.
            size: Output width and height in pixels.

        Returns:
            The camera of the resized window.
        """
        cos = math.cos(roll)
        sin = math.sin(roll)
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        extent = abs(rotation[:2, :2]) @ window_size
        scale = min(1, *(self.size / extent))
        margin = scale * extent / 2
        center = np.minimum(np.maximum(center, margin), self.size - margin)
        pixel_transform = rotation.T.copy()
        pixel_transform[:2] *= (size / (scale * window_size))[:, None]
        pixel_transform[:2, 2] = (
            np.divide(size, 2) - pixel_transform[:2, :2] @ center
        )
        intrinsics = pixel_transform @ self.intrinsics @ rotation
        return VirtualCamera(
            self.view, intrinsics, self.rotation @ rotation, size
        )

    def downsample_source(self) -> 'VirtualCamera':
        """Downsample the source view so that bilinear sampling does not alias.

        A source view with too high a resolution is cropped to the visible
        region and reduced by an integer factor along each axis.

        Returns:
            An equivalent camera on the reduced view, or this camera if no
            reduction is necessary.
        """
        if all(
            source_length <= output_length * _MAX_STRIDE
            for source_length, output_length in zip(self.view.size, self.size)
        ):
            return self
        x, y, z = self.homography @ _get_corners(self.size)
        starts = []
        crop_size = []
        reduced_size = []
        for coordinates, output_length, source_length in zip(
            (x / z, y / z), self.size, self.view.size
        ):
            start = max(0, math.floor(coordinates.min() + 1e-6))
            length = (
                min(source_length, math.ceil(coordinates.max() - 1e-6)) - start
            )
            factor = math.ceil(length / output_length / _MAX_STRIDE)
            reduced_size.append(math.ceil(length / factor))
            crop_size.append(min(source_length, reduced_size[-1] * factor))
            starts.append(min(start, source_length - crop_size[-1]))
        window = crop_view(
            self.view, starts[0], starts[1], _to_size(crop_size)
        )
        return replace(self, view=resize_view(window, _to_size(reduced_size)))


def _to_size(values: list[int]) -> Size:
    return values[0], values[1]


def _get_corners(size: Size) -> np.ndarray:
    """Return homogeneous corners of shape (3, 4), clockwise from (0, 0)."""
    width, height = size
    return np.array([[0, width, width, 0], [0, 0, height, height], [1] * 4])


def build_rotated_pair(
    view: View, pose: np.ndarray
) -> tuple[VirtualCamera, VirtualCamera]:
    """Create two cameras on one view that differ by a rotation.

    Both are cropped to the same pixel window, within which the rotated camera
    sees only pixels of ``view``.

    Args:
        view: The source view.
        pose: Camera-to-world matrix of the second camera, of shape (4, 4).
            Only its rotation is used.

    Returns:
        The cropped camera of ``view`` and the cropped rotated camera.

    Raises:
        ValueError: If the rotation is so large that the window is empty.
    """
    first = VirtualCamera.from_view(view)
    rotation = view.pose[:3, :3].T @ pose[:3, :3]
    second = VirtualCamera(view, view.intrinsics, rotation, view.size)
    corners = np.linalg.solve(second.homography, _get_corners(view.size))
    x, y = (corners[:2] / corners[2]).tolist()
    width, height = view.size
    # The warped image is convex, so its innermost corners bound the window.
    left = math.ceil(max(0, x[0], x[3]) - 1e-6)
    top = math.ceil(max(0, y[0], y[1]) - 1e-6)
    right = math.floor(min(width, x[1], x[2]) + 1e-6)
    bottom = math.floor(min(height, y[2], y[3]) + 1e-6)
    if corners[2].min() <= 0 or right <= left or bottom <= top:
        raise ValueError(
            'the rotation to pose leaves no window inside the source view'
        )
    size = right - left, bottom - top
    # Cropping each image to the shared content would make the two nearly
    # identical. The same pixel window preserves the rotation between them.
    return first.crop(left, top, size), second.crop(left, top, size)
