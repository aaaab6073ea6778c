"""Tiny models and data for self-training.

As a script, it runs the workflow on the ranks that launch it:
selftrain_runs.py DATA OUT
"""

import copy
import json
import logging
import os
import sys
from pathlib import Path

import numpy as np
import torch
from mmengine import Config, ConfigDict, DefaultScope
from mmengine.registry import MODELS

from mmsynssl.tasks.selftrain import shards
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers.dense_data import generate_image, write_image

CLASS_COUNTS = dict(seg=3, normal=3, depth=1)
_SEGMENTORS = dict(
    seg='EncoderDecoder',
    normal='mmsynssl.NormalEstimator',
    depth='DepthEstimator',
)


def build_model_config(task='seg', pixelnet=True, **head):
    """Return the config of a PixelNet, or of an FCN with an auxiliary head."""
    normal = 'mmsynssl.Normal' if task == 'normal' else 'Seg'
    config = ConfigDict(
        type=_SEGMENTORS[task],
        data_preprocessor=dict(
            type=f'{normal}DataPreProcessor',
            mean=[100, 110, 120],
            std=[60, 60, 60],
            bgr_to_rgb=True,
            size_divisor=1,
        ),
        backbone=dict(type='mmsynssl.CoordNet', channels=[4, 16, 16]),
        test_cfg=dict(mode='whole'),
    )
    classes = dict(num_classes=CLASS_COUNTS[task])
    if pixelnet:
        config.decode_head = dict(
            type='mmsynssl.PixelNetHead',
            task=task,
            in_channels=[16, 16],
            **{'channels': 16, 'pixels': 40, **classes, **head},
        )
    else:
        fcn = dict(type='FCNHead', in_channels=16, channels=8, **classes)
        config.decode_head = dict(fcn, **head)
        config.auxiliary_head = dict(fcn, in_index=0, **head)
    return config


def build_random_model(config, seed=0):
    """Build a model in evaluation mode whose output depends on its input."""
    torch.manual_seed(seed)
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = MODELS.build(copy.deepcopy(config))
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.kaiming_normal_(weight, nonlinearity='linear')
    return model.eval()


def write_data(root):
    """Write unlabeled images, and images whose masks are their top channel."""
    for split, seeds in dict(train=range(4), test=range(4, 7)).items():
        for seed in seeds:
            image = generate_image(seed, (40, 32))
            write_image(root / f'images/{split}/{seed}.png', image)
            mask = image.argmax(2).astype(np.uint8)
            write_image(root / f'masks/{split}/{seed}.png', mask)
    for seed in range(10, 29):
        write_image(
            root / f'photos/{seed}.jpg',
            generate_image(seed, (40 + seed % 2, 30)),
        )


def build_small_config(root, work_dir, options=None):
    """Return a segmentation config with four steps in each stage."""
    load, masks = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')
    resize = dict(type='Resize', scale=(32, 24))
    pack = dict(type='PackSegInputs')

    def build_loader(split, sampler, *pipeline):
        return dict(
            batch_size=2,
            sampler=dict(type=sampler, shuffle=split == 'train'),
            dataset=dict(
                type='BaseSegDataset',
                data_root=str(root),
                data_prefix=dict(
                    img_path=f'images/{split}', seg_map_path=f'masks/{split}'
                ),
                img_suffix='.png',
                serialize_data=False,  # which would run the garbage collector
                metainfo=dict(classes=['red', 'green', 'blue']),
                pipeline=list(pipeline),
            ),
        )

    flip, model = dict(type='RandomFlip', prob=0.5), build_model_config()
    config = Config(
        dict(
            default_scope='mmseg',
            work_dir=str(work_dir),
            log_level=logging.WARNING,
            data_preprocessor=model.pop('data_preprocessor'),
            model=model,
            train_dataloader=build_loader(
                'train', 'InfiniteSampler', load, masks, resize, flip, pack
            ),
            test_dataloader=build_loader(
                'test', 'DefaultSampler', load, resize, masks, pack
            ),
            test_evaluator=dict(type='IoUMetric'),
            test_cfg={},
            train_cfg=dict(by_epoch=False, max_iters=4),
            optim_wrapper=dict(optimizer=dict(type='mmsynssl.ConvMuon')),
            param_scheduler=[dict(type='PolyLR', end=4, by_epoch=False)],
            default_hooks=dict(
                checkpoint=dict(
                    type='CheckpointHook', by_epoch=False, interval=2
                )
            ),
            selftrain=dict(photos=str(root / 'photos'), mode='offline'),
        )
    )
    config.merge_from_dict(options or {})
    return config


if __name__ == '__main__':
    shards.SHARD_ROWS = 8
    data, out = map(Path, sys.argv[1:])
    scores = run_selftrain(
        build_small_config(data, out, dict(launcher='pytorch'))
    )
    (out / f'rank{os.environ["RANK"]}.json').write_text(json.dumps(scores))
