"""Prediction by an mmsegmentation model at an image's own resolution."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.apis.predictors.base import Prediction, Sample
from mmsynssl.apis.predictors.image_ops import (
    decode_classes,
    decode_normals,
    resize_maps,
)
from mmsynssl.apis.predictors.pipeline import PipelinePredictor
from mmsynssl.tasks.selftrain.labeler import get_last_head, get_task_target

# A larger network input is split into tiles. This is a Cityscapes frame.
MAX_UNTILED_PIXELS = 2048 * 1024
# Both are multiples of common network strides, so tiles keep their alignment.
TILE_SIZE, TILE_MARGIN = 768, 128
# Outputs with more values than this are resized a chunk of rows at a time.
_MAX_RESIZED_VALUES = 2**25
_CHUNK_VALUES = 2**22


class _Span(NamedTuple):
    """The extent of a tile along one axis.

    Attributes:
        inputs: Its pixels in the network input, margins included.
        outputs: The pixels of the image that it predicts.
        coordinates: For each of those, its coordinate in the tile.
    """

    inputs: slice
    outputs: slice
    coordinates: Tensor


def _split_axis(
    input_size: int, output_size: int, tile_size: int, align_corners: bool
) -> Iterator[_Span]:
    """Split an axis into tiles, with the sampling of a bilinear resize."""
    if align_corners:
        coordinates = np.linspace(0, input_size - 1, output_size)
    else:
        centers = (np.arange(output_size) + 0.5) * input_size / output_size
        coordinates = (centers - 0.5).clip(0, input_size - 1)
    for start in range(0, input_size, tile_size):
        stop = start + tile_size
        inputs = slice(max(start - TILE_MARGIN, 0), stop + TILE_MARGIN)
        outputs = slice(*coordinates.searchsorted([start, stop]))
        if outputs.start < outputs.stop:
            local = torch.from_numpy(coordinates[outputs] - inputs.start)
            yield _Span(inputs, outputs, local)


def _interpolate_rows(values: Tensor, coordinates: Tensor) -> Tensor:
    """Sample (C, H, W) values linearly at N coordinates; return (C, N, W)."""
    lower = coordinates.long().to(values.device)
    upper = (lower + 1).clamp(max=values.shape[1] - 1)
    weights = coordinates.frac().float().to(values.device)[:, None]
    return values[:, lower].lerp_(values[:, upper], weights)


class SegmentorPredictor(PipelinePredictor):
    """Predicts classes, depth or normals, in bounded memory.

    The result equals that of mmsegmentation's test step, unless the pipeline
    outputs more than ``MAX_UNTILED_PIXELS`` pixels. The network then runs on
    overlapping tiles, at the same scale.

    Args:
        model: An ``EncoderDecoder`` in evaluation mode.
        pipeline: The configs of its test transforms.

    Attributes:
        task: ``'seg'``, ``'depth'`` or ``'normal'``.
    """

    def __init__(
        self, model: Any, pipeline: Sequence[Mapping[str, Any]]
    ) -> None:
        super().__init__(model, pipeline)
        self.task = get_task_target(model).task
        self.output_names = (self.task,)

    def run_network(self, inputs: Tensor, size: Sequence[int]) -> Tensor:
        """Compute the raw outputs.

        Args:
            inputs: Normalized (N, 3, H, W) images, which may be padded at the
                right and bottom edges.
            size: Their (h, w) without the padding.

        Returns:
            (N, C, h, w) logits, depths or unnormalized normals.
        """
        metainfo = dict(
            img_shape=tuple(size),
            ori_shape=tuple(size),
            pad_shape=tuple(inputs.shape[2:]),
        )
        # Some heads take the batch size from this list, which would make that
        # size a constant of an exported graph.
        count = 1 if torch.compiler.is_exporting() else len(inputs)
        outputs = self.model.inference(inputs, [metainfo] * count)
        return outputs[:, :, : size[0], : size[1]].float()

    def _compute_outputs(self, images: list[Tensor]) -> Tensor:
        """Return the raw outputs for equally sized results of the pipeline."""
        data = dict(
            inputs=images, data_samples=[SegDataSample() for _ in images]
        )
        inputs = self.model.data_preprocessor(data, False)['inputs']
        return self.run_network(inputs, images[0].shape[1:])

    def decode(self, outputs: Tensor, size: Sequence[int]) -> Tensor:
        """Resize raw outputs, and convert them to predictions.

        Args:
            outputs: The (N, C, h, w) result of ``run_network``.
            size: The (H, W) of the images.

        Returns:
            (N, H, W) int32 class indices, (N, H, W) float32 depth, or
            (N, H, W, 3) float32 unit normals in the camera frame.
        """
        align_corners = self.model.align_corners
        if self.task == 'normal':
            return decode_normals(outputs, size, align_corners)
        if outputs.shape[1] > 1:
            return decode_classes(outputs, size, align_corners)
        values = resize_maps(outputs, size, align_corners)[:, 0]
        if self.task == 'depth':
            return values
        return (values.sigmoid() > get_last_head(self.model).threshold).int()

    def _decode_tile(
        self, outputs: Tensor, y: _Span, x: _Span, result: np.ndarray
    ) -> None:
        """Fill the part of ``result`` that the tile at ``y``, ``x`` covers."""
        region = result[y.outputs, x.outputs]
        width = max(region.shape[1], outputs.shape[2])
        row_count = max(1, _CHUNK_VALUES // (len(outputs) * width))
        for start in range(0, len(region), row_count):
            rows = slice(start, start + row_count)
            chunk = _interpolate_rows(outputs, y.coordinates[rows])
            chunk = _interpolate_rows(chunk.mT, x.coordinates).mT[None]
            region[rows] = self.decode(chunk, chunk.shape[2:])[0].cpu().numpy()

    def _predict_large(self, sample: Sample) -> np.ndarray:
        """Predict in chunks of rows, and in tiles if the input is large."""
        inputs, size = sample.inputs, sample.size
        is_tiled = inputs[0].numel() > MAX_UNTILED_PIXELS
        tile_size = TILE_SIZE if is_tiled else max(inputs.shape[1:])
        spans = (
            _split_axis(*sizes, tile_size, self.model.align_corners)
            for sizes in zip(inputs.shape[1:], size)
        )
        result = np.empty(
            (*size, 3) if self.task == 'normal' else size,
            np.int32 if self.task == 'seg' else np.float32,
        )
        for y, x in itertools.product(*spans):
            (outputs,) = self._compute_outputs([inputs[:, y.inputs, x.inputs]])
            self._decode_tile(outputs, y, x, result)
        return result

    def _is_large(self, sample: Sample) -> bool:
        value_count = self.model.out_channels * math.prod(sample.size)
        return (
            value_count > _MAX_RESIZED_VALUES
            or sample.inputs[0].numel() > MAX_UNTILED_PIXELS
        )

    def get_batch_key(self, sample: Sample) -> Any:
        return sample.inputs.shape, self._is_large(sample)

    def predict_batch(self, samples: Sequence[Sample]) -> list[Prediction]:
        if self._is_large(samples[0]):
            return [{self.task: self._predict_large(x)} for x in samples]
        outputs = self._compute_outputs([x.inputs for x in samples])
        return [
            {self.task: self.decode(output, sample.size)[0].cpu().numpy()}
            for output, sample in zip(outputs.split(1), samples)
        ]
