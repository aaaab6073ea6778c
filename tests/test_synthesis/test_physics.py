import numpy as np
import pytest

from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_ellipsoid,
    make_quad,
)
from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.physics import RigidBody, StaticSupport, simulate_drop

CUBE = make_box(0.2, 0.2, 0.2).vertices
IDENTITY = np.eye(3)
TABLE = StaticSupport(
    1, 0.4, build_rotation_matrix(1, np.pi / 2), np.array([0, 0.7, 0])
)


def create_body(points, x, y, z, rotation=IDENTITY):
    return RigidBody(points, rotation, np.array([x, y, z], float))


def get_height_range(body):
    return body.get_world_points()[:, 1].min(), body.get_world_points()[
        :, 1
    ].max()


def test_tilted_cube_lands_flat_on_support():
    (cube,) = simulate_drop(
        [create_body(CUBE, 0, 0.8, 0.3, build_rotation_matrix(0, 0.4))],
        [TABLE],
    )
    assert get_height_range(cube) == pytest.approx((0.7, 0.9), abs=0.002)


def test_cube_beside_support_falls_to_floor():
    (cube,) = simulate_drop([create_body(CUBE, 0.35, 0.71, 0)], [TABLE])
    assert get_height_range(cube) == pytest.approx((0, 0.2), abs=0.002)


def test_cube_rests_on_another_cube():
    _, upper = simulate_drop(
        [create_body(CUBE, 0, 0.01, 0), create_body(CUBE, 0.02, 0.3, 0)], []
    )
    assert get_height_range(upper) == pytest.approx((0.2, 0.4), abs=0.003)


def test_flat_and_round_meshes_come_to_rest():
    flat_points = make_quad(0.3, 0.2).rotate_y_to_z().vertices
    round_points = make_ellipsoid(0.04, 0.06, 0.04).translate(y=0.06).vertices
    bodies = [
        create_body(flat_points, 0, 0.02, 0),
        create_body(round_points, 1, 0.05, 0, build_rotation_matrix(2, 1)),
    ]
    for body in simulate_drop(bodies, []):
        assert get_height_range(body)[0] == pytest.approx(0, abs=0.004)


def test_body_still_moving_at_timeout_is_none():
    falling, resting = simulate_drop(
        [create_body(CUBE, 0, 50, 0), create_body(CUBE, 1, 0.01, 0)], []
    )
    assert falling is None
    assert resting is not None
