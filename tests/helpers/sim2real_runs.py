"""Inputs and shrunk configs for ``mmsynssl sim2real``."""

import json
import logging
import shutil

from mmsynssl.apis import load_config
from tests.helpers import detectors, meshes, timm_models
from tests.helpers.runs import ROOT


def write_inputs(root):
    """Write meshes/, the unlabeled real/, and boxes.json with its images/."""
    detectors.write_dataset(root)
    sizes = (0.1, 0.2, 0.1), (0.2, 0.1, 0.15)
    for name, size in zip(detectors.CLASSES, sizes):
        meshes.write_file(
            root / f'meshes/{name}/a.ply', meshes.build_box(size)
        )
    (root / 'meshes/assets.json').write_text(json.dumps(dict(unit='m')))
    for path in list(root.glob('real/*')):
        path.rename(path.with_stem(f'a{path.stem}'))
    shutil.copy(root / 'images/2.png', root / 'real/copy.png')
    (root / 'real/<b>cut.png').write_bytes(b'\x89PNG')
    timm_models.save_model(root / 'resnet', 'resnet')
    return root


def build_small_config(root, work_dir, options=None, name='rtmdet_2h.py'):
    """Return a shipped config, shrunk, whose random teacher gives labels."""
    return load_config(
        ROOT / 'configs/sim2real' / name,
        {
            'work_dir': str(work_dir),
            'log_level': logging.WARNING,
            'model.backbone.init_cfg.checkpoint': str(root / 'resnet'),
            'model.neck.in_channels': [8, 8, 8],
            'model.neck.out_channels': 8,
            'model.bbox_head.in_channels': 8,
            'model.bbox_head.feat_channels': 8,
            'model.test_cfg.score_thr': 0,
            'model.test_cfg.max_per_img': 3,
            'default_hooks.checkpoint.interval': 2,
            'train_dataloader.global_batch_size': 8,
            'train_dataloader.num_workers': 0,
            'train_dataloader.dataset.pipeline.2.scale': (96, 96),
            'train_dataloader.dataset.pipeline.3.crop_size': (32, 32),
            'test_dataloader.dataset.pipeline.1.scale': (96, 72),
            'param_scheduler': None,
            'sim2real.scenes': 1,
            'sim2real.test_scenes': 1,
            'sim2real.render.views': 3,
            'sim2real.render.size': (64, 48),
            'sim2real.render.quality': 'draft',
            'sim2real.source.train_cfg.max_iters': 1,
            'sim2real.adapted.train_cfg.max_iters': 3,
            'sim2real.pseudo_label': dict(
                threshold=0,
                relative_threshold=0,
                ignore_threshold=0,
                ema_decay=0.5,
                views=2,
            ),
            **(options or {}),
        },
    )
