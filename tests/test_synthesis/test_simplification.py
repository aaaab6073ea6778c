"""Simplified meshes keep their shape, colors and texture mapping."""

import numpy as np
import pytest
import trimesh

from mmsynssl.synthesis.importers.simplification import simplify_mesh
from mmsynssl.synthesis.importers.submesh import Submesh
from mmsynssl.synthesis.scene import Cutout
from tests.helpers.meshes import sample_model, write_file


@pytest.mark.parametrize('radius', [0.002, 500])
def test_attributes_remain_functions_of_position(radius):
    unit = np.array(trimesh.creation.icosphere(4).triangles)
    # The two halves are separate charts of the texture.
    is_right = unit.mean(1)[:, :1, None] > 0
    uv, colors = unit[..., 1:] + 10 * is_right, (unit + 1) / 2
    cutout = Cutout(np.zeros((1, 1), np.uint8), uv, colors[..., 0], 0.5)
    submesh = Submesh('', radius * unit, None, uv, colors, cutout)
    (result,) = simplify_mesh([submesh], 1000)
    points = result.triangles / radius
    assert 900 <= len(points) <= 1000
    np.testing.assert_allclose(np.linalg.norm(points, axis=2), 1, atol=0.01)
    np.testing.assert_allclose(result.colors, (points + 1) / 2, atol=0.04)
    offsets = result.uv - points[..., 1:]
    charts = 10 * (offsets[:, :1, :1] > 5)
    assert abs(offsets - charts).max() < 0.04
    np.testing.assert_array_equal(result.cutout.uv, result.uv)
    np.testing.assert_allclose(
        result.cutout.vertex_alpha, result.colors[..., 0]
    )


def test_small_meshes_and_submeshes_are_unchanged():
    box = Submesh('box', np.array(trimesh.creation.box().triangles))
    ball = Submesh('ball', np.array(trimesh.creation.icosphere(3).triangles))
    assert simplify_mesh([box, ball], 1292) == [box, ball]
    kept, simplified = simplify_mesh([box, ball], 200)
    assert kept is box and len(simplified.triangles) <= 200


@pytest.mark.slow
def test_asset_past_the_triangle_limit_is_placed(tmp_path):
    mesh = trimesh.creation.uv_sphere(0.09, count=(160, 330))
    assert len(mesh.faces) > 200_000
    write_file(tmp_path / 'ball.ply', mesh)
    model = sample_model(tmp_path, 'ball')
    assert 190_000 < model.count_triangles() <= 200_000
    np.testing.assert_allclose(model.size, 0.18, rtol=0.01)
