"""Full-resolution prediction, against mmsegmentation's own test step."""

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate

from mmsynssl.apis.predictors import segmentor
from mmsynssl.apis.predictors.segmentor import SegmentorPredictor
from tests.helpers.dense_data import generate_image
from tests.helpers.selftrain_runs import build_model_config, build_random_model

PACK = dict(type='PackSegInputs')
RESIZE = dict(type='Resize', scale=(32, 24))


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


def get_model_configs():
    configs = dict(
        padded=build_model_config('normal'),
        padded_fcn=build_model_config('normal', pixelnet=False),
        sliding=build_model_config(),
        cascade=build_model_config(pixelnet=False),
        binary=build_model_config(
            num_classes=2, out_channels=1, threshold=0.55
        ),
        depth=build_model_config('depth'),
        aligned=build_model_config(pixelnet=False, align_corners=True),
    )
    for name in 'padded', 'padded_fcn':
        configs[name].data_preprocessor.test_cfg = dict(size_divisor=20)
    configs['sliding'].test_cfg = dict(
        mode='slide', crop_size=(16, 16), stride=(9, 9)
    )
    first_head = configs['cascade'].decode_head
    second_head = dict(first_head, type='OCRHead', ocr_channels=4)
    configs['cascade'].update(
        type='CascadeEncoderDecoder',
        num_stages=2,
        decode_head=[first_head, second_head],
    )
    return configs


@torch.no_grad()
def run_test_step(model, pipeline, image):
    size = image.shape[:2]
    results = dict(img=image[..., ::-1].copy(), img_shape=size, ori_shape=size)
    (sample,) = model.test_step(pseudo_collate([Compose(pipeline)(results)]))
    (values,) = (v for k, v in sample.items() if k.startswith('pred_'))
    return values.data.movedim(0, 2).squeeze(2).numpy()


@pytest.mark.parametrize('size', [(32, 24), (75, 53), (19, 13)])
@pytest.mark.parametrize('name', get_model_configs())
def test_prediction_matches_test_step(name, size, monkeypatch):
    monkeypatch.setattr(segmentor, '_CHUNK_VALUES', 1000)
    model, image = (
        build_random_model(get_model_configs()[name]),
        generate_image(2, size),
    )
    expected = run_test_step(model, [RESIZE, PACK], image)
    predictor = SegmentorPredictor(model, [RESIZE, PACK])
    for max_value_count in 10**9, 0:  # resized at once, and in chunks
        monkeypatch.setattr(segmentor, '_MAX_RESIZED_VALUES', max_value_count)
        (actual,) = predictor(image).values()
        np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize('scale', [(152, 100), (100, 68), (200, 120)])
@pytest.mark.parametrize('task', ['normal', 'seg'])
def test_tiled_prediction_matches_untiled(task, scale, monkeypatch):
    """The margin covers this network's receptive field."""
    config = build_model_config(
        task, pixelnet=False, num_convs=1, concat_input=False
    )
    config.backbone = dict(
        type='ResNet',
        depth=18,
        stem_channels=4,
        base_channels=16,
        num_stages=1,
        strides=[1],
        dilations=[1],
        out_indices=[0],
    )
    model, image = build_random_model(config), generate_image(3, (152, 100))
    pipeline = [dict(RESIZE, scale=scale), PACK]
    expected = run_test_step(model, pipeline, image)
    limits = dict(MAX_UNTILED_PIXELS=1000, TILE_SIZE=48, TILE_MARGIN=32)
    for name, value in limits.items():
        monkeypatch.setattr(segmentor, name, value)
    input_widths = []
    model.backbone.register_forward_pre_hook(
        lambda _, args: input_widths.append(args[0].shape[3])
    )
    actual = SegmentorPredictor(model, pipeline)(image)[task]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert len(input_widths) > 1 and max(input_widths) <= 48 + 2 * 32
