"""The control: the student's network on the labels alone, at equal compute."""

import copy
from collections.abc import Mapping
from pathlib import Path

from mmengine import Config

from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.workflows.selftrain.flops import (
    count_prediction_flops,
    count_training_flops,
    get_samples_per_iteration,
)
from mmsynssl.workflows.selftrain.plan import (
    Stage,
    get_length_key,
    scale_schedulers,
)
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec

VALIDATION_COUNT = 10


def count_run_flops(
    checkpoints: Mapping[Stage, Path], spec: SelfTrainingSpec, image_count: int
) -> float:
    """Count the operations of training and labeling in finished stages.

    Args:
        checkpoints: The last checkpoint of each stage that was trained.
        spec: The value of the ``selftrain`` key.
        image_count: The number of unlabeled images.

    Returns:
        The sum, which includes labels that were read from the cache.
    """
    total = 0.0
    for stage, path in checkpoints.items():
        iteration_count = read_checkpoint(path, 'meta')['meta']['iter']
        count = iteration_count * get_samples_per_iteration(stage.config)
        total += count_training_flops(stage.config, count)
        if stage.role == 'student' and stage.parent is not None:
            label_count = count * (1 - spec.labeled_fraction)
            if spec.mode == 'offline':
                label_count = image_count
            pass_count = label_count * (2 if spec.flip else 1)
            total += pass_count * count_prediction_flops(stage.parent.config)
    return total


def schedule_control(
    config: Config, factor: float, metric: str, is_maximized: bool
) -> Config:
    """Lengthen a config, and make it keep its best checkpoint.

    Args:
        config: The training config of the control, at the student's length.
        factor: The factor on that length.
        metric: The validation metric that selects the checkpoint.
        is_maximized: Whether a higher value of it is better.

    Returns:
        A new config that validates ``VALIDATION_COUNT`` times.
    """
    config = copy.deepcopy(config)
    loop, key = config.train_cfg, get_length_key(config)
    steps = max(1, round(loop[key] * factor))
    scale_schedulers(config.get('param_scheduler') or [], steps / loop[key])
    loop[key], loop.val_interval = steps, -(-steps // VALIDATION_COUNT)
    for name in 'val_begin', 'dynamic_intervals':
        loop.pop(name, None)
    options = dict(
        type='CheckpointHook',
        by_epoch=key == 'max_epochs',
        interval=loop.val_interval,
        max_keep_ckpts=1,
        save_best=metric,
        rule='greater' if is_maximized else 'less',
    )
    hooks = config.get('default_hooks') or {}
    config.default_hooks = dict(hooks, checkpoint=options)
    return config


def find_best_checkpoint(directory: Path) -> Path:
    """Return the best checkpoint of a finished control."""
    # An interruption can leave an earlier best beside its successor.
    return max(
        directory.glob('best_*.pth'),
        key=lambda path: int(path.stem.rpartition('_')[2]),
        default=find_checkpoint(directory),
    )
