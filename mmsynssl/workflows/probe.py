"""Probing the stages of a checkpoint, with random weights as the control."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.device import get_device

from mmsynssl.apis.loading import load_encoder
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.evaluation.probes import (
    POOLED_FEATURE_COUNT,
    LabeledImageDirectory,
    Scores,
    probe_encoder,
)
from mmsynssl.utils import UserError, hash_file
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.memory import disable_heap_trimming
from mmsynssl.visualization import Table

#: The accepted image sizes in pixels, from the smallest input of AlexNet.
IMAGE_SIZES = range(31, 1025)


def probe_checkpoint(
    checkpoint: PathLike,
    dataset: LabeledImageDirectory,
    random_weights: bool,
    seed: int,
    image_size: int | None = None,
    stages: Sequence[int] | None = None,
) -> tuple[Scores, int]:
    """Compute the kNN and linear accuracies of a checkpoint's encoder.

    Args:
        checkpoint: A checkpoint file or work directory.
        dataset: The labeled images.
        random_weights: Whether to probe the same network with random weights.
        seed: The seed of the random weights.
        image_size: The input size in pixels. By default, the encoder's.
        stages: The indices of the stages to probe. By default, all.

    Returns:
        The scores of ``probe_encoder``, and the image size that was used.
    """
    disable_heap_trimming()
    torch.manual_seed(seed)
    encoder = load_encoder(checkpoint, random_weights=random_weights)
    encoder.to(get_device()).to(memory_format=torch.channels_last)
    if stages:
        backbone: Any = encoder.backbone
        if not set(stages) <= set(backbone.out_indices):
            raise UserError(
                f'probe_stages is {list(stages)}, but {checkpoint} has only '
                f'the stages {list(backbone.out_indices)}.'
            )
        backbone.out_indices = tuple(sorted(set(stages)))
    image_size = image_size or encoder.input_size
    if image_size not in IMAGE_SIZES:
        raise UserError(
            f'The image size must be {IMAGE_SIZES[0]} to {IMAGE_SIZES[-1]} '
            f'pixels, not {image_size}.'
        )
    return probe_encoder(encoder, dataset, image_size), image_size


def run_probe(
    checkpoint: PathLike,
    data_root: PathLike,
    image_size: int | None = None,
    max_train: int = 10_000,
    seed: int = 0,
) -> dict[str, Any]:
    """Probe every stage with the checkpoint's weights and with random ones.

    Args:
        checkpoint: A checkpoint file or work directory.
        data_root: A directory with ``train/<class>/`` and ``val/<class>/``.
        image_size: The input size in pixels. By default, the encoder's.
        max_train: The maximum number of training images.
        seed: The seed of the random weights.

    Returns:
        The content of ``probe.json``: the scores, with their protocol, data,
        seed and checkpoint hash.
    """
    path = find_checkpoint(checkpoint)
    dataset = LabeledImageDirectory(data_root, max_train)
    data = dict(
        folder=str(data_root),
        classes=len(dataset.classes),
        **{split: len(names) for split, names in dataset.names.items()},
        absolute_path=os.path.abspath(data_root),
        max_train=max_train,
        fingerprint=dataset.compute_fingerprint(),
    )
    scores = {}
    for name in 'pretrained', 'random':
        scores[name], image_size = probe_checkpoint(
            path, dataset, name == 'random', seed, image_size
        )
    return dict(
        scores=scores,
        protocol=f'Top-1 accuracy in percent. Center crops of {image_size} x '
        f'{image_size}; each feature map average-pooled to about '
        f'{POOLED_FEATURE_COUNT} '
        'values and standardized; weighted cosine kNN with k = 20; ridge '
        'regression with its penalty chosen on a fifth of the training '
        'images.',
        data=data,
        seed=seed,
        checkpoint=str(path),
        checkpoint_sha256=hash_file(path),
    )


def is_probe_data_modified(data: Mapping[str, Any]) -> bool:
    """Return whether the images of a stored probe result have since changed.

    Args:
        data: The ``data`` entry of the result of :func:`run_probe`.

    Returns:
        ``False`` also if the images are no longer at the recorded path.
    """
    root = data.get('absolute_path', data['folder'])
    if not os.path.isdir(root):
        return False
    try:
        dataset = LabeledImageDirectory(root, data.get('max_train', 10_000))
    except UserError:
        return True
    if 'fingerprint' in data:
        return dataset.compute_fingerprint() != data['fingerprint']
    # Earlier releases recorded only counts.
    counts = len(dataset.classes), len(dataset.names['val'])
    return counts != (data['classes'], data['val'])


def build_probe_table(result: Mapping[str, Any]) -> Table:
    """Tabulate the result of :func:`run_probe`, with a row for each stage."""
    variants = result['scores']['pretrained'], result['scores']['random']
    rows = [
        [stage]
        + [
            scores[stage][classifier]
            for classifier in ('knn', 'linear')
            for scores in variants
        ]
        for stage in variants[0]
    ]
    return Table(
        f'Probe on {result["data"]["folder"]}',
        ['Layer', 'kNN', 'kNN, random', 'Linear', 'Linear, random'],
        rows,
        result['protocol'],
    )
