"""Stores as mmdet reads them, directly and after `mmsynssl convert`."""

import numpy as np
import pytest
from mmdet.datasets import CocoDataset
from mmengine.registry import DefaultScope
from mmseg.datasets import BaseSegDataset
from pycocotools.coco import COCO

from mmsynssl.cli import main
from mmsynssl.tasks.detection import RenderedDetDataset
from mmsynssl.utils import UserError
from tests.helpers.instance_stores import (
    BOXES,
    HEIGHT,
    RGB,
    WIDTH,
    draw_instance_map,
    write_instance_store,
)

PIPELINE = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_mask=True),
    dict(type='PackDetInputs'),
]
# The classes of the first instances, which are kept, and the ignored count.
EXPECTED = dict(
    objects=(['nut', 'bolt'], 2),
    rooms=(['chair', 'gears', 'mug'], 1),
    packed=(['chair', 'objects', 'objects'], 0),
)


def build_dataset(cls, scope='mmdet', **kwargs):
    with DefaultScope.overwrite_default_scope(scope):
        return cls(**{'pipeline': PIPELINE, **kwargs})


def convert_store(store, to, out):
    main(['convert', str(store), '--to', to, '--out', str(out)])
    return out


def assert_samples(dataset, store_type):
    names, ignored_count = EXPECTED[store_type]
    assert len(dataset) == 4
    image, sample = dataset[2]['inputs'], dataset[2]['data_samples']
    assert image.shape == (3, HEIGHT, WIDTH)
    np.testing.assert_allclose(image[:, 0, 0].numpy(), RGB[::-1], atol=2)
    instances, classes = sample.gt_instances, dataset.metainfo['classes']
    assert [classes[label] for label in instances.labels] == names
    assert instances.bboxes.tensor.tolist() == list(BOXES[: len(names)])
    for instance_id, mask in enumerate(instances.masks, 1):
        np.testing.assert_array_equal(mask, draw_instance_map() == instance_id)
    assert len(sample.ignored_instances) == ignored_count
    assert len(dataset[3]['data_samples'].gt_instances) == 0


@pytest.mark.parametrize('store_type', EXPECTED)
def test_store_and_its_coco_file_give_known_samples(tmp_path, store_type):
    store = write_instance_store(tmp_path / 'store', store_type)
    direct = build_dataset(RenderedDetDataset, data_root=store)
    assert_samples(direct, store_type)
    converted = build_dataset(
        CocoDataset,
        data_root=str(convert_store(store, 'COCO', tmp_path / 'coco')),
        ann_file='annotations.json',
        data_prefix=dict(img='images'),
        metainfo=direct.metainfo,
    )
    assert_samples(converted, store_type)


def test_classes_thresholds_and_indices_select_instances(tmp_path):
    store = write_instance_store(tmp_path, 'objects')
    dataset = build_dataset(
        RenderedDetDataset,
        data_root=store,
        metainfo=dict(classes=['nut']),
        min_visible_fraction=0,
        indices=[2],
    )
    assert len(dataset) == 1 and dataset.get_cat_ids(0) == [0, 0]
    info = dataset.get_data_info(0)
    assert info['img_path'].endswith('00000007_0000.jpg')
    assert [x['bbox'] for x in info['instances']] == [BOXES[0], BOXES[2]]
    assert [x['ignore_flag'] for x in info['instances']] == [0, 0]
    assert info['instances'][1]['pose'][0].tolist() == [32, 33, 34, 35]
    with pytest.raises(UserError, match="no class 'Nut'. Choose from bolt"):
        RenderedDetDataset(store, metainfo=dict(classes=['Nut']))


def test_pycocotools_reads_masks_areas_and_poses(tmp_path):
    store = write_instance_store(tmp_path / 'store', 'objects')
    coco = COCO(
        convert_store(store, 'coco', tmp_path / 'a') / 'annotations.json'
    )
    assert len(coco.imgs) == 4 and len(coco.anns) == 8
    first = coco.anns[1]
    assert coco.cats[first['category_id']]['name'] == 'nut'
    assert (first['bbox'], first['area']) == ([2, 3, 10, 12], 120 - 10)
    assert (first['visible_fraction'], first['mesh']) == (0.9, 'a')
    assert first['pose'][1] == [4, 5, 6, 7]
    np.testing.assert_array_equal(
        coco.annToMask(first), draw_instance_map() == 1
    )
    # loadRes needs the keys of the whole format.
    assert len(coco.loadRes([dict(first, score=1)]).anns) == 1


@pytest.mark.parametrize(
    'store_type, expected',
    [
        ('objects', ['nut', 'bolt', 'nut', 'bolt', 'background']),
        ('rooms', ['chair', 'objects', 'objects', None, 'wall']),
    ],
)
def test_mmseg_loads_converted_masks(tmp_path, store_type, expected):
    store = write_instance_store(tmp_path / 'store', store_type)
    out = convert_store(store, 'mmseg', tmp_path / 'out')
    classes = (out / 'classes.txt').read_text().splitlines()
    dataset = build_dataset(
        BaseSegDataset,
        'mmseg',
        data_root=str(out),
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        metainfo=dict(classes=classes),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
        ],
    )
    assert len(dataset) == 4 and dataset[0]['img'].shape == (HEIGHT, WIDTH, 3)
    values = [0, *(classes.index(x) if x else 255 for x in expected)]
    np.testing.assert_array_equal(
        dataset[0]['gt_seg_map'], np.take(values, draw_instance_map())
    )


@pytest.mark.parametrize('to', ['coco', 'mmseg'])
def test_conversion_resumes_and_keeps_other_files(tmp_path, to):
    def read_files(root):
        paths = filter(lambda x: x.is_file(), root.rglob('*'))
        return {x.relative_to(root): x.read_bytes() for x in paths}

    store = write_instance_store(tmp_path / 'store', 'objects', [7])
    out = convert_store(store, to, tmp_path / 'out')
    write_instance_store(store, 'objects', [0])
    convert_store(store, to, out)
    expected = read_files(convert_store(store, to, tmp_path / 'fresh'))
    assert read_files(out) == expected

    other = write_instance_store(tmp_path / 'other', 'rooms')
    for source, destination in (other, out), (store, other):
        with pytest.raises(SystemExit, match='not from this conversion'):
            convert_store(source, to, destination)
    assert read_files(out) == expected
