"""The stage that scores a checkpoint on the test set."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmsynssl.apis.training import test
from mmsynssl.engine.distributed import run_on_main_process
from mmsynssl.tasks.segmentation.masks import IGNORE_INDEX
from mmsynssl.utils.fingerprint import fingerprint_files
from mmsynssl.workflows.cache import run_stage
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    compute_config_fingerprint,
)

_AREAS_FILE = 'class_areas.npy'


def _is_iou_metric(metric: Any) -> bool:
    is_iou = str(metric.get('type')).endswith('IoUMetric')
    return is_iou and not metric.get('format_only')


def fingerprint_checkpoint(path: Path) -> dict[str, str]:
    """Return the fingerprint of a checkpoint file, on every rank."""
    return dict(checkpoint=run_on_main_process(fingerprint_files, [path]))


def score_checkpoint(
    config: Config,
    checkpoint: Path,
    directory: Path,
    memo: dict[str, Any],
) -> tuple[dict[str, Any], np.ndarray | None]:
    """Test a checkpoint, unless ``directory`` holds its scores already.

    Every rank must call this function.

    Args:
        config: The config that builds and tests its model.
        checkpoint: The checkpoint file.
        directory: The directory of the scoring stage.
        memo: See ``compute_config_fingerprint``.

    Returns:
        The metrics by name, and with an ``IoUMetric`` the N x 2 x C
        intersections and unions of each test image and class.
    """
    config = copy.deepcopy(config)
    fingerprint = compute_config_fingerprint(config, TEST_KEYS, memo)
    fingerprint |= fingerprint_checkpoint(checkpoint)
    areas_path = directory / _AREAS_FILE
    metrics = config.test_evaluator
    metrics = metrics if isinstance(metrics, list) else [metrics]
    iou_metric = next(filter(_is_iou_metric, metrics), None)
    if iou_metric is not None:
        fingerprint['class_areas'] = _AREAS_FILE
        dump = dict(
            type='mmsynssl.DumpClassAreas',
            out_file_path=str(areas_path),
            ignore_index=iou_metric.get('ignore_index', IGNORE_INDEX),
        )
        config.test_evaluator = [*metrics, dump]
    config.work_dir = str(directory)
    scores = run_stage(
        directory, fingerprint, lambda _: test(config, checkpoint)
    )
    return scores, None if iou_metric is None else np.load(areas_path)
