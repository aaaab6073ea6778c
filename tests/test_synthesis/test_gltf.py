"""The glTF reader against values that follow from the specification."""

import math

import numpy as np
import pytest
import trimesh

from mmsynssl.utils import UserError
from tests.helpers.meshes import (
    BLUE,
    GREEN,
    QUADRANTS,
    RED,
    TRIANGLE,
    WHITE,
    GltfBuilder,
    assert_color,
    build_box,
    encode_image,
    is_opaque,
    read_submeshes,
    read_warnings,
    to_data_uri,
    write_file,
)

CLAMP, MIRROR, NEAREST = 33071, 33648, 9728
TEXTURE = dict(baseColorTexture=dict(index=0))


@pytest.fixture
def gltf():
    builder = GltfBuilder()
    builder.set_attribute('TEXCOORD_0', (0.25, 0.25))
    builder.set_attribute('TEXCOORD_1', (0.25, 0.75))
    return builder


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'mesh.gltf'


def build_transform(**fields):
    return dict(extensions=dict(KHR_texture_transform=fields))


@pytest.mark.parametrize('suffix', ['.gltf', '.glb'])
@pytest.mark.parametrize(
    'info, expected',
    [
        ({}, RED),
        (dict(texCoord=1), BLUE),
        (build_transform(texCoord=1), BLUE),
        (build_transform(offset=[0.5, 0]), GREEN),
        (build_transform(scale=[3, 3]), WHITE),
        (build_transform(scale=[1, -1], offset=[0, 1]), BLUE),
        # This example of the extension selects the lower left quadrant.
        (
            build_transform(
                offset=[0, 1], rotation=math.pi / 2, scale=[0.5, 0.5]
            ),
            BLUE,
        ),
        # The scale precedes the rotation: (0.75, 0.25) becomes (0.25, -0.75).
        (build_transform(rotation=math.pi / 2, scale=[3, 1]), RED),
    ],
)
def test_texture_coordinates(gltf, path, suffix, info, expected):
    gltf.set_material(
        QUADRANTS, pbr=dict(baseColorTexture=info | {'index': 0})
    )
    assert_color(gltf.write_file(path.with_suffix(suffix)), expected)


@pytest.mark.parametrize(
    'sampler, uv, expected',
    [
        ({}, (1.25, -0.25), BLUE),
        (dict(wrapS=CLAMP), (1.25, -0.25), WHITE),
        (dict(wrapT=CLAMP), (1.25, -0.25), RED),
        (dict(wrapS=MIRROR), (1.25, 1.25), GREEN),
        (dict(wrapS=MIRROR, wrapT=MIRROR), (1.75, -0.75), BLUE),
        (dict(wrapS=MIRROR, wrapT=CLAMP), (2.25, 5.25), BLUE),
    ],
)
def test_wrap_modes(gltf, path, sampler, uv, expected):
    gltf.set_attribute('TEXCOORD_0', uv)
    gltf.set_material(QUADRANTS, sampler, TEXTURE)
    assert_color(gltf.write_file(path), expected)


def test_nearest_filter_keeps_palette_colors_apart(gltf, path):
    gltf.set_material(QUADRANTS, dict(magFilter=NEAREST), TEXTURE)
    (submesh,) = read_submeshes(gltf.write_file(path))
    expected = QUADRANTS.repeat(128, 0).repeat(128, 1)
    np.testing.assert_array_equal(submesh.material.texture, expected)


def test_large_texture_is_averaged_in_linear_light(gltf, path):
    image = np.zeros((512, 512, 3), np.uint8)
    image[::2] = 255
    gltf.set_material(image, pbr=TEXTURE)
    assert_color(gltf.write_file(path), [0.503] * 3)


@pytest.mark.parametrize(
    'dtype, white', [('float32', 1), ('uint8', 255), ('uint16', 65535)]
)
def test_factor_texture_and_vertex_color_multiply(gltf, path, dtype, white):
    color = np.array([1, 0.2, 0.6, 1]) * white
    gltf.set_attribute('COLOR_0', color, dtype, normalized=white > 1)
    assert_color(gltf.write_file(path), (1, 0.2, 0.6))
    pbr = TEXTURE | dict(baseColorFactor=[0.5, 1, 0.25, 1])
    gltf.set_material(np.full((2, 2, 3), 188, np.uint8), pbr=pbr)
    assert_color(gltf.write_file(path), np.multiply((0.5, 0.2, 0.15), 0.503))


def test_specular_glossiness_overrides_its_fallback(gltf, path):
    extension = dict(
        diffuseFactor=[1, 1, 0.5, 1], diffuseTexture=dict(index=0, texCoord=1)
    )
    extensions = dict(KHR_materials_pbrSpecularGlossiness=extension)
    gltf.set_material(QUADRANTS, pbr=TEXTURE, extensions=extensions)
    gltf.root['extensionsRequired'] = list(extensions)
    assert_color(gltf.write_file(path), (0, 0, 0.5))


def test_unlit_material_has_its_base_color_and_no_coat(gltf, path):
    pbr = dict(baseColorFactor=[0.1, 0.2, 0.3, 1], roughnessFactor=0)
    gltf.set_material(pbr=pbr, extensions=dict(KHR_materials_unlit={}))
    assert_color(gltf.write_file(path), (0.1, 0.2, 0.3))
    assert read_submeshes(path)[0].material.specular == 0


def test_primitive_without_color_has_no_material(gltf, path):
    assert read_submeshes(gltf.write_file(path))[0].material is None


@pytest.mark.parametrize(
    'fields, texel, factor, vertex, expected',
    [
        ({}, 0, 0, 0, True),
        (dict(alphaMode='MASK'), 128, 1, 1, True),
        (dict(alphaMode='MASK'), 127, 1, 1, False),
        (dict(alphaMode='MASK'), 255, 0.5, 1, True),
        (dict(alphaMode='MASK'), 204, 0.8, 0.75, False),
        (dict(alphaMode='MASK', alphaCutoff=0.2), 60, 1, 1, True),
        (dict(alphaMode='MASK', alphaCutoff=0.9), 220, 1, 1, False),
        (dict(alphaMode='BLEND', alphaCutoff=0), 100, 1, 1, False),
        (dict(alphaMode='BLEND'), 255, 0.2, 1, True),
        (dict(alphaMode='BLEND'), 255, 0, 1, False),
    ],
)
def test_alpha_modes(gltf, path, fields, texel, factor, vertex, expected):
    image = np.full((2, 2, 4), 255, np.uint8)
    image[0, 0, 3] = texel
    gltf.set_attribute('COLOR_0', (1, 1, 1, vertex))
    pbr = TEXTURE | dict(baseColorFactor=[1, 1, 1, factor])
    gltf.set_material(image, pbr=pbr, **fields)
    (submesh,) = read_submeshes(gltf.write_file(path))
    assert is_opaque(submesh) == expected
    assert_color(path, WHITE)


def test_transparent_primitive_is_dropped_or_reported(gltf, path):
    gltf.set_material(pbr=dict(baseColorFactor=[1, 1, 1, 0]), alphaMode='MASK')
    assert 'transparent' in read_warnings(gltf.write_file(path))
    opaque = dict(attributes=gltf.primitive['attributes'])
    gltf.root['meshes'][0]['primitives'].append(opaque)
    (submesh,) = read_submeshes(gltf.write_file(path))
    assert submesh.cutout is None


@pytest.mark.parametrize(
    'uri, name',
    [
        ('red%20wood', 'red wood'),
        ('red wood', 'red wood'),
        ('maps/%E6%A4%85%23', 'maps/椅#'),
        ('caf%C3%A9', 'cafe\u0301'),
        ('a+b', 'A+B'),
        ('50%25', '50%'),
        ('50%25', '50%25'),
    ],
)
def test_uris_are_decoded(gltf, path, uri, name):
    gltf.set_material(QUADRANTS, pbr=TEXTURE)
    gltf.root['images'] = [dict(uri=f'{uri}.png')]
    write_file(path.parent / f'{name}.png', QUADRANTS)
    write_file(path.parent / f'{name}.data', gltf.buffer)
    assert_color(gltf.write_file(path, f'{uri}.data'), RED)


def test_webp_texture_in_data_uri(gltf, path):
    gltf.set_material(QUADRANTS, pbr=TEXTURE)
    gltf.root.update(
        images=[dict(uri=to_data_uri(encode_image(QUADRANTS, 'WEBP')))],
        textures=[dict(extensions=dict(EXT_texture_webp=dict(source=0)))],
        extensionsRequired=['EXT_texture_webp'],
    )
    assert_color(gltf.write_file(path), RED)


def test_missing_image_is_reported_and_missing_buffer_rejected(gltf, path):
    gltf.set_material(QUADRANTS, pbr=TEXTURE)
    gltf.root['images'] = [dict(uri='old%20map.png')]
    assert 'old map.png' in read_warnings(gltf.write_file(path))
    with pytest.raises(UserError, match='absent.bin is missing'):
        read_submeshes(gltf.write_file(path, 'absent.bin'))


@pytest.mark.parametrize(
    'name',
    [
        'KHR_draco_mesh_compression',
        'EXT_meshopt_compression',
        'KHR_texture_basisu',
    ],
)
def test_unsupported_extension_is_named_only_if_required(gltf, path, name):
    gltf.root['extensionsUsed'] = [name]
    assert len(read_submeshes(gltf.write_file(path))) == 1
    gltf.root['extensionsRequired'] = [name]
    with pytest.raises(UserError, match=f'mesh.gltf.*{name}'):
        read_submeshes(gltf.write_file(path))


def test_interleaved_normalized_accessor(gltf, path):
    rows = np.column_stack([np.full(3, 7), -128 * TRIANGLE])
    gltf.set_attribute(
        'POSITION', rows, 'int8', type='VEC3', byteOffset=1, normalized=True
    )
    gltf.root['bufferViews'][-1]['byteStride'] = 4
    (submesh,) = read_submeshes(gltf.write_file(path))
    np.testing.assert_array_equal(submesh.triangles, [-TRIANGLE])


@pytest.mark.parametrize('has_base', [False, True])
def test_sparse_accessor(gltf, path, has_base):
    sparse = dict(
        count=1,
        indices=dict(
            bufferView=gltf.add_buffer_view(b'\2'), componentType=5121
        ),
        values=dict(
            bufferView=gltf.add_buffer_view(np.float32(BLUE).tobytes())
        ),
    )
    gltf.set_attribute('COLOR_0', RED, sparse=sparse)
    if not has_base:
        del gltf.root['accessors'][-1]['bufferView']
    (submesh,) = read_submeshes(gltf.write_file(path))
    base = np.multiply(RED, has_base)
    np.testing.assert_array_equal(submesh.colors, [[base, base, BLUE]])


@pytest.mark.parametrize(
    'mode, faces', [(5, [[0, 1, 2], [1, 2, 3]]), (6, [[0, 1, 2], [0, 2, 3]])]
)
def test_strips_and_fans(gltf, path, mode, faces):
    points = np.vstack([TRIANGLE, (1, 1, 1)])
    gltf.set_attribute('POSITION', points)
    gltf.primitive['mode'] = mode
    (submesh,) = read_submeshes(gltf.write_file(path))
    np.testing.assert_array_equal(submesh.triangles, points[faces])


def test_default_morph_weights_apply(gltf, path):
    gltf.primitive['targets'] = [dict(POSITION=gltf.add_accessor(TRIANGLE))]
    gltf.root['meshes'][0]['weights'] = [0.5]
    (submesh,) = read_submeshes(gltf.write_file(path))
    np.testing.assert_array_equal(submesh.triangles, [1.5 * TRIANGLE])


def test_default_scene_instances_and_mirrored_nodes(gltf, path):
    offsets = dict(TRANSLATION=gltf.add_accessor([(0, 0, 1), (0, 0, 2)]))
    instancing = dict(EXT_mesh_gpu_instancing=dict(attributes=offsets))
    quarter_turn = [0, 0, math.sqrt(0.5), math.sqrt(0.5)]
    gltf.root.update(
        scene=1,
        scenes=[dict(nodes=[0]), dict(nodes=[1, 3])],
        nodes=[
            dict(mesh=0),
            dict(children=[2], translation=[5, 0, 0], rotation=quarter_turn),
            dict(mesh=0, scale=[-2, 1, 1]),
            dict(mesh=0, extensions=instancing),
        ],
    )
    actual = [x.triangles[0] for x in read_submeshes(gltf.write_file(path))]
    mirrored = [(5, 0, 0), (5, -2, 0), (4, 0, 0)]
    expected = [mirrored, TRIANGLE + (0, 0, 1), TRIANGLE + (0, 0, 2)]
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_random_transforms_match_trimesh(tmp_path):
    rng, scene = np.random.default_rng(0), trimesh.Scene()
    for index in range(5):
        matrix = np.vstack([rng.normal(size=(3, 4)), (0, 0, 0, 1)])
        scene.add_geometry(
            build_box(rng.uniform(1, 2, 3)),
            node_name=str(index),
            parent_node_name=str(index - 1) if index else None,
            transform=matrix,
        )
    write_file(tmp_path / 'scene.glb', scene.export(file_type='glb'))
    submeshes = read_submeshes(tmp_path / 'scene.glb')
    actual = np.concatenate([x.triangles for x in submeshes]).reshape(-1, 3)
    expected = scene.triangles.reshape(-1, 3)
    np.testing.assert_allclose(
        np.sort(actual, 0), np.sort(expected, 0), atol=1e-4
    )
