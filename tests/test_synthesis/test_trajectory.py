"""Camera trajectories avoid geometry and yield informative pose pairs."""

import dataclasses

import numpy as np
import pytest
import trimesh

from mmsynssl.geometry import compute_intrinsics, compute_pixel_rays, look_at
from mmsynssl.store import ShardStore
from mmsynssl.store.views import decode_view
from mmsynssl.synthesis.rendering import Tracer
from mmsynssl.synthesis.scene import CLASSES, Instance, Material, Mesh, Scene
from mmsynssl.synthesis.scene_generator import SceneGenerator
from mmsynssl.synthesis.settings import RenderSettings
from mmsynssl.synthesis.trajectory import (
    compute_view_scores,
    select_camera_pairs,
    simulate_trajectory,
)
from mmsynssl.utils import UserError

SETTINGS = RenderSettings(6, (64, 48), seed=3, quality='draft', max_yaw=20)
OUTLINE = np.array([[0, 0], [7, 0], [7, 6], [0, 6.0]])
ROOM_BOUNDS = [0, 0, 0], [7, 2.6, 6]


def create_box_instance(bounds, name='furniture'):
    box = trimesh.creation.box(bounds=bounds)
    points = np.array(box.vertices)
    mesh = Mesh(points, box.faces, 0 * points, points[:, :2], Material())
    return Instance(name, CLASSES.index(name), (mesh,))


def build_box_scene(boxes):
    instances = (
        create_box_instance(ROOM_BOUNDS, 'wall'),
        *map(create_box_instance, boxes),
    )
    return Scene('test', OUTLINE, 2.6, instances, ())


@pytest.mark.parametrize('seed', range(8))
def test_trajectory_keeps_distance_from_geometry(seed):
    """The first box is hollow and fills a third of the room."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform([3, 0, 0], [6.5, 0, 5.5], (8, 3))
    sizes = rng.uniform(0.3, [0.9, 2.2, 0.9], (8, 3))
    boxes = np.array(
        [[[-1, -1, 0.5], [2.8, 3, 5.5]], *zip(corners, corners + sizes)]
    )
    scene = build_box_scene(boxes)
    path = simulate_trajectory(scene, Tracer(scene), 300, rng)

    points = path.reshape(-1, 1, 3)
    outside = np.maximum(boxes[:, 0] - points, points - boxes[:, 1])
    # Probe rays can miss a corner, so corners may be closer than 0.3 m.
    assert np.linalg.norm(np.maximum(outside, 0), axis=2).min() > 0.1
    assert (points > 0.29).all() and (
        points < np.subtract(ROOM_BOUNDS[1], 0.29)
    ).all()
    assert path[:, 0, 1].min() >= 1 and path[:, 0, 1].max() <= 1.8
    assert np.ptp(path[:, 0, ::2], axis=0).min() > 1.5


def test_uninformative_views_score_zero():
    corners = np.array([[x, 0, 5] for x in np.arange(0.5, 6.5, 0.6)])
    tracer = Tracer(build_box_scene(zip(corners, corners + [0.55, 1.6, 0.5])))
    poses = [
        look_at([3.5, 1.4, 2], [3.5, 1, 5]),
        look_at([3.5, 1.4, 2], [3.5, 1, 0]),
        look_at([3.5, 1.4, 4.5], [3.5, 1, 5]),
        look_at([3.5, 1.4, 2], [3.5, 4, 4]),
    ]
    scores = compute_view_scores(tracer, np.array(poses), (64, 48))
    assert (scores > 0).tolist() == [True, False, False, False]


def test_empty_room_has_no_pose_pairs():
    scene, rng = build_box_scene([]), np.random.default_rng(0)
    assert select_camera_pairs(scene, Tracer(scene), SETTINGS, rng) is None


@pytest.mark.parametrize('index', range(3))
def test_pairs_share_a_position_and_have_no_roll(index):
    _, renderer, pairs = SceneGenerator(SETTINGS).prepare_scene(index)
    poses = np.array([pair.poses for pair in pairs])
    assert poses.shape == (6, 2, 4, 4)
    rotations = poses[..., :3, :3]
    np.testing.assert_array_equal(poses[:, 0, :, 3], poses[:, 1, :, 3])
    np.testing.assert_allclose(rotations[..., 1, 0], 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(rotations), 1)
    assert (rotations[..., 1, 1] < 0).all()

    x, y, z = np.moveaxis(rotations[..., 2], 2, 0)
    heading = z + 1j * x
    yaw = np.abs(np.angle(heading[:, 1] / heading[:, 0], deg=True))
    pitch = np.abs(np.diff(np.degrees(np.arcsin(y))))
    assert 5 < yaw.max() <= 20 and 1 < pitch.max() <= 5
    assert len(np.unique(poses[:, 0, :3, 3], axis=0)) == 6

    intrinsics = compute_intrinsics(SETTINGS.size, 60)
    for pose in poses.reshape(-1, 4, 4):
        frame = renderer.render_frame(intrinsics, pose, SETTINGS.size)
        assert frame.depth.min() > 0.1
        assert len(np.unique(frame.instance)) >= 4
        assert np.isfinite(frame.radiance).all()


def test_stored_cameras_follow_the_camera_settings(tmp_path):
    settings = dataclasses.replace(
        SETTINGS,
        fov=(70, 100),
        roll=(5, 25),
        pitch=(-20, -10),
        camera_height=(0.5, 0.8),
    )
    store = ShardStore.create(tmp_path, 'views', {})
    SceneGenerator(settings).write_scene(tmp_path, 0)
    views = [decode_view(store.read(0, 12, index)) for index in range(12)]

    poses = np.array([view.pose for view in views])
    right_y, down_y, forward_y, height = poses[:, 1].T
    focal_lengths = np.array([view.intrinsics[0, 0] for view in views])
    measured = dict(
        fov=2 * np.degrees(np.arctan(32 / focal_lengths)),
        # A clockwise roll turns the camera's x axis toward the floor.
        roll=np.degrees(np.arctan2(-right_y, -down_y)),
        pitch=np.degrees(np.arcsin(forward_y)),
        camera_height=height,
    )
    for name, values in measured.items():
        low, high = getattr(settings, name)
        assert low - 1e-6 <= values.min() and values.max() <= high + 1e-6, name
        assert np.ptp(values) > (high - low) / 10, name

    floor_heights = []
    for view in views:
        rays = compute_pixel_rays(view.intrinsics, view.size)
        heights = (rays * view.depth[..., None]) @ view.pose[1, :3]
        is_floor = view.semantic == CLASSES.index('floor')
        floor_heights += list(heights[is_floor] + view.pose[1, 3])
    assert np.percentile(np.abs(floor_heights), 80) < 0.02


@pytest.mark.parametrize(
    'overrides',
    [dict(fov=(80, 50)), dict(fov=170), dict(roll=(1, 2, 3)), dict(pitch='0')],
)
def test_invalid_camera_interval_is_rejected(overrides):
    with pytest.raises(UserError, match=next(iter(overrides))):
        RenderSettings(**overrides)
