"""A one-stage detector with its decoding and NMS, as a traceable module.

mmdetection filters each image's boxes in Python. Here every tensor has a fixed
number of rows, and a rejected row gets the score 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import Pad
from mmdet.models import GFLHead, RTMDetInsHead, SingleStageDetector
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor

from mmsynssl.apis.predictors.detector import MASK_THRESHOLD
from mmsynssl.export.graphs import PipelineGraph, ResizeGraph
from mmsynssl.export.nms import suppress_scores, translate_suppress_scores
from mmsynssl.utils import UserError

_DECODING_METHODS = (
    *('predict', 'predict_by_feat'),
    *('_predict_by_feat_single', '_bbox_post_process'),
)
# Two detections are equal within these differences.
_BOX_TOLERANCE_PIXELS, _SCORE_TOLERANCE, _MASK_TOLERANCE = 0.1, 1e-3, 0.02


def _check_detector(model: Any) -> None:
    """Raise a ``UserError`` unless ``DetectorGraph`` decodes as the model."""
    head = getattr(model, 'bbox_head', None)
    if type(model).predict is not SingleStageDetector.predict or not any(
        all(
            getattr(type(head), name, None) is getattr(cls, name)
            for name in _DECODING_METHODS
        )
        for cls in (BaseDenseHead, GFLHead, RTMDetInsHead)
    ):
        raise UserError(
            f'the decoding of the detector {type(model).__name__} cannot be '
            'traced. Supported are one-stage detectors that decode as RTMDet, '
            'RTMDet-Ins, RetinaNet, FCOS, ATSS or GFL do'
        )
    nms = dict(model.bbox_head.test_cfg.nms)
    options = nms.keys() - {'type', 'iou_threshold', 'class_agnostic'}
    if nms.get('type', 'nms') != 'nms' or options:
        raise UserError(
            f"its test_cfg.nms is {nms}. Supported is type='nms' with "
            'iou_threshold and class_agnostic'
        )


def _flatten_cells(maps: Tensor, channel_count: int) -> Tensor:
    """Convert (N, A * C, h, w) outputs to (N, h * w * A, C)."""
    return maps.movedim(1, 3).reshape(maps.shape[0], -1, channel_count)


def _gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Select (N, K) rows of (N, P, C) values."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))


def _select_best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the top ``count`` of (N, P) scores and their indices.

    If P is smaller, the result is filled up with scores of 0.
    """
    best, indices = F.pad(scores, (0, count)).topk(count)
    return best, indices * (best > 0)


def _get_corner_limits(images: Tensor) -> Tensor:
    """Return (W, H, W, H) of (N, C, H, W) images, whose size is symbolic."""
    sizes = [torch.full((), images.shape[dim]) for dim in (3, 2, 3, 2)]
    return torch.stack(sizes).float()


def _pad_images(images: Tensor, size: Sequence[Any], value: float) -> Tensor:
    amounts = 0, size[1] - images.shape[3], 0, size[0] - images.shape[2]
    return F.pad(images, amounts, value=value)


def _count_unmatched(
    expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray]
) -> int:
    """Count the detections of ``expected`` that ``actual`` lacks."""
    count = 0
    for index, box in enumerate(expected['boxes']):
        differences = abs(actual['scores'] - expected['scores'][index])
        (matches,) = np.nonzero(
            (actual['labels'] == expected['labels'][index])
            & (differences <= _SCORE_TOLERANCE)
            & (abs(actual['boxes'] - box) <= _BOX_TOLERANCE_PIXELS).all(1)
        )
        if 'masks' in expected:
            mask = expected['masks'][index]
            errors = (actual['masks'][matches] != mask).sum((1, 2))
            matches = matches[errors <= 4 + _MASK_TOLERANCE * mask.sum()]
        count += not len(matches)
    return count


class DetectorGraph(PipelineGraph):
    """The computation of a ``DetectorPredictor``.

    Each image has ``max_per_img`` rows. Those after its last detection have
    the label -1, and zeros as their score, box and mask.

    Raises:
        UserError: If the model decodes its boxes in another way.
    """

    dim_names = 'NKHW'

    def __init__(self, predictor: Any) -> None:
        _check_detector(predictor.model)
        # The scale of the boxes follows from the size before the padding.
        steps = list(predictor.transforms.transforms)
        is_padded = len(steps) > 1 and isinstance(steps[-2], Pad)
        padding = steps[-2] if is_padded else None
        if padding and padding.size and padding.padding_mode == 'constant':
            del steps[-2]
        super().__init__(predictor, steps)
        self.padding = padding
        operator = torch.ops.mmsynssl.suppress_scores.default
        self.translations[operator] = translate_suppress_scores

    def _prepare_inputs(self, resized: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's input, and the limits of its boxes."""
        if self.padding:
            values = np.broadcast_to(self.padding.pad_val.get('img', 0), 3)
            if self.predictor.color_space == 'bgr':
                values = values[::-1]
            channels = zip(resized.split(1, 1), values.tolist())
            size = self.padding.size[::-1]
            resized = torch.cat(
                [_pad_images(x, size, v) for x, v in channels], 1
            )
        preprocessor = self.model.data_preprocessor
        inputs = self.normalize_images(
            resized, preprocessor._channel_conversion
        )
        divisor = preprocessor.pad_size_divisor
        size = [
            (n + divisor - 1) // divisor * divisor for n in inputs.shape[2:]
        ]
        inputs = _pad_images(inputs, size, preprocessor.pad_value)
        return inputs, _get_corner_limits(resized)

    def _decode_level(
        self, level: int, logits: Tensor, deltas: Tensor, *others: Tensor
    ) -> dict[str, Tensor]:
        """Return the (N, nms_pre, C) fields of a level's best candidates."""
        head = self.model.bbox_head
        config = head.test_cfg
        options = (
            dict(with_stride=True) if 'masks' in self.output_names else {}
        )
        priors = head.prior_generator.single_level_grid_priors(
            logits.shape[2:], level, device='cpu', **options
        )
        logits = _flatten_cells(logits, head.cls_out_channels)
        scores = (
            logits.sigmoid()
            if head.use_sigmoid_cls
            else logits.softmax(2)[..., :-1]
        )
        class_count = scores.shape[2]
        scores = (scores * (scores > config.get('score_thr', 0))).flatten(1)
        scores, indices = _select_best(scores, config.get('nms_pre', 1000))
        cells = indices // class_count
        channel_count = (
            deltas.shape[1] // (head.prior_generator.num_base_priors[level])
        )
        deltas = _gather_rows(_flatten_cells(deltas, channel_count), cells)
        fields = dict(
            scores=scores[..., None],
            labels=(indices % class_count)[..., None],
        )
        priors = origins = priors[cells]
        if isinstance(head, GFLHead):
            stride = head.prior_generator.strides[level][0]
            deltas = head.integral(deltas) * stride
            origins = head.anchor_center(priors)
        elif isinstance(head, RTMDetInsHead):
            kernels = _flatten_cells(others[0], head.num_gen_params)
            fields.update(kernels=_gather_rows(kernels, cells), priors=priors)
            origins = priors[..., :2]
        elif others:  # the centerness of FCOS and ATSS
            factors = _gather_rows(_flatten_cells(others[0], 1), cells)
            fields['scores'] = fields['scores'] * factors.sigmoid()
        boxes = head.bbox_coder.decode(
            origins.flatten(0, 1), deltas.reshape(-1, 4)
        )
        return dict(fields, boxes=boxes.reshape(*cells.shape, 4))

    def _select_detections(
        self, fields: dict[str, Tensor], limits: Tensor, scale: Tensor
    ) -> dict[str, Tensor]:
        """Clip the candidates' boxes, and keep those that pass NMS."""
        head = self.model.bbox_head
        config, boxes = head.test_cfg, fields['boxes']
        if getattr(head.bbox_coder, 'clip_border', True):
            boxes = fields['boxes'] = boxes.relu().minimum(limits)
        scores = fields['scores'][..., 0]
        if (min_size := config.get('min_bbox_size', -1)) >= 0:
            sizes = (boxes[..., 2:] - boxes[..., :2]) * scale[:2]
            scores = scores * (sizes.amin(2) > min_size)
        if not config.nms.get('class_agnostic'):
            # Boxes of different classes must not overlap.
            boxes = boxes + fields['labels'] * (boxes.max() + 1)
        scores = suppress_scores(
            boxes, scores, float(config.nms.iou_threshold)
        )
        scores, indices = _select_best(scores, config.max_per_img)
        fields = {k: _gather_rows(v, indices) for k, v in fields.items()}
        return dict(fields, scores=scores)

    def _compute_mask_logits(
        self, features: Tensor, kernels: Tensor, priors: Tensor
    ) -> Tensor:
        """Apply RTMDet-Ins's (N, K, C) dynamic 1 x 1 convolutions."""
        head, size = self.model.bbox_head, features.shape[2:]
        points = head.prior_generator.single_level_grid_priors(
            size, 0, device='cpu'
        )
        offsets = priors[..., :2, None] - points.T
        features = features.flatten(2)[:, None]
        x = torch.cat(
            [
                offsets / (8 * priors[..., 2:3, None]),
                features.expand(-1, kernels.shape[1], -1, -1),
            ],
            2,
        )
        parts = kernels.split(head.weight_nums + head.bias_nums, 2)
        for index, bias in enumerate(parts[head.num_dyconvs :]):
            weight = parts[index].unflatten(2, (bias.shape[2], -1))
            x = weight @ (x.relu() if index else x) + bias[..., None]
        stride = head.prior_generator.strides[0][0]
        return F.interpolate(
            x[:, :, 0].unflatten(2, size), scale_factor=stride, mode='bilinear'
        )

    def forward(self, resized: Tensor, original: Tensor) -> tuple[Tensor, ...]:
        head, has_masks = self.model.bbox_head, 'masks' in self.output_names
        inputs, limits = self._prepare_inputs(resized)
        outputs = list(head(self.model.extract_feat(inputs)))
        mask_features = outputs.pop() if has_masks else None
        levels = [
            self._decode_level(index, *maps)
            for index, maps in enumerate(zip(*outputs))
        ]
        fields = {k: torch.cat([x[k] for x in levels], 1) for k in levels[0]}
        image_limits = _get_corner_limits(original)
        scale = image_limits / _get_corner_limits(resized)
        fields = self._select_detections(
            fields, limits, torch.ones(4) if has_masks else scale
        )
        is_valid = fields['scores'] > 0
        boxes = (fields['boxes'] * scale).relu().minimum(image_limits)
        results = (
            boxes * is_valid[..., None],
            torch.where(is_valid, fields['labels'][..., 0], -1),
            fields['scores'],
        )
        if mask_features is None:
            return results
        logits = self._compute_mask_logits(
            mask_features, fields['kernels'], fields['priors']
        )
        logits = logits[:, :, : resized.shape[2], : resized.shape[3]]
        masks = (logits.sigmoid() > head.test_cfg.mask_thr_binary).float()
        masks = F.interpolate(masks, original.shape[2:], mode='bilinear')
        return *results, masks * is_valid[..., None, None] > MASK_THRESHOLD

    def adjust_samples(self, images: np.ndarray) -> np.ndarray:
        """Return images of twice the network's input size.

        Every library halves them to the same pixels. A difference of one gray
        level could change which of two similar boxes passes NMS.
        """
        batch = torch.zeros(1, 3, *images.shape[1:3])
        height, width = ResizeGraph(self.transforms)(batch)[0].shape[2:]
        images = np.stack([cv2.resize(x, (width, height)) for x in images])
        return images.repeat(2, 1).repeat(2, 2)

    def compute_error(
        self,
        predictions: Sequence[Mapping[str, np.ndarray]],
        outputs: Sequence[np.ndarray],
    ) -> float:
        """Return the fraction of detections that only one side has."""
        unmatched_count = total_count = 0
        for expected, *rows in zip(predictions, *outputs, strict=True):
            is_valid = rows[1] >= 0
            actual = dict(zip(self.output_names, (x[is_valid] for x in rows)))
            unmatched_count += _count_unmatched(expected, actual)
            unmatched_count += _count_unmatched(actual, expected)
            total_count += len(expected['scores']) + len(actual['scores'])
        return unmatched_count / max(total_count, 1)
