"""Batched non-maximum suppression with an output of a fixed shape.

torchvision's operator handles one image, and returns a number of indices that
depends on the data, which a graph for any batch size cannot use.
"""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms


@torch.library.custom_op('mmsynssl::suppress_scores', mutates_args=())
def suppress_scores(
    boxes: Tensor, scores: Tensor, iou_threshold: float
) -> Tensor:
    """Set the scores of suppressed boxes to 0.

    Args:
        boxes: (N, P, 4) corners.
        scores: Their (N, P) scores, which are not negative.
        iou_threshold: A box is suppressed if its IoU with a retained box of a
            higher score exceeds this.

    Returns:
        (N, P) scores.
    """
    result = torch.zeros_like(scores)
    for index in range(len(scores)):
        kept = nms(boxes[index], scores[index], iou_threshold)
        result[index, kept] = scores[index, kept]
    return result


@suppress_scores.register_fake
def _infer_shape(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Any:
    return torch.empty_like(scores)


def translate_suppress_scores(
    boxes: Any, scores: Any, iou_threshold: float
) -> Any:
    """Return ``suppress_scores`` in ONNX operators."""
    import onnxscript

    op: Any = onnxscript.opset18
    # ONNX expects a dimension of classes.
    scores = op.Unsqueeze(scores, [1])
    indices = op.NonMaxSuppression(
        boxes,
        scores,
        op.Shape(scores, start=2),
        op.Constant(value_floats=[iou_threshold]),
        op.Constant(value_floats=[0.0]),
    )
    zeros = op.ConstantOfShape(op.Shape(scores))
    result = op.ScatterND(zeros, indices, op.GatherND(scores, indices))
    return op.Squeeze(result, [1])
