"""kNN and linear top-1 accuracy of each stage of an encoder."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from mmsynssl.evaluation.classifiers import (
    KNNClassifier,
    RidgeClassifier,
    Standardizer,
)
from mmsynssl.models import Encoder
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.utils import UserError, hash_settings, track_progress
from mmsynssl.utils.class_directories import (
    find_labeled_images,
    list_class_names,
)
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.fingerprint import fingerprint_files
from mmsynssl.utils.images import read_image

#: The number of features to which Zhang et al. (2016) reduce every layer.
POOLED_FEATURE_COUNT = 9400
#: The linear probe holds a Gram matrix of this many rows and columns.
MAX_TRAIN_IMAGES = 30_000
_BATCH_SIZE = 64

#: Top-1 accuracy in percent, by stage name and then ``knn`` or ``linear``.
Scores = dict[str, dict[str, float]]


def _select_stratified(labels: list[int], limit: int | None) -> list[int]:
    """Select sorted indices that keep the proportions of the classes.

    The first image of every class is selected before any second image.
    """
    class_sizes = Counter(labels)
    counts: Counter[int] = Counter()
    quantiles = []
    for label in labels:
        quantiles.append(counts[label] / class_sizes[label])
        counts[label] += 1
    return sorted(np.argsort(quantiles)[:limit])


class LabeledImageDirectory:
    """The images of ``train/<class>/`` and ``val/<class>/``.

    Args:
        root: The directory that contains ``train`` and ``val``.
        max_train: The maximum number of training images, sampled by class.
        max_val: The same for validation. If 0, ``val`` is not opened.

    Attributes:
        classes: The class names, in the order of their indices.
        names: The image paths relative to each split, by split.
        labels: Their class indices, by split.
    """

    def __init__(
        self, root: PathLike, max_train: int, max_val: int | None = None
    ) -> None:
        self.root = Path(root)
        if not 0 < max_train <= MAX_TRAIN_IMAGES:
            raise UserError(
                f'A probe fits 1 to {MAX_TRAIN_IMAGES:,} images, not '
                f'{max_train:,}.'
            )
        self.classes = list_class_names(self._get_directory('train'))
        self.names: dict[str, list[str]] = dict(train=[], val=[])
        self.labels: dict[str, list[int]] = dict(train=[], val=[])
        for split, limit in ('train', max_train), ('val', max_val):
            if limit != 0:
                directory = self._get_directory(split)
                names, labels = find_labeled_images(directory, self.classes)
                indices = _select_stratified(labels, limit)
                self.names[split] = [names[index] for index in indices]
                self.labels[split] = [labels[index] for index in indices]
        train_labels, val_labels = map(set, self.labels.values())
        missing = [self.classes[i] for i in sorted(val_labels - train_labels)]
        if missing or len(train_labels) < 2:
            raise UserError(
                f'{self.root}/train needs at least two classes and all those '
                f'of val. It has {len(train_labels)}, and lacks {missing}.'
            )

    def _get_directory(self, split: str) -> Path:
        directory = self.root / split
        if not directory.is_dir():
            raise UserError(
                f'There is no directory {directory}. Expected train/<class>/ '
                'and val/<class>/.'
            )
        return directory

    def compute_fingerprint(self, *splits: str) -> str:
        """Fingerprint the images and labels of ``splits``, by default both."""
        splits = splits or ('train', 'val')
        paths = [
            self.root / s / name for s in splits for name in self.names[s]
        ]
        labels = [self.labels[split] for split in splits]
        return hash_settings([labels, fingerprint_files(paths)])

    def iterate_batches(
        self, split: str, image_size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Iterate over the center crops of a split.

        Args:
            split: ``'train'`` or ``'val'``.
            image_size: The width and height S of the crops, in pixels.

        Yields:
            RGB images in [0, 1] of shape (N, 3, S, S), and labels (N,).
        """

        def read_crop(name: str) -> np.ndarray:
            pixels = read_image(self.root / split / name, image_size)
            size, method = (image_size, image_size), Image.Resampling.BILINEAR
            return np.asarray(
                ImageOps.fit(Image.fromarray(pixels), size, method)
            )

        names, labels = self.names[split], self.labels[split]
        starts = range(0, len(names), _BATCH_SIZE)
        with ThreadPoolExecutor(torch.get_num_threads()) as executor:
            for start in track_progress(starts, f'Encoding {split}', 'step'):
                batch = slice(start, start + _BATCH_SIZE)
                crops = np.stack(list(executor.map(read_crop, names[batch])))
                images = torch.from_numpy(crops).permute(0, 3, 1, 2) / 255
                yield images, torch.tensor(labels[batch])


def _extract_pooled_features(encoder: Encoder, images: Tensor) -> list[Tensor]:
    """Return each stage's features, average-pooled to about 9,400 values."""
    with use_fast_convolutions():
        stages = encoder(images.to(encoder.normalizer.mean.device))
    pooled = []
    for x in stages:
        size = max(
            1,
            min(
                x.shape[-1], round((POOLED_FEATURE_COUNT / x.shape[1]) ** 0.5)
            ),
        )
        pooled.append(F.adaptive_avg_pool2d(x.float(), size).flatten(1).cpu())
    return pooled


@torch.no_grad()
def probe_encoder(
    encoder: Encoder,
    dataset: LabeledImageDirectory,
    image_size: int,
    linear: bool = True,
) -> Scores:
    """Fit classifiers to each stage of a frozen encoder, and score them.

    Args:
        encoder: The encoder, in evaluation mode.
        dataset: The labeled images. If it has no validation images, each
            training image is classified by all the others.
        image_size: The input size in pixels.
        linear: Whether to fit a linear classifier in addition to kNN.

    Returns:
        Top-1 accuracy in percent, by stage name and ``knn`` or ``linear``.
    """
    train_features: dict[int, list[Tensor]] = defaultdict(list)
    for images, _ in dataset.iterate_batches('train', image_size):
        for stage, x in enumerate(_extract_pooled_features(encoder, images)):
            train_features[stage].append(x)
    labels = torch.tensor(dataset.labels['train'])

    classes: dict[str, Any] = dict(knn=KNNClassifier)
    if linear:
        classes['linear'] = RidgeClassifier
    fitted = []
    correct: list[Counter[str]] = [Counter() for _ in train_features]
    for stage in sorted(train_features):
        features = torch.cat(train_features.pop(stage))
        standardize = Standardizer(features)
        features = standardize(features)
        classifiers = {k: cls(features, labels) for k, cls in classes.items()}
        fitted.append((standardize, classifiers))
        if not dataset.names['val']:
            for name, classifier in classifiers.items():
                predictions = classifier.predict_leave_one_out(features)
                correct[stage][name] = int((predictions == labels).sum())

    for images, labels in dataset.iterate_batches('val', image_size):
        for stage, x in enumerate(_extract_pooled_features(encoder, images)):
            standardize, classifiers = fitted[stage]
            features = standardize(x)
            for name, classify in classifiers.items():
                predictions = classify(features)
                correct[stage][name] += int((predictions == labels).sum())
    image_count = len(dataset.names['val'] or dataset.names['train'])
    return {
        encoder.get_stage_name(stage): {
            name: 100 * counts[name] / image_count for name in classes
        }
        for stage, counts in enumerate(correct)
    }
