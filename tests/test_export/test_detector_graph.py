"""Detectors in ``Inferencer``, ``predict`` and ONNX."""

import json
import logging

import numpy as np
import pytest
import torch
from mmengine import Config, DefaultScope
from PIL import Image
from pycocotools import mask as coco_mask

from mmsynssl.apis import Inferencer
from mmsynssl.cli import main
from mmsynssl.export import onnx_model
from mmsynssl.export.graphs import ResizeGraph, build_model_graph
from mmsynssl.export.nms import suppress_scores, translate_suppress_scores
from mmsynssl.utils import UserError
from tests.helpers import checkpoints
from tests.helpers.dense_data import generate_image
from tests.helpers.runs import ROOT

RESIZE = dict(type='Resize', scale=(64, 48), keep_ratio=True)
PAD = dict(type='Pad', size=(64, 64), pad_val=dict(img=(10, 100, 200)))
ANCHORS = dict(type='AnchorGenerator', scales=[2], strides=[8, 16])
_ATSS = dict(anchor_generator=dict(ANCHORS, ratios=[1]), norm_cfg=None)
HEADS = dict(
    retina=dict(
        type='RetinaHead', anchor_generator=dict(ANCHORS, ratios=[1, 2])
    ),
    fcos=dict(type='FCOSHead', strides=[8, 16], norm_cfg=None),
    atss=dict(type='ATSSHead', **_ATSS),
    gfl=dict(type='GFLHead', **_ATSS),
    fovea=dict(type='FoveaHead', strides=[8, 16]),
    **{
        name: dict(
            Config.fromfile(
                ROOT / f'configs/sim2real/_{name}.py'
            ).model.bbox_head,
            anchor_generator=dict(
                type='MlvlPointGenerator', offset=0, strides=[8, 16]
            ),
        )
        for name in ('rtmdet', 'rtmdet_masks')
    },
)


def write_detector(tmp_path, name, transforms=(RESIZE,), **test_cfg):
    model = dict(
        type='RetinaNet',
        data_preprocessor=dict(
            type='DetDataPreprocessor',
            mean=[100, 110, 120],
            std=[30, 30, 30],
            bgr_to_rgb=True,
            pad_size_divisor=32,
            pad_value=0.3,
        ),
        backbone=dict(
            type='ResNet',
            depth=18,
            stem_channels=8,
            base_channels=8,
            num_stages=2,
            strides=[2, 2],
            dilations=[1, 1],
            out_indices=[0, 1],
        ),
        neck=dict(type='FPN', in_channels=[8, 16], out_channels=8, num_outs=2),
        bbox_head=dict(
            HEADS[name],
            num_classes=3,
            in_channels=8,
            feat_channels=8,
            stacked_convs=1,
        ),
        test_cfg=dict(
            nms_pre=60,
            score_thr=0.3,
            min_bbox_size=0,
            nms=dict(type='nms', iou_threshold=0.3),
            max_per_img=20,
            mask_thr_binary=0.5,
        )
        | test_cfg,
    )
    pipeline = [
        dict(type='LoadImageFromFile'),
        *transforms,
        dict(type='PackDetInputs'),
    ]
    path = tmp_path / 'detector.pth'
    return checkpoints.write_checkpoint(path, 'mmdet', model, pipeline)


def convert_to_input(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def assert_equal_detections(predictions, outputs):
    for expected, *rows in zip(predictions, *outputs, strict=True):
        count = len(expected['scores'])
        assert count > 0
        for (name, values), actual in zip(expected.items(), rows, strict=True):
            assert actual[:count].shape == values.shape
            assert actual.dtype == values.dtype
            if name == 'masks':
                assert 0 < values.mean() < 1
                assert np.mean(actual[:count] != values) < 1e-3
            else:
                assert actual[:count] == pytest.approx(values, abs=2e-3)
            assert (actual[count:] == (-1 if name == 'labels' else 0)).all()


@pytest.mark.parametrize(
    'name, transforms',
    [
        *((name, [RESIZE]) for name in HEADS if name != 'fovea'),
        ('rtmdet_masks', [RESIZE, PAD]),
    ],
)
def test_graph_matches_inferencer(tmp_path, name, transforms):
    inferencer = Inferencer(write_detector(tmp_path, name, transforms))
    graph = build_model_graph(inferencer)
    images = np.stack([generate_image(seed, (90, 41)) for seed in (1, 2)])
    images = graph.adjust_samples(images)
    with torch.no_grad():
        outputs = graph(
            *ResizeGraph(graph.transforms)(convert_to_input(images))
        )
    predictions = inferencer(list(images))
    outputs = [x.numpy() for x in outputs]
    assert_equal_detections(predictions, outputs)
    assert graph.compute_error(predictions, outputs) == 0
    outputs[0] += 1
    assert graph.compute_error(predictions, outputs) == 1


@pytest.mark.slow
def test_onnx_nms_suppresses_within_each_image(tmp_path):
    pytest.importorskip('onnxruntime')

    class Suppression(torch.nn.Module):
        def forward(self, boxes, scores):
            return suppress_scores(boxes, scores, 0.4)

    # The first two boxes have an IoU of 0.5.
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5], [20, 20, 30, 30]])
    inputs = dict(
        boxes=boxes.repeat(2, 1, 1),
        scores=torch.tensor([[0.75, 0.5, 0.25], [0.5, 0.75, 0]]),
    )
    module, path = Suppression(), tmp_path / 'nms.onnx'
    module.translations = {
        torch.ops.mmsynssl.suppress_scores.default: translate_suppress_scores
    }
    proto = onnx_model._convert_module(module, inputs, [[0], [0]], ['kept'])
    path.write_bytes(proto.SerializeToString())
    (actual,) = onnx_model.load_session(path).run(
        None, {name: x.numpy() for name, x in inputs.items()}
    )
    expected = [[0.75, 0, 0.25], [0, 0.75, 0]]
    assert actual.tolist() == module(**inputs).tolist() == expected


@pytest.mark.slow
@pytest.mark.extended
def test_onnx_file_detects_at_any_size(tmp_path, monkeypatch):
    pytest.importorskip('onnxruntime')
    # With pytest's handler, torch would record a stack for each operation.
    monkeypatch.setattr(logging.getLogger('torch.__trace'), 'handlers', [])
    checkpoint = write_detector(tmp_path, 'rtmdet_masks', max_per_img=50)
    path = tmp_path / 'model.onnx'
    main(['export', str(checkpoint), '--to', 'onnx', '--out', str(path)])
    session = onnx_model.load_session(path)
    assert {x.name: x.shape for x in session.get_outputs()} == dict(
        boxes=['N', 50, 4],
        labels=['N', 50],
        scores=['N', 50],
        masks=['N', 50, 'H', 'W'],
    )
    for size in (64, 20), (48, 48):
        images = np.stack([generate_image(seed, size) for seed in range(4)])
        outputs = session.run(
            None, dict(images=convert_to_input(images).numpy())
        )
        assert_equal_detections(Inferencer(checkpoint)(list(images)), outputs)


def test_detector_without_detections_is_verified_without_threshold(
    tmp_path, monkeypatch
):
    class EmptySession:
        def run(self, names, inputs):
            labels = np.full((len(inputs['images']), 1), -1)
            return [np.zeros((*labels.shape, 4)), labels, 0.0 * labels]

    monkeypatch.setattr(onnx_model, '_write_graph', lambda *args: None)
    monkeypatch.setattr(onnx_model, 'load_session', lambda _: EmptySession())
    inferencer = Inferencer(write_detector(tmp_path, 'rtmdet', score_thr=1))
    with pytest.raises(UserError, match='would differ'):
        onnx_model.export_onnx_model(inferencer, tmp_path / 'model.onnx')


@pytest.mark.parametrize(
    'name, options, reason',
    [
        ('fovea', {}, 'decoding of the detector'),
        ('fcos', dict(nms=dict(type='soft_nms')), 'soft_nms'),
    ],
)
def test_other_decoding_names_the_backbone_scope(
    tmp_path, name, options, reason
):
    inferencer = Inferencer(write_detector(tmp_path, name, **options))
    with pytest.raises(UserError, match=f'{reason}.*--scope backbone'):
        onnx_model.export_onnx_model(inferencer, tmp_path / 'model.onnx')


def test_masks_match_the_test_step_and_are_written_as_rle(tmp_path):
    checkpoint = write_detector(tmp_path, 'rtmdet_masks')
    image = generate_image(1, (192, 144))
    inferencer = Inferencer(checkpoint)
    actual = inferencer(image)
    with DefaultScope.overwrite_default_scope('mmdet'), torch.no_grad():
        sample = inferencer.predictor.transforms(
            dict(img=image[..., ::-1].copy(), ori_shape=image.shape[:2])
        )
        (result,) = inferencer.model.test_step(
            {key: [value] for key, value in sample.items()}
        )
    expected = result.pred_instances.numpy()
    assert actual['boxes'] == pytest.approx(expected.bboxes, abs=1e-2)
    differences = (actual['masks'] != expected.masks).sum()
    assert differences < 0.05 * expected.masks.sum()

    path = tmp_path / 'image.png'
    Image.fromarray(image).save(path)
    main(['predict', str(checkpoint), str(path), '--out', str(tmp_path / 'a')])
    document = json.loads((tmp_path / 'a/image.detections.json').read_text())
    masks = coco_mask.decode(document['masks']).transpose(2, 0, 1)
    assert np.array_equal(masks, actual['masks'])


def test_overlay_tints_only_confident_masks():
    from mmsynssl.visualization.predictions import ClassStyle, draw_overlay

    masks = np.zeros((2, 512, 512), bool)
    masks[0, 100:200, 100:200] = masks[1, 300:400, 300:400] = True
    prediction = dict(
        boxes=np.array([[50.0, 50, 450, 450]] * 2),
        labels=np.array([0, 0]),
        scores=np.array([0.9, 0.1]),
        masks=masks,
    )
    image = np.zeros((512, 512, 3), np.uint8)
    overlay = draw_overlay(
        image, prediction, ClassStyle(palette=[[200, 0, 0]])
    )
    assert overlay[150, 150].tolist() == [100, 0, 0]
    assert not overlay[350, 350].any()
