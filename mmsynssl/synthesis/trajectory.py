"""Camera trajectories, and the selection of informative views along them.

As in SceneNet RGB-D, the camera and its look-at target are two bodies that
random forces move through the room and that keep a distance from surfaces.
Lengths are in meters, and poses are camera-to-world matrices.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from mmsynssl.geometry import (
    compute_intrinsics,
    compute_pixel_rays,
    get_elevation,
    look_at,
    normalize_vectors,
    roll_camera,
    rotate_camera,
)
from mmsynssl.synthesis.rendering import Tracer
from mmsynssl.synthesis.scene import CLASSES, Scene
from mmsynssl.synthesis.settings import FIELD_OF_VIEW, Interval, RenderSettings

_MIN_SURFACE_DISTANCE = 0.3
_CAMERA_HEIGHT_RANGE = 1.0, 1.8
_TARGET_HEIGHT_RANGE = 0.4, 1.4
_PITCH_RANGE_DEGREES = -35.0, 8.0
_STEP_SECONDS = 5.0
# SceneNet applies 0.5 N to a 1 kg body, in a new direction twice per 1/25 s.
# The sum over one step is a Gaussian velocity change with this std.
_IMPULSE_STD = 0.5 * np.sqrt(
    _STEP_SECONDS * 25 * ((1 / 25 - 1 / 60) ** 2 + 1 / 60**2) / 3
)
_DRAG_COEFFICIENT = 0.00542
_MAX_SPEED = 3.0
_PROPOSALS_PER_STEP = 5
_STEPS_PER_PAIR = 8
_MIN_STEPS = 120
_MAX_TRAJECTORIES = 4
_NOVELTY_WEIGHT = 2.0
_PREVIEW_SIZE = 16, 12
_SHELL_CLASSES = [CLASSES.index(name) for name in ('ceiling', 'floor', 'wall')]
# Directions to the 26 neighbors of a grid cell.
_PROBE_DIRECTIONS = normalize_vectors(
    np.array([x for x in np.ndindex(3, 3, 3) if x != (1, 1, 1)], 'f4') - 1
)


class CameraPair(NamedTuple):
    """Two cameras at the same position.

    Attributes:
        poses: Camera-to-world matrices of shape (2, 4, 4).
        fov: The horizontal field of view of both, in degrees.
    """

    poses: np.ndarray
    fov: float


def _build_probe_rays(
    points: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the origins and offsets of the probe rays of each point."""
    origins = np.repeat(
        points.astype(np.float32), len(_PROBE_DIRECTIONS), axis=0
    )
    return origins, np.tile(length * _PROBE_DIRECTIONS, (len(points), 1))


def _is_inside_outline(scene: Scene, points: np.ndarray) -> np.ndarray:
    floor = shapely.Polygon(scene.outline)
    return shapely.contains_xy(floor, points[:, 0], points[:, 2])


def _sample_start_point(
    scene: Scene, tracer: Tracer, heights: Interval, rng: np.random.Generator
) -> np.ndarray | None:
    """Sample a point in free space, or return None if none is found.

    Meshes have arbitrary winding, so there is no inside test. A point inside a
    cabinet sees few instances, so the candidate that sees the most is used.
    """
    low, high = (
        np.insert(bound(scene.outline, axis=0), 1, height)
        for bound, height in zip((np.min, np.max), heights)
    )
    points = rng.uniform(low, high, (64, 3))
    points = points[_is_inside_outline(scene, points)]
    hits = tracer.trace_rays(*_build_probe_rays(points, 1.0))
    shape = len(points), len(_PROBE_DIRECTIONS)
    is_clear = (hits.distance > _MIN_SURFACE_DISTANCE) | (hits.face < 0)
    instance_ids = np.sort(tracer.mesh_instance[hits.mesh].reshape(shape))
    instance_counts = 1 + np.count_nonzero(np.diff(instance_ids), axis=1)
    instance_counts *= is_clear.reshape(shape).all(1)
    if not (instance_counts >= 4).any():
        return None
    return points[instance_counts.argmax()]


def simulate_trajectory(
    scene: Scene,
    tracer: Tracer,
    step_count: int,
    rng: np.random.Generator,
    camera_height: Interval | None = None,
) -> np.ndarray:
    """Simulate a random walk of the camera and of its look-at target.

    Neither body crosses a surface, so both stay in free space.

    Args:
        scene: The scene to move through.
        tracer: Ray tracer of ``scene``.
        step_count: Number of time steps.
        rng: Random number generator.
        camera_height: Minimum and maximum height of the camera.

    Returns:
        World positions of shape (step_count, 2, 3), the camera before the
        target. The first axis is empty if no start point is found.
    """
    start_heights = camera_height or (
        _CAMERA_HEIGHT_RANGE[0],
        _TARGET_HEIGHT_RANGE[1],
    )
    if (
        start := _sample_start_point(scene, tracer, start_heights, rng)
    ) is None:
        return np.empty((0, 2, 3))
    position = np.array([start, start])
    velocity = np.zeros((2, 3))
    heights = camera_height or _CAMERA_HEIGHT_RANGE, _TARGET_HEIGHT_RANGE
    low, high = np.array(heights).T[..., None]
    body_indices = np.arange(2)
    path = np.empty((step_count, 2, 3))
    # For each body and proposal: the probe rays at the end point, followed by
    # one ray along the move.
    origins = np.empty(
        (2, _PROPOSALS_PER_STEP, len(_PROBE_DIRECTIONS) + 1, 3), np.float32
    )
    offsets = np.empty_like(origins)
    offsets[:, :, :-1] = _MIN_SURFACE_DISTANCE * _PROBE_DIRECTIONS
    impulses = rng.normal(
        0, _IMPULSE_STD, (step_count, 2, _PROPOSALS_PER_STEP, 3)
    )
    for step in range(step_count):
        speed = np.sqrt((velocity**2).sum(1))[:, None]
        velocity /= np.maximum(
            1 + _DRAG_COEFFICIENT * _STEP_SECONDS * speed, speed / _MAX_SPEED
        )
        velocities = velocity[:, None] + impulses[step]
        ends = position[:, None] + _STEP_SECONDS * velocities
        # Heights are reflected at their limits.
        height = high - np.abs(high - low - np.abs(ends[..., 1] - low))
        ends[..., 1] = np.maximum(height, low)
        moves = ends - position[:, None]
        origins[:, :, :-1] = ends[:, :, None]
        origins[:, :, -1] = position[:, None]
        offsets[:, :, -1] = moves
        is_ray_clear = tracer.is_unoccluded(
            origins.reshape(-1, 3), offsets.reshape(-1, 3)
        )
        is_valid: Any = is_ray_clear.reshape(2, _PROPOSALS_PER_STEP, -1).all(2)
        # Each body takes its first valid proposal, or stops if it has none.
        proposal = is_valid.argmax(1)
        move = (
            moves[body_indices, proposal]
            * is_valid[body_indices, proposal, None]
        )
        path[step] = position = position + move
        velocity = move / _STEP_SECONDS
    return path


def compute_view_scores(
    tracer: Tracer,
    poses: np.ndarray,
    size: tuple[int, int],
    fovs: ArrayLike = FIELD_OF_VIEW,
) -> np.ndarray:
    """Score the content of views from a low-resolution preview.

    The score is the entropy of the instance ids plus the fraction of pixels,
    up to 0.5, that show neither floor, wall nor ceiling.

    Args:
        tracer: Ray tracer of the scene.
        poses: Camera poses of shape (N, 4, 4).
        size: Width and height of the final images, in pixels.
        fovs: Horizontal field of view in degrees, of all views or of each.

    Returns:
        Scores of shape (N,). A view that shows too few objects or is too close
        to a surface scores 0.
    """
    intrinsics = compute_intrinsics(size, FIELD_OF_VIEW)
    intrinsics[:2] *= np.divide(_PREVIEW_SIZE, size)[:, None]
    rays = compute_pixel_rays(intrinsics, _PREVIEW_SIZE).reshape(-1, 3)
    axes = poses[:, :3, :3].transpose(0, 2, 1).copy()
    spread = np.tan(np.radians(fovs) / 2) / np.tan(
        np.radians(FIELD_OF_VIEW) / 2
    )
    axes[:, :2] *= np.reshape(spread, (-1, 1, 1))
    directions = (rays @ axes).reshape(-1, 3)
    origins = np.repeat(poses[:, :3, 3], len(rays), axis=0)
    hits = tracer.cast_rays(origins.astype('f4'), directions.astype('f4'))
    mesh = tracer.face_mesh[hits['primID']].reshape(len(poses), -1)
    depth = hits['tfar'].reshape(mesh.shape)

    id_count = int(tracer.mesh_instance.max()) + 1
    bins = (
        tracer.mesh_instance[mesh] + id_count * np.arange(len(poses))[:, None]
    )
    counts = np.bincount(bins.ravel(), minlength=id_count * len(poses))
    fractions = counts.reshape(-1, id_count) / len(rays)
    semantic = tracer.mesh_semantic[mesh]
    ceiling, floor, wall = (
        (semantic == index).mean(1) for index in _SHELL_CLASSES
    )
    object_fraction = 1 - ceiling - floor - wall
    is_acceptable = (
        (np.count_nonzero(fractions[:, 1:], axis=1) >= 5)
        & (fractions.max(1) <= 0.6)
        & (fractions[:, 0] <= 0.05)
        & (object_fraction >= 0.12)
        & (ceiling <= 0.3)
        & (floor <= 0.5)
        & (depth.min(1) >= _MIN_SURFACE_DISTANCE)
        & ((depth < 0.8).mean(1) <= 0.15)
        & (np.median(depth, axis=1) >= 1.2)
    )
    entropy = -(fractions * np.log(np.maximum(fractions, 1e-9))).sum(1)
    return is_acceptable * (entropy + np.minimum(object_fraction, 0.5))


def _sample_camera_pair(
    pose: np.ndarray, settings: RenderSettings, rng: np.random.Generator
) -> CameraPair:
    """Sample two cameras around a pose of the trajectory.

    A camera setting that is unset draws no random number, so it does not
    affect the scenes of a store that does not use it.
    """
    limits = np.array([settings.max_yaw, settings.max_pitch])
    yaw, pitch = rng.uniform(-limits, limits)
    if settings.pitch is not None:
        elevation = rng.uniform(*settings.pitch)
        pose = rotate_camera(pose, 0, elevation - get_elevation(pose))
        pitch = np.clip(elevation + pitch, *settings.pitch) - elevation
    poses = [pose, rotate_camera(pose, yaw, pitch)]
    if settings.roll is not None:
        roll = rng.uniform(*settings.roll)
        poses = [roll_camera(pose, roll) for pose in poses]
    fov = FIELD_OF_VIEW if settings.fov is None else rng.uniform(*settings.fov)
    return CameraPair(np.array(poses), fov)


def _sample_candidate_pairs(
    scene: Scene,
    tracer: Tracer,
    settings: RenderSettings,
    rng: np.random.Generator,
) -> tuple[list[CameraPair], list[float]]:
    """Return the acceptable pairs of one trajectory and their scores."""
    step_count = max(_MIN_STEPS, _STEPS_PER_PAIR * settings.pairs)
    path = simulate_trajectory(
        scene, tracer, step_count, rng, settings.camera_height
    )
    cameras = path[:, 0]
    forward = path[:, 1] - path[:, 0]
    horizontal_distance = np.hypot(forward[:, 0], forward[:, 2])
    pitch = np.degrees(np.arctan2(forward[:, 1], horizontal_distance))
    keep = (
        (horizontal_distance > 0.5)
        & _is_inside_outline(scene, cameras)
        & np.diff(cameras, axis=0, prepend=0).any(1)
    )
    if settings.pitch is None:
        keep &= pitch > _PITCH_RANGE_DEGREES[0]
        keep &= pitch < _PITCH_RANGE_DEGREES[1]
    pairs: list[CameraPair] = []
    scores = []
    for start in range(0, len(path), _MIN_STEPS):
        chunk = slice(start, start + _MIN_STEPS)
        candidates = [
            _sample_camera_pair(look_at(*points), settings, rng)
            for points in path[chunk][keep[chunk]]
        ]
        if not candidates:
            continue
        poses, fovs = zip(*candidates)
        score = compute_view_scores(
            tracer, np.concatenate(poses), settings.size, np.repeat(fovs, 2)
        )
        score = score.reshape(-1, 2).min(1)
        pairs += compress(candidates, score > 0)
        scores += list(score[score > 0])
    return pairs, scores


def select_camera_pairs(
    scene: Scene,
    tracer: Tracer,
    settings: RenderSettings,
    rng: np.random.Generator,
) -> list[CameraPair] | None:
    """Select diverse, informative pairs of cameras in a scene.

    The acceptable pairs are split into ``settings.pairs`` consecutive
    segments. From each segment, the pair with the best sum of score and
    distance from the previously selected pairs is taken.

    Args:
        scene: The scene to view.
        tracer: Ray tracer of ``scene``.
        settings: Number of pairs, image size and camera settings.
        rng: Random number generator.

    Returns:
        ``settings.pairs`` pairs in trajectory order, or None if the scene has
        too few acceptable views.
    """
    pairs: list[CameraPair] = []
    scores: list[float] = []
    for _ in range(_MAX_TRAJECTORIES):
        new_pairs, new_scores = _sample_candidate_pairs(
            scene, tracer, settings, rng
        )
        pairs += new_pairs
        scores += new_scores
        if len(pairs) >= 2 * settings.pairs:
            break
    if len(pairs) < settings.pairs:
        return None
    poses = np.array([pair.poses for pair in pairs])
    pair_scores = np.array(scores)
    # Positions are halved because a translation of 2 m changes a view about
    # as much as a rotation of 50 degrees.
    features = np.hstack([poses[:, 0, :3, 3] / 2, poses[:, 0, :3, 2]])
    selected: list[int] = []
    for segment in np.array_split(np.arange(len(poses)), settings.pairs):
        distances = np.linalg.norm(
            features[segment, None] - features[selected], axis=2
        )
        novelty = distances.min(1, initial=1)
        total_scores = pair_scores[segment] + _NOVELTY_WEIGHT * novelty
        selected.append(segment[total_scores.argmax()])
    return [pairs[index] for index in selected]
