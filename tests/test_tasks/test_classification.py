"""Datasets, heads and metrics of the classification benchmarks."""

import codecs
import copy
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.evaluator import Evaluator
from mmpretrain.structures import DataSample
from PIL import Image

from mmsynssl import apis
from mmsynssl.tasks import classification as task
from mmsynssl.utils import UserError
from tests.helpers import classification_data as data
from tests.helpers.runs import ROOT

DATASETS = dict(
    imagenet=(task.ImageNet, data.write_imagenet),
    places205=(task.Places205, data.write_places205),
    places365=(task.Places365, data.write_places365),
)
# Images of several classes. Even indices are never held out.
SAMPLE_INDICES = range(0, 1400, 176)


def get_labels(dataset_cls, root, split):
    return dataset_cls(root, split).get_gt_labels().tolist()


@pytest.mark.parametrize('name', DATASETS)
def test_official_layouts_with_bom_crlf_and_other_case(tmp_path, name):
    dataset_cls, write_dataset = DATASETS[name]
    write_dataset(tmp_path)
    for path in [*tmp_path.rglob('*.txt'), *tmp_path.rglob('*.csv')]:
        text = path.read_bytes().replace(b'\n', b'\r\n\r\n')
        path.write_bytes(codecs.BOM_UTF8 + text.replace(b' ', b'\t'))
    for path in [*tmp_path.rglob('*.JPEG'), *tmp_path.rglob('*.jpg')]:
        path.rename(path.with_suffix(path.suffix.swapcase()))
        (path.parent / '.DS_Store').touch()
    assert get_labels(dataset_cls, tmp_path, 'train') == data.TRAIN_LABELS
    assert get_labels(dataset_cls, tmp_path, 'val') == data.TEST_LABELS

    os.remove(dataset_cls(tmp_path, 'val').get_data_info(3)['img_path'])
    with pytest.raises(UserError, match='lacks 1 of the 5'):
        dataset_cls(tmp_path, 'val')
    with pytest.raises(UserError, match='absent.*Expected.*http'):
        dataset_cls(tmp_path / 'absent', 'train')


def test_imagenet_without_devkit(tmp_path):
    data.write_imagenet(tmp_path)
    shutil.rmtree(tmp_path / 'ILSVRC2012_devkit_t12')
    files = sorted((tmp_path / 'val').iterdir())
    data.write_lines(
        tmp_path / 'meta/val.txt',
        [f'{f.name} {k}' for f, k in zip(files, data.TEST_LABELS)],
    )
    assert get_labels(task.ImageNet, tmp_path, 'val') == data.TEST_LABELS
    # A class that val lacks must not shift the other indices.
    shutil.rmtree(tmp_path / 'val')
    data.write_striped_image(tmp_path / f'val/{data.WNIDS[2]}/a.JPEG', 2)
    assert get_labels(task.ImageNet, tmp_path, 'val') == [2]


def test_load_photo_gives_upright_rgb(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (8, 4), 'red').save(tmp_path / 'a.png', exif=exif)
    image = task.LoadPhoto()(dict(img_path=tmp_path / 'a.png'))['img']
    assert image.shape == (8, 4, 3) and image[0, 0].tolist() == [255, 0, 0]


def test_class_is_ignored_only_if_all_objects_are_difficult(tmp_path):
    data.write_voc(tmp_path)
    objects = [('bicycle', 1), ('bird', 1), ('bird', 0), ('boat', None)]
    objects += [('bottle', 0), ('bottle', 1)]
    data.write_annotation(tmp_path / 'Annotations/004000.xml', objects)
    data.write_annotation(tmp_path / 'Annotations/004001.xml', [('bus', 1)])
    pack = [dict(type='mmpretrain.PackInputs')]
    images = task.VOCClassification(tmp_path, 'test', pipeline=pack)
    samples = [images[i]['data_samples'] for i in (0, 1)]
    assert samples[0].gt_score[:6].tolist() == [0, -1, 1, 1, 1, 0]
    assert samples[1].gt_label.tolist() == []

    head = task.MultiLabelHead(dict(conv5=20), grid=1)
    head.layers = torch.nn.Flatten()
    logits = torch.zeros(2, 20, 1, 1, requires_grad=True)
    loss = head.loss([logits], samples)['loss']
    loss.backward()
    assert loss.item() == pytest.approx(19 * np.log(2))
    assert (logits.grad == 0).nonzero()[:, :2].tolist() == [[0, 1], [1, 5]]


def compute_mean_ap(logits, targets):
    """Score images x crops x classes logits with the shipped metric."""
    head = task.MultiLabelHead(dict(conv5=1), channels=1)
    head.layers = torch.nn.Identity()
    samples = [DataSample().set_gt_score(row) for row in torch.tensor(targets)]
    config = apis.load_config('mmsynssl::benchmarks/classification/voc07.py')
    evaluator = Evaluator(dict(config.test_evaluator, _scope_='mmpretrain'))
    features = [torch.tensor(logits).flatten(0, 1)]
    evaluator.process(head.predict(features, samples))
    return evaluator.evaluate(len(samples))['voc/mAP']


def test_average_precision_matches_closed_form():
    # By their mean over 2 crops, the first class ranks the images
    # + (difficult) - + -, and the second - + - - + at very large logits.
    logits = [
        [[9, 34], [1, 34]],
        [[4, 30], [4, 30]],
        [[3, 27], [3, 27]],
        [[-2, 24], [6, 24]],
        [[1, 20], [1, 20]],
    ]
    targets = [[1, 0], [-1, 1], [0, 0], [1, 0], [0, 1]]
    expected = ((1 + 2 / 3) / 2 + (1 / 2 + 2 / 5) / 2) / 2
    assert compute_mean_ap(logits, targets) == pytest.approx(100 * expected)


@given(st.integers(0, 999))
def test_average_precision_is_the_mean_precision_at_each_positive(seed):
    rng = np.random.default_rng(seed)
    logits, targets = rng.normal(size=(9, 1, 3)), rng.integers(-1, 2, (9, 3))
    targets[0] = 1
    expected = [
        np.mean([t[(x >= at) & (t >= 0)].mean() for at in x[t == 1]])
        for x, t in zip(logits[:, 0].T, targets.T)
    ]
    assert compute_mean_ap(logits, targets) == pytest.approx(
        100 * np.mean(expected)
    )


def test_evaluation_crops_are_distinct_and_deterministic():
    image = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype='B')
    crop = task.RandomWindows(16, (10, 99), count=10)
    first, second = (
        crop(dict(img=image, img_path=f'{directory}/a.jpg'))['img']
        for directory in 'xy'
    )
    assert first.shape == (10, 3, 16, 16) and (first == second).all()
    assert len(np.unique(first, axis=0)) == 10


def train_head(head, features, targets, lr=0.01):
    optimizer = dict(type='SGD', lr=lr, momentum=0.9, weight_decay=0.1)
    wrapper = task.ProbeRates(dict(optimizer=optimizer))(head)
    samples = [
        DataSample(metainfo=dict(sample_idx=i)).set_gt_label(label)
        for i, label in enumerate(targets)
    ]
    for _ in range(5):
        wrapper.update_params(sum(head.loss(features, samples).values()))
    return samples


def test_probe_sizes_match_zhang_et_al():
    channels = dict(a=96, b=256, c=384)
    probes = task.LinearProbes(channels, num_classes=2).classifiers.values()
    assert [rates[0].in_features for rates in probes] == [9600, 9216, 9600]


def test_probes_are_trained_independently():
    torch.manual_seed(0)
    features = [torch.randn(8, 96, 4, 4), torch.randn(8, 256, 3, 3)]
    all_probes = task.LinearProbes(dict(a=96, b=256), 2, rates=(1, 0.01))
    single_probe = task.LinearProbes(dict(b=256), 2)
    train_head(all_probes, features, [0, 1] * 4)
    train_head(single_probe, features[1:], [0, 1] * 4, lr=1e-4)
    weight = single_probe.classifiers['b'][0].weight
    assert weight.norm() > 0.01
    torch.testing.assert_close(all_probes.classifiers['b'][1].weight, weight)


def test_held_out_images_select_lr_and_give_no_gradient():
    torch.manual_seed(0)
    targets = [0, 0, 1, 1] * 2
    features = [
        torch.randn(8, 96, 4, 4) + torch.tensor(targets).view(8, 1, 1, 1)
    ]
    head = task.LinearProbes(dict(a=96), 2, (1, 0.1), hold_out=2, window=4)
    mislabeled_head = copy.deepcopy(head)
    samples = train_head(head, features, targets)
    train_head(
        mislabeled_head, features, [k ^ i % 2 for i, k in enumerate(targets)]
    )
    assert all(
        map(torch.equal, head.parameters(), mislabeled_head.parameters())
    )
    assert head.held_out_accuracy.tolist() == [[1, 1]]
    assert mislabeled_head.held_out_accuracy.tolist() == [[0, 0]]

    head.classifiers['a'][0].weight.data.neg_()
    head.held_out_accuracy[0, 0] = 0.9
    evaluator = Evaluator(task.ProbeAccuracy())
    evaluator.process(head.predict(features, samples))
    expected = {'top1/a': 100, 'top1/a@1': 0, 'top1/a@0.1': 100}
    assert evaluator.evaluate(8) == expected
    with pytest.raises(UserError, match='num_classes'):
        head.predict(features, [DataSample().set_gt_label(2)] * 8)


@pytest.mark.parametrize(
    'resize, expected_shape',
    [
        (dict(type='mmpretrain.ResizeEdge', scale=60), (150, 200)),
        (dict(type='mmpretrain.RandomResizedCrop', scale=30), (300, 400)),
        (dict(type='mmpretrain.CenterCrop', crop_size=60), (1200, 1600)),
    ],
)
def test_large_images_are_reduced_only_before_a_resize(
    tmp_path, resize, expected_shape
):
    (tmp_path / 'train/a').mkdir(parents=True)
    Image.new('RGB', (1600, 1200)).save(tmp_path / 'train/a/1.jpg')
    pipeline = [dict(type='mmsynssl.LoadPhoto'), resize]
    dataset = task.ClassFolders(tmp_path, 'train', pipeline=pipeline)
    results = dataset.pipeline.transforms[0](dataset.get_data_info(0))
    assert results['img'].shape[:2] == expected_shape
    assert results['ori_shape'] == (1200, 1600)


def test_class_indices_follow_the_training_directories(tmp_path):
    for name in 'train/ant', 'train/bee', 'train/cat', 'val/Cat':
        data.write_striped_image(tmp_path / name / '1.jpg', 0)
    assert get_labels(task.ClassFolders, tmp_path, 'val') == [2]
    with pytest.raises(UserError, match="'cat' at index 0"):
        task.ClassFolders(tmp_path, 'val', classes=['cat', 'bee', 'ant'])
    with pytest.raises(UserError, match='2 names, but train has 3'):
        task.ClassFolders(tmp_path, 'val', classes=['ant', 'bee'])


def test_places365_easyformat_archive(tmp_path):
    for name in 'train/bar', 'train/beach', 'val/beach':
        path = tmp_path / 'places365_standard' / name / '1.jpg'
        data.write_striped_image(path, 0)
    assert get_labels(task.Places365, tmp_path, 'val') == [1]


def test_losses_are_configurable():
    loss = dict(type='mmpretrain.LabelSmoothLoss', label_smooth_val=0.5)
    probes = task.LinearProbes(dict(a=96), 2, loss=dict(loss, mode='original'))
    probes.classifiers['a'][0].bias.data = torch.tensor([0.8, 0.2]).log()
    samples = [DataSample().set_gt_label(0)] * 2
    actual = probes.loss([torch.rand(2, 96, 4, 4)], samples)['loss_a'].item()
    assert actual == pytest.approx(-0.75 * np.log(0.8) - 0.25 * np.log(0.2))

    loss = dict(type='mmpretrain.FocalLoss', gamma=2, alpha=0.25)
    head = task.MultiLabelHead(dict(a=1), 3, channels=1, loss=loss)
    head.layers = torch.nn.Identity()
    sample = DataSample().set_gt_score(torch.tensor([1.0, 0, -1]))
    actual = head.loss([torch.zeros(1, 3)], [sample])['loss'].item()
    assert actual == pytest.approx((0.25 + 0.75) * 0.5**2 * np.log(2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'directory', 'steps', 'indices'),
    [
        ('linear_imagenette', 'imagenette', 20, SAMPLE_INDICES),
        ('linear_scene15', 'scene15', 20, SAMPLE_INDICES),
        ('nonlinear_imagenette', 'imagenette', 25, SAMPLE_INDICES),
        ('voc_classification', 'VOCdevkit', 90, range(4)),
    ],
)
def test_mini_config_overfits_real_images(
    tmp_path, name, directory, steps, indices
):
    if not Path(os.environ.get('MMSYNSSL_DATA', 'data'), directory).is_dir():
        pytest.skip(f'MMSYNSSL_DATA has no {directory}')
    options = {
        'work_dir': str(tmp_path),
        'log_level': 'WARNING',
        'train_cfg.max_iters': steps,
        'train_dataloader.batch_size': len(indices),
    }
    path = ROOT / f'configs/benchmarks/mini/{name}.py'
    config = apis.load_config(path, options)
    dataset = config.train_dataloader.dataset
    dataset.indices = list(indices)
    config.test_dataloader.dataset.update(
        split=dataset.split, indices=dataset.indices
    )
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    if name == 'voc_classification':
        config.test_evaluator.average = None
    else:  # train on exactly the crops that are scored
        dataset.pipeline = config.test_dataloader.dataset.pipeline
    apis.train(config)
    scores = apis.test(config, tmp_path)
    if name == 'voc_classification':
        # A class that is in no image has an AP of 0.
        present = [ap for ap in scores['voc/AP_classwise'] if ap]
        assert len(present) > 2 and min(present) == 100
    else:
        assert scores['top1/conv4'] == scores['top1/conv5'] == 100
