"""``Inferencer``, against each library's own test step on image files."""

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate

from mmsynssl.apis import Inferencer, load_model
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.utils import UserError
from tests.helpers import checkpoints, dense_runs
from tests.helpers.dense_data import generate_image, write_image

SIZES = (75, 53), (40, 90), (75, 53), (60, 45)


@torch.no_grad()
def run_test_step(checkpoint, image, directory):
    """Return the data sample that the library predicts from a PNG file."""
    write_image(path := directory / 'image.png', image)
    config = read_checkpoint(checkpoint)['meta']['settings']
    steps = config['test_dataloader']['dataset']['pipeline']
    with DefaultScope.overwrite_default_scope(config['default_scope']):
        pipeline = Compose(
            [s for s in steps if s['type'] != 'LoadAnnotations']
        )
    data = pseudo_collate([pipeline(dict(img_path=str(path), seg_fields=[]))])
    return load_model(checkpoint).test_step(data)[0]


def test_segmentor_matches_test_step(tmp_path):
    checkpoint = checkpoints.write_segmentor(tmp_path / 'model.pth')
    image, inferencer = generate_image(0, (75, 53)), Inferencer(checkpoint)
    expected = run_test_step(checkpoint, image, tmp_path).pred_sem_seg.data[0]
    assert len(expected.unique()) > 1
    for source in image, tmp_path / 'image.png', str(tmp_path / 'image.png'):
        np.testing.assert_array_equal(inferencer(source)['seg'], expected)
    assert inferencer.classes == checkpoints.CLASSES


@pytest.mark.parametrize('loader', ['LoadImageFromFile', 'mmsynssl.LoadPhoto'])
def test_classifier_matches_test_step(loader, tmp_path):
    checkpoint = checkpoints.write_classifier(tmp_path / 'model.pth', loader)
    image = generate_image(0, (75, 53))
    expected = run_test_step(checkpoint, image, tmp_path).pred_score.numpy()
    actual = Inferencer(checkpoint)(image)
    np.testing.assert_allclose(actual['scores'], expected, atol=1e-5)
    assert actual['labels'].tolist() == [expected.argmax()]


def test_detector_matches_test_step(tmp_path):
    checkpoint = checkpoints.write_detector(tmp_path / 'model.pth')
    image = generate_image(0, (128, 96))
    expected = run_test_step(checkpoint, image, tmp_path).pred_instances
    actual = Inferencer(checkpoint)(image)
    assert len(expected) == 10
    np.testing.assert_allclose(actual['boxes'], expected.bboxes, atol=1e-3)
    np.testing.assert_allclose(actual['scores'], expected.scores, atol=1e-5)
    np.testing.assert_array_equal(actual['labels'], expected.labels)


@pytest.mark.slow
def test_fast_rcnn_computes_its_proposals(tmp_path):
    config = dense_runs.load_small_config(
        'detection/fast_rcnn_alexnet_voc07', tmp_path
    ).to_dict()
    pipeline = config['test_dataloader']['dataset']['pipeline']
    checkpoint = checkpoints.write_checkpoint(
        tmp_path / 'model.pth', 'mmdet', config['model'], pipeline
    )
    image = np.zeros((30, 200, 3), np.uint8)
    image[2:28, 50:90] = 255
    boxes = Inferencer(checkpoint)(image)['boxes']
    assert len(boxes) > 0 and (boxes <= [200, 30, 200, 30]).all()


@pytest.mark.parametrize(
    ('write', 'expected_batch_sizes'),
    [
        (lambda path: checkpoints.write_segmentor(path, 'normal'), [4]),
        (checkpoints.write_classifier, [4]),
        (checkpoints.write_detector, [2, 1, 1]),
        pytest.param(None, [2, 1, 1], marks=pytest.mark.slow),
    ],
    ids=['normals', 'classifier', 'detector', 'pretraining'],
)
def test_list_is_batched_and_matches_single_images(
    write, expected_batch_sizes, tmp_path, request
):
    inferencer = Inferencer(
        write(tmp_path / 'model.pth')
        if write
        else request.getfixturevalue('pretrained')
    )
    images = [generate_image(seed, size) for seed, size in enumerate(SIZES)]
    references, batch_sizes = list(map(inferencer, images)), []
    inferencer.model.backbone.register_forward_pre_hook(
        lambda _, args: batch_sizes.append(len(args[0]))
    )
    for actual, expected in zip(inferencer(images), references, strict=True):
        assert tuple(actual) == inferencer.output_names
        for name, values in expected.items():
            np.testing.assert_allclose(actual[name], values, 1e-3, 1e-3)
    assert batch_sizes == expected_batch_sizes
    assert inferencer([]) == []


def test_array_layout_does_not_matter(tmp_path):
    inferencer = Inferencer(
        checkpoints.write_segmentor(tmp_path / 'model.pth', 'depth'), 'cpu'
    )
    view = generate_image(0, (75, 53))[::-1, ::2, ::-1]
    view.flags.writeable = False
    expected = inferencer(view.copy())['depth']
    np.testing.assert_array_equal(inferencer(view)['depth'], expected)
    assert expected.shape == (53, 38) and inferencer.classes == []


def test_invalid_inputs_are_named(tmp_path):
    checkpoint = checkpoints.write_segmentor(tmp_path / 'model.pth')
    inferencer, image = Inferencer(checkpoint), generate_image(0, (8, 6))
    for source, message in [
        (image / 255, 'float64 array'),
        (image[..., 0], r'shape \(6, 8\)'),
        (image[None], r'shape \(1, 6, 8, 3\)'),
        (image[:0], r'shape \(0, 8, 3\)'),
        (None, 'NoneType'),
        (tmp_path / 'absent.png', 'absent.png'),
        ('clip.MP4', 'predict_video'),
    ]:
        with pytest.raises(UserError, match=message):
            inferencer(source)
    with pytest.raises(UserError, match="device='gpu'"):
        Inferencer(checkpoint, 'gpu')
