"""Cameras that are aimed at labeled objects."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from mmsynssl.geometry import compute_intrinsics, compute_pixel_rays, look_at
from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.rendering import Tracer
from mmsynssl.synthesis.scene import Scene
from mmsynssl.synthesis.settings import ObjectSettings

_MAX_ATTEMPTS = 200
_PREVIEW_SIZE = 12, 9
_WALL_MARGIN = 0.1  # meters
# The following are relative to the distance to the object.
_AIM_STD = 0.1
_MIN_CLEARANCE = 0.2
_MIN_MEDIAN_DEPTH = 0.6


class Camera(NamedTuple):
    """A pinhole camera.

    Args:
        intrinsics: 3 x 3 camera matrix.
        pose: 4 x 4 camera-to-world matrix.
    """

    intrinsics: np.ndarray
    pose: np.ndarray


def sample_direction(rng: np.random.Generator, elevation: float) -> np.ndarray:
    """Sample a unit vector that is ``elevation`` degrees above the horizon."""
    azimuth, angle = rng.uniform(0, math.tau), math.radians(elevation)
    x, z = math.cos(azimuth), math.sin(azimuth)
    return np.array([x, math.tan(angle), z]) * math.cos(angle)


def is_inside_room(
    floor: shapely.Polygon, height: float, point: np.ndarray, margin: float
) -> bool:
    """Return whether ``point`` is ``margin`` inside the walls and ceiling."""
    position = shapely.Point(point[::2])
    return bool(
        point[1] < height - margin
        and floor.contains(position)
        and floor.boundary.distance(position) > margin
    )


def _has_clear_view(
    tracer: Tracer,
    pose: np.ndarray,
    fov: float,
    aspect: float,
    distance: float,
) -> bool:
    """Check on a preview that the camera is not in or behind something."""
    fov_y = 2 * math.degrees(
        math.atan(math.tan(math.radians(fov / 2)) / aspect)
    )
    intrinsics = compute_intrinsics(_PREVIEW_SIZE, fov, fov_y)
    rays = compute_pixel_rays(intrinsics, _PREVIEW_SIZE).reshape(-1, 3)
    rotation, origin = pose[:3, :3].astype('f4'), pose[:3, 3].astype('f4')
    depth = tracer.find_distances(
        np.tile(origin, (len(rays), 1)), rays @ rotation.T, distance
    )
    return bool(
        depth.min() > _MIN_CLEARANCE * distance
        and np.median(depth) > _MIN_MEDIAN_DEPTH * distance
    )


def sample_camera(
    rng: np.random.Generator,
    settings: ObjectSettings,
    scene: Scene,
    tracer: Tracer,
    centers: np.ndarray,
    object_size: float,
) -> Camera | None:
    """Sample a camera in the room that is aimed near a labeled object.

    Args:
        rng: Random number generator.
        settings: The intervals of the camera parameters.
        scene: The scene.
        tracer: The tracer of the scene.
        centers: N x 3 centers of the labeled objects.
        object_size: The unit of ``settings.distance`` in the scene.

    Returns:
        The camera, or None if no sampled camera has a clear view.
    """
    floor = shapely.Polygon(scene.outline)
    width, height = settings.size
    for _ in range(_MAX_ATTEMPTS):
        index = rng.integers(len(centers))
        # The square root favors close views less than a log-uniform would.
        distance = object_size * rng.uniform(*np.sqrt(settings.distance)) ** 2
        aim = centers[index] + rng.normal(0, _AIM_STD * distance, 3) * (
            1,
            0,
            1,
        )
        direction = sample_direction(rng, -rng.uniform(*settings.pitch))
        position = aim + distance * direction
        if not is_inside_room(floor, scene.height, position, _WALL_MARGIN):
            continue
        pose, fov = look_at(position, aim), rng.uniform(*settings.fov)
        roll = math.radians(rng.uniform(*settings.roll))
        pose[:3, :3] = pose[:3, :3] @ build_rotation_matrix(2, roll)
        if _has_clear_view(tracer, pose, fov, width / height, distance):
            return Camera(compute_intrinsics(settings.size, fov), pose)
    return None
