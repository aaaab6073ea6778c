"""Prediction by the physical heads of a pre-training model."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import cv2
import numpy as np
import torch

from mmsynssl.apis.predictors.base import Prediction, Predictor, Sample
from mmsynssl.apis.predictors.image_ops import move_channels_last

# The heads predict at most this many pixels of an image. Their own resolution
# is far lower, and each of their channels would take 4 bytes per image pixel.
_MAX_HEAD_PIXELS = 2**21


def _upsample_map(values: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Resize to (height, width): floats bilinearly, classes by repetition."""
    if values.dtype.kind == 'f':
        return cv2.resize(values, (size[1], size[0]))
    y, x = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, size)
    )
    return values[y].take(x, axis=1)


class MultiTaskPredictor(Predictor):
    """Runs the physical heads of a ``MultiTaskSSL`` model."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.output_names = model.targets

    def preprocess_image(self, image: np.ndarray) -> Sample:
        size = self.model.data_preprocessor.input_size
        is_reduced = size <= min(image.shape[:2])
        interpolation = cv2.INTER_AREA if is_reduced else cv2.INTER_LINEAR
        inputs = cv2.resize(image, (size, size), interpolation=interpolation)
        return Sample(torch.from_numpy(inputs), image.shape[:2])

    def get_batch_key(self, sample: Sample) -> Hashable:
        # The heads take one output size for a batch.
        return sample.size

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        size = samples[0].size
        reduction = math.ceil(math.sqrt(math.prod(size) / _MAX_HEAD_PIXELS))
        preprocessor = self.model.data_preprocessor
        images = torch.stack([sample.inputs for sample in samples])
        images = preprocessor.cast_data(images).permute(0, 3, 1, 2)
        outputs = self.model.predict_maps(
            preprocessor.normalizer(images),
            [math.ceil(length / reduction) for length in size],
        )
        predictions: list[Prediction] = [{} for _ in samples]
        for task in self.output_names:
            for prediction, output in zip(predictions, outputs[task]):
                if output.dim() == 3:
                    output = move_channels_last(output[None])[0]
                values = output.cpu().contiguous().numpy()
                if reduction > 1:
                    values = _upsample_map(values, size)
                if reduction > 1 and task == 'normal':
                    normals = torch.from_numpy(values)
                    normals /= normals.norm(dim=2, keepdim=True).clamp_(1e-12)
                prediction[task] = values
        return predictions
