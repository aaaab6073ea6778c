"""Prediction by an mmpretrain classifier."""

from collections.abc import Sequence

import torch

from mmsynssl.apis.predictors.base import Prediction, Sample
from mmsynssl.apis.predictors.pipeline import PipelinePredictor


class ClassifierPredictor(PipelinePredictor):
    """Predicts the score of every class, and the indices of those present.

    The arguments are those of ``PipelinePredictor``.
    """

    output_names = 'labels', 'scores'

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        results = self.model.test_step(
            dict(
                inputs=torch.stack([sample.inputs for sample in samples]),
                data_samples=[sample.data_sample for sample in samples],
            )
        )
        return [
            dict(
                labels=result.pred_label.cpu().numpy().reshape(-1),
                scores=result.pred_score.cpu().float().numpy(),
            )
            for result in results
        ]
