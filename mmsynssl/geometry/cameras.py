"""Pinhole intrinsics and camera poses."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mmsynssl.utils.errors import UserError

# (width, height) in pixels.
Size = tuple[int, int]
# Near the vertical, the orientation of a camera without roll is ill-defined.
_MAX_PITCH_DEGREES = 85.0


def compute_intrinsics(
    size: Size, fov_x: float, fov_y: float | None = None
) -> np.ndarray:
    """Compute pinhole intrinsics with a centered principal point.

    Args:
        size: Image width and height in pixels.
        fov_x: Horizontal field of view in degrees.
        fov_y: Vertical field of view in degrees. If None, pixels are square.

    Returns:
        Intrinsic matrix of shape (3, 3).
    """
    width, height = size
    fx = width / 2 / np.tan(np.radians(fov_x) / 2)
    fy = fx if fov_y is None else height / 2 / np.tan(np.radians(fov_y) / 2)
    return np.array([[fx, 0, width / 2], [0, fy, height / 2], [0, 0, 1]])


def check_fov(fov: object, name: str = 'fov') -> None:
    """Raise a ``UserError`` unless the setting ``name`` is a field of view."""
    if not (isinstance(fov, int | float | np.number) and 4 < fov < 180):
        raise UserError(
            f'{name} is {fov}. Give the field of view in degrees, above 4 and '
            'below 180.'
        )


def compute_horizontal_fov(size: Size, long_edge_fov: float) -> float:
    """Convert the degrees along an image's longer edge to horizontal ones."""
    tangent = math.tan(math.radians(long_edge_fov) / 2) * size[0] / max(size)
    return 2 * math.degrees(math.atan(tangent))


def compute_frustum(intrinsics: np.ndarray, size: Size) -> tuple[float, ...]:
    """Compute where the edges of an image meet the plane z = 1.

    Args:
        intrinsics: Intrinsic matrix of shape (3, 3), without skew.
        size: Image width and height in pixels.

    Returns:
        The x of the left edge, the y of the top edge, the x of the right edge
        and the y of the bottom edge.
    """
    corners = np.array([(0, 0), size]) - intrinsics[:2, 2]
    return tuple((corners / intrinsics.diagonal()[:2]).ravel().tolist())


def crop_intrinsics(intrinsics: np.ndarray, left: int, top: int) -> np.ndarray:
    """Compute the intrinsics of a cropped image.

    Args:
        intrinsics: Intrinsic matrix of the original image, of shape (3, 3).
        left: Left edge of the crop in pixels.
        top: Top edge of the crop in pixels.

    Returns:
        A new intrinsic matrix of shape (3, 3).
    """
    shifted = intrinsics.astype(float)
    shifted[0, 2] -= left
    shifted[1, 2] -= top
    return shifted


def resize_intrinsics(
    intrinsics: np.ndarray, old_size: Size, new_size: Size
) -> np.ndarray:
    """Compute the intrinsics of a resized image.

    Args:
        intrinsics: Intrinsic matrix of the original image, of shape (3, 3).
        old_size: Original width and height in pixels.
        new_size: Width and height after resizing.

    Returns:
        A new intrinsic matrix of shape (3, 3).
    """
    return intrinsics * [
        [new_size[0] / old_size[0]],
        [new_size[1] / old_size[1]],
        [1],
    ]


def compute_pixel_rays(intrinsics: np.ndarray, size: Size) -> np.ndarray:
    """Compute the ray through the center of each pixel.

    Args:
        intrinsics: Intrinsic matrix of shape (3, 3).
        size: Image width and height in pixels.

    Returns:
        float32 directions of shape (H, W, 3) in the camera frame, with z = 1.
    """
    inverse = np.linalg.inv(intrinsics).astype(np.float32)
    u, v = (np.arange(length, dtype=np.float32) + 0.5 for length in size)
    rays = np.ones((size[1], size[0], 3), np.float32)
    for axis, (a, b, c) in enumerate(inverse[:2]):
        rays[..., axis] = a * u + (b * v + c)[:, None]
    return rays


def ray_length_to_z(length: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Convert distances from the camera center to z depth.

    Args:
        length: Euclidean distances of shape (H, W).
        intrinsics: Intrinsic matrix of shape (3, 3).

    Returns:
        Depth of shape (H, W), in the unit of ``length``.
    """
    rays = compute_pixel_rays(intrinsics, (length.shape[1], length.shape[0]))
    return length / np.sqrt(1 + rays[..., 0] ** 2 + rays[..., 1] ** 2)


def look_at(position: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Compute the pose of a camera without roll that points at a target.

    Args:
        position: World position of the camera, of shape (3,).
        target: World point on the optical axis, of shape (3,). It must not be
            vertically above or below ``position``.

    Returns:
        Camera-to-world matrix of shape (4, 4).
    """
    forward = np.subtract(target, position, dtype=float)
    forward /= np.linalg.norm(forward)
    right = np.array([-forward[2], 0.0, forward[0]])
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack(
        [right, np.cross(forward, right), forward, np.asarray(position)]
    )
    return pose


def rotate_camera(pose: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
    """Rotate a camera about its center, without adding roll.

    Args:
        pose: Camera-to-world matrix of shape (4, 4).
        yaw: Degrees about the up axis of the world, positive to the left.
        pitch: Degrees about the x axis of the camera, positive upward. It is
            clipped so that the elevation stays within 85 degrees, or within
            its initial magnitude if that is larger.

    Returns:
        A new camera-to-world matrix of shape (4, 4).
    """
    elevation = get_elevation(pose)
    limit = max(_MAX_PITCH_DEGREES, abs(elevation))
    pitch = max(-limit, min(elevation + pitch, limit)) - elevation
    yaw = math.radians(yaw)
    pitch = math.radians(pitch)
    cos_yaw = math.cos(yaw)
    sin_yaw = math.sin(yaw)
    cos_pitch = math.cos(pitch)
    sin_pitch = math.sin(pitch)
    yaw_rotation = np.array(
        [[cos_yaw, 0, sin_yaw], [0, 1, 0], [-sin_yaw, 0, cos_yaw]]
    )
    pitch_rotation = np.array(
        [[1, 0, 0], [0, cos_pitch, -sin_pitch], [0, sin_pitch, cos_pitch]]
    )
    rotated = pose.astype(float)
    rotated[:3, :3] = yaw_rotation @ pose[:3, :3] @ pitch_rotation
    return rotated


def get_elevation(pose: np.ndarray) -> float:
    """Return the degrees by which a camera's optical axis points upward."""
    return math.degrees(math.asin(max(-1, min(pose[1, 2], 1))))


def roll_camera(pose: np.ndarray, roll: float) -> np.ndarray:
    """Rotate a camera about its optical axis.

    Args:
        pose: Camera-to-world matrix of shape (4, 4).
        roll: Degrees, clockwise as seen from behind the camera.

    Returns:
        A new camera-to-world matrix of shape (4, 4).
    """
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    rolled = pose.astype(float)
    rolled[:3, :2] = pose[:3, :2] @ [[cos, -sin], [sin, cos]]
    return rolled
