"""Small mmdet and mmseg configs, and images of colored rectangles."""

import json
import logging

import numpy as np
from mmengine import Config
from PIL import Image

from mmsynssl.apis import load_config
from tests.helpers import timm_models
from tests.helpers.runs import ROOT

CLASSES = 'red', 'green'
# Their sizes differ, so batches are padded.
_SIZES = (64, 96), (80, 64), (50, 70), (96, 96)


def write_dataset(root):
    """Write images/, masks/, boxes.json and the noisier images of real/."""
    rng = np.random.default_rng(0)
    images, annotations = [], []
    for name in 'images', 'masks', 'real':
        (root / name).mkdir(parents=True)
    for index, (height, width) in enumerate(_SIZES):
        x, y, label = 5 + 7 * index, 20 - 4 * index, index % 2
        image = rng.integers(60, size=(height, width, 3), dtype=np.uint8)
        image[y : y + 24, x : x + 30, label] = 255
        name = f'{index}.png'
        Image.fromarray(image).save(root / 'images' / name)
        mask = (image.max(2) == 255).astype(np.uint8)
        Image.fromarray(mask).save(root / 'masks' / name)
        noise = rng.integers(256, size=(width, height + 9, 3), dtype=np.uint8)
        Image.fromarray(noise).save(root / 'real' / name)
        images.append(
            dict(id=index, file_name=name, width=width, height=height)
        )
        annotations.append(
            dict(
                id=index,
                image_id=index,
                category_id=label,
                bbox=[x, y, 30, 24],
                area=720,
                segmentation=[[x, y, x + 30, y, x + 30, y + 24, x, y + 24]],
            )
        )
    categories = [dict(id=i, name=name) for i, name in enumerate(CLASSES)]
    (root / 'boxes.json').write_text(
        json.dumps(
            dict(images=images, annotations=annotations, categories=categories)
        )
    )
    return root


def _save_backbone(root, name):
    if not (root / name).exists():
        timm_models.save_model(root / name, name)
    return str(root / name)


def load_detector_config(root, name='_rtmdet.py', options=None):
    """Return a shrunk config of configs/sim2real on ``write_dataset``."""
    config = load_config(ROOT / 'configs/sim2real' / name)
    for loader in config.train_dataloader, config.test_dataloader:
        loader.dataset.update(
            type='CocoDataset',
            data_root=str(root),
            ann_file='boxes.json',
            data_prefix=dict(img='images'),
            metainfo=dict(classes=CLASSES),
        )
    config.merge_from_dict(
        {
            'log_level': logging.WARNING,
            'model.backbone.init_cfg.checkpoint': _save_backbone(
                root, 'resnet'
            ),
            'model.neck.in_channels': [8, 8, 8],
            'model.neck.out_channels': 8,
            'model.bbox_head.in_channels': 8,
            'model.bbox_head.feat_channels': 8,
            'model.bbox_head.num_classes': 2,
            'train_dataloader.global_batch_size': 2,
            'train_dataloader.num_workers': 0,
            'train_dataloader.dataset.pipeline.2.scale': (96, 72),
            'test_dataloader.dataset.pipeline.1.scale': (96, 72),
            'train_cfg.max_iters': 2,
            'param_scheduler': None,
            **(options or {}),
        }
    )
    return config


def load_segmentor_config(root, options=None):
    """Return an epoch-based FCN on a ViT, for ``write_dataset``."""
    pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='RandomCrop', crop_size=(64, 64), cat_max_ratio=0.9),
        dict(type='PackSegInputs'),
    ]
    config = Config(
        dict(
            default_scope='mmseg',
            runner_type='mmsynssl.Runner',
            log_level=logging.WARNING,
            randomness=dict(seed=0),
            default_hooks={},
            model=dict(
                type='EncoderDecoder',
                data_preprocessor=dict(
                    type='SegDataPreProcessor',
                    mean=[0] * 3,
                    std=[255] * 3,
                    size=(64, 64),
                ),
                backbone=dict(
                    type='mmsynssl.TransferBackbone',
                    init_cfg=dict(
                        type='Pretrained',
                        checkpoint=_save_backbone(root, 'dinov2'),
                    ),
                ),
                decode_head=dict(
                    type='FCNHead', in_channels=24, channels=4, num_classes=2
                ),
            ),
            train_dataloader=dict(
                batch_size=2,
                sampler=dict(type='DefaultSampler'),
                dataset=dict(
                    type='BaseSegDataset',
                    data_root=str(root),
                    data_prefix=dict(img_path='images', seg_map_path='masks'),
                    img_suffix='.png',
                    metainfo=dict(classes=CLASSES),
                    pipeline=pipeline,
                ),
            ),
            train_cfg=dict(by_epoch=True, max_epochs=1),
            optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.01)),
        )
    )
    config.merge_from_dict(options or {})
    return config


def add_discriminator(config, root, **options):
    """Add a small ``DomainDiscriminator`` on real/ to a config."""
    config.default_hooks.adaptation = dict(
        type='mmsynssl.DomainDiscriminator',
        network=dict(type='mmsynssl.PatchDiscriminator', channels=8),
        optimizer=dict(type='SGD', lr=0.1, momentum=0.9),
        dataloader=dict(
            dataset=dict(
                type='mmsynssl.UnlabeledImageDataset',
                data_root=str(root / 'real'),
                pipeline=config.train_dataloader.dataset.pipeline,
            )
        ),
        **options,
    )
    return config
