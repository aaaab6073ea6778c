from unittest import mock

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as reference
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmsynssl import datasets
from mmsynssl.datasets import collate_views, unpack_views
from mmsynssl.datasets.batch import iterate_tensors, transfer_tensors
from mmsynssl.geometry import compute_angular_error
from mmsynssl.utils import UserError
from tests.helpers import scenes

CPU = torch.device('cpu')
TARGETS = 'depth', 'normal', 'contour', 'instance', 'intrinsics', 'pose'


def build_full_pipeline(size=(70, 60)):
    return [
        datasets.RandomAreaCropViews(size, area=(0.3, 1)),
        datasets.RandomFlipViews(together=False),
        datasets.ColorJitterViews(),
        datasets.RandomGreyViews(),
        datasets.RandomBlurViews(),
        datasets.RandomToneViews(),
        datasets.PackViews(target_size=(50, 40)),
    ]


@pytest.fixture(scope='module')
def rooms(tmp_path_factory):
    root = tmp_path_factory.mktemp('rooms')
    scenes.write_scenenet(root, 'train', 2, size=(160, 120))
    return root


def read_items(rooms, seed, pipeline=None, **options):
    np.random.seed(seed)
    dataset = datasets.SyntheticViewDataset(
        rooms, pipeline or build_full_pipeline(), targets=TARGETS, **options
    )
    return [dataset[index] for index in (0, 2, 4)]


def read_image_item(pixels, directory, pipeline, views=1):
    Image.fromarray(pixels).save(directory / 'image.png')
    return datasets.PhotoDataset(directory, pipeline, views)[0]


@given(st.integers(0, 999), st.sampled_from(['views', 'frames']))
def test_targets_match_their_cameras(rooms, seed, pairing):
    batch = collate_views(read_items(rooms, seed, pairing=pairing))
    images, targets = unpack_views(batch, CPU)
    assert images.shape == (6, 3, 60, 70)
    for row in range(6):
        view = {name: values[row].numpy() for name, values in targets.items()}
        expected = scenes.trace_maps(
            view['intrinsics'], view['pose'], (50, 40)
        )
        normal = view['normal'].transpose(1, 2, 0)
        assert (
            np.median(compute_angular_error(normal, expected['normal'])) < 1.5
        )
        assert np.median(abs(view['depth'] / expected['depth'] - 1)) < 0.01
        assert (view['instance'] == expected['instance']).mean() > 0.95
        ids = np.pad(view['instance'], 1, 'edge')
        neighbors = (
            ids[:-2, 1:-1],
            ids[2:, 1:-1],
            ids[1:-1, :-2],
            ids[1:-1, 2:],
        )
        edges = (np.array(neighbors) != view['instance']).any(0)
        assert (view['contour'] == edges).all()


@given(st.integers(0, 999), st.booleans())
def test_sample_is_independent_of_batch(rooms, seed, one_channel):
    items = read_items(rooms, seed)
    images, targets = unpack_views(collate_views(items), CPU, one_channel)
    with mock.patch('mmsynssl.datasets.unpack._PIXELS_PER_THREAD', 1):
        chunked = unpack_views(collate_views(items), CPU, one_channel)
    alone = unpack_views(collate_views(items[2:]), CPU, one_channel)
    last = images[4:], {name: values[4:] for name, values in targets.items()}
    torch.testing.assert_close(alone, last, atol=1e-4, rtol=0)
    torch.testing.assert_close(chunked, (images, targets), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    'transform', [datasets.RandomBlurViews(), datasets.ColorJitterViews()]
)
def test_grayscale_model_gets_sampled_channel(rooms, transform):
    pipeline = [datasets.ResizeViews(90), transform, datasets.PackViews()]
    batch = collate_views(read_items(rooms, 0, pipeline))
    color, gray = (unpack_views(batch, CPU, one)[0] for one in (False, True))
    assert len(batch['channel'].unique()) > 1
    expected = color[range(6), batch['channel'].flatten()]
    torch.testing.assert_close(gray[:, 0], expected)


def test_autocast_has_no_effect(rooms):
    batch = collate_views(read_items(rooms, 0))
    with torch.autocast('cpu', torch.bfloat16):
        mixed = unpack_views(batch, CPU)
    torch.testing.assert_close(mixed, unpack_views(batch, CPU), atol=0, rtol=0)


@given(st.integers(20, 90), st.integers(20, 90))
def test_resize_matches_bilinear_interpolation(tmp_path_factory, w, h):
    pixels = np.random.default_rng(w).integers(
        256, size=(25, 30, 3), dtype='B'
    )
    directory = tmp_path_factory.mktemp('images')
    item = read_image_item(pixels, directory, [datasets.ResizeViews((w, h))])
    image = torch.from_numpy(pixels).permute(2, 0, 1).float()
    expected = reference.resize(image, [h, w], antialias=False)
    assert abs(item['img'][0] - expected.permute(1, 2, 0).numpy()).max() < 0.51


def test_downsampling_does_not_alias(tmp_path):
    stripes = np.tile(np.uint8([0, 255]), (600, 400))
    item = read_image_item(stripes, tmp_path, [datasets.ResizeViews(71)])
    assert abs(item['img'] - 127.5).max() < 20


def test_views_of_different_sizes_are_rejected(tmp_path):
    items = [
        read_image_item(
            np.zeros((9, width), 'B'), tmp_path, [datasets.PackViews()]
        )
        for width in (8, 9)
    ]
    with pytest.raises(UserError, match='Add ResizeViews'):
        collate_views(items)


def test_area_crop_distribution_matches_torchvision(tmp_path):
    from torchvision.transforms import RandomResizedCrop

    np.random.seed(0)
    torch.manual_seed(0)
    pipeline = [datasets.RandomAreaCropViews(32), datasets.PackViews()]
    item = read_image_item(
        np.zeros((30, 45), 'B'), tmp_path, pipeline, views=2000
    )
    actual = item['homography'][:, (1, 0, 1, 0), (2, 2, 1, 0)]
    expected = [
        RandomResizedCrop.get_params(
            torch.zeros(3, 30, 45), (0.08, 1), (3 / 4, 4 / 3)
        )
        for _ in range(2000)
    ]
    for statistic in np.mean, np.std:
        assert statistic(actual, 0) == pytest.approx(
            statistic(expected, 0), abs=0.6
        )


@mock.patch('torch.autocast', mock.MagicMock())  # The meta device lacks it.
def test_unpacking_does_not_synchronize_with_device(rooms):
    """A meta tensor has no values, and does not mix with the host's."""
    batch = collate_views(read_items(rooms, 0))
    for one_channel in False, True:
        images, targets = unpack_views(
            batch, torch.device('meta'), one_channel
        )
        assert all(x.is_meta for x in (images, *targets.values()))


@given(st.integers(0, 999))
def test_patch_targets_match_known_geometry(rooms, seed):
    pipeline = [
        datasets.RandomFlipViews(),
        datasets.RandomPatchPairs(40, pairs=3, sides=(0.4, 1), roll=30),
    ]
    item = read_items(rooms, seed, pipeline, pairing='frames')[0]
    assert item['img'].shape == (6, 40, 40, 3)
    for view in range(6):
        expected = scenes.trace_maps(
            item['intrinsics'][view], item['pose'][view], (40, 40)
        )
        error = compute_angular_error(item['normal'][view], expected['normal'])
        assert np.median(error) < 3
        assert (item['instance'][view] == expected['instance']).mean() > 0.9
        assert (
            np.median(abs(item['depth'][view] / expected['depth'] - 1)) < 0.01
        )


@given(st.integers(0, 999))
def test_patch_pair_comes_from_one_window(tmp_path_factory, seed):
    x, y = np.meshgrid(np.arange(200), np.arange(100))
    pixels = np.dstack([x, y, y]).astype(np.uint8)
    transform = datasets.RandomPatchPairs(
        20, 4, sides=(0.2, 0.2), shift=0.1, zoom=1, stretch=1, roll=0
    )
    np.random.seed(seed)
    coordinates = read_image_item(
        pixels, tmp_path_factory.mktemp('p'), [transform]
    )['img']
    assert np.ptp(coordinates, (1, 2)) == pytest.approx(
        np.full((8, 3), 19), abs=1
    )
    centers = coordinates.mean((1, 2))
    assert abs(centers[::2] - centers[1::2]).max() <= 4.5
    assert np.ptp(centers[::2], 0).max() > 5


def test_single_storage_is_transferred_in_one_copy(rooms):
    items = read_items(rooms, 0)
    with mock.patch('mmsynssl.datasets.collate.get_worker_info'):
        batch = collate_views(items)
    transfer = mock.Mock(side_effect=torch.clone)
    copied = transfer_tensors(batch, transfer)
    assert transfer.call_count == 1
    assert copied['img'].data_ptr() != batch['img'].data_ptr()
    torch.testing.assert_close(
        copied, dict(collate_views(items)), atol=0, rtol=0
    )


def test_pinning_keeps_one_storage_for_views_and_one_for_patches(rooms):
    items = [dict(item, patches=[item]) for item in read_items(rooms, 0)]
    with mock.patch('mmsynssl.datasets.collate.get_worker_info'):
        batch = collate_views(items)
    with mock.patch.object(torch.Tensor, 'pin_memory', torch.clone):
        pinned = batch.pin_memory()
    storages = {
        x.untyped_storage().data_ptr() for x in iterate_tensors(pinned)
    }
    assert len(storages) == 2
    torch.testing.assert_close(pinned, batch, atol=0, rtol=0)
