"""The renderer reproduces a shard that the released version wrote.

``tests/data/version_1/rooms`` was rendered by commit acd216d on the platform
in ``rooms_platform.json``. Never generate either again: a change that alters
the output must increase ``ENGINE_VERSION``.
"""

import json
import platform
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

from mmsynssl.geometry import compute_angular_error
from mmsynssl.store import ShardStore, decode_view
from mmsynssl.synthesis.job import RenderSettings, render_dataset

VERSION_1 = Path(__file__).parents[1] / 'data/version_1'
RELEASED_STORE = VERSION_1 / 'rooms'
SHARD = 'shards/00000000-4.arrow'
VIEW_COUNT = 4
SETTINGS = RenderSettings(pairs=2, size=(64, 48), seed=5, quality='draft')
LIBRARIES = 'cv2 embreex mujoco numba numpy pyarrow scipy shapely'


def get_platform():
    """Return the CPU features and library versions that affect rounding."""
    features = binding.get_host_cpu_features()
    return dict(
        cpu=binding.get_host_cpu_name(),
        cpu_features=' '.join(sorted(filter(features.get, features))),
        libc=' '.join(platform.libc_ver()),
        python='.'.join(platform.python_version_tuple()[:2]),
        **{
            name: import_module(name).__version__ for name in LIBRARIES.split()
        },
    )


@pytest.fixture(scope='module')
def rendered_store(tmp_path_factory):
    root = tmp_path_factory.mktemp('released_renderer') / 'rooms'
    render_dataset(root, 1, SETTINGS, workers=1)
    return root


def test_scene_metadata_matches_released_shard(rendered_store):
    actual = ShardStore(rendered_store).read_metadata(0, VIEW_COUNT)
    assert actual == ShardStore(RELEASED_STORE).read_metadata(0, VIEW_COUNT)


@pytest.mark.parametrize('row', range(VIEW_COUNT))
def test_view_matches_released_shard_within_rounding(rendered_store, row):
    actual, expected = (
        decode_view(ShardStore(root).read(0, VIEW_COUNT, row))
        for root in (rendered_store, RELEASED_STORE)
    )
    np.testing.assert_allclose(actual.intrinsics, expected.intrinsics)
    np.testing.assert_allclose(actual.pose, expected.pose, atol=1e-9)
    # A ray that grazes an edge can hit either surface, so a few pixels may
    # differ. The others may differ by one quantization step.
    matches = (
        (actual.instance == expected.instance)
        & (actual.semantic == expected.semantic)
        & (np.abs(actual.depth - expected.depth) < 0.0015)
        & (compute_angular_error(actual.normal, expected.normal) < 2)
    )
    assert matches.mean() > 0.998
    # Rounding can also change the Monte Carlo noise, but not the mean color.
    difference = actual.img - expected.img.astype(int)
    assert np.abs(difference).mean() < 3
    assert np.abs(difference.mean((0, 1))).max() < 1


def test_shard_bytes_are_identical_on_recorded_platform(rendered_store):
    recorded = json.loads((VERSION_1 / 'rooms_platform.json').read_text())
    current = get_platform()
    if changed := [key for key in recorded if current[key] != recorded[key]]:
        pytest.skip(f'the platform differs in {", ".join(changed)}')
    expected = (RELEASED_STORE / SHARD).read_bytes()
    assert (rendered_store / SHARD).read_bytes() == expected


def test_released_store_is_resumed_with_the_same_settings(tmp_path):
    root = shutil.copytree(RELEASED_STORE, tmp_path / 'rooms')
    shard_inode = (root / SHARD).stat().st_ino
    render_dataset(root, 1, SETTINGS, workers=1)
    assert list(root.glob('shards/*')) == [root / SHARD]
    assert (root / SHARD).stat().st_ino == shard_inode
