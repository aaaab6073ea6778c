"""The interface between ``Inferencer`` and a model."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmsynssl.visualization.predictions import ClassStyle, draw_tiles

Prediction = dict[str, np.ndarray]

# A batch needs no more memory than one frame of 2048 x 1024 pixels.
_MAX_BATCH_VALUES = 3 * 2**21


class Sample(NamedTuple):
    """A preprocessed image.

    Attributes:
        inputs: The input of the model's data preprocessor.
        size: The (height, width) of the image.
        data_sample: What the test pipeline recorded, if there is one.
        fov: The horizontal field of view in degrees, if the model uses it.
    """

    inputs: Tensor
    size: tuple[int, ...]
    data_sample: Any = None
    fov: float | None = None


class Predictor:
    """Runs one type of model on images of any size.

    A subclass sets ``output_names`` and implements ``preprocess_image`` and
    ``predict_batch``.

    Args:
        model: A model in evaluation mode, on the device that should run it.

    Attributes:
        output_names: The keys of a prediction.
        style: The names and colors of the model's classes.
        uses_fov: Whether predictions depend on the field of view.
        default_fov: The degrees along the longer edge of an image whose camera
            is unknown.
    """

    output_names: tuple[str, ...]
    uses_fov = False
    default_fov = 60.0

    def __init__(self, model: Any) -> None:
        self.model = model
        self.style = ClassStyle()

    def preprocess_image(self, image: np.ndarray) -> Sample:
        """Apply the test transforms to an (H, W, 3) RGB uint8 array."""
        raise NotImplementedError

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        """Predict samples that have the same ``get_batch_key``."""
        raise NotImplementedError

    def get_batch_key(self, sample: Sample) -> Hashable:
        """Return a value that is equal for samples that may share a batch.

        Inputs are never padded to a common shape, because a prediction would
        then depend on the other images.
        """
        return sample.inputs.shape

    @torch.no_grad()
    def predict(self, samples: Sequence[Sample]) -> list[Prediction]:
        """Predict any samples in batches, and return them in their order."""
        groups = defaultdict(list)
        for index, sample in enumerate(samples):
            groups[self.get_batch_key(sample)].append(index)
        predictions: dict[int, Prediction] = {}
        for indices in groups.values():
            value_count = samples[indices[0]].inputs.numel()
            batch_size = max(1, _MAX_BATCH_VALUES // value_count)
            for start in range(0, len(indices), batch_size):
                batch = indices[start : start + batch_size]
                results = self.predict_batch([samples[i] for i in batch])
                predictions.update(zip(batch, results, strict=True))
        return [predictions[index] for index in range(len(samples))]

    def __call__(self, image: np.ndarray) -> Prediction:
        """Predict one (H, W, 3) RGB uint8 array."""
        return self.predict([self.preprocess_image(image)])[0]

    def draw(
        self, image: np.ndarray, prediction: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return a row of a contact sheet, as ``draw_tiles`` does."""
        return draw_tiles(image, prediction, self.style)
