"""The dense benchmarks, reduced to test size.

As a script, it trains and tests each on the ranks that it is launched on:
dense_runs.py OUT
"""

import logging
import os
import sys
from pathlib import Path

from mmsynssl import apis
from mmsynssl.utils import write_json

BENCHMARKS = Path(__file__).parents[2] / 'configs/benchmarks'
TASKS = 'detection', 'segmentation', 'normals'


def _override_evaluation(key, value):
    return {f'{s}_dataloader.dataset.{key}': value for s in ('val', 'test')}


_CALIBRATION = {
    'model.backbone.rescale': dict(_delete_=True, count=2, size=67)
}
_NORMALS = {
    'model.decode_head.channels': 8,
    'model.decode_head.skip_channels': [8, 8],
    'train_dataloader.dataset.pipeline.2.scale': (96, 72),
    'train_dataloader.dataset.pipeline.3.crop_size': (67, 67),
    **_override_evaluation('pipeline.1.scale', (96, 72)),
}
SMALL_OVERRIDES = {
    'detection/fast_rcnn_alexnet_voc07': {
        **_CALIBRATION,
        'model.roi_head.bbox_head.fc_out_channels': 16,
        'train_dataloader.dataset.pipeline.3.transforms.0.scales': [
            (200, 64),
            (200, 96),
        ],
        **_override_evaluation('pipeline.2.transforms.0.scale', (200, 80)),
    },
    'detection/faster_rcnn_resnet18_voc07': {
        'model.neck.out_channels': 8,
        'model.rpn_head.in_channels': 8,
        'model.rpn_head.feat_channels': 8,
        'model.roi_head.bbox_roi_extractor.out_channels': 8,
        'model.roi_head.bbox_head.in_channels': 8,
        'model.roi_head.bbox_head.fc_out_channels': 16,
        'model.test_cfg.rcnn.score_thr': 0.0,
        'model.test_cfg.rcnn.max_per_img': 4000,
        'model.test_cfg.rpn.max_per_img': 200,
        'train_dataloader.dataset.pipeline.2.scales': [(200, 64), (200, 96)],
        **_override_evaluation('pipeline.1.scale', (200, 64)),
    },
    'segmentation/fcn_alexnet_voc': {
        **_CALIBRATION,
        'model.decode_head.channels': 16,
        'optim_wrapper.optimizer.lr': 1e-2,
    },
    'normals/fcn_alexnet_nyuv2': _NORMALS,
    'normals/fcn_whole_nyuv2': _NORMALS,
}


def load_small_config(name, work_dir, options=None):
    """Load a full config, reduced to two steps of two images."""
    common = {
        'work_dir': str(work_dir),
        'log_level': logging.WARNING,
        'train_cfg.max_iters': 2,
        'train_cfg.val_begin': 10**9,
        'train_dataloader.batch_size': 2,
        **{f'{s}_dataloader.num_workers': 0 for s in ('train', 'val', 'test')},
    }
    return apis.load_config(
        BENCHMARKS / f'{name}.py',
        {**common, **SMALL_OVERRIDES.get(name, {}), **(options or {})},
    )


if __name__ == '__main__':
    for name in SMALL_OVERRIDES:
        work_dir = Path(sys.argv[1], name)
        config = load_small_config(name, work_dir, dict(launcher='pytorch'))
        apis.train(config)
        scores = apis.test(config, work_dir)
        write_json(work_dir / f'rank{os.environ["RANK"]}.json', scores)
