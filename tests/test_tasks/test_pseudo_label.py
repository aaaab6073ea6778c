"""The labels that a student gets, against the teacher's own predictions."""

import json
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from mmengine.dataset import pseudo_collate
from mmengine.optim import OptimWrapper
from mmengine.structures import PixelData
from mmseg.datasets.transforms import GenerateEdge
from mmseg.models.decode_heads import Mask2FormerHead, MaskFormerHead
from mmseg.structures import SegDataSample
from torch import nn

from mmsynssl.engine import AmpOptimWrapper
from mmsynssl.engine.dataloader import seed_cpu
from mmsynssl.tasks.selftrain import (
    PseudoLabel,
    PseudoLabelDataset,
    PseudoLabeler,
    shards,
)
from mmsynssl.tasks.selftrain.label_store import read_label
from mmsynssl.tasks.selftrain.labeler import compute_class_probabilities
from mmsynssl.tasks.selftrain.pixel_references import encode_references
from mmsynssl.utils import UserError, write_json
from mmsynssl.workflows.selftrain.labeling import write_labels
from tests.helpers.dense_data import generate_image, write_image
from tests.helpers.runs import ROOT
from tests.helpers.selftrain_runs import build_model_config, build_random_model

PACK = dict(type='PackSegInputs')
RESIZE = dict(type='Resize', scale=(32, 24))
FLIP = dict(type='mmsynssl.RandomFlipWithNormals', prob=1.0)
TRAIN_PIPELINE = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomResize', scale=(40, 30), ratio_range=(0.6, 1.5)),
    dict(type='RandomCrop', crop_size=(28, 28), cat_max_ratio=0.75),
    dict(FLIP, prob=0.5),
    dict(type='PhotoMetricDistortion'),
    PACK,
]


@pytest.fixture(autouse=True)
def use_mmseg_scope():
    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


@pytest.fixture(scope='module')
def image_list(tmp_path_factory):
    root = tmp_path_factory.mktemp('photos')
    paths = [root / f'{seed}.png' for seed in range(10)]
    for seed, path in enumerate(paths):
        write_image(path, generate_image(seed, (32, 24)))
    write_json(root / 'list.json', list(map(str, paths)))
    return str(root / 'list.json')


def create_image(seed=0, size=(32, 24)):
    return torch.from_numpy(
        generate_image(seed, size)[..., ::-1].copy()
    ).movedim(2, 0)


def run_test_step(model, inputs):
    """Return the prediction of mmseg's own test step."""
    size = tuple(inputs.shape[1:])
    sample = SegDataSample(metainfo=dict(img_shape=size, ori_shape=size))
    with torch.no_grad():
        (out,) = model.test_step(dict(inputs=[inputs], data_samples=[sample]))
    (key,) = (key for key in out.keys() if key.startswith('pred_'))  # noqa: SIM118
    return out.get(key).data


def build_distiller(directory, teacher, student, **options):
    file = directory / 'teacher.pth'
    torch.save(build_random_model(teacher).state_dict(), file)
    return PseudoLabel(student, teacher, str(file), **options)


def label_batch(model, dataset, seed=0):
    seed_cpu(seed)
    batch = pseudo_collate([dataset[i] for i in range(4)])
    data = model.data_preprocessor(batch, True)
    return data['inputs'], model.compute_labels(data['data_samples']).labels


def get_teacher_configs():
    padded = build_model_config('normal')
    fcn_padded = build_model_config('normal', pixelnet=False)
    for config in padded, fcn_padded:
        config.data_preprocessor.test_cfg = dict(size_divisor=20)
    sliding = build_model_config()
    sliding.test_cfg = dict(mode='slide', crop_size=(16, 16), stride=(9, 9))
    cascade = build_model_config(pixelnet=False)
    ocr = dict(cascade.decode_head, type='OCRHead', ocr_channels=4)
    cascade.update(
        type='CascadeEncoderDecoder',
        num_stages=2,
        decode_head=[cascade.decode_head, ocr],
    )
    binary = dict(num_classes=2, out_channels=1, threshold=0.55)
    return dict(
        padded=padded,
        sliding=sliding,
        cascade=cascade,
        binary=build_model_config(**binary),
        depth=build_model_config('depth'),
        fcn_padded=fcn_padded,
    )


@pytest.mark.parametrize('name', get_teacher_configs())
def test_labels_match_the_teachers_test_step(name):
    model = build_random_model(get_teacher_configs()[name])
    images = [create_image(0), create_image(1, (27, 31)), create_image(2)]
    for inputs, label in zip(
        images, PseudoLabeler(model).label_images(images)
    ):
        expected = run_test_step(model, inputs).movedim(0, 2)
        torch.testing.assert_close(label, expected, check_dtype=False)


@pytest.mark.parametrize('task', ['normal', 'depth', 'seg'])
def test_flip_averaging_and_the_threshold(task):
    model = build_random_model(build_model_config(task))
    soft = task == 'seg'
    images = [create_image(), create_image().flip(2)]
    first, second = PseudoLabeler(model, soft).label_images(images)
    second = second.flip(1)
    if task == 'normal':
        second = second * torch.tensor([-1, 1, 1])
    mean = (first + second) / 2
    confidence = dict(
        normal=(first * second).sum(2),
        depth=(-(first / second).log().abs()).exp()[..., 0],
        seg=mean.amax(2),
    )[task]
    threshold = float(confidence.clamp(min=0).mean())
    (label,) = PseudoLabeler(model, soft, True, threshold).label_images(
        images[:1]
    )
    expected = F.normalize(mean, dim=2) if task == 'normal' else mean
    kept = confidence[..., None] >= threshold
    assert 0 < kept.float().mean() < 1
    torch.testing.assert_close(label, expected * kept)


@pytest.mark.parametrize('direction', ['horizontal', 'vertical'])
def test_labels_follow_flips_and_ignore_color_jitter(
    direction, image_list, tmp_path
):
    teacher = build_model_config('normal')
    model = build_distiller(
        tmp_path, teacher, build_model_config('normal', False)
    )
    pipeline = [dict(FLIP, direction=direction), *TRAIN_PIPELINE[-2:]]
    dataset = PseudoLabelDataset(image_list, pipeline, [PACK], normals=True)
    expected = run_test_step(build_random_model(teacher), create_image(0))
    axis = 0 if direction == 'horizontal' else 1
    expected = expected.flip(2 - axis)
    expected[axis] *= -1
    torch.testing.assert_close(label_batch(model, dataset)[1][0], expected)


class BlueLabeler:
    """Labels each pixel with half of its blue value."""

    def label_pixels(self, images, pixels):
        blue = torch.stack(images)[:, 0].flatten(1)
        return blue.gather(1, pixels)[..., None].long() // 2


@pytest.mark.parametrize(
    'transform',
    [
        dict(type='RandomRotate', prob=1, degree=30),
        dict(type='RandomRotate', prob=1, degree=30, seg_pad_val=1000),
        dict(type='RandomRotFlip', rotate_prob=1, flip_prob=0),
        dict(type='RandomMosaic', prob=1, img_scale=(24, 28)),
        dict(
            type='RandomCutOut',
            prob=1,
            n_holes=2,
            cutout_shape=(8, 8),
            seg_fill_in=255,
        ),
    ],
)
def test_labels_follow_geometric_transforms_and_padding(transform, tmp_path):
    ramp = np.add.outer(2 * np.arange(24), 2 * np.arange(32)).astype(np.uint8)
    for index in range(4):
        write_image(tmp_path / f'{index}.png', ramp + 40 * index)
    student = build_model_config(pixelnet=False, num_classes=128)
    student.data_preprocessor.update(size=(64, 64), size_divisor=None)
    model = PseudoLabel(student)
    model.labeler = BlueLabeler()
    pipeline = [
        dict(type='RandomResize', scale=(80, 60), ratio_range=(0.8, 1.2)),
        dict(type='RandomCrop', crop_size=(48, 56)),
    ]
    mix_pipeline = [transform, dict(type='RandomFlip', prob=0.5), PACK]
    dataset = PseudoLabelDataset(
        tmp_path, pipeline, [PACK], mix_pipeline=mix_pipeline
    )
    inputs, labels = label_batch(model, dataset)
    valid = labels[:, 0] != 255
    assert not valid[:, 48:].any() and not valid[..., 56:].any()
    assert valid[:, :48, :56].float().mean() > 0.6
    error = (inputs[:, 2] * 60 + 120) / 2 - labels[:, 0]
    # Neighboring pixels differ by 1; rotation blends the border with black.
    assert (error[valid].abs() < 2).float().mean() > 0.95


def test_labels_follow_mixing_within_a_batch(image_list):
    def swap_halves(inputs, samples):
        maps = torch.stack([sample.gt_sem_seg.data for sample in samples])
        for values in inputs, maps:
            values[..., :16] = values[..., :16].roll(1, 0)
        for sample, values in zip(samples, maps):
            sample.gt_sem_seg.data = values
        return inputs, samples

    model = PseudoLabel(build_model_config(pixelnet=False, num_classes=128))
    model.labeler = BlueLabeler()
    model.data_preprocessor.batch_augments = swap_halves
    dataset = PseudoLabelDataset(image_list, [PACK], [PACK])
    inputs, labels = label_batch(model, dataset)
    blue = (inputs[:, 2] * 60 + 120).round().long()
    assert torch.equal(labels[:, 0], blue // 2)


@pytest.mark.parametrize('soft', [False, True])
def test_edge_targets_are_those_of_the_teachers_mask(
    soft, image_list, tmp_path
):
    student = build_model_config(pixelnet=False)
    student.data_preprocessor.update(size=(30, 40), size_divisor=None)
    model = build_distiller(tmp_path, build_model_config(), student, soft=soft)
    edges = dict(type='GenerateEdge', edge_width=2)
    dataset = PseudoLabelDataset(
        image_list, [FLIP, edges, PACK], [edges, PACK]
    )
    data = model.data_preprocessor(pseudo_collate([dataset[0]]), True)
    model(**data, mode='loss')
    mask = run_test_step(
        build_random_model(build_model_config()), create_image(0)
    )[0].flip(1)
    expected = GenerateEdge(edge_width=2)(
        dict(gt_seg_map=mask.numpy(), img_shape=(24, 32))
    )['gt_edge_map']
    assert 0 < expected.mean() < 1
    expected = np.pad(expected, [(0, 6), (0, 8)], constant_values=255)
    actual = data['data_samples'][0].gt_edge_map.data[0]
    np.testing.assert_array_equal(actual, expected)


def test_the_pipelines_own_image_loader_is_used(image_list):
    pipeline = [dict(type='LoadImageFromFile', color_type='grayscale'), PACK]
    item = PseudoLabelDataset(image_list, pipeline, [PACK])[0]
    assert item['inputs'].shape == (1, 24, 32)
    assert item['data_samples'].teacher_inputs[0].shape == (3, 24, 32)


def test_large_images_are_decoded_reduced_with_aligned_labels(tmp_path):
    write_image(tmp_path / 'large.bmp', generate_image(0, (1280, 960)))
    model = PseudoLabel(build_model_config(pixelnet=False, num_classes=128))
    model.labeler = BlueLabeler()
    window = dict(type='mmsynssl.RandomWindow', scale=(40, 30))
    teacher_pipeline = [dict(RESIZE, scale=(160, 120)), PACK]
    pack = dict(PACK, meta_keys=['reduced_shape'])
    item = PseudoLabelDataset(tmp_path, [window, pack], teacher_pipeline)[0]
    assert item['data_samples'].reduced_shape == (120, 160)
    data = model.data_preprocessor(pseudo_collate([item]), True)
    labels = model.compute_labels(data['data_samples']).labels
    blue = (data['inputs'][:, 2] * 60 + 120).round().long()
    assert (labels[:, 0] == blue // 2).float().mean() > 0.9


def test_rejected_labels_get_the_students_ignore_index(image_list, tmp_path):
    teacher = build_model_config(ignore_index=254)
    student = build_model_config(pixelnet=False, ignore_index=-100)
    model = build_distiller(tmp_path, teacher, student, threshold=0.38)
    (probabilities,) = PseudoLabeler(
        build_random_model(teacher), True
    ).label_images([create_image()])
    rejected = probabilities.amax(2) < 0.38
    assert rejected.any() and not rejected.all()
    batch = pseudo_collate([PseudoLabelDataset(image_list, [PACK], [PACK])[0]])
    data = model.data_preprocessor(batch, True)
    losses = model(**data, mode='loss')
    labels = data['data_samples'][0].gt_sem_seg.data[0]
    assert torch.equal(labels == -100, rejected)
    assert losses['kept_fraction'] == pytest.approx(
        1 - rejected.float().mean()
    )


def test_training_stops_if_no_label_is_kept(image_list, tmp_path, monkeypatch):
    monkeypatch.setattr(
        'mmsynssl.tasks.selftrain.distiller._MAX_EMPTY_BATCHES', 2
    )
    config = build_model_config()
    model = build_distiller(tmp_path, config, config, threshold=0.9999)
    dataset = PseudoLabelDataset(image_list, [PACK], [PACK])
    wrapper = OptimWrapper(torch.optim.SGD(model.parameters(), 0))
    logged = model.train_step(pseudo_collate([dataset[0]]), wrapper)
    assert logged['kept_fraction'] == 0
    with pytest.raises(UserError, match='No pseudo-label was kept'):
        model.train_step(pseudo_collate([dataset[1]]), wrapper)


@pytest.mark.parametrize(
    'head_type, outputs, expected',
    [
        (Mask2FormerHead, [0.0, 0.6, 0.1], [0, 0.6, 0.1]),
        (MaskFormerHead, [0.0, 1.5, 0.5], [0, 0.75, 0.25]),
        (nn.Module, [0.0, 0.99, 0.01], [0, 0.99, 0.01]),
        (nn.Module, [0, math.log(3)], [0.25, 0.75]),
        (nn.Module, [math.log(3)], [0.25, 0.75]),
    ],
)
def test_outputs_convert_to_probabilities(head_type, outputs, expected):
    head = head_type.__new__(head_type)
    nn.Module.__init__(head)
    actual = compute_class_probabilities(head, torch.tensor([[outputs]]))
    assert actual.flatten().tolist() == pytest.approx(expected)


def test_a_head_with_a_sigmoid_loss_scores_classes_independently():
    loss = dict(type='CrossEntropyLoss', use_sigmoid=True)
    head = build_random_model(build_model_config(loss_decode=loss)).decode_head
    expected = torch.tensor([[[0.3, 0.1, 0.01]]])
    actual = compute_class_probabilities(head, expected.logit())
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    'probability, expected', [(0.95, 1), (0.85, 255), (0.15, 255), (0.05, 0)]
)
def test_binary_confidence_ignores_the_decision_threshold(
    probability, expected
):
    model = build_random_model(
        build_model_config(num_classes=2, out_channels=1, threshold=0.3)
    )
    layer = model.decode_head.rest[-1].requires_grad_(False)
    layer.weight.zero_()
    layer.bias.fill_(math.log(probability / (1 - probability)))
    (labels,) = PseudoLabeler(model, threshold=0.9).label_images(
        [create_image()]
    )
    assert labels.unique().tolist() == [expected]


@pytest.mark.parametrize(
    'encoding, tolerance',
    [('class', 0), ('depth', 0), ('normal', 0.004), ('probability', 0.002)],
)
def test_version_1_label_stores_open(encoding, tolerance, tmp_path):
    """The stores were written by commit acd216d; never generate them again."""
    stores = ROOT / 'tests/data/version_1/label_stores'
    for seed in 0, 1:
        write_image(tmp_path / f'{seed}.png', generate_image(seed, (8, 6)))
    dataset = PseudoLabelDataset(tmp_path, [PACK], labels=stores / encoding)
    actual = [dataset[i]['data_samples'].pseudo_labels[i] for i in (0, 1)]
    expected = np.load(stores / 'expected.npz')[encoding]
    np.testing.assert_allclose(np.stack(actual), expected, 0, tolerance)
    (tmp_path / '1.png').unlink()
    with pytest.raises(UserError, match='holds 2 labels.*lists 1 images'):
        PseudoLabelDataset(tmp_path, [PACK], labels=stores / encoding)


@pytest.mark.parametrize(
    'task, sparse_teacher, sparse_student, options',
    [
        ('normal', True, True, {}),
        ('normal', False, True, dict(flip=True, threshold=0.5)),
        ('depth', True, True, dict(flip=True)),
        ('seg', True, False, dict(threshold=0.38)),
        ('seg', False, False, dict(soft=True)),
    ],
)
def test_online_and_offline_labels_agree_and_train_only_the_student(
    task, sparse_teacher, sparse_student, options, image_list, tmp_path
):
    teacher = build_model_config(task, sparse_teacher)
    student = build_model_config(task, sparse_student)
    model = build_distiller(tmp_path, teacher, student, **options)
    arguments = dict(
        photos=image_list,
        pipeline=TRAIN_PIPELINE,
        teacher_pipeline=[dict(RESIZE, scale=(24, 20)), PACK],
        normals=task == 'normal',
    )
    online = PseudoLabelDataset(**arguments)
    store = write_labels(model.labeler, online, dict(test=str(tmp_path)))
    offline = PseudoLabelDataset(**arguments, labels=str(store.root))
    computed, stored = (label_batch(model, d)[1] for d in (online, offline))
    assert model.target.get_valid_mask(computed).any()
    if options.get('soft'):  # rounding moves the sampling boundaries
        assert (computed == stored).float().mean() > 0.99
    else:
        atol = 0.5 / 127 + 1e-5 if task == 'normal' else 1e-5
        torch.testing.assert_close(stored, computed, atol=atol, rtol=0)

    before = {k: v.clone() for k, v in model.state_dict().items()}
    assert list(before) == list(build_random_model(student).state_dict())
    wrapper = OptimWrapper(torch.optim.SGD(model.parameters(), 0.1))
    model.train()
    model.train_step(pseudo_collate([online[0], online[1]]), wrapper)
    for name, weight in model.named_parameters():
        assert not torch.equal(weight, before[name]), name
    torch.testing.assert_close(
        model.labeler.model.state_dict(),
        build_random_model(teacher).state_dict(),
        atol=0,
        rtol=0,
    )


def test_pixelnet_teacher_evaluates_only_sampled_pixels(image_list, tmp_path):
    model = build_distiller(
        tmp_path, build_model_config(), build_model_config(pixels=9)
    )
    shapes = []
    model.labeler.model.decode_head.rest.register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape[:2])
    )
    _, labels = label_batch(
        model, PseudoLabelDataset(image_list, TRAIN_PIPELINE, [PACK])
    )
    assert shapes == [(4, 9)]
    assert (labels != 255).sum((1, 2, 3)).tolist() == [9] * 4


def test_a_step_in_bfloat16_gives_nearly_the_same_loss(image_list, tmp_path):
    config = build_model_config(
        'normal', channels=4, pixels=500, dropout_ratio=0
    )
    model = build_distiller(tmp_path, config, config)
    dataset = PseudoLabelDataset(image_list, [PACK], [PACK], normals=True)
    losses = []
    for dtype in 'float32', 'bfloat16':
        seed_cpu(0)
        optimizer = torch.optim.SGD(model.parameters(), 0)
        batch = pseudo_collate([dataset[0], dataset[1]])
        wrapper = AmpOptimWrapper(dtype=dtype, optimizer=optimizer)
        losses.append(model.train_step(batch, wrapper)['loss'].item())
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


def test_soft_labels_are_sampled_with_the_teachers_probabilities():
    model = PseudoLabel(build_model_config(pixelnet=False), soft=True)
    pixels = torch.arange(2).repeat(5000).view(1, 100, 100)
    sample = SegDataSample(
        pseudo_labels={0: torch.tensor([[[0.7, 0, 0.3], [0, 0, 0]]])},
        gt_sem_seg=PixelData(data=encode_references(0, pixels, False, False)),
    )
    torch.manual_seed(0)
    sampled, rejected = model.compute_labels([sample]).labels.view(-1, 2).T
    assert (rejected == 255).all()
    assert (sampled.bincount() / 5000).tolist() == pytest.approx(
        [0.7, 0, 0.3], abs=0.02
    )


def test_labeling_resumes_and_depends_on_the_teacher(image_list, monkeypatch):
    monkeypatch.setattr(shards, 'SHARD_ROWS', 8)
    labeler = PseudoLabeler(build_random_model(build_model_config()))
    dataset = PseudoLabelDataset(image_list, teacher_pipeline=[PACK])
    store = write_labels(labeler, dataset, dict(teacher_checkpoint='a'))
    kept, deleted = store.get_shard_path(0, 8), store.get_shard_path(1, 2)
    written = kept.stat().st_mtime_ns
    deleted.unlink()
    write_labels(labeler, dataset, dict(teacher_checkpoint='a'))
    assert kept.stat().st_mtime_ns == written
    for index in range(10):
        (expected,) = labeler.label_images([create_image(index)])
        assert torch.equal(read_label(store, index, 10), expected)
    with open(image_list) as file:
        assert store.read(1, 2, 1)['photo'].decode() == json.load(file)[9]
    other = write_labels(labeler, dataset, dict(teacher_checkpoint='b'))
    assert other.root != store.root


def test_rotating_normals_raises(image_list):
    rotation = dict(type='RandomRotate', prob=1, degree=30)
    with pytest.raises(UserError, match='RandomRotate'):
        PseudoLabelDataset(image_list, [rotation, PACK], normals=True)
