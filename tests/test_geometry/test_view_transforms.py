import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl import geometry
from mmsynssl.datasets.pipeline import ViewCompose
from mmsynssl.store.views import quantize_view
from tests.helpers import scenes
from tests.helpers.analytic_views import SIZE, build_analytic_view


def sample_size(view, rng):
    return tuple(rng.integers(100, 200, 2).tolist())


def sample_crop(view, rng):
    return *rng.integers(0, 9, 2), (view.size[0] - 9, view.size[1] - 9)


def assert_view_matches_its_camera(view):
    expected = scenes.trace_maps(view.intrinsics, view.pose, view.size)
    assert (view.depth > 0).all()
    assert (view.instance == expected['instance']).mean() > 0.97
    assert np.percentile(abs(view.depth / expected['depth'] - 1), 90) < 0.02
    assert (
        np.percentile(
            geometry.compute_angular_error(view.normal, expected['normal']), 80
        )
        < 2
    )
    assert np.median(abs(view.img - expected['img'].astype(int))) <= 2
    # Nearest-neighbor resampling makes depth piecewise constant, so the
    # finite differences need a large step.
    derived = geometry.compute_normals(view.depth, view.intrinsics, step=8)
    error = geometry.compute_angular_error(derived, view.normal)[
        derived.any(2)
    ]
    assert np.median(error) < 3


def render_cameras(*cameras):
    """Resample the source views into the given virtual cameras."""
    item = ViewCompose([])(list(cameras), ('depth', 'normal', 'instance'))
    return [
        geometry.View(
            **{k: x[i] for k, x in item.items()}, semantic=geometry.ABSENT
        )
        for i in range(len(cameras))
    ]


def build_quantized_view(scene):
    return quantize_view(
        build_analytic_view(scene), ('depth', 'normal', 'instance')
    )


@pytest.mark.slow
@given(st.integers(0, 99))
def test_labels_match_camera_after_crop_and_resize(seed):
    view, rng = build_analytic_view(seed), np.random.default_rng(seed)
    view = geometry.crop_view(view, *sample_crop(view, rng))
    assert_view_matches_its_camera(view)
    assert_view_matches_its_camera(
        geometry.resize_view(view, sample_size(view, rng))
    )


CAMERA_TRANSFORMS = dict(
    flip=lambda camera, rng: camera.flip(),
    crop=lambda camera, rng: camera.crop(*sample_crop(camera, rng)),
    resize=lambda camera, rng: camera.resize(sample_size(camera, rng)),
)


@given(
    st.permutations(list(CAMERA_TRANSFORMS)),
    st.integers(0, 99),
    st.integers(0, 1),
)
def test_labels_match_camera_in_any_transform_order(names, seed, pair_index):
    view, rng = build_quantized_view(seed), np.random.default_rng(seed)
    pose = geometry.rotate_camera(view.pose, *rng.uniform(-5, 5, 2))
    camera = geometry.build_rotated_pair(view, pose)[pair_index]
    for name in names:
        camera = CAMERA_TRANSFORMS[name](camera, rng)
        assert_view_matches_its_camera(*render_cameras(camera))


@given(st.integers(0, 99), st.floats(-10, 10), st.floats(-5, 5))
def test_rotated_pair_lies_within_source_view(scene, yaw, pitch):
    view = build_quantized_view(scene)
    pose = geometry.rotate_camera(view.pose, yaw, pitch)
    first, second = geometry.build_rotated_pair(view, pose)
    assert first.size == second.size
    assert np.prod(first.size) > 0.55 * np.prod(SIZE)
    assert second.pose == pytest.approx(pose)
    width, height = second.size
    corners = [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    *points, z = second.homography @ corners
    normalized = np.transpose(points / z) / SIZE
    assert normalized.min() > -1e-6 and normalized.max() < 1 + 1e-6


def test_rotated_pair_without_overlap_raises():
    view = build_analytic_view()
    with pytest.raises(ValueError, match='no window'):
        geometry.build_rotated_pair(
            view, geometry.rotate_camera(view.pose, 70, 0)
        )
