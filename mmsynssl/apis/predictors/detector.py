"""Prediction by an mmdetection model."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from mmsynssl.apis.predictors.base import Prediction, Sample
from mmsynssl.apis.predictors.pipeline import PipelinePredictor, find_steps
from mmsynssl.compat.opencv import HEADLESS_COMMAND
from mmsynssl.tasks.detection.proposals import (
    VOC_LONG_EDGE,
    run_selective_search,
)
from mmsynssl.utils import UserError

#: A resized binary mask is true above this value. Many interpolated values
#: are exactly 0.5, where rounding would decide.
MASK_THRESHOLD = 0.499


def _has_masks(model: Any) -> bool:
    return bool(
        model.with_mask
        or hasattr(getattr(model, 'bbox_head', None), 'mask_head')
        or (getattr(model, 'test_cfg', None) or {}).get('instance_on')
    )


def _resize_masks(masks: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize (K, h, w) boolean masks bilinearly to (K, *size)."""
    # Only the rows that are written take memory.
    result = np.zeros((len(masks), *size), bool)
    for mask, destination in zip(masks, result):
        resized = cv2.resize(mask.astype(np.float32), (size[1], size[0]))
        is_inside = resized > MASK_THRESHOLD
        rows = is_inside.any(1)
        destination[rows] = is_inside[rows]
    return result


class DetectorPredictor(PipelinePredictor):
    """Predicts boxes in an image's pixels, in descending order of score.

    A model with instance masks also gives a mask for each box.

    Args:
        model: A ``BaseDetector`` in evaluation mode.
        pipeline: The configs of its test transforms. If they load proposals,
            as for Fast R-CNN, selective search computes those.
        search: The ``search`` argument of its ``VOCDetDataset``, if any.

    Raises:
        UserError: If OpenCV cannot compute the proposals.
    """

    def __init__(
        self,
        model: Any,
        pipeline: Sequence[Mapping[str, Any]],
        search: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(model, pipeline)
        self.output_names = 'boxes', 'labels', 'scores'
        if _has_masks(model):
            self.output_names += ('masks',)
        self._needs_proposals = bool(find_steps(pipeline, 'LoadProposals'))
        self._search_size = (search or {}).get('side', VOC_LONG_EDGE)
        if self._needs_proposals and not hasattr(cv2, 'ximgproc'):
            raise UserError(
                'This detector needs proposals, and this OpenCV build has no '
                'selective search. Install the contrib build:\n  '
                + HEADLESS_COMMAND
            )

    def _load_fields(self, image: np.ndarray) -> dict[str, Any]:
        # mmdet requires a scale factor, which only a resize would record.
        fields = dict(super()._load_fields(image), scale_factor=(1.0, 1.0))
        if self._needs_proposals:
            boxes = run_selective_search(image, self._search_size)
            fields['proposals'] = dict(bboxes=boxes)
        return fields

    def preprocess_image(self, image: np.ndarray) -> Sample:
        sample = super().preprocess_image(image)
        if 'masks' in self.output_names:
            # mmdet would resize all masks to the image at once, in float32.
            scale = sample.data_sample.scale_factor[::-1]
            size = tuple(round(n * s) for n, s in zip(sample.size, scale))
            sample.data_sample.set_metainfo(
                dict(ori_shape=size, scale_factor=(1.0, 1.0))
            )
        return sample

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        results = self.model.test_step(
            dict(
                inputs=[sample.inputs for sample in samples],
                data_samples=[sample.data_sample for sample in samples],
            )
        )
        predictions = []
        for result, sample in zip(results, samples):
            instances = result.pred_instances.numpy()
            order = np.argsort(-instances.scores, kind='stable')
            limits = np.array(sample.size[::-1] * 2, np.float32)
            prediction = dict(
                boxes=instances.bboxes[order],
                labels=instances.labels[order].astype(np.int64),
                scores=instances.scores[order],
            )
            if 'masks' in self.output_names:
                size = np.array(result.ori_shape[::-1] * 2, np.float32)
                prediction['boxes'] *= limits / size
                prediction['masks'] = _resize_masks(
                    np.asarray(instances.masks)[order], sample.size
                )
            prediction['boxes'] = prediction['boxes'].clip(0, limits)
            predictions.append(prediction)
        return predictions
