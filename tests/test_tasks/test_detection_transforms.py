"""The augmentation of the sim-to-real detectors, and their base configs."""

import numpy as np
import pytest
from mmengine import DefaultScope

from mmsynssl.apis import Inferencer, train
from mmsynssl.tasks.detection import RandomCameraEffects, RandomObjectCrop
from mmsynssl.tasks.unlabeled import UnlabeledImageDataset
from mmsynssl.utils import UserError
from tests.helpers import detectors

NEUTRAL = dict(
    exposure=1,
    white_balance=1,
    gamma=1,
    contrast=1,
    saturation=1,
    hue=0,
    blur=0,
    noise=0,
    jpeg_quality=100,
    prob=1,
)


@pytest.fixture(autouse=True)
def seed_numpy():
    np.random.seed(0)


def apply_effects(image, **options):
    return RandomCameraEffects(**options)(dict(img=image))['img']


def test_neutral_camera_effects_keep_the_image():
    image = np.random.randint(256, size=(9, 7, 3), dtype=np.uint8)
    assert np.array_equal(apply_effects(image, **NEUTRAL), image)


def test_camera_effects_keep_position_and_dominant_channel():
    image = np.full((33, 33, 3), 30, np.uint8)
    image[12:21, 12:21, 2] = 160
    for _ in range(30):
        result = apply_effects(image, prob=1)
        assert result.dtype == np.uint8 and not np.array_equal(result, image)
        assert result[14:19, 14:19].mean((0, 1)).argmax() == 2
        result = apply_effects(image, **dict(NEUTRAL, blur=1.2))
        assert np.array_equal(result, result[::-1, ::-1])


def test_exposure_and_noise_stay_within_their_limits():
    image = np.full((40, 40, 3), 100, np.uint8)
    options = dict(NEUTRAL, exposure=2, noise=5)
    results = np.array([apply_effects(image, **options) for _ in range(60)])
    means, stds = results.mean((1, 2, 3)), results.std((1, 2, 3))
    assert 49 < means.min() < 60 and 170 < means.max() < 201
    assert 4 < stds.max() < 5.3


@pytest.mark.parametrize('prob, low, high', [(1, 40, 40), (0, 0, 8)])
def test_object_crop_contains_the_box(prob, low, high):
    image = np.zeros((200, 300, 3), np.uint8)
    image[20:24, 250:254] = 255
    crop, count = RandomObjectCrop((48, 32), prob), 0
    for _ in range(40):
        boxes = np.array([[250, 20, 254, 24]], np.float32)
        results = crop(dict(img=image, gt_bboxes=boxes))
        assert results['img'].shape == (32, 48, 3)
        for x1, y1, x2, y2 in results['gt_bboxes'].astype(int):
            assert results['img'][y1:y2, x1:x2].all()
            count += 1
    assert low <= count <= high


def test_unlabeled_dataset_takes_a_detection_pipeline(tmp_path):
    root = detectors.write_dataset(tmp_path)
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations', with_mask=True),
        dict(type='RandomCrop', crop_size=(20, 10)),
        dict(type='FilterAnnotations', by_mask=True),
        dict(type='PackDetInputs'),
    ]
    (root / 'list.json').write_text('["real/1.png", "images/0.png"]')
    with DefaultScope.overwrite_default_scope('mmdet'):
        dataset = UnlabeledImageDataset(pipeline, root, root / 'list.json')
        with pytest.raises(UserError, match='has no images'):
            UnlabeledImageDataset(pipeline, files=[])
    assert len(dataset) == 2
    assert dataset[1]['inputs'].shape == (3, 10, 20)
    assert dataset[1]['data_samples'].ori_shape == (64, 96)


@pytest.mark.slow
def test_mask_config_trains_and_predicts_masks(tmp_path):
    options = {
        'work_dir': str(tmp_path / 'run'),
        'model.test_cfg.score_thr': 0,
    }
    config = detectors.load_detector_config(
        detectors.write_dataset(tmp_path), '_rtmdet_masks.py', options
    )
    losses = train(config).message_hub.get_scalar('train/loss_mask').data[0]
    assert (losses > 0).all()
    prediction = Inferencer(tmp_path / 'run')(tmp_path / 'images/2.png')
    assert prediction['masks'].shape == (len(prediction['boxes']), 50, 70)
