"""Mixed batches, strong views and cached features."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from mmengine.dataset import pseudo_collate
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import nn

from mmsynssl.engine.dataloader import seed_cpu
from mmsynssl.tasks.segmentation import BalancedCrossEntropyLoss
from mmsynssl.tasks.selftrain import (
    FeatureCacheHook,
    MixedDataset,
    PseudoLabel,
)
from mmsynssl.tasks.selftrain.pixel_references import encode_references
from mmsynssl.tasks.selftrain.strong_views import apply_cutmix, distort_colors
from mmsynssl.utils import UserError
from tests.helpers.dense_data import generate_image
from tests.helpers.selftrain_runs import build_model_config

HEIGHT, WIDTH = 20, 30


@pytest.fixture(autouse=True)
def use_mmseg_scope():
    seed_cpu(0)
    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


def create_item(index, task, is_labeled):
    """Return a random image whose label is a constant given by ``index``."""
    value = dict(seg=[index], depth=[index + 1.0], normal=[0.0, 0.0, -1.0])
    label = torch.tensor(value[task]).expand(HEIGHT, WIDTH, -1).clone()
    sample = SegDataSample(metainfo=dict(img_shape=(HEIGHT, WIDTH)))
    if is_labeled:
        field = dict(
            seg='gt_sem_seg', depth='gt_depth_map', normal='gt_normal_map'
        )[task]
        setattr(sample, field, PixelData(data=label.permute(2, 0, 1)))
    else:
        pixels = torch.arange(HEIGHT * WIDTH).view(1, HEIGHT, WIDTH)
        references = encode_references(index, pixels, False, False)
        sample.gt_sem_seg = PixelData(data=references)
        sample.pseudo_labels = {index: label}
    image = torch.from_numpy(generate_image(index, (WIDTH, HEIGHT)))
    return dict(inputs=image.permute(2, 0, 1), data_samples=sample)


def compute_loss(model, task, labeled_flags):
    """Return the total loss of a batch."""
    items = [create_item(i, task, x) for i, x in enumerate(labeled_flags)]
    data = model.data_preprocessor(pseudo_collate(items), True)
    seed_cpu(1)
    loss, _ = model.parse_losses(model(**data, mode='loss'))
    return loss


def build_student_config(task):
    if task == 'depth':
        return build_model_config(task, pixels=HEIGHT * WIDTH)
    return build_model_config(task, pixelnet=False)


@pytest.mark.parametrize('task', ['seg', 'normal', 'depth'])
def test_a_mixed_batch_has_the_loss_of_a_labeled_one(task):
    model = PseudoLabel(
        build_student_config(task), strong_views=True, cutmix_prob=1
    )
    expected = compute_loss(model, task, [True, True, True])
    actual = compute_loss(model, task, [False, True, False])
    assert actual == expected


@pytest.mark.parametrize('seed', range(5))
def test_cutmix_moves_labels_with_their_pixels(seed):
    seed_cpu(seed)
    labels = torch.arange(4 * HEIGHT * WIDTH).view(4, 1, HEIGHT, WIDTH)
    samples = [SegDataSample(gt_sem_seg=PixelData(data=x)) for x in labels]
    mixed = apply_cutmix(labels.float(), samples, prob=1)
    actual = torch.stack([sample.gt_sem_seg.data for sample in samples])
    assert torch.equal(actual.float(), mixed)
    fractions = (actual != labels).float().mean((1, 2, 3))
    assert ((fractions > 0.02) & (fractions < 0.5)).all()


def test_color_distortion_does_not_depend_on_the_normalization():
    images = torch.rand(6, 3, HEIGHT, WIDTH) * 255
    mean, std = torch.tensor([[90.0, 110, 130], [50, 60, 70]])[..., None, None]
    seed_cpu(0)
    expected = distort_colors(images, SimpleNamespace())
    seed_cpu(0)
    preprocessor = SimpleNamespace(mean=mean, std=std)
    actual = distort_colors((images - mean) / std, preprocessor) * std + mean
    torch.testing.assert_close(actual, expected, atol=0.01, rtol=0)
    assert (expected - images).abs().mean() > 5
    assert expected.min() >= 0 and expected.max() <= 255.01


def test_stored_labels_with_an_ema_teacher_raise():
    model = PseudoLabel(build_student_config('seg'), ema_decay=0.9)
    with pytest.raises(UserError, match='cannot be stored'):
        compute_loss(model, 'seg', [False, True])


@pytest.mark.parametrize(
    'classes, message', [('abc', 'same classes'), ('ba', 'has the index')]
)
def test_mixed_datasets_need_the_same_classes(classes, message):
    class NamedClasses(list):
        def __init__(self, names):
            self.metainfo = dict(classes=list(names))

    with pytest.raises(UserError, match=message):
        MixedDataset(
            [dict(type=NamedClasses, names=x) for x in ('ab', classes)]
        )


class CountingBackbone(nn.Conv2d):
    image_count = 0

    def forward(self, images):
        self.image_count += len(images)
        return (super().forward(images),)


@pytest.mark.parametrize('max_bytes, count', [(10**6, 3), (2 * 4 * 16, 5)])
def test_cached_features_equal_computed_ones(max_bytes, count):
    backbone = CountingBackbone(3, 2, 1).requires_grad_(False)
    runner = SimpleNamespace(model=nn.ModuleDict(dict(backbone=backbone)))
    images = torch.rand(3, 3, 4, 4)
    expected = F.conv2d(images, backbone.weight, backbone.bias)
    hook = FeatureCacheHook(max_bytes)
    hook.before_train(runner)
    for indices in [0, 1], [2, 0], [1, 2]:
        hook.before_train_iter(runner)
        (actual,) = backbone(images[indices])
        hook.after_train_iter(runner)
        torch.testing.assert_close(actual, expected[indices])
    assert backbone.image_count == count
    backbone.requires_grad_(True)
    with pytest.raises(UserError, match='without trainable parameters'):
        hook.before_train(runner)


@pytest.mark.parametrize('power, weight', [(0, 4), (0.5, 2), (1, 1)])
def test_balanced_loss_matches_its_closed_form(power, weight):
    """Four pixels have probability 1/4, one has 3/4, and one is ignored."""
    logits = torch.tensor([0, math.log(3)]).view(1, 2, 1, 1).repeat(1, 1, 1, 6)
    labels = torch.tensor([[[0, 0, 0, 0, 1, 255]]])
    loss = BalancedCrossEntropyLoss(power)
    expected = np.average(-np.log([1 / 4, 3 / 4]), weights=[weight, 1])
    assert loss(logits, labels).item() == pytest.approx(expected)
    assert loss(logits, torch.full_like(labels, 255)) == 0
