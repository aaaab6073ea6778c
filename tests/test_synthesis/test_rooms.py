import hashlib
import subprocess
import sys

import numpy as np
import pytest
import shapely

from mmsynssl.synthesis.assets.catalog import CATEGORIES
from mmsynssl.synthesis.importers.mesh_processing import compute_ray_distances
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.rooms import build_scene
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.groups import GROUPS
from mmsynssl.synthesis.rooms.room_types import CLUTTER_BY_HOST, ROOM_SPECS
from mmsynssl.synthesis.scene import CLASSES

SHELL_CATEGORIES = {
    'blind',
    'ceiling',
    'curtains',
    'door',
    'floor',
    'wall',
    'window',
}
MOUNTED_CATEGORIES = {'ceiling_lamp', 'cooker_hood', 'wall_cabinet'}.union(
    *(spec.wall_objects for spec in ROOM_SPECS.values())
)
DOWN = np.array([0, -1, 0])


def build_seeded_scene(seed):
    return build_scene(np.random.default_rng(seed), Library())


@pytest.fixture(scope='module')
def scenes():
    return [build_seeded_scene(seed) for seed in range(16, 28)]


def get_vertices(instance):
    return np.concatenate([mesh.vertices for mesh in instance.meshes])


def get_meshes(instances):
    return [mesh for instance in instances for mesh in instance.meshes]


def hash_scene(scene):
    digest = hashlib.sha256(repr(scene.lights).encode())
    for mesh in get_meshes(scene.instances):
        material = mesh.material
        digest.update(mesh.vertices.tobytes() + mesh.uv.tobytes())
        digest.update(repr((material.color, material.emission)).encode())
        if material.texture is not None:
            digest.update(material.texture.tobytes())
    return digest.hexdigest()


def test_pose_composition_matches_matrix_product():
    outer = Pose(1, 2, 3, 0.7)
    inner = outer.compose(0.5, -1, 2, 0.4)
    expected = outer.rotation @ (0.5, -1, 2) + outer.position
    np.testing.assert_allclose(inner.position, expected)
    np.testing.assert_allclose(
        inner.rotation, outer.rotation @ Pose(yaw=0.4).rotation
    )


def test_room_specs_reference_existing_categories():
    tables = [*CLUTTER_BY_HOST.values(), CLUTTER_BY_HOST]
    for spec in ROOM_SPECS.values():
        tables += [
            spec.furniture,
            spec.wall_objects,
            spec.surface_clutter,
            spec.floor_clutter,
        ]
    assert set().union(*tables) <= set(CATEGORIES)


def test_room_specs_reference_existing_groups():
    for spec in ROOM_SPECS.values():
        assert {name for name, _ in spec.groups} <= set(GROUPS)


@pytest.mark.slow
def test_each_room_type_has_its_required_furniture(scenes):
    required_categories = dict(
        bathroom={'toilet', 'washbasin'},
        bedroom={'bed'},
        kitchen={'counter'},
        living_room={'sofa'},
        office={'desk'},
    )
    assert {scene.room_type for scene in scenes} == set(required_categories)
    for scene in scenes:
        names = {instance.name for instance in scene.instances}
        assert required_categories[scene.room_type] <= names
        assert ('toilet' in names) == (scene.room_type == 'bathroom')
        assert len(names - SHELL_CATEGORIES) >= 10


@pytest.mark.slow
def test_meshes_have_valid_dtypes_and_value_ranges(scenes):
    for scene in scenes:
        assert all(0 < i.semantic < len(CLASSES) for i in scene.instances)
        for mesh in get_meshes(scene.instances):
            assert mesh.vertices.dtype == mesh.uv.dtype == np.float32
            assert mesh.faces.dtype == np.int32
            assert mesh.faces.max() < len(mesh.vertices) == len(mesh.uv)
            assert np.isfinite([mesh.vertices, mesh.normals]).all()
            assert min(mesh.material.color) >= 0
            assert max(mesh.material.color) <= 1


@pytest.mark.slow
def test_shell_is_closed(scenes):
    rng = np.random.default_rng(0)
    for scene in scenes:
        shell = get_meshes(
            i for i in scene.instances if i.name in SHELL_CATEGORIES
        )
        origins = rng.uniform((-4, 0.05, -4), (4, 2.3, 4), (4000, 3))
        floor = shapely.Polygon(scene.outline)
        origins = origins[shapely.contains_xy(floor, origins[:, ::2])]
        for direction in rng.normal(0, (1, 0.4, 1), (8, 3)):
            assert np.isfinite(
                compute_ray_distances(shell, origins, direction)
            ).all()


@pytest.mark.slow
def test_objects_are_inside_the_room(scenes):
    for scene in scenes:
        floor = shapely.Polygon(scene.outline).buffer(0.005)
        for instance in scene.instances:
            if instance.name not in SHELL_CATEGORIES:
                points = get_vertices(instance)
                assert shapely.contains_xy(floor, points[:, ::2]).all()
                assert points[:, 1].min() > -0.015
                assert points[:, 1].max() < scene.height + 0.005


@pytest.mark.slow
def test_objects_rest_on_a_surface_after_simulation(scenes):
    """Rays are cast against the meshes, not the simulated collision shapes."""
    checked_count = 0
    for scene in scenes[:6]:
        bounds = [
            (points.min(0), points.max(0))
            for points in map(get_vertices, scene.instances)
        ]
        for instance, (low, high) in zip(scene.instances, bounds):
            if (
                instance.name in SHELL_CATEGORIES | MOUNTED_CATEGORIES
                or low[1] < 0.012
            ):
                continue
            neighbors = [
                other
                for other, (start, end) in zip(scene.instances, bounds)
                if other is not instance
                and (start < high + 0.05).all()
                and (end > low - 0.05).all()
            ]
            points = get_vertices(instance)
            ray_origins = points[points[:, 1] < low[1] + 0.005] + (0, 0.05, 0)
            gap = (
                compute_ray_distances(
                    get_meshes(neighbors), ray_origins, DOWN
                ).min()
                - 0.05
            )
            soft_supports = {'armchair', 'bed', 'sofa'} & {
                other.name for other in neighbors
            }
            assert gap < (0.025 if soft_supports else 0.005), instance.name
            checked_count += 1
    assert checked_count > 80


@pytest.mark.slow
def test_lights_shine_into_the_room_unobstructed(scenes):
    for scene in scenes:
        floor, lamp_count = shapely.Polygon(scene.outline), 0
        meshes = get_meshes(scene.instances)
        for light in scene.lights:
            normal = np.cross(light.edge_u, light.edge_v)
            normal /= np.linalg.norm(normal)
            point_in_front = light.center + 0.1 * normal
            assert floor.contains(shapely.Point(point_in_front[::2]))
            assert 0 < point_in_front[1] < scene.height
            assert min(light.radiance) > 0
            assert (
                compute_ray_distances(meshes, light.center[None], normal)[0]
                > 0.04
            )
            lamp_count += abs(normal[1]) > 0.9
        assert 1 <= lamp_count <= 5


@pytest.mark.slow
def test_new_process_builds_identical_scene_without_torch(scenes):
    code = (
        'import runpy, sys\n'
        'tests = runpy.run_path(sys.argv[1])\n'
        "scene = tests['build_seeded_scene'](27)\n"
        "print(tests['hash_scene'](scene), 'torch' in sys.modules)"
    )
    command = [sys.executable, '-c', code, __file__]
    output = subprocess.check_output(command, text=True)
    assert output.split() == [hash_scene(scenes[-1]), 'False']
    assert hash_scene(scenes[-1]) != hash_scene(scenes[-2])
