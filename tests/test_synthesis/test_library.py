"""Listing, scaling, cleaning and placement of user-supplied content."""

import os
import shutil
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import shapely
import trimesh

from mmsynssl.synthesis import library as library_module
from mmsynssl.synthesis.importers import archive, submesh
from mmsynssl.synthesis.importers.asset_directory import get_class_name
from mmsynssl.synthesis.importers.mesh_processing import (
    compute_face_normals,
    compute_ray_distances,
)
from mmsynssl.synthesis.importers.name_parsing import infer_category
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.rooms import build_scene, room
from mmsynssl.synthesis.scene import CLASSES
from mmsynssl.utils import UserError
from tests.helpers.meshes import (
    GltfBuilder,
    build_box,
    read_submeshes,
    sample_model,
    write_file,
    write_obj,
)

LAYOUTS = Path(
    os.environ.get('MMSYNSSL_DATA', 'data'), 'samples/scenenet_layouts'
)
TABLE_SIZE = (1.5, 0.75, 0.9)
QUAD = """mtllib {mtl}
v 0 0 0
v 0.8 0 0
v 0.8 0.6 0
v 0 0.6 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl art
f 1/1 2/2 3/3 4/4
"""


def build_scenes(library, count):
    return [
        build_scene(np.random.default_rng(seed), library)
        for seed in range(count)
    ]


def get_only_submesh(model):
    ((binding, shape),) = model.iter_submeshes()
    return binding.material, shape


@pytest.mark.parametrize(
    ('name', 'category'),
    [
        ('CHAIRS', 'chair'),
        ('Couches', 'sofa'),
        ('book-shelves', 'bookcase'),
        ('NightStands', 'nightstand'),
        ('coffee tables', 'coffee_table'),
        ('vases', 'vase'),
        ('Boxes', 'crate'),
        ('Oak chair with cushion', 'chair'),
        ('01_sofa_2_seats', 'sofa'),
        ('table tennis', None),
        ('椅子', None),
    ],
)
def test_category_is_inferred_from_name(name, category):
    assert infer_category(name) == category


@pytest.mark.parametrize('suffix', ['obj', 'GLB', 'gltf', 'ply', 'STL'])
@pytest.mark.parametrize('units_per_meter', [1, 100, 1000, 1 / 0.0254])
def test_size_is_recovered_for_each_format_and_unit(
    tmp_path, suffix, units_per_meter
):
    mesh = build_box(TABLE_SIZE, (3, 0.375, -2)).apply_scale(units_per_meter)
    write_file(tmp_path / 'Tables' / f'a.{suffix}', mesh)
    write_file(tmp_path / 'Tables' / '._a.obj', b'\0\5')
    model = sample_model(tmp_path, 'dining_table')
    expected = [(-0.75, 0, -0.45), (0.75, 0.75, 0.45)]
    np.testing.assert_allclose(model.bounds, expected, atol=1e-5)
    assert model.semantic == 'table'
    (surface,) = model.support_surfaces
    assert surface.y == pytest.approx(0.75, abs=1e-4)
    assert (surface.width, surface.depth) == pytest.approx(
        (1.5, 0.9), rel=0.05
    )


def test_unknown_unit_gives_typical_category_size(tmp_path):
    write_file(tmp_path / 'beds' / 'a.obj', build_box((4, 2, 7)))
    assert sample_model(tmp_path, 'bed').size == pytest.approx((1.2, 0.6, 2.1))


@pytest.mark.parametrize(
    ('name', 'center', 'metadata'),
    [
        ('a.stl', (0, 0, 0), None),
        ('a.obj', (0, 0, 0.375), None),
        ('a.ply', (0, 0, 0), '\ufeff{"up": "Z"}'),
    ],
)
def test_z_up_mesh_is_rotated_upright(tmp_path, name, center, metadata):
    write_file(tmp_path / 'desk' / name, build_box((1.5, 0.9, 0.75), center))
    if metadata:
        write_file(tmp_path / 'assets.json', metadata)
    assert sample_model(tmp_path, 'desk').size == pytest.approx(TABLE_SIZE)


def test_nearest_metadata_file_sets_unit(tmp_path):
    write_file(tmp_path / 'assets.json', '{"unit": "m"}')
    write_file(tmp_path / 'vases' / 'assets.json', '{"unit": "cm"}')
    write_file(tmp_path / 'vases' / 'tall' / 'a.obj', build_box((20, 90, 20)))
    assert sample_model(tmp_path, 'vase').size == pytest.approx(
        (0.2, 0.9, 0.2)
    )


@pytest.mark.parametrize('text', ['{"up": "x"}', '{"units": "m"}', '[]', '{'])
def test_invalid_metadata_is_named(tmp_path, text):
    write_file(tmp_path / 'a.obj', build_box(TABLE_SIZE))
    write_file(tmp_path / 'assets.json', text)
    with pytest.raises(UserError, match='assets.json'):
        Library(tmp_path)


def test_normals_are_invariant_to_winding_and_duplicates(tmp_path):
    sphere = trimesh.creation.icosphere(2, 0.1)
    faces = np.array(sphere.faces)
    faces[::3] = faces[::3, ::-1]
    faces = np.concatenate([faces, faces[:100, ::-1], [(0, 0, 1)]])
    mesh = trimesh.Trimesh(sphere.vertices, faces, process=False)
    write_file(tmp_path / 'ball.obj', mesh)
    _, shape = get_only_submesh(sample_model(tmp_path, 'ball'))
    assert len(shape.faces) == len(sphere.faces)
    radial = (shape.vertices - (0, 0.1, 0)) / 0.1
    assert np.abs((shape.normals * radial).sum(1)).min() > 0.999
    face_normals = compute_face_normals(shape.vertices[shape.faces])
    assert (
        (shape.normals[shape.faces] * face_normals[:, None]).sum(2) > 0
    ).all()


def test_creases_and_non_manifold_edges_stay_sharp(tmp_path):
    # The two boxes share an edge, along which four faces meet.
    pair = build_box((0.2,) * 3) + build_box((0.2,) * 3, (0.2, 0.2, 0))
    write_file(tmp_path / 'box.glb', pair)
    _, shape = get_only_submesh(sample_model(tmp_path, 'crate'))
    np.testing.assert_allclose(np.abs(shape.normals).max(1), 1, atol=1e-5)


def test_windows_obj_has_upright_texture(tmp_path):
    text = '# caf\xe9\n' + QUAD.format(mtl='ART.MTL').replace('v ', 'v\t')
    directory = tmp_path / 'pictures'
    write_file(
        directory / 'a.obj', text.replace('\n', '\r\n').encode('latin-1')
    )
    write_file(
        directory / 'art.mtl',
        '\ufeffnewmtl art\r\n\tmap_Kd ..\\Maps\\A.PNG\r\n',
    )
    image = np.zeros((8, 8, 3), np.uint8)
    image[:4, :, 0] = 255
    write_file(tmp_path / 'maps' / 'a.png', image)
    material, shape = get_only_submesh(sample_model(tmp_path, 'picture'))
    np.testing.assert_array_equal(material.texture, image)
    np.testing.assert_allclose(shape.uv[:, 1], 1 - shape.vertices[:, 1] / 0.6)


def test_missing_material_library_is_reported(tmp_path, caplog):
    write_file(tmp_path / 'picture.obj', QUAD.format(mtl='absent.mtl'))
    assert read_submeshes(tmp_path / 'picture.obj')[0].material is None
    Library(tmp_path).check_files()
    assert 'absent.mtl' in caplog.text


@pytest.mark.slow
def test_categorized_and_uncategorized_meshes_are_placed(tmp_path):
    write_file(tmp_path / 'Widgets' / 'a.stl', build_box((80, 60, 120)))
    write_file(tmp_path / 'robots' / 'a.glb', build_box((0.4, 1.2, 0.4)))
    write_file(tmp_path / 'paintings' / 'a.obj', build_box((0.7, 0.5, 0.02)))
    instances = {}
    for scene in build_scenes(Library(tmp_path), 4):
        for instance in scene.instances:
            instances.setdefault(instance.name, []).append(instance)
    assert {'Widgets', 'robots'} <= set(instances)
    for picture in instances['paintings']:
        assert [len(mesh.faces) for mesh in picture.meshes] == [12]
        assert CLASSES[picture.semantic] == 'picture'


@pytest.mark.slow
def test_scene_triangle_budget_limits_large_meshes(tmp_path, monkeypatch):
    monkeypatch.setattr(room, 'FULL_DETAIL_TRIANGLES', 20_000)
    write_file(
        tmp_path / 'blobs' / 'a.ply', trimesh.creation.icosphere(4, 0.06)
    )
    counts = [
        sum(instance.name == 'blobs' for instance in scene.instances)
        for scene in build_scenes(Library(tmp_path), 3)
    ]
    assert 1 <= max(counts) <= 4  # of 5,120 triangles each


def test_scene_does_not_depend_on_mesh_cache(tmp_path, monkeypatch):
    for index in range(3):
        write_file(
            tmp_path / f'{index}.obj', build_box((0.1, 0.1 + index / 9, 0.1))
        )
    library = Library(tmp_path)
    warm = build_scenes(library, 2)[1]
    monkeypatch.setattr(library_module, 'MESH_CACHE_BYTES', 1)
    cold = build_scene(np.random.default_rng(1), Library(tmp_path))
    assert len(warm.instances) == len(cold.instances)
    for cached, uncached in zip(warm.instances, cold.instances):
        assert (cached.meshes[0].vertices == uncached.meshes[0].vertices).all()


def test_all_unreadable_files_are_named(tmp_path):
    meshes, images = tmp_path / 'meshes', tmp_path / 'images'
    write_file(meshes / 'good.obj', build_box(TABLE_SIZE))
    write_file(meshes / 'empty.obj', '')
    write_file(
        meshes / 'cut.glb', build_box(TABLE_SIZE).export(file_type='glb')[:200]
    )
    write_file(meshes / 'text.stl', 'not a mesh')
    write_file(meshes / 'nan.obj', 'v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n')
    write_file(meshes / 'cloud.obj', 'v 0 0 0\nv 1 0 0\nv 0 1 0\n')
    write_file(images / 'broken.jpg', 'not an image')
    with pytest.raises(UserError) as error:
        Library(meshes, images).check_files()
    for name in ('empty', 'cut', 'text', 'nan', 'cloud', 'broken'):
        assert f'{name}.' in str(error.value)
    assert 'good.obj' not in str(error.value)


@pytest.mark.parametrize('suffix', ['stl', 'obj', 'glb'])
@pytest.mark.parametrize(
    'module, limit',
    [(archive, 'MAX_FILE_BYTES'), (submesh, 'MAX_FILE_TRIANGLES')],
)
def test_mesh_over_limit_is_rejected(
    tmp_path, monkeypatch, module, limit, suffix
):
    monkeypatch.setattr(module, limit, 10)
    write_file(tmp_path / f'big.{suffix}', build_box(TABLE_SIZE))
    with pytest.raises(UserError, match='big.*the limit is'):
        Library(tmp_path).check_files()


@pytest.mark.parametrize('option', ['assets', 'textures', 'layouts'])
def test_missing_or_empty_directory_is_rejected(tmp_path, option):
    with pytest.raises(UserError, match='holds no'):
        Library(**{option: tmp_path})
    with pytest.raises(UserError, match='absent'):
        Library(**{option: tmp_path / 'absent'})


def test_fingerprint_depends_on_files_and_not_on_location(tmp_path):
    write_file(tmp_path / 'a' / 'desk.obj', build_box(TABLE_SIZE))
    copy = shutil.copytree(tmp_path / 'a', tmp_path / 'b')
    fingerprints = {Library(tmp_path / 'a').fingerprint_listing()}
    write_file(copy / '.DS_Store', 'ignored')
    assert Library(str(copy)).fingerprint_listing() in fingerprints
    for name, content in [
        ('assets.json', '{"up": "y"}'),
        ('assets.json', '{"up": "z"}'),
        ('desk.obj', build_box(TABLE_SIZE).subdivide()),
        ('desk.mtl', 'newmtl a'),
    ]:
        write_file(copy / name, content)
        fingerprints.add(Library(copy).fingerprint_listing())
    assert len(fingerprints | {Library().fingerprint_listing()}) == 6


def test_texture_directory_selects_texture_type(tmp_path):
    write_file(
        tmp_path / 'Fabrics' / 'a.PNG', np.full((600, 300, 3), 10, np.uint8)
    )
    library, rng = Library(textures=tmp_path), np.random.default_rng(0)
    assert library.sample_texture(rng, 'weave').shape == (256, 128, 3)
    assert library.sample_texture(rng, 'wood') is None

    write_file(tmp_path / 'any.png', np.full((8, 8), 20, np.uint8))
    (scene,) = build_scenes(Library(textures=tmp_path), 1)
    materials = [m.material for i in scene.instances for m in i.meshes]
    means = {m.texture.mean() for m in materials if m.texture is not None}
    assert {10, 20} < means


def write_catalog(path, index):
    wedge = 'v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 3 4\nf 1 2 4\n'
    with zipfile.ZipFile(path, 'w') as file:
        file.writestr('PluginFurnitureCatalog.properties', index)
        file.writestr('set/wedge.obj', wedge)
    return path


def test_sweet_home_3d_catalog_sets_size_and_rotation(tmp_path):
    entry = (
        'name#{0}={1}\r\nmodel#{0}=/set/wedge.obj\r\nwidth#{0}=120\r\n'
        'height#{0} = 40\r\ndepth#{0}=60\r\n'
    )
    index = entry.format(1, 'Caf\\u00e9 table') + entry.format(2, 'Desk')
    index += 'modelRotation#1=1 0 0 0 0 1 0 -1 0\r\ndoorOrWindow#2=true\r\n'
    path = write_catalog(tmp_path / 'Set.SH3F', index)
    assert sample_model(path, 'desk') is None
    _, shape = get_only_submesh(sample_model(tmp_path, 'coffee_table'))
    corners = {
        tuple(v) for v in shape.vertices.astype(float).round(3).tolist()
    }
    expected = {(-0.6, 0, 0.3), (0.6, 0, 0.3), (-0.6, 0, -0.3)}
    assert corners == expected | {(-0.6, 0.4, 0.3)}


def test_invalid_sweet_home_3d_library_is_named(tmp_path):
    write_file(tmp_path / 'cut.sh3f', 'PK')
    with pytest.raises(UserError, match='cut.sh3f'):
        Library(tmp_path)
    with pytest.raises(UserError, match='lacks.*width'):
        Library(write_catalog(tmp_path / 'bare.sh3f', 'name#1=Bed'))


def create_layout_library(path, scale=1, floor='Floor.001'):
    """Write a room of 5 x 4 x 2.7 m with one window and one cupboard."""
    objects = {
        floor: build_box((5.4, 0.1, 4.4), (0, -0.05, 0)),
        'ceiling': build_box((5.4, 0.1, 4.4), (0, 2.75, 0)),
        'wall.1': build_box((0.2, 2.7, 4.4), (2.6, 1.35, 0)),
        'wall.2': build_box((0.2, 2.7, 4.4), (-2.6, 1.35, 0)),
        'wall.3': build_box((5, 2.7, 0.2), (0, 1.35, -2.1)),
        'wall.4': build_box((5, 1, 0.2), (0, 0.5, 2.1)),
        'pane': build_box((5, 1.7, 0.02), (0, 1.85, 2.1)),
        'cupboard': build_box((1, 2, 1), (2, 1, -1.5)),
    }
    scene = trimesh.Scene(objects)
    scene.apply_translation((7, 1, 0)).apply_scale(scale)
    write_file(path, scene.export(file_type='obj'))
    return Library(layouts=path.parent)


def assert_closed_and_furnished(scene):
    meshes = [mesh for i in scene.instances for mesh in i.meshes]
    x, z = shapely.Polygon(scene.outline).centroid.coords[0]
    origins = np.linspace((x, 0.2, z), (x, 2.5, z), 20)
    for direction in np.random.default_rng(0).normal(size=(8, 3)):
        assert np.isfinite(
            compute_ray_distances(meshes, origins, direction)
        ).all()
    assert len({instance.name for instance in scene.instances}) > 15


@pytest.mark.parametrize('scale', [1, 100])
def test_layout_is_measured_lit_and_furnished(tmp_path, scale):
    (scene,) = build_scenes(
        create_layout_library(tmp_path / 'Bedroom3_layout.obj', scale), 1
    )
    assert scene.room_type == 'bedroom'
    assert scene.height == pytest.approx(2.7)
    assert shapely.Polygon(scene.outline).area == pytest.approx(19, abs=0.4)
    windows = [light for light in scene.lights if light.edge_v[1]]
    (facing,) = [np.cross(w.edge_u, w.edge_v) for w in windows]
    assert facing == pytest.approx((0, 0, -5 * 1.7), abs=0.5)
    assert_closed_and_furnished(scene)


def test_layout_without_floor_is_named(tmp_path):
    with pytest.raises(UserError, match="a.obj.*named 'floor'"):
        create_layout_library(tmp_path / 'a.obj', floor='slab').check_files()


@pytest.mark.skipif(
    not LAYOUTS.is_dir(),
    reason="needs SceneNet's layouts",
)
def test_scenenet_layouts_load():
    built = build_scenes(Library(layouts=LAYOUTS), 2)
    assert {scene.room_type for scene in built} == {'bedroom', 'office'}
    for scene in built:
        assert_closed_and_furnished(scene)


@pytest.mark.parametrize(
    'path, expected',
    [
        ('spray_bottle/cube.obj', 'spray_bottle'),
        ('Chairs/oak.glb', 'Chairs'),
        ('M8 bolt-2/chair.stl', 'M8 bolt-2'),
        ('椅子/a.obj', '椅子'),
        ('Zahnra\u0308der/a.obj', 'Zahnr\xe4der'),
        ('gears/a1/model.obj', 'gears'),
        ('furniture/night_stands/a1/model.obj', 'night_stands'),
        ('Living Room/gadgets/remote.ply', 'gadgets'),
        ('kitchen_scale/a.ply', 'kitchen_scale'),
        ('obj_000001.ply', 'obj_000001'),
    ],
)
def test_class_name_is_directory_name(path, expected):
    assert get_class_name(PurePosixPath(path)) == expected


def test_instance_has_class_name_vertex_colors_and_cutout(tmp_path):
    gltf = GltfBuilder()
    gltf.set_attribute('COLOR_0', [(1, 0, 0, 1), (0, 1, 0, 0), (0, 0, 1, 1)])
    # The first triangle is degenerate, and is removed with its attributes.
    gltf.primitive['indices'] = gltf.add_accessor([1, 1, 2, 0, 1, 2], 'uint8')
    gltf.set_material(alphaMode='MASK')
    gltf.write_file(tmp_path / 'Garden chairs/a.glb')
    model = sample_model(tmp_path, 'chair')
    instance = model.create_instance(np.eye(3), np.zeros(3))
    assert (model.name, instance.name) == ('chair', 'Garden chairs')
    assert CLASSES[instance.semantic] == 'chair'
    (mesh,) = instance.meshes
    expected = [[(-0.5, 0, 0), (0.5, 0, 0), (-0.5, 1, 0)]]
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], expected)
    np.testing.assert_array_equal(mesh.colors, [np.eye(3)])
    np.testing.assert_array_equal(mesh.cutout.vertex_alpha, [(1, 0, 1)])


def test_skipped_files_and_broken_links_are_named(tmp_path, capsys):
    write_file(tmp_path / 'brackets/a.STEP', '')
    write_file(tmp_path / 'brackets/b.fbx', '')
    (tmp_path / 'gears').symlink_to(tmp_path / 'unmounted')
    with pytest.raises(UserError, match='2 x unsupported.*brackets/a.STEP'):
        Library(tmp_path)
    write_obj(tmp_path / 'plates', 'Kd 1 0 0')
    Library(tmp_path).check_files()
    output = capsys.readouterr().err
    assert 'brackets/a.STEP, brackets/b.fbx' in output
    assert 'does not exist: gears' in output
    (tmp_path / 'plates/b.obj').symlink_to(tmp_path / 'moved.obj')
    with pytest.raises(UserError, match='b.obj links to .*moved.obj'):
        Library(tmp_path).check_files()


def test_sweet_home_3d_texture_replaces_kd_and_has_alpha(tmp_path, capsys):
    entry = 'name#{0}={1}\nmodel#{0}=/{2}\n' + ''.join(
        f'{key}#{{0}}=70\n' for key in ('width', 'height', 'depth')
    )
    write_file(
        tmp_path / 'files/PluginFurnitureCatalog.properties',
        entry.format(1, 'Poster', 'mesh.obj')
        + entry.format(2, 'Bin', 'a.dae'),
    )
    write_obj(tmp_path / 'files', 'Kd 0.5 0 0\nmap_Kd a.png')
    write_file(tmp_path / 'files/a.png', np.uint8([[[255] * 4, [0] * 4]]))
    path = Path(shutil.make_archive(tmp_path / 'a', 'zip', tmp_path / 'files'))
    path = path.rename(tmp_path / 'a.sh3f')
    (source,) = sample_model(path, 'picture').sources
    assert source.material.color == pytest.approx([0.9] * 3)
    assert source.cutout.texture.tolist() == [[255, 0]]
    Library(path).check_files()
    assert 'unsupported mesh format: Bin' in capsys.readouterr().err
