"""Pseudo-labeling of detectors, for ``selftrain`` and ``sim2real``."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate

from mmsynssl.config.loading import get_pipeline
from mmsynssl.tasks.selftrain.detection import select_detections
from mmsynssl.tasks.selftrain.detection_dataset import PseudoLabelDetDataset
from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.workflows.selftrain.labeled_data import get_mix_pipeline

_MAX_COUNTED_IMAGES = 100


def add_pseudo_labels(
    config: Config,
    teacher: Config,
    options: Mapping[str, Any],
    source_ratio: Sequence[float] | None,
    metainfo: Mapping[str, Any] | None = None,
) -> None:
    """Make a detector's config train on unlabeled images, in place.

    The caller sets ``train_dataloader.dataset.photos``.

    Args:
        config: A config that trains a detector on labeled images.
        teacher: The config whose test pipeline the teacher uses.
        options: Further arguments of ``PseudoLabel``.
        source_ratio: The ratio of labeled to unlabeled images in a batch, or
            ``None`` for unlabeled images alone.
        metainfo: The class names, if no labeled images are used.
    """
    loader = config.train_dataloader
    dataset = dict(
        type='mmsynssl.PseudoLabelDetDataset',
        teacher_pipeline=get_pipeline(teacher.test_dataloader),
    )
    config.model = dict(
        type='mmsynssl.PseudoLabel',
        student=config.model,
        pipeline=get_pipeline(loader),
        mix_pipeline=get_mix_pipeline(loader.dataset),
        **options,
    )
    if source_ratio is None:
        loader.dataset = dict(dataset, metainfo=metainfo)
    else:
        loader.dataset = dict(dataset, dataset=loader.dataset)
    loader.sampler = dict(
        type='mmsynssl.MixedBatchSampler', source_ratio=source_ratio
    )
    # mmdetection's would regroup the samples by their aspect ratio.
    loader.pop('batch_sampler', None)


@torch.no_grad()
def count_pseudo_boxes(
    teacher: Config,
    checkpoint: PathLike,
    photos: str,
    threshold: float,
    relative_threshold: float = 0,
) -> dict[int, float]:
    """Estimate how many labels a teacher gives to an unlabeled image.

    Args:
        teacher: The config that builds and tests the teacher.
        checkpoint: Its weights.
        photos: See ``PseudoLabelDetDataset``. Up to 100 images are used.
        threshold: See ``DetectorPseudoLabel``.
        relative_threshold: See ``DetectorPseudoLabel``.

    Returns:
        The mean count for each class index that occurs.

    Raises:
        UserError: If there is no label, since a student would then learn that
            the images are empty.
    """
    model = build_frozen_model(teacher.model, checkpoint)
    pipeline = copy.deepcopy(get_pipeline(teacher.test_dataloader))
    dataset = PseudoLabelDetDataset(photos, pipeline)
    image_count = min(_MAX_COUNTED_IMAGES, len(dataset))
    counts: Counter[int] = Counter()
    max_score = 0.0
    for index in np.linspace(0, len(dataset) - 1, image_count, dtype=int):
        (sample,) = model.test_step(pseudo_collate([dataset[int(index)]]))
        detections = sample.pred_instances.cpu()
        indices, _ = select_detections(
            detections, threshold, threshold, relative_threshold
        )
        counts.update(detections.labels[indices].tolist())
        max_score = max([max_score, *detections.scores.tolist()])
    if not counts:
        raise UserError(
            f'{checkpoint} detects nothing with a score of {threshold} in '
            f'{image_count} unlabeled images; its best is {max_score:.2f}. '
            'Check that they show the objects. Then train it longer, or lower '
            'the `threshold` of the pseudo-labels.'
        )
    return {label: counts[label] / image_count for label in sorted(counts)}
