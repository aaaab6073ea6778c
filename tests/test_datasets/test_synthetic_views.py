import re
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmsynssl import datasets
from mmsynssl.datasets import PhotoDataset, SyntheticViewDataset
from mmsynssl.geometry import compute_angular_error, compute_contours
from mmsynssl.store import ShardStore, encode_view
from mmsynssl.utils import UserError
from tests.helpers import scenes


@pytest.fixture(scope='module')
def full_size(tmp_path_factory):
    root = tmp_path_factory.mktemp('scenenet')
    scenes.write_scenenet(root, 'train', 2, size=(320, 240), first=999)
    return root


@pytest.fixture
def scenenet(pretraining_data, tmp_path):
    return shutil.copytree(
        pretraining_data / 'scenenet', tmp_path / 'scenenet'
    )


def assert_matches_room(item):
    for view in range(2):
        size = item['depth'][view].shape[::-1]
        traced = scenes.trace_maps(
            item['intrinsics'][view], item['pose'][view], size
        )
        normal = item['normal'][view]
        error = compute_angular_error(normal, traced['normal'])[normal.any(2)]
        # Normals from depth are blended at creases, a tenth of some crops.
        assert np.percentile(error, 80) < 2
        assert (
            np.median(abs(item['depth'][view] / traced['depth'] - 1)) < 0.004
        )
        assert (item['instance'][view] == traced['instance']).mean() > 0.98
    assert (item['contour'] == compute_contours(item['instance'])).all()


def test_scenenet_pairs_match_known_geometry(full_size):
    dataset = SyntheticViewDataset(full_size, test_mode=True)
    assert len(dataset) == 6
    # Numbers sort as numbers: frame 100 is last, and so is scene 1000.
    item = dataset[-1]
    assert item['scene_id'] == 1000
    expected = scenes.compute_pose(*scenes.sample_camera(1000, 100))
    first, second = item['pose']
    assert first == pytest.approx(expected, abs=1e-5)
    assert second[:3, 3] == pytest.approx(first[:3, 3])
    assert second[1, 0] == pytest.approx(0, abs=1e-6)
    assert (
        0.1
        < compute_angular_error(first[:3, 2], second[:3, 2])
        < np.hypot(10, 5)
    )
    assert item['depth'].all()
    assert_matches_room(item)
    traced = scenes.trace_maps(
        item['intrinsics'][1], second, item['img'].shape[2:0:-1]
    )
    assert abs(item['img'][1] - traced['img'].astype(int)).mean() < 2


@given(st.integers(0, 999))
def test_transformed_targets_match_known_geometry(full_size, seed):
    np.random.seed(seed)
    pipeline = [
        datasets.RandomFlipViews(),
        datasets.RandomResizedCropViews((140, 120)),
        datasets.RandomToneViews(),
        datasets.ResizeViews(128),
        datasets.CropViews(113),
    ]
    item = SyntheticViewDataset(full_size, pipeline)[seed % 6]
    assert item['img'].shape == (2, 113, 113, 3)
    assert_matches_room(item)


def test_frame_pairing_stays_in_one_trajectory(scenenet):
    dataset = SyntheticViewDataset(scenenet, pairing='frames')
    positions = [scenes.sample_camera(0, frame)[0] for frame in (0, 25, 100)]
    np.random.seed(0)
    second_frames = {
        np.linalg.norm(
            positions - dataset[0]['pose'][1, :3, 3], axis=1
        ).argmin()
        for _ in range(20)
    }
    assert second_frames == {1, 2}


def test_only_requested_labels_are_read(scenenet):
    (scenenet / 'train/0/0/depth/0.png').write_text('not an image')
    item = SyntheticViewDataset(scenenet, targets=['contour'])[0]
    assert item.keys() == {'img', 'contour', 'intrinsics', 'pose', 'scene_id'}


def test_store_provides_its_pairs_and_holds_out_by_number(scenenet, tmp_path):
    source = SyntheticViewDataset(scenenet).source
    store = ShardStore.create(tmp_path / 'store', 'views', dict(paired=True))
    for scene in range(5):
        views = [source.read(scene, view) for view in (0, 1, 2, 0)]
        store.write(scene, [encode_view(view) for view in views])
    item = SyntheticViewDataset(store.root)[3]
    for view, frame in enumerate([100, 0]):
        position = scenes.sample_camera(1, frame)[0]
        assert item['pose'][view, :3, 3] == pytest.approx(position, abs=1e-5)
    for split, expected in ('train', {1, 2, 4}), ('val', {0, 3}):
        dataset = SyntheticViewDataset(
            store.root, split=split, holdout_every=3
        )
        assert {item['scene_id'] for item in dataset} == expected


def test_missing_data_error_describes_layout(tmp_path):
    with pytest.raises(
        UserError, match=r'(?s)nowhere.*<frame>.*mmsynssl render'
    ):
        SyntheticViewDataset(tmp_path / 'nowhere')
    with pytest.raises(UserError, match='nowhere.*Places365'):
        PhotoDataset(tmp_path / 'nowhere')


def test_file_deleted_after_indexing_is_reported(scenenet):
    SyntheticViewDataset(scenenet)
    (scenenet / 'train/0/4/instance/25.png').unlink()
    with pytest.raises(UserError, match='0/4/instance/25.png is missing'):
        SyntheticViewDataset(scenenet)


def test_8_bit_depth_is_rejected(scenenet):
    path = scenenet / 'train/0/0/depth/0.png'
    cv2.imwrite(str(path), np.ones((60, 80), np.uint8))
    with pytest.raises(UserError, match='depth/0.png is not a 16-bit'):
        SyntheticViewDataset(scenenet)[0]


def test_cameras_are_level_without_pose_files(scenenet):
    shutil.rmtree(scenenet / 'train_protobufs')
    pose = SyntheticViewDataset(scenenet)[0]['pose'][0]
    assert pose[:3, 1] == pytest.approx([0, -1, 0])


@pytest.mark.parametrize('split', ['train', 'val'])
def test_poses_are_found_in_protobufs_directory(scenenet, split):
    expected = SyntheticViewDataset(scenenet, split=split)[0]['pose'][0]
    (scenenet / 'train_protobufs').rename(scenenet / 'protobufs')
    shutil.move(scenenet / 'scenenet_rgbd_val.pb', scenenet / 'protobufs')
    pose = SyntheticViewDataset(scenenet, split=split)[0]['pose'][0]
    assert pose[:3, 3].any() and (pose == expected).all()


def test_scenenet_reads_optimized_masks_and_saturated_depth(scenenet):
    options = dict(max_yaw=0, max_pitch=0, cache=False)
    expected = SyntheticViewDataset(scenenet, **options)[0]
    mask = Image.fromarray(9 - expected['instance'][0].astype(np.uint8))
    mask.putpalette(np.repeat(range(9, -1, -1), 3).tolist())
    mask.save(scenenet / 'train/0/0/instance/0.png')
    depth_path = str(scenenet / 'train/0/0/depth/0.png')
    millimeters = cv2.imread(depth_path, cv2.IMREAD_UNCHANGED)
    millimeters[:9], expected['depth'][:, :9] = 65535, 0
    cv2.imwrite(depth_path, millimeters)
    item = SyntheticViewDataset(scenenet, **options)[0]
    for name in 'instance', 'depth':
        assert (item[name] == expected[name]).all()


def test_scenenet_reports_skipped_directories(scenenet, capsys):
    (scenenet / 'train/0/4').rename(scenenet / 'train/0/4 (1)')
    assert len(SyntheticViewDataset(scenenet).scenes) == 8
    assert re.search(r'1 x .*: 0/4 \(1\)', capsys.readouterr().err)
