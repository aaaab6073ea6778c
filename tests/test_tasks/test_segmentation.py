from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmseg.evaluation import IoUMetric

from mmsynssl.apis import load_config
from mmsynssl.registry import MODELS
from mmsynssl.tasks.segmentation import (
    LoadMask,
    MaskDataset,
    ResizeWithLabels,
    VOCSegDataset,
)
from mmsynssl.utils import UserError
from tests.helpers import dense_data
from tests.helpers.dense_data import (
    generate_image,
    write_image,
    write_palette_mask,
)
from tests.helpers.dense_runs import BENCHMARKS

LOAD_TRANSFORMS = [dict(type='mmsynssl.LoadUprightImage'), LoadMask()]


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


@pytest.fixture
def build_voc(tmp_path):
    dense_data.write_voc_segmentation(tmp_path)
    return lambda split, **options: VOCSegDataset(
        split, data_root=str(tmp_path), **options
    )


def get_image_numbers(dataset):
    samples = map(dataset.get_data_info, range(len(dataset)))
    return sorted(int(Path(x['img_path']).stem[-2:]) for x in samples)


def test_train_and_val_splits_are_disjoint(build_voc):
    assert get_image_numbers(build_voc('sbd_train')) == [1, 2, 4]
    assert get_image_numbers(build_voc('seg11valid', without='sbd_train')) == [
        5,
        6,
        7,
    ]
    assert get_image_numbers(build_voc('val', without='sbd_train')) == [
        5,
        6,
        7,
        8,
    ]
    assert get_image_numbers(build_voc('train_aug')) == [0, 1, 2, 3]
    assert get_image_numbers(build_voc('val', without='train_aug')) == [
        4,
        5,
        6,
        7,
        8,
    ]
    assert 'seg_map_path' not in build_voc('test').get_data_info(0)


def test_voc_masks_take_precedence_over_sbd(build_voc):
    dataset = build_voc('train_aug', pipeline=LOAD_TRANSFORMS)
    for i in range(4):
        expected = dense_data.build_voc_mask(i, (60 + 3 * i, 50))
        if i >= 2:
            expected[-1] = 0
        assert (dataset[i]['gt_seg_map'] == expected).all()


def test_list_file_with_bom_and_crlf(build_voc, tmp_path):
    path = tmp_path / 'VOCdevkit/VOC2012/ImageSets/Segmentation/seg11valid.txt'
    path.write_bytes(b'\xef\xbb\xbf2008_000005\r\n\r\n 2008_000006 \r\n')
    assert get_image_numbers(build_voc('seg11valid')) == [5, 6]
    path.unlink()
    with pytest.raises(UserError, match='seg11valid.txt.*shelhamer'):
        build_voc('seg11valid')


def build_dataset(root, values, **options):
    for i, mask in enumerate(values):
        write_image(
            root / f'img/{i}.png', generate_image(i, np.shape(mask)[::-1])
        )
        write_palette_mask(root / f'mask/{i}.png', np.uint8(mask))
    return MaskDataset(
        data_root=str(root),
        data_prefix=dict(img_path='img', seg_map_path='mask'),
        metainfo=dict(classes=['a', 'b', 'c', 'd']),
        **{'pipeline': LOAD_TRANSFORMS, **options},
    )


def test_miou_of_palette_masks_with_void_pixels(tmp_path):
    dataset = build_dataset(
        tmp_path,
        [[[0, 0, 1], [1, 255, 255]], [[2, 2], [2, 0]]],
        pipeline=[*LOAD_TRANSFORMS, dict(type='PackSegInputs')],
    )
    metric = IoUMetric()
    metric.dataset_meta = dataset.metainfo
    for i, prediction in enumerate([[[0, 1, 1], [1, 3, 2]], [[2, 0], [2, 0]]]):
        sample = dataset[i]['data_samples'].to_dict()
        sample['pred_sem_seg'] = dict(data=torch.tensor([prediction]))
        metric.process({}, [sample])
    # a: 2 of 4, b: 2 of 3, c: 2 of 3. d is only predicted at ignored pixels.
    scores = metric.evaluate(2)
    assert scores['mIoU'] == pytest.approx(100 * 11 / 18, abs=0.006)
    assert scores['aAcc'] == 75


def test_reduce_zero_label(tmp_path):
    dataset = build_dataset(
        tmp_path, [[[0, 1], [4, 255]]], reduce_zero_label=True
    )
    assert dataset[0]['gt_seg_map'].tolist() == [[255, 0], [3, 255]]


def test_black_and_white_masks_require_mask_values(tmp_path):
    stored = [[[0, 0]], [[0, 255]]]
    with pytest.raises(UserError, match=r'mask_values=\[0, 255\]'):
        build_dataset(tmp_path, stored)
    dataset = build_dataset(tmp_path, stored, mask_values=[0, 255, 7, 9])
    assert dataset[1]['gt_seg_map'].tolist() == [[0, 1]]


def test_upstream_loaders_are_replaced(tmp_path):
    pipeline = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
    with pytest.raises(UserError, match=r'holds the values \[38\]'):
        build_dataset(tmp_path, [[[0, 38]]], pipeline=pipeline)[0]


def test_invalid_masks_are_rejected(tmp_path):
    dataset = build_dataset(tmp_path, [[[0, 4], [38, 255]]])
    with pytest.raises(UserError, match=r'0.png holds the values \[4, 38\]'):
        dataset[0]
    for values, message in [
        (generate_image(0, (2, 2)), 'holds colors'),
        (np.zeros((3, 2), np.uint8), 'is 2 x 3'),
        (np.full((2, 2), 256, np.uint16), r'values \[256\]'),
    ]:
        write_image(tmp_path / 'mask/0.png', values)
        with pytest.raises(UserError, match=message):
            dataset[0]
    (tmp_path / 'mask/0.png').write_bytes(b'')
    with pytest.raises(UserError, match='Cannot read .*0.png'):
        dataset[0]


def test_resize_samples_labels_at_pixel_centers():
    results = dict(
        img=np.zeros((1, 9, 3), np.uint8),
        gt_seg_map=np.arange(9, dtype=np.uint8)[None],
        seg_fields=['gt_seg_map'],
    )
    resized = ResizeWithLabels(scale=(3, 1))(results)
    assert resized['gt_seg_map'].tolist() == [[1, 4, 7]]


def test_fcn32s_score_is_centered_on_its_block():
    config = load_config(
        BENCHMARKS / 'segmentation/fcn_alexnet_voc.py',
        {'model.decode_head.channels': 1},
    )
    model = MODELS.build(config.model).eval()
    images = torch.rand(1, 3, 32, 13 * 32)
    assert model(images).shape[2:] == (1, 13)
    first, last = dense_data.find_receptive_columns(model, images, 6)
    assert (first + last + 1) / 2 == pytest.approx(6.5 * 32, abs=0.5)
