import numpy as np
import pytest

from mmsynssl import geometry
from tests.helpers.analytic_views import build_analytic_view


def test_normals_from_depth_are_sharp_at_edges():
    view = build_analytic_view()
    normal = geometry.compute_normals(view.depth, view.intrinsics)
    valid = normal.any(2)
    error = geometry.compute_angular_error(normal, view.normal)
    assert valid.mean() > 0.99
    assert (error[valid] < 3).mean() > 0.98
    edges = geometry.compute_contours(view.instance)
    assert np.median(error[edges & valid]) < 0.5


def test_invalid_depth_does_not_affect_neighboring_normals():
    depth = np.full((20, 20), 2, np.float32)
    depth[8:12, 8:12] = 0
    normal = geometry.compute_normals(
        depth, geometry.compute_intrinsics((20, 20), 60)
    )
    assert not normal[depth == 0].any()
    assert normal[depth > 0] == pytest.approx(np.tile([0, 0, -1], (384, 1)))


def test_contours_do_not_depend_on_id_values():
    for other_id in 2, 60000:
        ids = np.array([[1, 1, 1, other_id], [1, 1, 1, 1], [1, 1, 1, 1]])
        assert geometry.compute_contours(ids).astype(int).tolist() == [
            [0, 0, 1, 1],
            [0, 0, 0, 1],
            [0, 0, 0, 0],
        ]
