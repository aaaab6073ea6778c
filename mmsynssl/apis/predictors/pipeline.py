"""A config's test pipeline, applied to an image in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import Compose

from mmsynssl.apis.predictors.base import Predictor, Sample
from mmsynssl.tasks.selftrain.pipelines import (
    build_image_transforms,
    get_image_loader,
)


def find_steps(pipeline: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    """Return the configs of the transforms ``name``, of any scope."""
    return [s for s in pipeline if s['type'].rpartition('.')[2] == name]


class PipelinePredictor(Predictor):
    """A predictor that preprocesses images as ``mmsynssl test`` does.

    Args:
        model: See ``Predictor``.
        pipeline: The configs of its test transforms. They are built in the
            current default scope.

    Attributes:
        transforms: The transforms that follow the loading of an image.
        color_space: What they receive: ``'rgb'``, ``'bgr'`` or ``'gray'``.
    """

    def __init__(
        self, model: Any, pipeline: Sequence[Mapping[str, Any]]
    ) -> None:
        super().__init__(model)
        loader = get_image_loader(pipeline)
        self.color_space = 'bgr'
        if find_steps(pipeline, 'LoadPhoto'):
            self.color_space = 'rgb'
        elif loader.get('color_type', '').startswith('grayscale'):
            self.color_space = 'gray'
        self._dtype = np.float32 if loader.get('to_float32') else np.uint8
        self.transforms = Compose(
            [
                *find_steps(pipeline, 'LoadProposals'),
                *build_image_transforms(pipeline),
            ]
        )

    def _load_fields(self, image: np.ndarray) -> dict[str, Any]:
        """Return what the dataset and the image loader would provide."""
        size = image.shape[:2]
        codes = dict(bgr=cv2.COLOR_RGB2BGR, gray=cv2.COLOR_RGB2GRAY)
        code = codes.get(self.color_space)
        pixels = image.copy() if code is None else cv2.cvtColor(image, code)
        return dict(
            img=pixels.astype(self._dtype, copy=False),
            img_shape=size,
            ori_shape=size,
            # Test crops are seeded by the path, on which no result may depend.
            img_path='image',
            img_id=0,
            seg_fields=[],
        )

    def preprocess_image(self, image: np.ndarray) -> Sample:
        packed = self.transforms(self._load_fields(image))
        return Sample(
            packed['inputs'], image.shape[:2], packed['data_samples']
        )
