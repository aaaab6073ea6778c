"""The dataset of unlabeled images for a student and its teacher."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from mmengine.dataset import Compose
from mmseg.datasets.transforms import SegRescale
from torch import Tensor
from torch.utils.data import Dataset

from mmsynssl.registry import DATASETS
from mmsynssl.store import ShardStore
from mmsynssl.tasks.normals.transforms import reject_rotating_transforms
from mmsynssl.tasks.selftrain.label_store import read_label
from mmsynssl.tasks.selftrain.pipelines import (
    Pipeline,
    TargetGenerator,
    build_image_loaders,
    build_image_transforms,
)
from mmsynssl.tasks.selftrain.pixel_references import encode_references
from mmsynssl.utils import UserError
from mmsynssl.utils.images import find_images

# Pixel numbers start above every value with which a transform fills a mask.
_FIRST_PIXEL_NUMBER = 2**16


@dataclass(frozen=True)
class _SourceImage:
    """An image that contributes to a sample.

    Attributes:
        index: Its index in the dataset.
        data: The teacher's input, or the stored label.
        height: The height of ``data``.
        width: The width of ``data``.
        start: The number of its first pixel, unique within the sample.
    """

    index: int
    data: Tensor
    height: int
    width: int
    start: int

    @property
    def stop(self) -> int:
        return self.start + self.height * self.width

    def number_pixels(self, size: Sequence[int]) -> np.ndarray:
        """Return the pixel numbers, resampled to (height, width) ``size``."""
        rows, columns = (
            ((np.arange(length) + 0.5) * count / length).astype(np.int32)
            for length, count in zip(size, (self.height, self.width))
        )
        return (rows * self.width + self.start)[:, None] + columns

    def convert_to_references(self, numbers: Tensor) -> Tensor:
        """Convert this image's pixel numbers, given in row-major order."""
        pixels = numbers - self.start
        top, left = divmod(int(pixels[0]), self.width)
        bottom, right = divmod(int(pixels[-1]), self.width)
        return encode_references(
            self.index, pixels, mirror_x=right < left, mirror_y=bottom < top
        )


def apply_test_pipeline(
    pipeline: Compose, results: Mapping[str, Any]
) -> Tensor:
    """Return the 3 x H x W tensor that a test pipeline makes of an image."""
    return pipeline({**results, 'seg_fields': []})['inputs']


def list_image_paths(photos: str | os.PathLike) -> list[str]:
    """List the images of a directory, or of a JSON file of paths."""
    path = Path(photos).expanduser()
    if not path.is_file():
        return [os.path.join(path, name) for name in find_images(path)]
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f'photos={photos} is not valid JSON ({error}). Give a directory, '
            'or a JSON file with a list of image paths.'
        ) from error


@DATASETS.register_module()
class PseudoLabelDataset(Dataset):
    """Augmented unlabeled images for ``PseudoLabel``.

    The teacher labels the whole image as its test pipeline presents it. The
    numbers of the teacher's pixels pass through the student's pipeline in
    place of a mask, so the labels follow every crop, resize, flip and mosaic.

    In a data sample, ``gt_sem_seg`` holds a reference to the teacher's pixel
    for each pixel. Either ``teacher_inputs`` or ``pseudo_labels`` maps the
    index of each referenced image to its 3 x H x W teacher input or its
    H x W x C stored label. If the pipeline derives further targets from the
    mask, ``target_generator`` computes them.

    Args:
        photos: A directory with images at any depth, or a JSON file with a
            list of image paths. All are used; ``mmsynssl selftrain`` writes
            a ``photos.json`` that excludes copies of evaluation images.
        pipeline: The student's training pipeline. Transforms that read labels
            from files, and ``RandomDepthMix``, are omitted.
        teacher_pipeline: The teacher's test pipeline.
        labels: The directory of a label store for these images. By default
            the teacher runs at every step.
        normals: Whether the labels are normals, which cannot be rotated.
        mix_pipeline: Transforms that follow ``pipeline`` and may combine
            several images, as those of ``MultiImageMixDataset`` do.
        metainfo: The ``classes`` and ``palette`` to store in checkpoints.
    """

    def __init__(
        self,
        photos: str,
        pipeline: Pipeline = (),
        teacher_pipeline: Pipeline = (),
        labels: str | None = None,
        normals: bool = False,
        mix_pipeline: Pipeline = (),
        metainfo: Mapping[str, Any] | None = None,
    ) -> None:
        # One buffer: forked workers would gradually copy a list of strings.
        self._paths = pa.array(
            map(os.fsencode, list_image_paths(photos)), pa.large_binary()
        )
        self.metainfo = dict(metainfo or {})
        self._load_image, self._load_teacher_image = build_image_loaders(
            pipeline, teacher_pipeline
        )
        self.teacher_pipeline = Compose(
            build_image_transforms(teacher_pipeline)
        )
        self._source_pipeline = Compose(
            build_image_transforms(pipeline, has_mask=True)
        )
        self.transforms = [
            *self._source_pipeline.transforms,
            *build_image_transforms(mix_pipeline, has_mask=True),
        ]
        if normals:
            reject_rotating_transforms(self.transforms)
        self.store = None if labels is None else ShardStore(labels)
        count = (
            len(self)
            if self.store is None
            else self.store.list_shards()[1].sum()
        )
        if count != len(self):
            raise UserError(
                f'labels={labels} holds {count:,} labels, but photos={photos} '
                f'lists {len(self):,} images. Give the photos.json of the run '
                'that made the store.'
            )

    def __len__(self) -> int:
        return len(self._paths)

    def get_path(self, index: int) -> str:
        """Return the file of the image at ``index``."""
        return os.fsdecode(self._paths[index].as_py())

    def load_teacher_input(self, index: int) -> Tensor:
        """Return the 3 x H x W image that the teacher labels for ``index``."""
        results = self._load_teacher_image(dict(img_path=self.get_path(index)))
        return apply_test_pipeline(self.teacher_pipeline, results)

    def _load_source(self, index: int, sources: list[_SourceImage]) -> dict:
        """Load an image with its pixel numbers, and add it to ``sources``."""
        results = self._load_image(dict(img_path=self.get_path(index)))
        if self.store is not None:
            data = read_label(self.store, index, len(self))
        elif self._load_teacher_image is self._load_image:
            data = apply_test_pipeline(self.teacher_pipeline, results)
        else:
            data = self.load_teacher_input(index)
        height, width = (
            data.shape[1:] if self.store is None else data.shape[:2]
        )
        start = sources[-1].stop if sources else _FIRST_PIXEL_NUMBER
        sources.append(_SourceImage(index, data, height, width, start))
        numbers = sources[-1].number_pixels(results['img'].shape[:2])
        return dict(results, gt_seg_map=numbers, seg_fields=['gt_seg_map'])

    def _apply_transforms(
        self, index: int, sources: list[_SourceImage]
    ) -> dict[str, Any]:
        """Return the packed sample, with pixel numbers as ``gt_sem_seg``."""
        results = self._load_source(index, sources)
        *transforms, pack = self.transforms
        target_transforms = []
        for transform in transforms:
            if hasattr(transform, 'get_indices'):
                results['mix_results'] = [
                    self._source_pipeline(self._load_source(int(i), sources))
                    for i in np.atleast_1d(transform.get_indices(self))
                ]
            old_keys = set(results)
            results = transform(results)
            results.pop('mix_results', None)
            if any(key.startswith('gt_') for key in set(results) - old_keys):
                target_transforms.append(transform)
        packed = pack(dict(results))
        if target_transforms:
            packed['data_samples'].target_generator = TargetGenerator(
                [*target_transforms, pack], results
            )
        return packed

    def __getitem__(self, index: int) -> dict[str, Any]:
        sources: list[_SourceImage] = []
        packed = self._apply_transforms(index, sources)
        sample = packed['data_samples']
        numbers = sample.gt_sem_seg.data
        if numbers.shape[1:] != packed['inputs'].shape[1:] and not any(
            isinstance(transform, SegRescale) for transform in self.transforms
        ):
            raise UserError(
                "The student's pipeline gives an image of size "
                f'{tuple(packed["inputs"].shape[1:])} but a mask of size '
                f'{tuple(numbers.shape[1:])}. Each geometric transform must '
                "also transform the `seg_fields`, as mmsegmentation's do."
            )
        references, visible = torch.zeros_like(numbers), {}
        for source in sources:
            mask = (numbers >= source.start) & (numbers < source.stop)
            if mask.any():
                references[mask] = source.convert_to_references(numbers[mask])
                visible[source.index] = source.data
        sample.gt_sem_seg.data = references
        field = 'teacher_inputs' if self.store is None else 'pseudo_labels'
        sample.set_field(visible, field)
        return packed
