"""Small geometry models, and the shipped geometry configs at test size."""

import logging

from mmsynssl import apis
from tests.helpers import checkpoints, runs, timm_models

CONFIGS = runs.ROOT / 'configs/geometry'
RESIZE = dict(type='mmsynssl.ResizeImage', scale=(48, 32), keep_ratio=True)
_HEAD = dict(stem_channels=[4], widths=[4, 8], depths=[1, 1])


def build_model_config(**options):
    """Return the config of a small random ViT with a ``PyramidHead``."""
    name, arguments = timm_models.MODELS['dinov2']
    return dict(
        type='mmsynssl.GeometryEstimator',
        data_preprocessor=dict(
            type='mmsynssl.GeometryDataPreProcessor',
            mean=[0, 0, 0],
            std=[255, 255, 255],
            bgr_to_rgb=True,
            size_divisor=16,
            test_cfg=dict(size_divisor=16),
        ),
        backbone=dict(
            type='mmsynssl.TransferBackbone',
            network=dict(
                type='mmsynssl.TimmNetwork',
                model_name=name,
                model_args=dict(arguments, depth=1),
            ),
            return_input=True,
            adapter_rank=2,
        ),
        decode_head=dict(
            type='mmsynssl.PyramidHead', edge_dilations=[2], **_HEAD
        ),
        **options,
    )


def write_model(path, **options):
    """Write a checkpoint of ``build_model_config``, and return ``path``."""
    pipeline = [
        dict(type='mmsynssl.LoadUprightImage'),
        RESIZE,
        dict(type='mmsynssl.PackGeometryInputs'),
    ]
    config = build_model_config(**options)
    return checkpoints.write_checkpoint(path, 'mmseg', config, pipeline)


def load_small_config(name, root, store):
    """Load a shipped config with small networks, which reads ``store``."""
    for network in 'dinov2', 'convnext':
        timm_models.save_model(root / network, network)
    options = {
        'work_dir': str(root / name),
        'log_level': logging.WARNING,
        'model.backbone.init_cfg.checkpoint': str(root / 'dinov2'),
        'model.backbone.adapter_layers': r'blocks\.3',
        **{f'model.decode_head.{key}': value for key, value in _HEAD.items()},
        'train_cfg.max_iters': 2,
        'train_dataloader.global_batch_size': 2,
        'train_dataloader.num_workers': 0,
    }
    config = apis.load_config(CONFIGS / f'{name}.py', options)
    stages = [config]
    if 'selftrain' in config:
        stages.append(student := config.selftrain.student)
        backbone = student.model.backbone
        backbone.init_cfg.checkpoint = str(root / 'convnext')
        student.model.decode_head.update(widths=[4] * 4, depths=[1] * 4)
        student.train_cfg.max_iters = 2
        student.train_dataloader.global_batch_size = 2
    for split in 'train', 'val', 'test':
        dataset = config[f'{split}_dataloader'].dataset
        if 'render' in dataset:
            dataset.update(data_root=str(store), render=None, holdout_every=2)
        for stage in stages:
            for step in stage[f'{split}_dataloader'].dataset.pipeline:
                if 'scale' in step:
                    step.scale = 64, 48
    return config
