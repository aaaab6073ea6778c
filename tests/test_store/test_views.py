from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl.geometry import View, compute_angular_error, normalize_vectors
from mmsynssl.store import ShardStore, decode_view, encode_view
from tests.helpers import scenes


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([5, 60, 900]))
def test_labels_round_trip(height, width, max_depth):
    rng = np.random.default_rng([height, width])
    shape = height, width
    is_valid = rng.random(shape) < 0.8
    view = View(
        np.full((*shape, 3), (200, 100, 20), np.uint8),
        rng.uniform(0.1, max_depth, shape).astype(np.float32) * is_valid,
        normalize_vectors(rng.normal(size=(*shape, 3))) * is_valid[..., None],
        rng.integers(2**16, size=shape, dtype=np.uint16),
        rng.integers(2**8, size=shape, dtype=np.uint8),
        rng.random((3, 3)),
        rng.random((4, 4)),
    )
    decoded = decode_view(encode_view(view))
    assert abs(decoded.img - view.img.astype(int)).max() <= 2
    step = max(0.001, max_depth / 65535)
    assert decoded.depth == pytest.approx(view.depth, abs=0.51 * step)
    assert (
        compute_angular_error(decoded.normal, view.normal)[is_valid] < 1
    ).all()
    assert (
        not decoded.normal[~is_valid].any()
        and not decoded.depth[~is_valid].any()
    )
    for name in 'instance', 'semantic', 'intrinsics', 'pose':
        assert np.array_equal(getattr(decoded, name), getattr(view, name))


def test_format_version_1_is_readable():
    """The stored view shows the analytic room. Never regenerate it."""
    store = ShardStore(Path(__file__).with_name('version_1'))
    view = decode_view(store.read(0, 1, 0))
    pose = scenes.compute_pose(*scenes.sample_camera(0, 0))
    expected = scenes.trace_maps(
        scenes.compute_scenenet_intrinsics(32, 24), pose, (32, 24)
    )
    assert view.pose == pytest.approx(pose)
    assert view.intrinsics == pytest.approx(
        scenes.compute_scenenet_intrinsics(32, 24)
    )
    assert view.depth == pytest.approx(expected['depth'], abs=0.00051)
    assert compute_angular_error(view.normal, expected['normal']).max() < 1
    assert (view.instance == expected['instance']).all()
    assert (view.semantic == expected['instance'] + 1).all()
    assert abs(view.img - expected['img'].astype(int)).mean() < 10
