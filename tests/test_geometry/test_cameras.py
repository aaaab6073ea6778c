import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl import geometry
from tests.helpers import scenes


def test_intrinsics_and_ray_length_match_scenenet_values():
    intrinsics = geometry.compute_intrinsics((320, 240), 60, 45)
    assert np.diag(intrinsics)[:2] == pytest.approx(
        [277.128, 289.706], abs=1e-3
    )
    z = geometry.ray_length_to_z(np.ones((240, 320)), intrinsics)
    assert 1 / z[0, 0] == pytest.approx(1.2253, abs=1e-4)


def test_look_at_along_negative_z():
    pose = geometry.look_at([1, 2, 3], [1, 2, 0])
    assert pose[:3] == pytest.approx(
        np.array([[1, 0, 0, 1], [0, -1, 0, 2], [0, 0, -1, 3]])
    )


@given(st.integers(0, 99), st.floats(-30, 30), st.floats(-20, 20))
def test_rotate_camera_changes_only_yaw_and_pitch(scene, yaw, pitch):
    pose = scenes.compute_pose(*scenes.sample_camera(scene, 0))
    rotated = geometry.rotate_camera(pose, yaw, pitch)

    def get_yaw_and_pitch(p):
        x, y, z = p[:3, 2]
        return np.degrees([np.arctan2(-x, -z), np.arcsin(y)])

    assert get_yaw_and_pitch(rotated) - get_yaw_and_pitch(
        pose
    ) == pytest.approx([yaw, pitch], abs=1e-6)
    assert rotated[1, 0] == pytest.approx(0, abs=1e-12)  # No roll.
    assert rotated[:3, 3] == pytest.approx(pose[:3, 3])


def test_rotate_camera_clips_pitch_before_the_vertical():
    rotated = geometry.rotate_camera(
        geometry.look_at([0, 0, 0], [0, 10, -1]), 0, 10
    )
    assert rotated[1, 1] < 0  # The y axis still points down.
