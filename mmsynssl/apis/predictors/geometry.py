"""Prediction of depth and normals for a given field of view."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.apis.predictors.base import Prediction, Sample
from mmsynssl.apis.predictors.image_ops import decode_normals, resize_maps
from mmsynssl.apis.predictors.pipeline import PipelinePredictor
from mmsynssl.tasks.geometry.frustums import get_input_frustum


class GeometryPredictor(PipelinePredictor):
    """Predicts with a ``GeometryEstimator``, as its test step does.

    Args:
        model: The model, in evaluation mode.
        pipeline: The configs of its test transforms.
    """

    uses_fov = True

    def __init__(
        self, model: Any, pipeline: Sequence[Mapping[str, Any]]
    ) -> None:
        super().__init__(model, pipeline)
        self.output_names = ('depth', 'normal')[: 1 + model.normals]
        self.default_fov = model.fov

    def decode(self, maps: Tensor, size: Sequence[int]) -> list[Tensor]:
        """Resize the model's maps, and convert them to predictions.

        Args:
            maps: The (N, C, h, w) result of ``compute_maps``, without padding.
            size: The (H, W) of the images.

        Returns:
            (N, H, W) depth, and (N, H, W, 3) unit normals if there are any.
        """
        outputs = [resize_maps(maps[:, -1:], size, False)[:, 0]]
        if self.model.normals:
            outputs += [decode_normals(maps[:, :3], size, False)]
        return outputs

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        data = dict(
            inputs=[sample.inputs for sample in samples],
            data_samples=[SegDataSample() for _ in samples],
        )
        inputs = self.model.data_preprocessor(data, False)['inputs']
        height, width = size = samples[0].inputs.shape[1:]
        frustums = [
            get_input_frustum(
                dict(ori_shape=sample.size, img_shape=size, fov=sample.fov),
                inputs.shape[2:],
                self.default_fov,
            )
            for sample in samples
        ]
        maps = self.model.compute_maps(inputs, inputs.new_tensor(frustums))
        results = (
            self.decode(x[:, :, :height, :width], sample.size)
            for x, sample in zip(maps.split(1), samples)
        )
        return [
            {name: x[0].cpu().numpy() for name, x in zip(self.output_names, y)}
            for y in results
        ]
