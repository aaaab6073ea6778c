"""Pseudo-labels of a detector whose predictions are known exactly."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmengine import DefaultScope
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from PIL import Image
from torch import nn
from torchvision.ops import masks_to_boxes

from mmsynssl.tasks.selftrain import PseudoLabelDetDataset
from mmsynssl.tasks.selftrain.detection import select_detections
from mmsynssl.utils import UserError

LOAD = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_mask=True, poly2mask=False),
]
PACK = dict(type='PackDetInputs')
TEST_PIPELINE = [LOAD[0], dict(type='Resize', scale=(48, 32)), PACK]
# The BGR channel and the score of each class.
RED, GREEN = 2, 1
SCORES = {RED: 0.9, GREEN: 0.3}


def find_color(image, channel):
    """Return the mask of the saturated pixels of a 3 x H x W image."""
    return image[channel] - image.amin(0) > 127


@MODELS.register_module(force=True)
class ColorDetector(BaseDetector):
    """Detects the red pixels with a high score, and the green with a low."""

    def __init__(self):
        super().__init__(dict(type='mmdet.DetDataPreprocessor'))
        self.norm = self.shared_norm = nn.BatchNorm2d(3)

    def predict(self, inputs, samples):
        for image, sample in zip(inputs, samples):
            image = nn.functional.interpolate(image[None], sample.ori_shape)[0]
            channels = [c for c in SCORES if find_color(image, c).any()]
            masks = torch.stack([find_color(image, c) for c in SCORES])
            masks = masks[masks.any((1, 2))]
            sample.pred_instances = InstanceData(
                bboxes=masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]),
                labels=torch.tensor(channels, dtype=torch.int64),
                scores=torch.tensor([SCORES[c] for c in channels]),
                masks=masks,
            )
        return samples

    def loss(self, inputs, samples):
        return dict(loss=self.norm(inputs).square().mean())

    extract_feat = _forward = None


@pytest.fixture(scope='module')
def photos(tmp_path_factory):
    """An image with a red and a green box, and one without objects."""
    directory = tmp_path_factory.mktemp('photos')
    image = np.full((64, 96, 3), 40, np.uint8)
    Image.fromarray(image).save(directory / '1.png')
    image[20:44, 30:48], image[8:20, 60:80] = (255, 0, 0), (0, 255, 0)
    Image.fromarray(image).save(directory / '0.png')
    return str(directory)


def build_model(**options):
    student = dict(type='mmdet.ColorDetector')
    options = dict(ema_decay=1, pipeline=[*LOAD, PACK]) | options
    config = dict(type='mmsynssl.PseudoLabel', student=student, **options)
    with DefaultScope.overwrite_default_scope('mmdet'):
        return MODELS.build(config)


def label_batch(photos, indices, seed=0, **options):
    model = build_model(**options)
    with DefaultScope.overwrite_default_scope('mmdet'):
        dataset = PseudoLabelDetDataset(photos, TEST_PIPELINE)
        np.random.seed(seed)
        batch = pseudo_collate([dataset[index] for index in indices])
        data = model.data_preprocessor(batch, training=True)
    return data['inputs'], data['data_samples'], model(**data, mode='loss')


@pytest.mark.parametrize(
    'transform',
    [
        dict(type='RandomFlip', prob=1.0),
        dict(type='RandomResize', scale=(96, 64), ratio_range=(0.7, 2)),
        dict(type='RandomCrop', crop_size=(70, 50)),
        dict(type='Expand', prob=1.0, ratio_range=(1, 2)),
    ],
    ids=lambda transform: transform['type'],
)
def test_boxes_and_masks_follow_the_image(photos, transform):
    for seed in range(3):
        pipeline = [*LOAD, transform, PACK]
        (image,), (sample,), _ = label_batch(
            photos, [0], seed, pipeline=pipeline
        )
        expected = find_color(image, RED)
        box = masks_to_boxes(expected[None]) + torch.tensor([0, 0, 1, 1])
        actual = sample.gt_instances
        assert actual.labels.tolist() == [RED]
        assert (actual.bboxes - box).abs().max() <= 1
        mask = torch.from_numpy(actual.masks.masks[0]).bool()
        assert (mask & expected).sum() / (mask | expected).sum() > 0.85


def test_mosaic_combines_the_labels_of_the_batch(photos):
    mosaic = dict(type='Mosaic', img_scale=(96, 64), center_ratio_range=(1, 1))
    (image,), (sample,), losses = label_batch(
        photos,
        [0],
        pipeline=[LOAD[0], dict(type='LoadAnnotations')],
        mix_pipeline=[mosaic, PACK],
    )
    boxes = sample.gt_instances.bboxes.int().tolist()
    assert sorted(boxes) == [
        [30 + x, 20 + y, 48 + x, 44 + y] for x in (0, 96) for y in (0, 64)
    ]
    assert find_color(image, RED).sum() == 4 * 18 * 24
    assert losses['pseudo_boxes'] == 4


@pytest.mark.parametrize(
    ('options', 'labels', 'green_count'),
    [
        (dict(threshold=0.5), [RED], 240),
        (dict(threshold=0.5, ignore_threshold=0.4), [RED], 240),
        (dict(threshold=0.5, ignore_threshold=0.2), [RED], 0),
        (dict(threshold=0.2), [RED, GREEN], 240),
    ],
)
def test_thresholds_label_erase_or_keep(photos, options, labels, green_count):
    (image,), (sample,), _ = label_batch(photos, [0], **options)
    assert sample.gt_instances.labels.tolist() == labels
    assert find_color(image, GREEN).sum() == green_count
    assert find_color(image, RED).sum() == 18 * 24


def test_image_without_objects_stays_in_the_batch(photos):
    crop = dict(type='RandomCrop', crop_size=(70, 50))
    _, samples, losses = label_batch(
        photos, [0, 1], pipeline=[*LOAD, crop, PACK]
    )
    assert [len(sample.gt_instances) for sample in samples] == [1, 0]
    assert losses['pseudo_boxes'] == 0.5


def test_views_of_an_image_are_augmented_separately(photos):
    pipeline = [*LOAD, dict(type='RandomCrop', crop_size=(70, 50)), PACK]
    _, samples, _ = label_batch(photos, [0], pipeline=pipeline, views=3)
    boxes = torch.cat([sample.gt_instances.bboxes for sample in samples])
    assert len(boxes.unique(dim=0)) == 3


def test_second_guesses_at_a_labeled_object_are_dropped():
    boxes = torch.tensor(
        [
            [0.0, 0, 10, 10],
            [0, 0, 10, 11],  # the same object as another class
            [2, 2, 6, 6],  # a part of it
            [8, 0, 18, 10],  # its neighbor
            [30, 30, 30, 40],  # without area
        ]
    )
    scores = torch.tensor([0.9, 0.8, 0.3, 0.3, 0.9])
    found = InstanceData(bboxes=boxes, scores=scores, labels=torch.arange(5))
    labels, uncertain = select_detections(found, 0.5, 0.2)
    assert (labels.tolist(), uncertain.tolist()) == ([0], [3])


def test_relative_threshold_compares_within_a_class():
    found = InstanceData(
        bboxes=torch.tensor([[x, 0.0, x + 1, 1] for x in range(5)]),
        scores=torch.tensor([0.9, 0.8, 0.7, 0.6, 0.4]),
        labels=torch.tensor([0, 0, 0, 1, 2]),
    )
    labels, uncertain = select_detections(found, 0.5, 0.5, 0.8)
    assert (labels.tolist(), uncertain.tolist()) == ([0, 1, 3], [2])


@given(st.floats(0, 1), st.integers(1, 4))
def test_teacher_averages_parameters_and_buffers(decay, step_count):
    model = build_model(ema_decay=decay)
    teacher = model.teacher_model.norm
    model.norm.bias.data += 1
    model.norm.running_mean += 2
    for _ in range(step_count):
        model.update_teacher()
    expected = 1 - decay**step_count
    assert teacher.bias[0] == pytest.approx(expected, abs=1e-5)
    assert teacher.running_mean[0] == pytest.approx(2 * expected, abs=1e-5)
    assert model.state_dict().keys() == ColorDetector().state_dict().keys()


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(threshold=0.3, ignore_threshold=0.4), 'ignore_threshold'),
        (dict(ema_decay=2), 'ema_decay is 2'),
        (dict(ema_decay=None), 'needs `teacher`'),
        (dict(pipeline=[]), 'needs the `pipeline`'),
    ],
)
def test_invalid_options_are_rejected(photos, options, message):
    with pytest.raises(UserError, match=message):
        label_batch(photos, [0], **options)
