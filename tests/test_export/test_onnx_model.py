"""The ONNX export of a whole model.

Tracing takes seconds, so most models are compared before they are traced.
"""

import json
import logging

import cv2
import numpy as np
import pytest
import torch
from mmcv.transforms import CenterCrop

from mmsynssl.apis import Inferencer
from mmsynssl.cli import main
from mmsynssl.export import onnx_model
from mmsynssl.export.graphs import ResizeGraph, build_model_graph
from mmsynssl.export.preprocessing import convert_transform, resize_to_square
from tests.helpers import checkpoints
from tests.helpers.dense_data import generate_image
from tests.helpers.selftrain_runs import build_model_config

KEEP_RATIO = dict(type='Resize', scale=(48, 32), keep_ratio=True)


def convert_to_input(image):
    return torch.from_numpy(image).permute(2, 0, 1)[None] / 255


def run_export(checkpoint, out, *options, to='onnx'):
    main(['export', str(checkpoint), '--to', to, '--out', str(out), *options])


def write_padded_model(path):
    config = build_model_config('normal', pixelnet=False)
    config.data_preprocessor.test_cfg = dict(size_divisor=20)
    return checkpoints.write_segmentor(path, 'normal', [KEEP_RATIO], config)


@pytest.mark.slow
def test_task_checkpoint_exports_whole_model_for_any_size(
    tmp_path, monkeypatch
):
    pytest.importorskip('onnxruntime')
    # With pytest's handler, torch would record a stack for each operation.
    monkeypatch.setattr(logging.getLogger('torch.__trace'), 'handlers', [])
    config = build_model_config('depth')
    config.backbone.channels, config.decode_head.in_channels = [4, 16], [16]
    checkpoint = checkpoints.write_segmentor(
        tmp_path / 'model.pth', 'depth', [KEEP_RATIO], config
    )
    run_export(checkpoint, tmp_path / 'model.onnx')
    session = onnx_model.load_session(tmp_path / 'model.onnx')
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata['classes']) == []
    assert session.get_outputs()[0].shape == ['N', 'H', 'W']
    for size in (48, 32), (50, 170), (31, 31):
        image = generate_image(1, size)
        inputs = dict(images=convert_to_input(image).numpy())
        ((actual,),) = session.run(['depth'], inputs)
        expected = Inferencer(checkpoint)(image)['depth']
        assert np.abs(actual - expected).mean() < 0.05 * expected.std()


@pytest.mark.parametrize(
    'write',
    [
        write_padded_model,
        lambda path: checkpoints.write_segmentor(path, 'depth', []),
        checkpoints.write_classifier,
        lambda path: checkpoints.write_classifier(path, 'mmsynssl.LoadPhoto'),
    ],
    ids=['padded', 'unresized', 'bgr_classifier', 'rgb_classifier'],
)
def test_graph_matches_inferencer(write, tmp_path):
    inferencer = Inferencer(write(tmp_path / 'model.pth'))
    graph = build_model_graph(inferencer)
    for size in (75, 53), (41, 90):
        image = generate_image(1, size)
        with torch.no_grad():
            inputs = ResizeGraph(graph.transforms)(convert_to_input(image))
            ((actual,),) = graph(*inputs)
        expected = inferencer(image)[graph.output_names[0]]
        assert np.abs(actual.numpy() - expected).mean() < 0.01


@pytest.mark.parametrize('size', [(75, 53), (40, 20), (19, 90), (8, 9)])
def test_square_resize_matches_opencv(size):
    image = generate_image(0, size)
    flag = cv2.INTER_AREA if min(size) >= 20 else cv2.INTER_LINEAR
    expected = cv2.resize(image, (20, 20), interpolation=flag)
    actual = resize_to_square(convert_to_input(image) * 255, 20)
    assert np.abs(actual[0].permute(1, 2, 0).numpy() - expected).max() <= 1


@pytest.mark.parametrize('margin', range(5))
def test_center_crop_matches_mmcv(margin):
    image, crop = (
        generate_image(0, (9 + margin, 7 + margin)),
        CenterCrop((9, 7)),
    )
    expected = convert_to_input(crop(dict(img=image))['img'])
    assert convert_transform(crop)(convert_to_input(image)).equal(expected)


def test_unsupported_models_name_the_backbone_scope(tmp_path):
    pytest.importorskip('onnxruntime')
    segmentor = checkpoints.write_segmentor(
        tmp_path / 'segmentor.pth', transforms=[dict(type='CLAHE')]
    )
    out = tmp_path / 'model.onnx'
    with pytest.raises(SystemExit, match='CLAHE.*--scope backbone'):
        run_export(segmentor, out)
    with pytest.raises(SystemExit, match='does not apply to timm'):
        run_export(segmentor, out, '--scope', 'model', to='timm')
    assert not out.exists()


def test_mismatching_graph_writes_nothing(tmp_path, monkeypatch):
    pytest.importorskip('onnxruntime')

    class ConstantSession:
        def run(self, names, inputs):
            return [np.ones_like(inputs['images'][:, 0])]

    monkeypatch.setattr(onnx_model, '_write_graph', lambda *args: None)
    monkeypatch.setattr(
        onnx_model, 'load_session', lambda _: ConstantSession()
    )
    checkpoint = checkpoints.write_segmentor(tmp_path / 'model.pth', 'depth')
    with pytest.raises(SystemExit, match='would differ'):
        run_export(checkpoint, tmp_path / 'model.onnx')
    assert [*tmp_path.iterdir()] == [checkpoint]
