"""Export of a whole model to ONNX, verified against ``Inferencer``."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mmsynssl.apis.inference import Inferencer
from mmsynssl.export.graphs import ModelGraph, ResizeGraph, build_model_graph
from mmsynssl.utils import UserError
from mmsynssl.utils.images import get_sample_image_paths, read_image

# OpenCV and Pillow resize in fixed-point arithmetic, so some pixels of the
# graph's resized image differ from theirs by one gray level.
MODEL_TOLERANCE = 0.02

# The (N, H, W) of the traced batch, and of those that verify the graph. They
# differ in size and orientation, which exposes a size that became a constant.
_TRACED_SHAPE = 2, 250, 330
_VERIFIED_SHAPES = (1, 241, 323), (3, 203, 139)


def load_session(path: Path) -> Any:
    """Return an ONNX Runtime session that runs a file on the CPU."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # it warns about every optional input
    return onnxruntime.InferenceSession(
        path, options, providers=['CPUExecutionProvider']
    )


def _load_sample_images(count: int, height: int, width: int) -> np.ndarray:
    """Return real images as an (N, H, W, 3) uint8 array."""
    images = map(read_image, get_sample_image_paths()[:count])
    return np.stack([cv2.resize(image, (width, height)) for image in images])


def _convert_to_input(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2)) / np.float32(255)


def _translate_squeeze(self: Any, dim: int) -> Any:
    """Unlike torch, ONNX rejects squeezing a dimension whose size is not 1."""
    from onnxscript import opset18 as op

    axes: Any = [dim]
    return (
        op.Squeeze(self, axes) if self.shape[dim] == 1 else op.Identity(self)
    )


def _convert_module(
    module: nn.Module,
    inputs: dict[str, Tensor],
    dynamic_dims: Sequence[Sequence[int]],
    output_names: Sequence[str],
) -> Any:
    """Return the ``ModelProto`` of a module, without inner shapes."""
    dynamic_shapes = [
        dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in dynamic_dims
    ]
    program: Any = torch.onnx.export(
        torch.export.export(
            module.eval(), (*inputs.values(),), dynamic_shapes=dynamic_shapes
        ),
        input_names=list(inputs),
        output_names=output_names,
        custom_translation_table={
            torch.ops.aten.squeeze.dim: _translate_squeeze,
            **getattr(module, 'translations', {}),
        },
        verbose=False,
    )
    proto = program.model_proto
    # Two graphs may use the same symbol for different sizes.
    del proto.graph.value_info[:]
    return proto


def _write_graph(
    graph: ModelGraph, classes: Sequence[str], path: Path
) -> None:
    """Trace the resize and the network separately, and join them.

    In one trace, each layer would take minutes to simplify the expression of
    a size that keeps the aspect ratio.
    """
    import onnx
    from onnxscript import ir

    logging.getLogger('onnxscript').setLevel(logging.ERROR)
    resize, names = ResizeGraph(graph.transforms), ['resized', 'original']
    images = torch.from_numpy(
        _convert_to_input(_load_sample_images(*_TRACED_SHAPE))
    )
    inputs = dict(zip(names, (x.contiguous() for x in resize(images))))
    is_size_fixed = resize(images.mT)[0].shape == inputs['resized'].shape
    dims = 0, 2, 3
    merged = onnx.compose.merge_models(
        _convert_module(resize, dict(images=images), [dims], names),
        _convert_module(
            graph,
            inputs | graph.options,
            [
                (0,) if is_size_fixed else dims,
                dims,
                *[()] * len(graph.options),
            ],
            graph.output_names,
        ),
        io_map=[(name, name) for name in names],
        prefix1='resize/',
    )
    model = ir.from_proto(merged)
    model.metadata_props['classes'] = json.dumps(classes)
    images_input, *option_inputs = model.graph.inputs
    for value, default in zip(option_inputs, graph.options.values()):
        # An input that is also an initializer may be omitted.
        value.const_value = ir.tensor(default.numpy(), name=value.name)
        model.graph.register_initializer(value)
    images_input.name = 'images'
    images_input.shape = ir.Shape(['N', 3, 'H', 'W'])
    for output in model.graph.outputs:
        sizes = zip(output.shape or (), graph.dim_names)
        output.shape = ir.Shape([n if type(n) is int else x for n, x in sizes])
    ir.save(model, path)


def _verify_without_threshold(inferencer: Inferencer, path: Path) -> None:
    """Verify a detector that finds nothing in the sample images."""
    config = inferencer.model.bbox_head.test_cfg
    if threshold := config.get('score_thr'):
        config.score_thr = 0
        try:
            _export_and_verify(inferencer, path)
        finally:
            config.score_thr = threshold


def _export_and_verify(
    inferencer: Inferencer, path: Path
) -> tuple[float, Sequence[str]]:
    graph = build_model_graph(inferencer)
    batches = [
        graph.adjust_samples(_load_sample_images(*shape))
        for shape in _VERIFIED_SHAPES
    ]
    # This also completes the checks of input values that a backbone makes in
    # its first call, which cannot be traced.
    references = [inferencer(list(images)) for images in batches]
    if 'boxes' in graph.output_names and not any(
        len(x['boxes']) for predictions in references for x in predictions
    ):
        _verify_without_threshold(inferencer, path)
    try:
        _write_graph(graph, inferencer.classes, path)
        session = load_session(path)
        results = [
            session.run(None, dict(images=_convert_to_input(images)))
            for images in batches
        ]
    except Exception as error:  # these libraries share no other base class
        reason = str(error.__cause__ or error).strip().partition('\n')[0]
        raise UserError(
            'it cannot be traced or run for images of any size '
            f'({type(error).__name__}: {reason[:300]})'
        ) from error
    errors = list(map(graph.compute_error, references, results))
    if not (max_error := float(np.max(errors))) <= MODEL_TOLERANCE:
        raise UserError(
            f'its outputs would differ from those of Inferencer by '
            f'{max_error:.2g}, and the tolerance is {MODEL_TOLERANCE}'
        )
    return max_error, graph.output_names


def export_onnx_model(
    inferencer: Inferencer, path: Path
) -> tuple[float, Sequence[str]]:
    """Write a model with its preprocessing and decoding as one ONNX graph.

    The input ``images`` is N x 3 x H x W RGB in [0, 1], of any size. Each
    output is that of ``Inferencer``, with a leading batch dimension. A
    detector's outputs are padded as ``DetectorGraph`` describes. A geometry
    model has the optional input ``fov``: one float32, in degrees.

    Args:
        inferencer: The model, on the CPU.
        path: A temporary file, which is written before it is verified.

    Returns:
        The largest error of any output on sample images, and the names of the
        outputs. The error is the mean difference from ``inferencer`` over the
        mean magnitude, or the fraction of pixels that have another class,
        or the fraction of detections that differ.

    Raises:
        UserError: If the model cannot be exported, or the error exceeds
            ``MODEL_TOLERANCE``.
    """
    try:
        return _export_and_verify(inferencer, path)
    except UserError as error:
        raise UserError(
            f'Cannot export the whole model of {inferencer.checkpoint_path} '
            f'to ONNX: {error}. Nothing was written. Export its backbone with '
            '--scope backbone, or run it with mmsynssl.apis.Inferencer.'
        ) from error
