"""Views of cuboids, whose labels follow from their poses in closed form."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from mmsynssl.cli import main
from mmsynssl.store import ShardStore, decode_view
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.objects.builder import build_object_scene
from mmsynssl.synthesis.objects.generator import ObjectSceneGenerator
from mmsynssl.synthesis.objects.library import (
    ObjectLibrary,
    list_object_classes,
)
from mmsynssl.synthesis.settings import ObjectSettings
from mmsynssl.utils import UserError
from tests.helpers.meshes import build_box, write_file

SIZE = WIDTH, HEIGHT = 128, 96
VIEW_COUNT = 5
# The extents and center in meters, and the file units per meter.
CUBOIDS = {
    'can/a.ply': ((0.06, 0.1, 0.16), (0.3, -0.2, 0.08), 1000),
    'mug/deep/b.glb': ((0.12, 0.05, 0.08), (0, 0, 0), 1),
    'wall.STL': ((0.2, 0.04, 0.1), (-0.05, 0.4, 0.1), 1000),
}
CLASSES = ['can', 'mug', 'wall']


def write_cuboids(root, scale=1):
    for name, (extents, center, factor) in CUBOIDS.items():
        mesh = build_box(extents, center).apply_scale(factor * scale)
        if name.endswith('.ply'):
            mesh.visual.vertex_colors = 220, 20, 20
        write_file(root / name, mesh)
    return root


def intersect_cuboid(name, scale, pose, intrinsics):
    """Return the z of a cuboid on a canvas of 3 x 3 images, or infinity."""
    extents, center = scale * np.array(CUBOIDS[name][:2])
    x, y = np.meshgrid(
        np.arange(-WIDTH, 2 * WIDTH) + 0.5,
        np.arange(-HEIGHT, 2 * HEIGHT) + 0.5,
    )
    rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(intrinsics).T
    rays, origin = rays @ pose[:3, :3], -pose[:3, 3] @ pose[:3, :3] - center
    a, b = (-extents / 2 - origin) / rays, (extents / 2 - origin) / rays
    near, far = np.minimum(a, b).max(2), np.maximum(a, b).min(2)
    return np.where((near > 0) & (near < far), near, np.inf)


# At the scale 0.05 the longest cuboid has 10 mm, so the scene is magnified.
@pytest.fixture(scope='module', params=[1, 0.05])
def rendered(request, tmp_path_factory):
    """The scale, mesh names, rows and decoded views of one scene."""
    root, scale = tmp_path_factory.mktemp('objects'), request.param
    settings = ObjectSettings(
        write_cuboids(root / 'meshes', scale),
        *(VIEW_COUNT, SIZE, int(scale), 'draft'),
        distance=(4, 6),
        fov=50,
        roll=20,
        pitch=(-50, -20),
    )
    store = ShardStore.create(root / 'store', 'views', {})
    ObjectSceneGenerator(settings).write_scene(store.root, 0)
    rows = store.read_shard(0, VIEW_COUNT)
    names = store.read_metadata(0, VIEW_COUNT)['meshes']
    return scale, names, rows, list(map(decode_view, rows))


@pytest.mark.slow
def test_masks_boxes_and_fractions_follow_from_poses(rendered):
    scale, names, rows, views = rendered
    occluded_count = truncated_count = 0
    for row, view in zip(rows, views):
        ids = np.unique(view.instance[view.semantic > 0])
        assert row['object_ids'] == ids.tolist()
        for instance_id, box, fraction, pose in zip(
            ids, row['boxes'], row['visible_fractions'], row['object_poses']
        ):
            name, mask = names[instance_id - 1], view.instance == instance_id
            canvas = intersect_cuboid(
                name, scale, np.reshape(pose, (4, 4)), view.intrinsics
            )
            depth = canvas[HEIGHT:-HEIGHT, WIDTH:-WIDTH]
            tolerance = 0.6 * row['depth_unit']
            assert tolerance < 0.001 * scale
            np.testing.assert_allclose(
                view.depth[mask], depth[mask], 0, tolerance
            )
            # Wherever the cuboid is not seen, something is in front of it.
            assert (view.depth < depth + tolerance).all()
            label = 1 + list(CUBOIDS).index(name)
            assert (view.semantic[mask] == label).all()
            y, x = mask.nonzero()
            assert box == [x.min(), y.min(), x.max() + 1, y.max() + 1]
            area, inside_area = (
                np.isfinite(canvas).sum(),
                np.isfinite(depth).sum(),
            )
            assert fraction == pytest.approx(
                mask.sum() / area, rel=0.01 if area == inside_area else 0.06
            )
            occluded_count += mask.sum() < 0.8 * inside_area
            truncated_count += inside_area < 0.8 * area
    assert occluded_count >= 3 and truncated_count >= 3


@pytest.mark.slow
def test_poses_are_rigid_and_agree_between_views(rendered):
    scale, _, rows, views = rendered
    world_poses, repeat_count = {}, 0
    for row, view in zip(rows, views):
        for instance_id, pose in zip(row['object_ids'], row['object_poses']):
            pose = view.pose @ np.reshape(pose, (4, 4))
            rotation = pose[:3, :3]
            np.testing.assert_allclose(
                rotation @ rotation.T, np.eye(3), 0, 1e-6
            )
            assert np.linalg.det(rotation) > 0
            repeat_count += instance_id in world_poses
            expected = world_poses.setdefault(instance_id, pose)
            np.testing.assert_allclose(pose, expected, 0, 1e-6 * scale)
    assert repeat_count > 5


@pytest.mark.slow
def test_cameras_follow_the_settings(rendered):
    for view in rendered[3]:
        focal_length = WIDTH / 2 / np.tan(np.radians(25))
        assert view.intrinsics[0, 0] == pytest.approx(focal_length)
        right_y, down_y, forward_y = view.pose[1, :3]
        assert -50 <= np.degrees(np.arcsin(forward_y)) <= -20
        # A clockwise roll lowers the right side of the camera.
        assert np.degrees(np.arctan2(-right_y, -down_y)) == pytest.approx(20)


def build_cuboid_scene(root, **fields):
    settings = ObjectSettings(write_cuboids(root), **fields)
    objects = ObjectLibrary(root)
    scenes = (
        build_object_scene(
            np.random.default_rng(i), settings, objects, Library(), i
        )
        for i in itertools.count()
    )
    return next(filter(None, scenes))


@pytest.mark.slow
def test_upright_objects_stand_apart_on_one_plane(tmp_path):
    scene = build_cuboid_scene(tmp_path, upright=1)
    assert {x.mesh.class_name for x in scene.targets} == set(CLASSES)
    # The PLY rests on z = 0, glTF has y up, and the STL has no known up axis.
    axes = dict(can=2, mug=1)
    targets = [x for x in scene.targets if x.mesh.class_name in axes]
    for target in targets:
        rotation = target.rotation @ target.mesh.rotation
        assert rotation[1, axes[target.mesh.class_name]] > 0.999
    bottoms = [
        x.transform_points(x.mesh.vertices)[:, 1].min() for x in targets
    ]
    assert np.ptp(bottoms) < 0.002
    for a, b in itertools.permutations(targets, 2):
        local = (a.transform_points(a.mesh.vertices) - b.position) @ b.rotation
        low, high = (
            b.scale * b.mesh.vertices.min(0),
            b.scale * b.mesh.vertices.max(0),
        )
        assert (
            not ((local > low + 0.001) & (local < high - 0.001))[:, ::2]
            .all(1)
            .any()
        )
    # "can" and "mug" name built-in categories, which would be unlabeled.
    others = {x.name for x in scene.scene.instances[len(scene.targets) :]}
    assert not others & {'jar', 'mug'}
    assert {'assembly', 'wall', 'floor'} <= others


@pytest.mark.slow
@pytest.mark.parametrize('colors', ['keep', 'random'])
def test_colors_are_kept_or_randomized(tmp_path, colors):
    scene = build_cuboid_scene(tmp_path, colors=colors, upright=0)
    instances = scene.scene.instances[: len(scene.targets)]
    cans = [x.meshes[0] for x in instances if x.name == 'can']
    assert len(cans) > 1
    if colors == 'keep':
        for mesh in cans:
            red, green, blue = mesh.colors[0, 0] * mesh.material.color
            assert red > 20 * max(green, blue)
    else:
        assert all(mesh.colors is None for mesh in cans)
        assert len({x.material.color for x in cans}) > 1


def test_classes_are_top_directories_or_file_stems(tmp_path):
    write_cuboids(tmp_path)
    for name in 'kitchen/chairs/a.obj', 'can/b.obj':
        write_file(tmp_path / name, build_box((1, 1, 1)))
    assert list_object_classes(tmp_path) == ['can', 'kitchen', 'mug', 'wall']


@pytest.mark.parametrize(
    'name, length, metadata, expected',
    [
        ('a.ply', 100, '{}', 0.1),
        ('a.obj', 0.1, '{}', 0.1),
        ('a.stl', 1800, '{}', 1.8),
        ('a.glb', 4.5, '{}', 4.5),
        ('a.glb', 80, '{}', 0.08),
        ('a.stl', 2, '{"unit": "mm"}', 0.002),
        ('a.obj', 500, '{"unit": "cm"}', 5),
    ],
)
def test_size_follows_the_unit(tmp_path, name, length, metadata, expected):
    write_file(tmp_path / name, build_box(np.array([1, 0.5, 0.2]) * length))
    write_file(tmp_path / 'assets.json', metadata)
    objects = ObjectLibrary(tmp_path)
    mesh = objects.load_mesh(*objects.assets['a'])
    assert mesh.size == pytest.approx(expected)
    assert objects.check_files() == f'a ({1000 * expected:g} mm)'


def test_large_mesh_is_simplified_in_its_own_frame(tmp_path):
    sphere = trimesh.creation.icosphere(4, 50).apply_translation((10, 20, 30))
    write_file(tmp_path / 'ball.stl', sphere)
    objects = ObjectLibrary(tmp_path, max_triangles=1000)
    mesh = objects.load_mesh(*objects.assets['ball'])
    assert 900 <= len(mesh.submeshes[0].shape.faces) <= 1000
    points = (mesh.vertices - mesh.file_origin) @ mesh.rotation * mesh.size
    radii = np.linalg.norm(points - (0.01, 0.02, 0.03), axis=1)
    np.testing.assert_allclose(radii, 0.05, rtol=0.01)


def test_too_many_classes_are_rejected(tmp_path):
    for index in range(255):
        (tmp_path / f'{index}.stl').touch()
    with pytest.raises(UserError, match='255 classes, and the limit is 254'):
        ObjectLibrary(tmp_path)


def test_equal_settings_compare_equal(tmp_path):
    settings = ObjectSettings(tmp_path, size=[64, 48], fov=60, upright=1)
    assert settings == replace(settings, objects=str(tmp_path), fov=[60, 60.0])
    assert hash(settings) == hash(replace(settings, size=(64, 48)))


@pytest.mark.parametrize(
    'options, message',
    [
        ('--objects=absent', 'absent does not exist'),
        ('--objects=cad', r'(?s)no usable meshes.*gear\.step'),
        ('--objects=broken', r'Cannot read the mesh .*gear\.ply'),
        ('--objects=cad --views=0', 'views is 0'),
        ('--objects=cad --views=2 --pairs=1', 'either --views or --pairs'),
        ('--objects=cad --upright=2', 'upright is 2'),
        ('--objects=cad --pitch=30', 'from -89.0 to 0.0'),
        ('--objects=cad --max-yaw=5', 'with `objects` has no setting max_yaw'),
        ('--colors=random', 'without `objects` has no setting colors'),
    ],
)
def test_invalid_input_is_rejected_before_writing(
    tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / 'cad/gear.step', 'ISO-10303-21;')
    write_file(tmp_path / 'broken/gear.ply', 'ply')
    with pytest.raises(SystemExit, match=message):
        main(['render', 'out', '--scenes=1', *options.split()])
    assert not (tmp_path / 'out').exists()
