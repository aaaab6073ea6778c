"""Each predictor's computation, as modules that ``torch.export`` can trace."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.apis.inference import Inferencer
from mmsynssl.export.preprocessing import (
    Transform,
    convert_transform,
    resize_to_square,
)
from mmsynssl.models import MultiTaskSSL
from mmsynssl.utils import UserError


def compute_map_error(expected: np.ndarray, actual: np.ndarray) -> float:
    if expected.shape != actual.shape:
        return float('inf')
    if expected.dtype.kind != 'f':
        return float(np.mean(expected != actual))
    magnitude = max(np.abs(expected).mean(), 1e-12)
    return float(np.abs(expected - actual).mean() / magnitude)


class ResizeGraph(nn.Module):
    """Maps RGB images in [0, 1] to the arguments of a ``ModelGraph``.

    Args:
        transforms: The operations that resize and crop the images.
    """

    def __init__(self, transforms: Sequence[Transform]) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        resized = original = images * 255
        for transform in self.transforms:
            resized = transform(resized)
        return resized.clone(), original


class ModelGraph(nn.Module):
    """Normalizes resized images, runs the network and decodes its outputs.

    ``forward`` takes the resized (N, 3, h, w) RGB images from 0 to 255, and
    the original ones, of which only the size is used. Any ``options``
    follow.

    Args:
        predictor: The predictor whose results it computes.

    Attributes:
        output_names: The name of each tensor that ``forward`` returns.
        transforms: The argument of its ``ResizeGraph``.
        dim_names: The names of the dimensions of its outputs.
        translations: The ONNX function of each operator that it adds to torch.
        options: The default value of each optional input, by name.
    """

    transforms: list[Transform]
    dim_names = 'NHWC'

    def __init__(self, predictor: Any) -> None:
        super().__init__()
        self.predictor, self.model = predictor, predictor.model
        self.output_names = predictor.output_names
        self.translations: dict[Any, Callable] = {}
        self.options: dict[str, Tensor] = {}

    def adjust_samples(self, images: np.ndarray) -> np.ndarray:
        """Return the images that verify it, from (N, H, W, 3) uint8 ones."""
        return images

    def compute_error(
        self,
        predictions: Sequence[Mapping[str, np.ndarray]],
        outputs: Sequence[np.ndarray],
    ) -> float:
        """Return the largest error of any output for a batch.

        Args:
            predictions: The result of ``Inferencer`` for each image.
            outputs: The outputs of the graph.
        """
        errors = [
            compute_map_error(np.stack([x[name] for x in predictions]), actual)
            for name, actual in zip(self.output_names, outputs, strict=True)
        ]
        return float(np.max(errors))


class _MultiTaskGraph(ModelGraph):
    def __init__(self, predictor: Any) -> None:
        super().__init__(predictor)
        size = self.model.data_preprocessor.input_size
        self.transforms = [partial(resize_to_square, size=size)]

    def forward(self, resized: Tensor, original: Tensor) -> tuple[Tensor, ...]:
        inputs = self.model.data_preprocessor.normalizer(resized / 255)
        outputs = self.model.predict_maps(inputs, original.shape[2:])
        maps = (outputs[name] for name in self.output_names)
        return tuple(x.movedim(1, 3) if x.dim() == 4 else x for x in maps)


class PipelineGraph(ModelGraph):
    """The graph of a model whose images pass a config's test pipeline.

    Args:
        predictor: A ``PipelinePredictor``.
        steps: The built transforms to convert; by default the predictor's.
    """

    def __init__(
        self, predictor: Any, steps: Sequence[Any] | None = None
    ) -> None:
        super().__init__(predictor)
        if predictor.color_space == 'gray':
            raise UserError('its test pipeline loads grayscale images')
        transforms = map(
            convert_transform, steps or predictor.transforms.transforms
        )
        self.transforms = list(filter(None, transforms))

    def normalize_images(self, images: Tensor, swaps_channels: bool) -> Tensor:
        """Normalize RGB images as the data preprocessor does."""
        preprocessor = self.model.data_preprocessor
        if swaps_channels != (self.predictor.color_space == 'bgr'):
            images = images.flip(1)
        if hasattr(preprocessor, 'mean'):
            images = (images - preprocessor.mean) / preprocessor.std
        return images


class _SegmentorGraph(PipelineGraph):
    """The computation of a ``SegmentorPredictor``, without tiling."""

    def _preprocess(self, resized: Tensor) -> Tensor:
        preprocessor = self.model.data_preprocessor
        inputs = self.normalize_images(
            resized, preprocessor.channel_conversion
        )
        size = inputs.shape[2:]
        if padding := preprocessor.test_cfg:
            if divisor := padding.get('size_divisor'):
                padded = [(n + divisor - 1) // divisor * divisor for n in size]
            else:
                padded = list(map(torch.sym_max, size, padding['size']))
            amounts = 0, padded[1] - size[1], 0, padded[0] - size[0]
            inputs = F.pad(inputs, amounts, value=preprocessor.pad_val)
        return inputs

    def forward(self, resized: Tensor, original: Tensor) -> tuple[Tensor, ...]:
        inputs = self._preprocess(resized)
        outputs = self.predictor.run_network(inputs, resized.shape[2:])
        return (self.predictor.decode(outputs, original.shape[2:]),)


class _GeometryGraph(_SegmentorGraph):
    """The computation of a ``GeometryPredictor``.

    The option ``fov`` is the horizontal field of view of all images in
    degrees, or 0 for the model's default.
    """

    def __init__(self, predictor: Any) -> None:
        super().__init__(predictor)
        self.options = dict(fov=torch.zeros(1))

    def forward(  # type: ignore[override]
        self, resized: Tensor, original: Tensor, fov: Tensor
    ) -> tuple[Tensor, ...]:
        inputs = self._preprocess(resized)
        size, resized_size, padded_size = (
            torch.cat([torch.full((1,), x.shape[i]) for i in (3, 2)]).float()
            for x in (original, resized, inputs)
        )
        default = math.tan(math.radians(self.model.fov) / 2) / size.max()
        given = (fov * (math.pi / 360)).tan() / size[0]
        corner = size * torch.where(fov > 0, given, default)
        padded_corner = corner * (2 * padded_size / resized_size - 1)
        frustums = torch.cat([-corner, padded_corner])
        maps = self.model.compute_maps(
            inputs, frustums.expand(inputs.shape[0], 4)
        )
        maps = maps[:, :, : resized.shape[2], : resized.shape[3]]
        return tuple(self.predictor.decode(maps, original.shape[2:]))


class _ClassifierGraph(PipelineGraph):
    """The ``scores`` of a ``ClassifierPredictor``."""

    def __init__(self, predictor: Any) -> None:
        super().__init__(predictor)
        self.output_names = ('scores',)
        head = self.model.head
        self.is_multi_label = any(
            'MultiLabel' in cls.__name__ for cls in type(head).__mro__
        )
        # Probes predict by their last layer, at its best learning rate.
        accuracy = getattr(head, 'held_out_accuracy', None)
        self.lr_index = (
            None if accuracy is None else int(accuracy[-1].argmax())
        )

    def forward(self, resized: Tensor, original: Tensor) -> tuple[Tensor]:
        inputs = self.normalize_images(
            resized, self.model.data_preprocessor.to_rgb
        )
        logits = self.model(inputs, mode='tensor')
        if self.lr_index is not None:
            logits = logits[:, :, -1, self.lr_index]
        return (
            logits.sigmoid() if self.is_multi_label else logits.softmax(1),
        )


def build_model_graph(inferencer: Inferencer) -> ModelGraph:
    """Return the graph that computes the results of ``inferencer``.

    Raises:
        UserError: With the reason, if its model or preprocessing has none.
    """
    if isinstance(inferencer.model, MultiTaskSSL):
        return _MultiTaskGraph(inferencer.predictor)
    if 'boxes' in inferencer.output_names:
        from mmsynssl.export.detector_graph import DetectorGraph

        return DetectorGraph(inferencer.predictor)
    if 'scores' in inferencer.output_names:
        return _ClassifierGraph(inferencer.predictor)
    if inferencer.predictor.uses_fov:
        return _GeometryGraph(inferencer.predictor)
    if inferencer.model.test_cfg.get('mode', 'whole') != 'whole':
        raise UserError("mmsegmentation's sliding window cannot be traced")
    return _SegmentorGraph(inferencer.predictor)
