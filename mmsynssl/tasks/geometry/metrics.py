"""Errors of depth, averaged over the images of a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmsynssl.registry import METRICS
from mmsynssl.tasks.normals.transforms import DEPTH_KEY
from mmsynssl.utils import UserError

_DELTA1_RATIO = 1.25
# An aligned depth is at least this fraction of the nearest true depth.
_MIN_DEPTH_FRACTION = 1e-3


def align_depth(prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fit a scale and a shift of depth by least squares.

    Args:
        prediction: P predicted depths.
        target: P positive true depths.

    Returns:
        The P transformed predictions, which are positive.
    """
    centered = prediction - prediction.mean()
    scale = centered @ target / max(centered @ centered, 1e-20)
    aligned = scale * centered + target.mean()
    return aligned.clip(min=_MIN_DEPTH_FRACTION * target.min())


def compute_depth_scores(
    prediction: np.ndarray, target: np.ndarray
) -> dict[str, float]:
    """Return ``abs_rel``, and ``delta1`` in percent, of P positive depths."""
    is_close = (prediction < _DELTA1_RATIO * target) & (
        target < _DELTA1_RATIO * prediction
    )
    return dict(
        abs_rel=float(np.mean(np.abs(prediction - target) / target)),
        delta1=float(100 * is_close.mean()),
    )


@METRICS.register_module()
class DepthMetric(BaseMetric):
    """AbsRel and delta1 of each image, averaged over the images.

    The keys are ``depth/aligned/<metric>``, after a scale and a shift of depth
    are fitted to each image, and ``depth/metric/<metric>`` for the prediction
    as it is. A dataset of relative depth has only the former. ``abs_rel`` is
    the mean of the absolute error over the true depth, and ``delta1`` is the
    percentage of pixels within a factor of 1.25. An image without valid pixels
    is skipped.

    Args:
        collect_device: The device that gathers the results of all ranks.
        prefix: The first part of each key, in place of ``depth``.
        collect_dir: A directory through which CPU ranks gather their results.
    """

    default_prefix = 'depth'

    def _score_sample(self, sample: dict) -> dict[str, float]:
        target, prediction = (
            sample[key]['data'].double().cpu().numpy()
            for key in (DEPTH_KEY, 'pred_depth_map')
        )
        if target.shape != prediction.shape:
            raise UserError(
                "Depth is scored at the label's size. In the test pipeline, "
                'put LoadDepth after the resize.'
            )
        prediction, target = prediction[target > 0], target[target > 0]
        if not np.isfinite(prediction).all():
            raise UserError(
                f'The depth predicted for {sample.get("img_path")} is not '
                'finite. Train again at a lower learning rate.'
            )
        if not target.size:
            return {}
        variants = dict(aligned=align_depth(prediction, target))
        if not (self.dataset_meta or {}).get('relative_depth'):
            variants['metric'] = prediction
        return {
            f'{variant}/{name}': value
            for variant, depth in variants.items()
            for name, value in compute_depth_scores(depth, target).items()
        }

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += map(self._score_sample, data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        if not (scores := list(filter(None, results))):
            raise UserError(
                'No pixel of the test set has a valid depth. Check its depth '
                'maps and their unit.'
            )
        return {
            name: float(np.mean([image[name] for image in scores]))
            for name in scores[0]
        }
