import json

import numpy as np
import pytest
from PIL import Image

from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.sources.depth_markers import (
    convert_to_meters,
    find_suspected_marker,
)
from mmsynssl.datasets.sources.frames import convert_instance_ids

# A slanted surface from 1 to 4 m, in steps that float16 holds exactly.
SURFACE = np.tile(1 + np.arange(48) / 16, (32, 1))
IS_MISSING = np.broadcast_to(np.arange(32)[:, None] < 20, SURFACE.shape)
INSTANCE = np.ones(SURFACE.shape, np.uint16)


@pytest.mark.parametrize(
    'dtype, unit, markers',
    [
        ('u2', 1 / 1600, [0, 1, 65535]),
        ('i2', 1 / 1600, [-1, 32767]),
        ('u4', 1 / 1600, [65535, 2**32 - 1, 10**6]),
        ('f2', 1, [np.nan, np.inf, 65504, 1000]),
        ('f4', 1, [-np.inf, 1e-6, 65.535, 100, 655.35, 65535, 1e10, 3.4e38]),
        ('f8', 1, [1e300]),
    ],
)
def test_markers_are_invalid_and_other_depths_unchanged(dtype, unit, markers):
    for marker in markers:
        values = np.where(IS_MISSING, marker, np.round(SURFACE / unit, 4))
        depth = convert_to_meters(values.astype(dtype), unit, INSTANCE)
        assert depth == pytest.approx(SURFACE * ~IS_MISSING, abs=1e-6), marker


def test_varying_sky_and_blended_edges_are_invalid():
    sky = np.geomspace(700, 1e8, SURFACE.size).reshape(SURFACE.shape)
    depth = convert_to_meters(np.where(IS_MISSING, sky, SURFACE))
    assert (depth == SURFACE * ~IS_MISSING).all()


def test_near_far_plane_is_invalid_only_outside_instances():
    values = np.where(IS_MISSING, 25, SURFACE)
    depth = convert_to_meters(values, 1, INSTANCE * ~IS_MISSING)
    assert (depth == SURFACE * ~IS_MISSING).all()
    assert (convert_to_meters(values, 1, INSTANCE) == values).all()
    assert find_suspected_marker(values) == 25


def test_surface_clipped_at_far_plane_is_invalid_there():
    values = np.minimum(SURFACE * 40, 100)
    assert (convert_to_meters(values) == values * (values < 100)).all()


@pytest.mark.parametrize(
    'values',
    [
        SURFACE * 0.01,
        SURFACE * 70,
        SURFACE * 1000,
        np.full_like(SURFACE, 2000),
        np.where(IS_MISSING, SURFACE * 15, SURFACE),
        np.where(IS_MISSING, 5, 1),
    ],
)
def test_real_depths_are_kept(values):
    depth = convert_to_meters(values, 1, INSTANCE)
    assert depth == pytest.approx(values)
    assert find_suspected_marker(depth) is None


def test_max_depth_replaces_the_heuristics():
    values = np.where(IS_MISSING, 1000, SURFACE)
    assert (convert_to_meters(values, max_depth=2000) == values).all()
    assert (
        convert_to_meters(values, max_depth=2) == values * (values < 2)
    ).all()


@pytest.mark.parametrize('mask_mode', ['L', 'LA', 'RGB', 'RGBA', 'P'])
def test_training_depth_keeps_millimeters_beside_marker(tmp_path, mask_mode):
    for name in 'images', 'depth', 'instances':
        (tmp_path / name).mkdir()
    (tmp_path / 'camera.json').write_text(json.dumps(dict(fov=60)))
    Image.new('RGB', (48, 32)).save(tmp_path / 'images/0.png')
    np.save(tmp_path / 'depth/0.npy', np.where(IS_MISSING, 1e4, SURFACE))
    ids = np.where(IS_MISSING, 200, 3).astype(np.uint8)
    mask = Image.fromarray(ids).convert('RGB')
    mask = mask.quantize() if mask_mode == 'P' else mask.convert(mask_mode)
    mask.save(tmp_path / 'instances/0.png')
    item = SyntheticViewDataset(tmp_path, max_yaw=0, max_pitch=0)[0]
    assert item['depth'][0] == pytest.approx(SURFACE * ~IS_MISSING, abs=6e-4)
    assert (item['instance'][0] == ids).all()


def test_fractional_instance_ids_stay_distinct():
    ids = convert_instance_ids(np.array([[0, 0.1, 0.2, 0.1, np.nan]]))
    assert ids.tolist() == [[0, 2, 3, 2, 0]]
