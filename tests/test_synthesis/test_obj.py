"""The OBJ, MTL and PLY readers against values derived from their formats."""

import numpy as np
import pytest

from mmsynssl.utils import UserError
from tests.helpers.meshes import (
    BLUE,
    GREEN,
    QUADRANTS,
    RED,
    TRIANGLE,
    WHITE,
    assert_color,
    evaluate_color,
    is_opaque,
    read_submeshes,
    read_warnings,
    write_file,
    write_obj,
)

HALF_LINEAR = 0.214  # sRGB 0.5


@pytest.mark.parametrize(
    'statements, expected',
    [
        ('Kd 1 0.5 0 # orange 2', (1, HALF_LINEAR, 0)),
        ('Kd 0.5', [HALF_LINEAR] * 3),
        ('\tKD 1,0 0,5 0,0', (1, HALF_LINEAR, 0)),
        ('map_Kd a.png', RED),
        ('Kd 0.5 1 1\nmap_Kd a.png', (HALF_LINEAR, 0, 0)),
        ('Kd 0 0 0\nmap_Kd a.png', RED),
        ('Kd 0 1 0\nmap_Kd absent.png', GREEN),
        ('map_Kd -o 0.5 a.png', GREEN),
        ('map_Kd -o 0 -0.5 0 a.png', BLUE),
        ('map_Kd -s 3 a.png', GREEN),
        ('map_Kd -o 0.1 0 -s 3 0.5 1 a.png', WHITE),
        ('map_Kd -o 1 0 -clamp on a.png', GREEN),
        ('map_Kd -o 1 0 -clamp off a.png', RED),
        ('map_Kd -mm 0.2 0.8 a.png', (1, 0.033, 0.033)),
        ('map_Kd -blendu on -bm 1e0 -t 0 0 0 -imfchan r a.png', RED),
    ],
)
def test_diffuse_color(tmp_path, statements, expected):
    write_file(tmp_path / 'a.png', QUADRANTS)
    assert_color(write_obj(tmp_path, statements), expected)


@pytest.mark.parametrize(
    'reference, name',
    [
        ('red  wood 2.png', 'red  wood 2.png'),
        ('-s 1 1 1 2 red.png', '2 red.png'),
        ('-s 1 1 01.png', '01.png'),
        ('"red wood.png"', 'red wood.png'),
        ('wood #2.png', 'wood #2.png'),
        ('a.png # diffuse', 'a.png'),
        ('Maps\\A.PNG', 'maps/a.png'),
        ('C:\\Users\\me\\maps\\a.png', 'maps/a.png'),
        ('/home/me/a.png', 'a.png'),
    ],
)
def test_texture_file_names(tmp_path, reference, name):
    write_file(tmp_path / name, QUADRANTS)
    assert_color(write_obj(tmp_path, f'map_Kd {reference}'), RED)


def test_exact_letter_case_takes_precedence(tmp_path):
    write_file(tmp_path / 'A.png', QUADRANTS[::-1])
    write_file(tmp_path / 'a.png', QUADRANTS)
    assert_color(write_obj(tmp_path, 'map_Kd a.png'), RED)


def test_windows_1252_file_name(tmp_path):
    path = write_obj(tmp_path, '')
    text = 'newmtl a\r\nmap_Kd gr\xfcn.png\r\n'
    write_file(tmp_path / 'mesh.mtl', text.encode('cp1252'))
    write_file(tmp_path / 'gr\xfcn.png', QUADRANTS)
    assert_color(path, RED)


@pytest.mark.parametrize(
    'header',
    [
        'mtllib other.mtl my maps/first.mtl mesh.mtl',
        '# mtllib x\nmtllib other.mtl\nmtllib my maps\\FIRST.mtl\n'
        'mtllib mesh.mtl',
    ],
)
def test_first_library_with_the_material_is_used(tmp_path, header):
    write_file(tmp_path / 'other.mtl', 'newmtl b\nKd 0 1 0')
    write_file(tmp_path / 'my maps/first.mtl', 'newmtl a\nmap_Kd a.png')
    write_file(tmp_path / 'my maps/a.png', QUADRANTS)
    assert_color(write_obj(tmp_path, 'Kd 0 0 1', header=header), RED)


@pytest.mark.parametrize(
    'statements, expected',
    [
        ('d 0.3', True),
        ('d 0', False),
        ('d -halo 0', False),
        ('Tr 0', True),
        ('Tr 1', False),
        ('d 1\nTr 1', True),
        ('map_Kd rgba.png', True),
        ('map_d rgba.png', False),
        ('map_d -imfchan l rgba.png', True),
        ('map_d gray.png', False),
        ('map_d -o 0.5 gray.png', True),
        ('map_Kd -o 0.5 a.png\nmap_d gray.png', False),
        ('map_d -imfchan r a.png', True),
        ('map_d -imfchan g a.png', False),
    ],
)
def test_opacity(tmp_path, statements, expected):
    alpha = np.array([[0, 255], [255, 255]], np.uint8)
    rgba = np.dstack([np.full((2, 2, 3), 255, np.uint8), alpha])
    for name, image in dict(a=QUADRANTS, gray=alpha, rgba=rgba).items():
        write_file(tmp_path / f'{name}.png', image)
    (submesh,) = read_submeshes(write_obj(tmp_path, statements))
    assert is_opaque(submesh) == expected


@pytest.mark.parametrize(
    'statements, expected',
    [
        ('map_Kd absent.png', 'absent.png is missing'),
        ('map_Kd mesh.obj', 'format is not known'),
        ('Kd spectral a.rfl', 'Kd spectral'),
    ],
)
def test_unusable_material_statement_is_reported(
    tmp_path, statements, expected
):
    assert expected in read_warnings(write_obj(tmp_path, statements))


def test_file_outside_the_directory_is_not_read(tmp_path):
    write_file(tmp_path / 'a.png', QUADRANTS)
    path = write_obj(tmp_path / 'assets', 'map_Kd ../a.png')
    assert 'a.png is missing' in read_warnings(path)


@pytest.mark.parametrize('color', ['1 0.5 0', '255 127.5 0'])
def test_vertex_colors_multiply_the_material(tmp_path, color):
    lines = [f'v {x} {y} {z} {color}' for x, y, z in TRIANGLE]
    lines += ['f 1 2 3', 'mtllib a.mtl', 'usemtl Material #1', 'f 1 2 3']
    write_file(tmp_path / 'a.obj', '\n'.join(lines))
    write_file(tmp_path / 'a.mtl', 'newmtl Material #1\nKd 0.5 1 1')
    actual = list(map(evaluate_color, read_submeshes(tmp_path / 'a.obj')))
    expected = [(1, HALF_LINEAR, 0), (HALF_LINEAR, HALF_LINEAR, 0)]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_relative_indices_polygons_and_continuation_lines(tmp_path):
    text = (
        'v 0 0 0\rv 1 0 0 1\rv 0 1 0\rf -3//1 -2//1 -1//1 # first\r'
        'v 1 1 1\rf -1 \\\r1/ 2 -2\rl 1 2\r'
    )
    write_file(tmp_path / 'a.obj', text)
    (submesh,) = read_submeshes(tmp_path / 'a.obj')
    points = np.vstack([TRIANGLE, (1, 1, 1)])
    expected = points[[[0, 1, 2], [3, 0, 1], [3, 1, 2]]]
    np.testing.assert_array_equal(submesh.triangles, expected)


@pytest.mark.parametrize('index', [0, 4, -4])
def test_index_out_of_range_is_rejected(tmp_path, index):
    text = f'v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 {index}'
    write_file(tmp_path / 'a.obj', text)
    with pytest.raises(UserError, match='a.obj.*out of range'):
        read_submeshes(tmp_path / 'a.obj')


COLOR = ['uchar red', 'uchar green', 'uchar blue']
UV = ['float s', 'float t']


@pytest.mark.parametrize(
    'comment, properties, values, face_values, expected',
    [
        ('', COLOR, '255 188 0', '', (1, 0.503, 0)),
        ('', [], '', '0 188 255', (0, 0.503, 1)),
        ('', COLOR + UV, '0 0 255 0.25 0.75', '', BLUE),
        ('TextureFile My Map.PNG', UV, '0.75 0.75', '', GREEN),
    ],
)
def test_ply_colors(
    tmp_path, comment, properties, values, face_values, expected
):
    lines = ['ply', 'format ascii 1.0', f'comment {comment}']
    lines += ['element vertex 3', *(f'property float {x}' for x in 'xyz')]
    lines += [f'property {x}' for x in properties]
    lines += ['element face 1', 'property list uchar int vertex_indices']
    lines += [f'property {x}' for x in COLOR if face_values]
    lines += ['end_header', *(f'{x} {y} {z} {values}' for x, y, z in TRIANGLE)]
    lines += [f'3 0 1 2 {face_values}', '']
    write_file(tmp_path / 'a.ply', '\r\n'.join(lines))
    write_file(tmp_path / 'my map.png', QUADRANTS)
    assert_color(tmp_path / 'a.ply', expected)
