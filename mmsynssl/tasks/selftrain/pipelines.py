"""Adaptation of pipelines for labeled data to images without labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from mmseg.datasets.transforms import RandomRotate, RandomRotFlip

from mmsynssl.tasks.pixelnet import KeepInMemory
from mmsynssl.tasks.reduced_decoding import enable_reduced_decoding

Pipeline = Sequence[Mapping[str, Any]]

# These transforms read files, or paint true labels on the image.
_OMITTED_PREFIXES = 'Load', 'RandomDepthMix'


class _NearestRandomRotFlip(RandomRotFlip):
    """``RandomRotFlip`` without its bilinear interpolation of label maps."""

    def random_rotate(self, results: dict) -> dict:
        return RandomRotate(prob=1, degree=self.degree)(results)


def _get_type_name(step: Mapping[str, Any]) -> str:
    cls = step['type']
    return getattr(cls, '__name__', cls).rpartition('.')[2]


def get_image_loader(pipeline: Pipeline) -> dict[str, Any]:
    """Return the config of the transform that reads a pipeline's image.

    ``LoadImageFromFile`` without options is replaced by ``LoadUprightImage``,
    as ``MaskDataset`` does.
    """
    for step in pipeline:
        name = _get_type_name(step)
        if name == 'KeepInMemory':
            return get_image_loader(step['transforms'])
        has_options = bool(set(step) - {'type', '_scope_'})
        if name.startswith('Load') and 'Image' in name:
            if has_options or name != 'LoadImageFromFile':
                return dict(step)
            break
    return dict(type='mmsynssl.LoadUprightImage')


def build_image_loaders(
    pipeline: Pipeline, teacher_pipeline: Pipeline
) -> list[Callable[[dict], Any]]:
    """Build the student's and the teacher's image loader.

    Each decodes a large image only at the resolution that its pipeline keeps.
    Both cache their images if the student's pipeline has ``KeepInMemory``.

    Args:
        pipeline: The student's training pipeline.
        teacher_pipeline: The teacher's test pipeline.

    Returns:
        The two loaders, which are one object if they give the same image.
    """
    loaders: list[Any] = []
    settings = []
    for steps in pipeline, teacher_pipeline:
        config = get_image_loader(steps)
        (loader,) = Compose([config]).transforms
        enable_reduced_decoding([loader, *build_image_transforms(steps)])
        settings.append((config, getattr(loader, 'min_size', None)))
        for step in pipeline:
            if _get_type_name(step) == 'KeepInMemory':
                options = {
                    key: step[key] for key in step if key == 'max_bytes'
                }
                loader = KeepInMemory([loader], **options)
        loaders.append(loader)
    return [loaders[0]] * 2 if settings[0] == settings[1] else loaders


def remove_loaders(pipeline: Pipeline) -> list[Mapping[str, Any]]:
    """Return the steps of a pipeline that need no file and no true label."""
    steps = []
    for step in pipeline:
        name = _get_type_name(step)
        if name == 'KeepInMemory':
            steps += remove_loaders(step['transforms'])
        elif not name.startswith(_OMITTED_PREFIXES):
            steps.append(step)
    return steps


def build_image_transforms(
    pipeline: Pipeline, has_mask: bool = False
) -> list[Any]:
    """Build the transforms of a pipeline that apply to a loaded image.

    Args:
        pipeline: The configs of a training or test pipeline.
        has_mask: Whether the samples have a ``gt_seg_map``, which
            ``GenerateEdge`` requires.

    Returns:
        The transforms, in order.
    """
    steps: list[Any] = []
    for step in remove_loaders(pipeline):
        name = _get_type_name(step)
        if name == 'RandomRotFlip':
            steps.append(dict(step, type=_NearestRandomRotFlip))
        elif has_mask or name != 'GenerateEdge':
            steps.append(step)
    return Compose(steps).transforms


class TargetGenerator:
    """Recomputes the targets that a pipeline derives from the mask.

    Transforms such as ``GenerateEdge`` run before the teacher's labels are
    known, so they are repeated on those labels.

    Args:
        transforms: The deriving transforms, then the one that packs a sample.
        results: The input of that last transform.
    """

    def __init__(self, transforms: Sequence[Any], results: dict) -> None:
        self.transforms, self.results = Compose(transforms), results

    def __call__(self, mask: np.ndarray) -> dict[str, Any]:
        """Return the data fields that are derived from an H x W mask."""
        height, width = self.results['gt_seg_map'].shape
        results = dict(
            self.results,
            gt_seg_map=mask[:height, :width].astype(np.int32),
            seg_fields=['gt_seg_map'],
        )
        fields = dict(self.transforms(results)['data_samples'].items())
        del fields['gt_sem_seg']
        return fields
