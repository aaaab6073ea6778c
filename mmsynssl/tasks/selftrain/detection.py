"""Training of a detector on the boxes and masks of a teacher.

mmdetection's ``SemiBaseDetector`` augments an image first and then projects
the boxes with a recorded homography. ``RandomAffine``, ``Expand``, ``Mosaic``
and others record none, and masks are never projected. Here the teacher labels
first, so the student's own transforms move the labels.
"""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import box_area, box_iou, nms

from mmsynssl.engine.dataloader import seed_cpu
from mmsynssl.registry import MODELS
from mmsynssl.tasks.selftrain.pipelines import Pipeline, build_image_transforms
from mmsynssl.tasks.selftrain.student_wrapper import StudentWrapper
from mmsynssl.utils import UserError

# Boxes of different classes that overlap by more are one object.
_SAME_OBJECT_IOU = 0.7
# An uncertain box is another guess at a labeled object if their intersection
# exceeds this fraction of the smaller one.
_SAME_REGION_FRACTION = 0.5


def select_detections(
    detections: InstanceData,
    threshold: float,
    ignore_threshold: float,
    relative_threshold: float = 0,
) -> tuple[Tensor, Tensor]:
    """Divide one image's detections into labels and uncertain regions.

    Args:
        detections: K ``bboxes`` as x1, y1, x2, y2, with their ``scores`` and
            ``labels``.
        threshold: The minimum score of a label.
        ignore_threshold: The minimum score of an uncertain region.
        relative_threshold: The minimum score of a label, as a fraction of the
            best score of its class.

    Returns:
        The indices of the labels, and those of the uncertain boxes that do not
        coincide with a label.
    """
    boxes, scores = detections.bboxes, detections.scores
    indices = nms(boxes, scores, _SAME_OBJECT_IOU)
    indices = indices[box_area(boxes[indices]) > 0]
    if not len(indices):
        return indices, indices
    classes = detections.labels[indices]
    best_scores = (scores[indices] * (classes[:, None] == classes)).amax(1)
    minimums = (relative_threshold * best_scores).clamp(min=threshold)
    is_label = scores[indices] >= minimums
    labels = indices[is_label]
    uncertain = indices[~is_label & (scores[indices] >= ignore_threshold)]
    iou = box_iou(boxes[uncertain], boxes[labels])
    rows, columns = (
        box_area(boxes[uncertain])[:, None],
        box_area(boxes[labels]),
    )
    intersections = iou / (1 + iou) * (rows + columns)
    fractions = intersections / torch.minimum(rows, columns)
    return labels, uncertain[(fractions <= _SAME_REGION_FRACTION).all(1)]


def erase_regions(
    image: np.ndarray, regions: np.ndarray, protected: np.ndarray
) -> np.ndarray:
    """Fill boxes of an image with its mean color.

    Args:
        image: An H x W x C array, which is not modified.
        regions: K x 4 boxes to fill, as x1, y1, x2, y2 in pixels.
        protected: M x 4 boxes whose pixels are kept.

    Returns:
        The new image.
    """
    if not len(regions):
        return image
    mask = np.zeros(image.shape[:2], bool)
    for boxes, value in (regions, True), (protected, False):
        for x1, y1, x2, y2 in boxes.clip(0).round().astype(int):
            mask[y1:y2, x1:x2] = value
    erased = image.copy()
    erased[mask] = image[::4, ::4].mean((0, 1))
    return erased


def _convert_to_annotations(detections: InstanceData) -> list[dict[str, Any]]:
    """Return the ``instances`` that ``LoadAnnotations`` reads."""
    instances = [
        dict(bbox=box, bbox_label=label, ignore_flag=0)
        for box, label in zip(
            detections.bboxes.tolist(), detections.labels.tolist()
        )
    ]
    if 'masks' in detections:
        from pycocotools.mask import encode

        for instance, mask in zip(instances, detections.masks.cpu().numpy()):
            rle = encode(np.asfortranarray(mask, np.uint8))
            instance['mask'] = dict(rle, counts=rle['counts'].decode())
    return instances


def _apply_transform(transform: Any, results: dict) -> dict:
    """Apply a transform, or skip it if it rejects the sample.

    A crop rejects a sample without boxes, but such an image is a valid
    negative, and dropping it could leave a rank without a batch.
    """
    return transform(copy.deepcopy(results)) or results


@MODELS.register_module()
class DetectorPseudoLabel(StudentWrapper):
    """What ``PseudoLabel`` builds if its student is a detector of mmdetection.

    The training dataset must be a ``PseudoLabelDetDataset``. The teacher
    labels each unlabeled image as its test pipeline presents it. The image
    then passes through ``pipeline`` with those boxes and masks, and joins the
    labeled images of its batch in one forward pass of the student. The state
    dict is the student's. It logs ``pseudo_boxes``, the mean number of labels
    in a sample of an unlabeled image.

    Args:
        student: The config of the detector to train.
        teacher: The config of the teacher. With ``ema_decay``, the default is
            a copy of the student as it is when training starts.
        teacher_checkpoint: The teacher's checkpoint file or work directory.
        pipeline: The student's training pipeline. Its image loader is omitted.
            It runs in the training process, not in dataloader workers.
        mix_pipeline: Transforms that follow ``pipeline``, as those of
            ``MultiImageMixDataset`` do. They combine the unlabeled images of
            a batch.
        threshold: The minimum score of a detection that becomes a label.
        relative_threshold: A label also needs this fraction of the best score
            of its class in the image. That keeps false labels from multiplying
            as a moving-average teacher becomes more confident.
        ignore_threshold: Other detections with at least this score are erased
            from the student's image, so that it learns them neither as objects
            nor as background. The default is ``threshold``.
        ema_decay: If given, the fraction of its weights that the teacher keeps
            at each optimizer step. It takes the rest from the student.
        views: The number of differently augmented samples that the student
            gets of each unlabeled image. They share one pass of the teacher,
            which pays if ``pipeline`` takes small crops.
        data_preprocessor: The default for ``student`` and ``teacher``. The
            runner passes the top-level key of a config here.

    Raises:
        UserError: If the thresholds are not ordered between 0 and 1.
    """

    def __init__(
        self,
        student: Mapping[str, Any],
        teacher: Mapping[str, Any] | None = None,
        teacher_checkpoint: str = '',
        pipeline: Pipeline = (),
        mix_pipeline: Pipeline = (),
        threshold: float = 0.5,
        relative_threshold: float = 0,
        ignore_threshold: float | None = None,
        ema_decay: float | None = None,
        views: int = 1,
        data_preprocessor: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            student, teacher, teacher_checkpoint, data_preprocessor, ema_decay
        )
        if ignore_threshold is None:
            ignore_threshold = threshold
        if not 0 <= ignore_threshold <= threshold < 1:
            raise UserError(
                f'threshold is {threshold} and ignore_threshold is '
                f'{ignore_threshold}. Set 0 <= ignore_threshold <= threshold '
                '< 1.'
            )
        if not 0 <= relative_threshold <= 1:
            raise UserError(
                f'relative_threshold is {relative_threshold}. Set a number '
                'from 0 to 1.'
            )
        self.threshold, self.ignore_threshold = threshold, ignore_threshold
        self.relative_threshold = relative_threshold
        self.view_count = max(1, views)
        self._pipeline_config, self._mix_config = pipeline, mix_pipeline
        # Distributed wrappers call the preprocessor, but not `train_step`.
        self.data_preprocessor.register_forward_pre_hook(self._label_batch)

    @functools.cached_property
    def _pipeline(self) -> list[Any]:
        loaders = [
            # Run-length encoded masks are read only as bitmaps.
            dict(step, poly2mask=True) if 'poly2mask' in step else step
            for step in self._pipeline_config
            if str(step['type']).endswith('LoadAnnotations')
        ]
        if not loaders:
            raise UserError(
                'PseudoLabel needs the `pipeline` of its detector: the '
                'training transforms, with LoadAnnotations among them.'
            )
        transforms = build_image_transforms(self._pipeline_config)
        return [*Compose(loaders).transforms, *transforms]

    @functools.cached_property
    def _mix_pipeline(self) -> list[Any]:
        return build_image_transforms(self._mix_config)

    @functools.cached_property
    def _teacher(self) -> Any:
        """``teacher_model``, with settings that only make it faster."""
        teacher = self.teacher_model
        for module in teacher.modules():
            config = getattr(module, 'test_cfg', None) or {}
            if 'score_thr' in config:
                config['score_thr'] = 0.99 * self.ignore_threshold
        if not all(x.is_contiguous() for x in self.parameters()):
            teacher.to(memory_format=torch.channels_last)
        return teacher

    @torch.no_grad()
    def _run_teacher(self, inputs: list, samples: list) -> list[InstanceData]:
        """Return detections in the pixels of the decoded images."""
        # bfloat16 would round the coordinates.
        with torch.autocast(torch.device(get_device()).type, enabled=False):
            outputs = self._teacher.test_step(
                dict(inputs=inputs, data_samples=samples)
            )
        return [output.pred_instances.cpu() for output in outputs]

    def _annotate_image(self, results: dict, detections: InstanceData) -> dict:
        """Return a loaded sample with the teacher's detections as labels."""
        boxes = detections.bboxes
        labels, uncertain = select_detections(
            detections,
            self.threshold,
            self.ignore_threshold,
            self.relative_threshold,
        )
        image = erase_regions(
            results['img'], boxes[uncertain].numpy(), boxes[labels].numpy()
        )
        instances = _convert_to_annotations(detections[labels])
        return dict(results, img=image, instances=instances)

    def _augment_image(self, results: dict, others: list[dict]) -> dict:
        """Return the packed sample. Mosaics draw on ``others``."""

        def apply_pipeline(results: dict) -> dict:
            for transform in self._pipeline:
                results = _apply_transform(transform, results)
            return results

        results = apply_pipeline(results)
        for transform in self._mix_pipeline:
            if hasattr(transform, 'get_indexes'):
                indices = np.atleast_1d(transform.get_indexes(others))
                results['mix_results'] = [
                    apply_pipeline(others[index]) for index in indices
                ]
            results = _apply_transform(transform, results)
            results.pop('mix_results', None)
        return results

    def _label_batch(
        self, preprocessor: nn.Module, args: tuple
    ) -> tuple | None:
        """Replace the teacher's inputs in a batch by the student's."""
        data, *other_args = args
        pairs = list(zip(data['inputs'], data.get('data_samples') or ()))
        unlabeled = [pair for pair in pairs if 'unlabeled' in pair[1]]
        if not unlabeled:
            return None
        detections = self._run_teacher(
            [image for image, _ in unlabeled],
            [type(x)(metainfo=x.metainfo) for _, x in unlabeled],
        )
        annotated = [
            self._annotate_image(sample.unlabeled, instances)
            for (_, sample), instances in zip(unlabeled, detections)
        ]
        pairs = [pair for pair in pairs if 'unlabeled' not in pair[1]]
        for results in annotated:
            seed_cpu(results['seed'])
            for _ in range(self.view_count):
                packed = self._augment_image(results, annotated)
                sample = packed['data_samples']
                sample.set_metainfo(dict(is_pseudo_labeled=True))
                pairs.append((packed['inputs'], sample))
        inputs, samples = map(list, zip(*pairs))
        return dict(data, inputs=inputs, data_samples=samples), *other_args

    def forward(
        self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor'
    ) -> Any:
        """Call the student, on a batch that the preprocessor has labeled."""
        if mode != 'loss':
            return self.student(inputs, data_samples, mode)
        counts = [
            len(sample.gt_instances)
            for sample in data_samples
            if sample.get('is_pseudo_labeled')
        ]
        mean_count = torch.tensor(sum(counts) / max(1, len(counts)))
        losses = self.student(inputs, data_samples, mode)
        return dict(losses, pseudo_boxes=mean_count)
