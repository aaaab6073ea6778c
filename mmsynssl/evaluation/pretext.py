"""Metrics of the pre-training tasks on held-out scenes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from torch import Tensor

from mmsynssl.registry import METRICS

# The numerator and denominator of each score, which are summed over samples.
Ratios = dict[str, tuple[float, float]]


def _sum_and_count(values: Tensor, scale: float = 1) -> tuple[float, float]:
    return scale * values.double().sum().item(), values.numel()


def _score_depth(prediction: Tensor, depth: Tensor) -> Ratios:
    """Compute the relative error and the percentage within a factor 1.25."""
    ratio = (prediction / depth)[depth > 0]
    return dict(
        abs_rel=_sum_and_count((ratio - 1).abs()),
        within_25_percent=_sum_and_count(ratio.maximum(1 / ratio) < 1.25, 100),
    )


def _score_normal(prediction: Tensor, normal: Tensor) -> Ratios:
    """Compute the angle in degrees and the percentage below 30 degrees."""
    cosine = (prediction * normal).sum(1)[normal.any(1)]
    angle = cosine.clamp(-1, 1).acos().rad2deg()
    return dict(
        mean_angle=_sum_and_count(angle),
        within_30=_sum_and_count(angle < 30, 100),
    )


def _score_contour(prediction: Tensor, contour: Tensor) -> Ratios:
    """Compute the false negative and false positive rates, in percent."""
    predicted, contour = prediction > 0.5, contour.bool()
    return dict(
        missed=_sum_and_count(~predicted[contour], 100),
        false_alarms=_sum_and_count(predicted[~contour], 100),
    )


def _score_semantic(prediction: Tensor, classes: Tensor) -> Ratios:
    """Compute the accuracy over labeled pixels, in percent."""
    return dict(
        accuracy=_sum_and_count((prediction == classes)[classes > 0], 100)
    )


def _compute_retrieval_top1(embeddings: Tensor) -> float:
    """Compute the percentage of first views nearest to their second view.

    Args:
        embeddings: The embeddings of both views, of shape (pairs, 2, D).
    """
    first, second = F.normalize(embeddings.float(), dim=2).unbind(1)
    nearest = torch.cat([(q @ second.T).argmax(1) for q in first.split(1024)])
    return 100 * (nearest == torch.arange(len(first))).double().mean().item()


_SCORE_FUNCTIONS = dict(
    depth=_score_depth,
    normal=_score_normal,
    contour=_score_contour,
    semantic=_score_semantic,
)


@METRICS.register_module()
class PretextMetric(BaseMetric):
    """Scores the active tasks of ``MultiTaskSSL``, pooled over valid pixels.

    The metrics are ``depth/abs_rel``, ``normal/mean_angle`` in degrees and,
    in percent, ``depth/within_25_percent``, ``normal/within_30``,
    ``contour/missed``, ``contour/false_alarms``, ``semantic/accuracy`` and
    ``retrieval/top1``: the first views whose nearest second view is their own.

    Args:
        prefix: Prepended to each metric name, with a slash.
        **kwargs: The arguments of MMEngine's ``BaseMetric``.
    """

    def __init__(self, prefix: str | None = None, **kwargs: Any) -> None:
        # Names already start with their task, but MMEngine warns without one.
        super().__init__(prefix='pretext', **kwargs)
        self.prefix = prefix

    def process(
        self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]
    ) -> None:
        for sample in data_samples:
            predictions = sample['pred']
            ratios = {
                f'{task}/{name}': ratio
                for task, score_task in _SCORE_FUNCTIONS.items()
                if task in predictions
                for name, ratio in score_task(
                    predictions[task], sample['gt'][task]
                ).items()
            }
            self.results.append(
                (ratios, predictions['embedding'].cpu().clone())
            )

    def compute_metrics(self, results: list) -> dict[str, float]:
        ratios, embeddings = zip(*results)
        metrics = {}
        for name in ratios[0]:
            total, count = map(sum, zip(*(sample[name] for sample in ratios)))
            metrics[name] = total / count if count else float('nan')
        metrics['retrieval/top1'] = _compute_retrieval_top1(
            torch.stack(embeddings)
        )
        return metrics
