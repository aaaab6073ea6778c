"""Point clouds of a known plane, read back by trimesh."""

import io

import numpy as np
import pytest
import trimesh

from mmsynssl.geometry import compute_intrinsics
from mmsynssl.geometry.point_clouds import build_point_cloud, encode_ply


@pytest.mark.parametrize('step', [1, 3])
def test_points_of_a_wall_span_the_field_of_view(step):
    """At 90 degrees, a wall 2 m away is 4 m wide: 1/3 m for each pixel."""
    depth = np.full((6, 12), 2.0)
    depth[0, 0], depth[0, 3] = 0, np.nan
    colors = np.arange(216, dtype=np.uint8).reshape(6, 12, 3)
    normals = np.broadcast_to([0, 0, -1.0], (6, 12, 3))
    points = build_point_cloud(
        depth, compute_intrinsics((12, 6), 90), colors, normals, 72 // step**2
    )
    cloud = trimesh.load(io.BytesIO(encode_ply(points)), 'ply')
    y, x = np.nonzero(depth[::step, ::step] > 0) * np.array(step)
    expected = [(x + 0.5) / 3 - 2, (y + 0.5) / 3 - 1, depth[y, x]]
    np.testing.assert_allclose(cloud.vertices.T, expected, atol=1e-6)
    np.testing.assert_array_equal(cloud.colors[:, :3], colors[y, x])
    assert (points['nz'] == -1).all()
