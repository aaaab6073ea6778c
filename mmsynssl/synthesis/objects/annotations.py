"""Visible fractions and 6D poses of the labeled objects in a view."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from mmsynssl.geometry.boxes import compute_boxes
from mmsynssl.geometry.cameras import Size
from mmsynssl.synthesis.objects.builder import (
    ObjectScene,
    Target,
    build_target_model,
)
from mmsynssl.synthesis.objects.library import TargetMesh
from mmsynssl.synthesis.rendering import Frame, Tracer
from mmsynssl.synthesis.scene import Scene

# The part of a silhouette that is outside the image is sampled on a grid with
# at most about this many rays.
_MAX_OUTSIDE_RAYS = 1024


@lru_cache(maxsize=32)
def _get_mesh_tracer(mesh: TargetMesh) -> Tracer:
    """Return a tracer of ``mesh`` alone, in its model frame."""
    model = build_target_model(mesh, 1, None, keep_colors=False)
    instance = model.create_instance(np.eye(3), np.zeros(3))
    return Tracer(Scene('', np.empty((0, 2)), 0, (instance,), ()))


def _list_outside_points(
    low: list[int], high: list[int], size: Size, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of a grid in a window, where it is off the image."""
    # Cells are aligned with the top left corner of the image.
    xs, ys = (
        step * (np.arange(start // step, -(-stop // step)) + 0.5)
        for start, stop in zip(low, high)
    )
    is_outside = (
        (xs < 0) | (xs > size[0]) | ((ys < 0) | (ys > size[1]))[:, None]
    )
    rows, columns = is_outside.nonzero()
    return xs[columns], ys[rows]


def count_hidden_pixels(frame: Frame, target: Target, instance_id: int) -> int:
    """Count the pixels of an object that are occluded or outside the image.

    As in the BOP datasets, the silhouette is limited to a canvas of three
    times the width and height of the image.

    Args:
        frame: The rendered view, in the units of the scene.
        target: The object.
        instance_id: Its ID in the instance map.

    Returns:
        The area of its whole silhouette minus that of its visible mask.
    """
    # Rays are cast in the model frame: from origin along ray_matrix (x, y, 1).
    world_to_model = target.rotation.T / target.scale
    origin = world_to_model @ (frame.pose[:3, 3] - target.position)
    ray_matrix = (
        world_to_model @ frame.pose[:3, :3] @ np.linalg.inv(frame.intrinsics)
    )
    projection = np.linalg.inv(ray_matrix)
    points = projection.astype(np.float32) @ target.mesh.vertices.T
    points -= (projection @ origin)[:, None].astype(np.float32)
    height, width = frame.depth.shape
    low, high = [-width, -height], [2 * width, 2 * height]
    if points[2].min() > 0:
        pixels = points[:2] / points[2]
        low = [math.floor(max(x)) for x in zip(pixels.min(1), low)]
        high = [math.ceil(min(x)) for x in zip(pixels.max(1), high)]

    left, top = max(low[0], 0), max(low[1], 0)
    window = np.s_[top : high[1], left : high[0]]
    # Only something in front of its farthest point can occlude the object.
    is_candidate = frame.depth[window] < points[2].max()
    is_candidate &= frame.instance[window] != instance_id
    rows, columns = is_candidate.nonzero()
    x, y, step = columns + (left + 0.5), rows + (top + 0.5), 1
    if area := (high[0] - low[0]) * (high[1] - low[1]) - is_candidate.size:
        step = math.ceil(math.sqrt(area / _MAX_OUTSIDE_RAYS))
        outside = _list_outside_points(low, high, (width, height), step)
        x, y = np.append(x, outside[0]), np.append(y, outside[1])
    directions = np.ones((len(x), 3), np.float32)
    directions[:, 0], directions[:, 1] = x, y
    hits = _get_mesh_tracer(target.mesh).cast_rays(
        np.full_like(directions, origin),
        directions @ ray_matrix.T.astype(np.float32),
    )
    is_hit = hits['primID'] >= 0
    return int(is_hit[: len(rows)].sum() + step**2 * is_hit[len(rows) :].sum())


def compute_object_pose(
    target: Target, world_to_camera: np.ndarray, scale: float
) -> np.ndarray:
    """Compute the 6D pose of an object in a view.

    Args:
        target: The object.
        world_to_camera: 4 x 4 rigid transform, in the units of the scene.
        scale: The length in the scene of one meter.

    Returns:
        The 4 x 4 rigid transform from the frame of the mesh file to that of
        the camera, both in meters.
    """
    file_to_world = np.eye(4)
    file_to_world[:3, :3] = target.rotation @ target.mesh.rotation
    file_to_world[:3, 3] = target.transform_points(target.mesh.file_origin)
    pose = world_to_camera @ file_to_world
    pose[:3, 3] /= scale
    return pose


def annotate_frame(frame: Frame, scene: ObjectScene) -> dict[str, list[Any]]:
    """Describe each labeled object that has a visible pixel.

    Args:
        frame: The rendered view, in the units of the scene.
        scene: Its scene.

    Returns:
        The columns ``object_ids``, ``boxes``, ``visible_fractions`` and
        ``object_poses`` of the view's row in a store.
    """
    labeled = frame.instance * (frame.instance <= len(scene.targets))
    boxes = compute_boxes(labeled)
    areas = np.bincount(labeled.ravel())
    world_to_camera = np.linalg.inv(frame.pose)
    fractions, poses = [], []
    for instance_id in boxes:
        target, area = scene.targets[instance_id - 1], int(areas[instance_id])
        hidden_area = count_hidden_pixels(frame, target, instance_id)
        fractions.append(area / (area + hidden_area))
        pose = compute_object_pose(target, world_to_camera, scene.scale)
        poses.append(pose.ravel().tolist())
    return dict(
        object_ids=list(boxes),
        boxes=list(boxes.values()),
        visible_fractions=fractions,
        object_poses=poses,
    )
