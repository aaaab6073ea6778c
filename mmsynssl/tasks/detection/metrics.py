"""VOC2007's average precision."""

import numpy as np
from mmdet.evaluation import VOCMetric, eval_map

from mmsynssl.registry import METRICS


def compute_11_point_ap(recall: np.ndarray, precision: np.ndarray) -> float:
    """Average the interpolated precision at the recalls 0, 0.1, ..., 1.

    Args:
        recall: The recall after each detection, by descending score.
        precision: The precision after each detection.

    Returns:
        The average precision, between 0 and 1.
    """
    # mmdet's fourth level is 0.30000000000000004, which 3 of 10 never reach.
    levels = np.arange(11) / 10 - 1e-9
    maxima = [precision[recall >= level].max(initial=0) for level in levels]
    return float(np.mean(maxima))


@METRICS.register_module()
class VOC07Metric(VOCMetric):
    """The 11-point AP at an IoU of 0.5, in percent, with mmdet's matching.

    The keys are ``mAP`` and ``AP/<class>``. Difficult objects are ignored, and
    a class that has no other object is excluded from the mean.

    Args:
        collect_device: The device on which ranks gather their results.
        prefix: The prefix of the metric names.
    """

    default_prefix = ''
    protocol = dict(average_precision='11-point (VOC2007)')

    def __init__(
        self, collect_device: str = 'cpu', prefix: str | None = None
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)

    def compute_metrics(self, results: list) -> dict[str, float]:
        annotations, detections = zip(*results)
        _, curves = eval_map(
            detections,
            annotations,
            logger='silent',
            nproc=1,
            use_legacy_coordinate=True,
        )
        scores = {
            f'AP/{name}': 100
            * compute_11_point_ap(curve['recall'], curve['precision'])
            for name, curve in zip(self.dataset_meta['classes'], curves)
            if curve['num_gts']
        }
        return dict(mAP=float(np.mean([*scores.values()])), **scores)
