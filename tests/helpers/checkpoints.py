"""Checkpoints of tiny task models with random weights, without training."""

import copy

import torch

from mmsynssl.apis.loading import build_from_stored_config
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from tests.helpers import selftrain_runs

CLASSES = ['red', 'green', 'blue']
PALETTE = [[200, 0, 0], [0, 200, 0], [0, 0, 200]]
RESIZE = dict(type='Resize', scale=(32, 24))
_RESNET = dict(type='ResNet', depth=18, stem_channels=4, base_channels=4)


def write_checkpoint(path, scope, model_config, pipeline):
    """Write a model whose outputs depend on its input, and return ``path``."""
    settings = to_serializable(
        dict(
            default_scope=scope,
            model=model_config,
            test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        )
    )
    torch.manual_seed(0)
    model = build_from_stored_config(copy.deepcopy(model_config), settings, '')
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.kaiming_normal_(weight, nonlinearity='linear')
    metainfo = dict(classes=CLASSES, palette=PALETTE)
    meta = dict(settings=settings, dataset_meta=metainfo)
    torch.save(dict(meta=meta, state_dict=model.state_dict()), path)
    return path


def write_segmentor(path, task='seg', transforms=(RESIZE,), config=None):
    """Write a PixelNet for ``task``, or else the model of ``config``."""
    pipeline = [
        dict(type='LoadImageFromFile'),
        *transforms,
        dict(type='LoadAnnotations'),
        dict(type='PackSegInputs'),
    ]
    config = config or selftrain_runs.build_model_config(task)
    return write_checkpoint(path, 'mmseg', config, pipeline)


def write_classifier(path, loader='LoadImageFromFile'):
    """Write a classifier with a preprocessor that suits its image loader."""
    model = dict(
        type='ImageClassifier',
        data_preprocessor=dict(
            mean=[100, 110, 120],
            std=[60, 60, 60],
            to_rgb=loader == 'LoadImageFromFile',
        ),
        backbone=_RESNET,
        neck=dict(type='GlobalAveragePooling'),
        head=dict(type='LinearClsHead', in_channels=32, num_classes=3),
    )
    pipeline = [
        dict(type=loader),
        dict(type='ResizeEdge', scale=40, backend='pillow'),
        dict(type='CenterCrop', crop_size=32),
        dict(type='PackInputs'),
    ]
    return write_checkpoint(path, 'mmpretrain', model, pipeline)


def write_detector(path):
    """Write a RetinaNet that keeps its ten best boxes."""
    model = dict(
        type='RetinaNet',
        data_preprocessor=dict(
            type='DetDataPreprocessor',
            mean=[100, 110, 120],
            std=[60, 60, 60],
            bgr_to_rgb=True,
        ),
        backbone=dict(_RESNET, out_indices=[1]),
        neck=None,
        bbox_head=dict(
            type='RetinaHead',
            num_classes=3,
            in_channels=8,
            feat_channels=8,
            stacked_convs=1,
            anchor_generator=dict(
                type='AnchorGenerator', scales=[2], ratios=[1], strides=[8]
            ),
        ),
        test_cfg=dict(
            score_thr=0,
            min_bbox_size=0,
            nms=dict(type='nms', iou_threshold=0.5),
            max_per_img=10,
        ),
    )
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='Resize', scale=(64, 48), keep_ratio=True),
        dict(type='LoadAnnotations'),
        dict(type='PackDetInputs'),
    ]
    return write_checkpoint(path, 'mmdet', model, pipeline)
