"""Offline labeling, and the check that a teacher keeps any label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device
from torch import Tensor

from mmsynssl.engine.distributed import (
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.store import ShardStore
from mmsynssl.tasks.selftrain import PseudoLabelDataset, PseudoLabeler
from mmsynssl.tasks.selftrain.label_store import STORE_KIND, encode_label
from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.utils import UserError, get_cache_path, hash_file, track_progress
from mmsynssl.workflows.fingerprint import (
    compute_config_fingerprint,
    select_settings,
)
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.selftrain.store_writer import fill_store
from mmsynssl.workflows.selftrain.training_configs import get_unlabeled_dataset

# The kept fraction is estimated on the smaller number of images, and on up to
# the larger number while no label has been kept.
_MIN_SAMPLE_IMAGES, _MAX_SAMPLE_IMAGES = 32, 512
_SAMPLE_PIXELS = 4096


def estimate_kept_fraction(
    labeler: PseudoLabeler, dataset: PseudoLabelDataset
) -> float:
    """Estimate the fraction of labels that pass the confidence threshold.

    Args:
        labeler: The teacher and its threshold.
        dataset: The unlabeled images, of which a fixed sample is labeled.

    Returns:
        The mean fraction over the sampled images, which is above 0.

    Raises:
        UserError: If no label is kept.
    """
    rng, fractions = np.random.default_rng(0), []
    indices = rng.permutation(len(dataset))[:_MAX_SAMPLE_IMAGES].tolist()
    for index in track_progress(indices, 'Sampling labels', 'image'):
        image = dataset.load_teacher_input(index)
        pixels = rng.permutation(image[0].numel())[None, :_SAMPLE_PIXELS]
        with use_fast_convolutions():
            (labels,) = labeler.label_pixels(
                [image], torch.from_numpy(pixels).to(get_device())
            )
        fractions.append(labeler.get_kept_mask(labels).float().mean().item())
        if len(fractions) >= _MIN_SAMPLE_IMAGES and any(fractions):
            break
    if not any(fractions):
        raise UserError(
            f'With selftrain.threshold={labeler.threshold}, the teacher keeps '
            f'0% of its labels on {len(fractions):,} unlabeled images, so the '
            'student would learn nothing. Lower the threshold, or train the '
            'teacher longer. Finished stages are kept.'
        )
    return float(np.mean(fractions))


def _remove_initialization(value: Any) -> Any:
    """Copy a model config without the keys that only name initial weights."""
    if isinstance(value, Mapping):
        return {
            key: _remove_initialization(item)
            for key, item in value.items()
            if key not in ('init_cfg', 'pretrained')
        }
    if isinstance(value, list):
        return list(map(_remove_initialization, value))
    return value


def describe_teacher(config: Config) -> dict[str, Any]:
    """Return the values of a student's config that determine its labels.

    Every rank must call this function.

    Args:
        config: A config that trains a ``PseudoLabel``.

    Returns:
        JSON-serializable values that do not depend on where files are.
    """
    values = dict(
        teacher=config.model.teacher,
        teacher_pipeline=get_unlabeled_dataset(config).teacher_pipeline,
    )
    return dict(
        to_serializable(
            _remove_initialization(select_settings(values, list(values)))
        ),
        teacher_checkpoint=hash_file(config.model.teacher_checkpoint),
        **compute_config_fingerprint(config, ['custom_imports']),
    )


def write_labels(
    labeler: PseudoLabeler,
    dataset: PseudoLabelDataset,
    inputs: Mapping[str, Any],
    workers: int = 0,
) -> ShardStore:
    """Label images into a store in the cache, resuming an incomplete one.

    Every rank must call this function.

    Args:
        labeler: The teacher and its options.
        dataset: The unlabeled images.
        inputs: JSON-serializable values that identify the teacher and the
            images. With the options, they select the store.
        workers: The number of processes that load images.

    Returns:
        The complete store.
    """
    encoding = labeler.target.task
    if encoding == 'seg':
        encoding = 'probability' if labeler.soft else 'class'
    settings = dict(
        inputs,
        encoding=encoding,
        flip=labeler.flip,
        threshold=labeler.threshold,
    )
    directory = get_cache_path(STORE_KIND, settings)
    store = ShardStore.create(directory, STORE_KIND, settings)

    def compute_rows(indices: list[int], images: list[Tensor]) -> list[dict]:
        with use_fast_convolutions():
            labels = labeler.label_images(images)
        return [
            encode_label(dataset.get_path(index), label, encoding)
            for index, label in zip(indices, labels)
        ]

    fill_store(
        store,
        len(dataset),
        dataset.load_teacher_input,
        compute_rows,
        f'Labeling into {store.root}',
        workers,
    )
    return store


def prepare_labels(
    config: Config,
    spec: SelfTrainingSpec,
    image_fingerprint: str,
    workers: int,
) -> float:
    """Check a student's labels, and store them if the mode is offline.

    Every rank must call this function.

    Args:
        config: The student's training config, which receives the store.
        spec: The value of the ``selftrain`` key.
        image_fingerprint: The hash of the unlabeled images.
        workers: The number of processes that load images.

    Returns:
        The estimated fraction of the labels that is kept.
    """
    model, dataset = config.model, get_unlabeled_dataset(config)
    labeler = PseudoLabeler(
        build_frozen_model(model.teacher, model.teacher_checkpoint),
        **spec.label_options,
    )
    images = PseudoLabelDataset(
        dataset.photos, teacher_pipeline=dataset.teacher_pipeline
    )
    fraction = 1.0
    if spec.threshold or labeler.target.task != 'seg':
        fraction = run_on_main_process(estimate_kept_fraction, labeler, images)
    if spec.mode == 'offline':
        inputs = dict(describe_teacher(config), photos=image_fingerprint)
        store = write_labels(labeler, images, inputs, workers)
        print_on_main_process(f'The labels are in {store.root}.')
        dataset.labels = str(store.root)
    return fraction
