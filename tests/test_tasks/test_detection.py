import os

import cv2
import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from PIL import Image

from mmsynssl.apis import load_config
from mmsynssl.registry import DATASETS, MODELS
from mmsynssl.tasks.detection import (
    Float32RoIExtractor,
    VOC07Metric,
    VOCDetDataset,
    proposals,
)
from mmsynssl.utils import UserError
from tests.helpers import dense_data
from tests.helpers.dense_data import (
    build_voc_xml,
    generate_image,
    write_image,
    write_list,
)
from tests.helpers.dense_runs import BENCHMARKS

FAST_RCNN = BENCHMARKS / 'detection/fast_rcnn_alexnet_voc07.py'
PIPELINE = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='LoadAnnotations'),
    dict(type='PackDetInputs'),
]
requires_selective_search = pytest.mark.skipif(
    not hasattr(cv2, 'ximgproc'), reason="needs OpenCV's contrib build"
)


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope('mmdet'):
        yield


def build_dataset(root, annotations, **options):
    (root / 'Annotations').mkdir(exist_ok=True)
    for i, xml in enumerate(annotations):
        write_image(root / f'JPEGImages/{i}.jpg', generate_image(i, (120, 90)))
        (root / f'Annotations/{i}.xml').write_bytes(xml.encode())
    if not (root / 'list.txt').exists():
        write_list(root / 'list.txt', range(len(annotations)))
    return VOCDetDataset(
        data_root=str(root), ann_file='list.txt', pipeline=PIPELINE, **options
    )


def compute_scores(root, objects, detections):
    """Detections are (class, one-based box, score), by image."""
    dataset = build_dataset(
        root, [*map(build_voc_xml, objects)], test_mode=True
    )
    metric = VOC07Metric()
    metric.dataset_meta = dataset.metainfo
    for i, image_detections in enumerate(detections):
        sample = dataset[i]['data_samples']
        for instances in sample.gt_instances, sample.ignored_instances:
            instances.bboxes = instances.bboxes.tensor
        names = dataset.metainfo['classes']
        predictions = dict(
            labels=torch.tensor([names.index(d[0]) for d in image_detections]),
            bboxes=torch.tensor([d[1] for d in image_detections]).view(-1, 4)
            - 1.0,
            scores=torch.tensor([d[2] for d in image_detections]),
        )
        metric.process(
            {}, [{**sample.to_dict(), 'pred_instances': predictions}]
        )
    return metric.evaluate(len(dataset))


def test_ap_with_difficult_objects_duplicates_and_misses(tmp_path):
    a, b, c = (1, 1, 20, 20), (41, 1, 60, 20), (81, 41, 100, 80)
    scores = compute_scores(
        tmp_path,
        [
            [('dog', a, 0), ('dog', b, 1), ('bus', c, 1)],
            [('dog', a, None), ('dog', c, 0), ('cat', b, 0)],
            [],
        ],
        [
            [('dog', b, 0.95), ('dog', a, 0.9), ('dog', a, 0.8)],
            [('dog', a, 0.6), ('cow', b, 0.9)],
            [('dog', a, 0.7)],
        ],
    )
    # Ignored, hit, duplicate, false, hit: precision 1 up to a recall of 1/3,
    # then 1/2 up to 2/3.
    dog = 100 * (4 + 3 / 2) / 11
    assert scores == pytest.approx(
        {'mAP': dog / 2, 'AP/dog': dog, 'AP/cat': 0}
    )


@pytest.mark.parametrize('hit_count', [3, 6, 7])
def test_recall_equal_to_a_level_is_counted(tmp_path, hit_count):
    boxes = [(1 + 10 * i, 1, 9 + 10 * i, 9) for i in range(10)]
    objects = [('dog', box, 0) for box in boxes]
    image_detections = [('dog', box, 0.5) for box in boxes[:hit_count]]
    assert compute_scores(tmp_path, [objects], [image_detections])[
        'mAP'
    ] == pytest.approx(100 * (hit_count + 1) / 11)


@pytest.mark.parametrize('x_max, ap', [(19.9, 100), (20.9, 0)])
def test_iou_uses_decimal_corners_and_inclusive_widths(tmp_path, x_max, ap):
    # The IoU is 10 / x_max. It differs with truncation or exclusive widths.
    objects = [('dog', (1, 1, x_max, 10), 0)]
    image_detections = [('dog', (1, 1, 10, 10), 0.5)]
    assert compute_scores(tmp_path, [objects], [image_detections])['mAP'] == ap


def test_annotation_that_ignores_exif_rotation_is_rejected(tmp_path):
    dataset = build_dataset(
        tmp_path, [build_voc_xml([('dog', (1, 1, 9, 9), 0)])]
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (120, 90)).save(tmp_path / 'JPEGImages/0.jpg', exif=exif)
    with pytest.raises(UserError, match='0.jpg is 90 x 120.*at 120 x 90'):
        dataset[0]


def test_irregular_formatting_gives_the_same_instances(tmp_path):
    clean = build_voc_xml(
        [('dog', (1.5, 2, 30, 40), 0), ('cat', (3, 4, 9, 9), 1)]
    )
    irregular = build_voc_xml(
        [(' Dog ', ('1.5 ', 2, 30.0, 40), ''), ('cat', (3, 4, 9, 9), 'True')],
        size=(0, 0),
    )
    (tmp_path / 'list.txt').write_bytes(b'\xef\xbb\xbf0\r\n\r\n1 \r\n')
    irregular = '\ufeff\r\n<?xml version="1.0"?>' + irregular.replace(
        '\n', '\r\n'
    )
    dataset = build_dataset(tmp_path, [clean, irregular])
    for sample in map(dataset.get_data_info, range(2)):
        assert (sample['width'], sample['height']) == (120, 90)
        assert sample['instances'] == [
            dict(bbox=[0.5, 1, 29, 39], bbox_label=11, ignore_flag=0),
            dict(bbox=[2, 3, 8, 8], bbox_label=7, ignore_flag=1),
        ]


@pytest.mark.parametrize(
    'xml, message',
    [
        (build_voc_xml([('dgo', (1, 1, 9, 9), 0)]), "'dgo' is none"),
        (build_voc_xml([('dog', (9, 1, 1, 9), 0)]), 'empty or outside'),
        (build_voc_xml([('dog', (130, 1, 150, 9), 0)]), 'empty or outside'),
        (build_voc_xml([('dog', (1, 1, 'nan', 9), 0)]), 'empty or outside'),
        (build_voc_xml([('dog', (1, 1, '9,5', 9), 0)]), "'9,5'"),
        (build_voc_xml([('dog', (1, 1, 9, 9), 'yes')]), "difficult is 'yes'"),
        ('<annotation>', 'line 1'),
    ],
)
def test_invalid_annotation_is_named(tmp_path, xml, message):
    with pytest.raises(UserError, match=f'0.xml.*{message}'):
        build_dataset(tmp_path, [xml])


@pytest.mark.parametrize('test_mode', [False, True])
def test_keep_difficult_applies_only_to_training(tmp_path, test_mode):
    xml = build_voc_xml([('dog', (1, 1, 9, 9), 1)])
    options = dict(keep_difficult=True, test_mode=test_mode)
    sample = build_dataset(tmp_path, [xml], **options)[0]['data_samples']
    assert len(sample.ignored_instances) == test_mode


def test_published_proposals_follow_the_unfiltered_list(tmp_path):
    path = tmp_path / 'boxes.mat'
    xmls = [build_voc_xml([]), build_voc_xml([('dog', (1, 1, 9, 9), 0)])]
    options = dict(
        proposal_file='boxes.mat', filter_cfg=dict(filter_empty_gt=True)
    )
    dense_data.write_proposals(path, [[], [(1, 11, 120, 90)]])
    sample = build_dataset(tmp_path, xmls, **options).get_data_info(0)
    assert sample['proposals']['bboxes'].tolist() == [[0, 10, 119, 89]]
    for boxes, message in [
        ([[]], 'for 1 images, but ann_file lists 2'),
        ([[], [(11, 1, 90, 120)]], 'image 2 .* exceed'),
    ]:
        dense_data.write_proposals(path, boxes)
        with pytest.raises(UserError, match=message):
            build_dataset(tmp_path, xmls, **options)


@requires_selective_search
def test_search_returns_boxes_in_original_pixels():
    image = np.zeros((300, 400, 3), np.uint8)
    image[60:180, 200:360] = 200, 40, 40
    boxes = proposals.run_selective_search(image, long_edge=100)
    assert np.abs(boxes.astype(int) - [200, 60, 359, 179]).max(1).min() <= 4
    assert [0, 0, 399, 299] in boxes.tolist()
    assert (
        boxes == proposals.run_selective_search(image, long_edge=100)
    ).all()


@requires_selective_search
def test_only_missing_proposals_are_searched(tmp_path, monkeypatch):
    calls, search = [], proposals.run_selective_search
    monkeypatch.setattr(
        proposals,
        'run_selective_search',
        lambda *args: calls.append(1) or search(*args),
    )
    monkeypatch.setenv('MMSYNSSL_CACHE', str(tmp_path / 'cache'))
    options = dict(proposal_file='absent.mat', search=dict(side=60))
    build_dataset(tmp_path, [build_voc_xml([])] * 3, indices=2, **options)
    assert len(calls) == 2

    def reload_dataset():
        root = dict(data_root=str(tmp_path), ann_file='list.txt')
        return VOCDetDataset(**root, **options)

    with monkeypatch.context() as patch:
        patch.delattr(cv2, 'ximgproc')
        with pytest.raises(UserError, match='pip install .*opencv-contrib'):
            reload_dataset()
    assert len(reload_dataset().get_data_info(2)['proposals']['bboxes']) > 5
    assert len(calls) == 3
    write_image(tmp_path / 'JPEGImages/0.jpg', generate_image(9, (120, 90)))
    reload_dataset()
    assert len(calls) == 4
    # The cache follows the content, not the path, size or modification time.
    os.utime(tmp_path / 'JPEGImages/1.jpg', (0, 0))
    reload_dataset()
    assert len(calls) == 4
    path = tmp_path / 'a.bmp'
    for seed in 20, 21:
        write_image(path, generate_image(seed, (120, 90)))
        os.utime(path, (0, 0))
        proposals.get_or_compute_proposals([str(path)], side=60)
    assert len(calls) == 6


def test_proposals_move_with_the_image_and_its_boxes(tmp_path, monkeypatch):
    dense_data.write_voc_detection(tmp_path)
    monkeypatch.setenv('MMSYNSSL_DATA', str(tmp_path))
    config = load_config(FAST_RCNN)
    dataset = DATASETS.build(config.train_dataloader.dataset)
    np.random.seed(0)
    augmentations = set()
    for _ in range(20):
        item = dataset[0]
        sample = item['data_samples']
        dog = sample.gt_instances.bboxes.tensor[0]
        torch.testing.assert_close(sample.proposals.bboxes[0], dog)
        x1, y1, x2, y2 = dog.int().tolist()
        assert item['inputs'][:, y1:y2, x1:x2].float().mean() > 235
        augmentations |= {sample.img_shape[0], sample.flip}
    assert augmentations == {480, 576, 688, 864, 1200, True, False}

    sample = DATASETS.build(config.test_dataloader.dataset)[0]['data_samples']
    assert sample.gt_instances.bboxes.tensor[0].tolist() == [14, 20, 63, 69]
    expected = torch.tensor([14, 20, 63, 69]) * 600 / 90
    torch.testing.assert_close(sample.proposals.bboxes[0], expected)


def test_conv5_is_aligned_with_roi_pooling():
    backbone = MODELS.build(load_config(FAST_RCNN).model.backbone).eval()
    images = torch.rand(1, 3, 40, 192)
    assert (
        sum(dense_data.find_receptive_columns(backbone, images, 6)) / 2
        == 6 * 16
    )


def test_mixed_precision_does_not_move_boxes():
    extractor = Float32RoIExtractor(
        dict(type='RoIPool', output_size=1), 1, [1]
    )
    columns = torch.zeros(1, 1, 1, 1100, dtype=torch.bfloat16)
    columns[..., 1027] = 1
    rois = torch.tensor([[0.0, 1027, 0, 1027, 0]])
    assert extractor([columns], rois).item() == 1
