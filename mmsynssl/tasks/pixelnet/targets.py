"""The label fields of the dense tasks in a data sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.tasks.normals.transforms import (
    DEPTH_KEY,
    GEOMETRY_KEY,
    NORMAL_KEY,
)
from mmsynssl.tasks.segmentation.masks import IGNORE_INDEX

FIELDS = dict(
    normal=NORMAL_KEY, depth=DEPTH_KEY, geometry=GEOMETRY_KEY, seg='gt_sem_seg'
)
_CHANNEL_COUNTS = dict(normal=3, geometry=4)


@dataclass(frozen=True)
class Target:
    """The labels of a dense task.

    Args:
        task: ``seg``, ``normal``, ``depth``, or ``geometry`` for a normal
            followed by a depth.
        ignore_index: The class index that marks unlabeled pixels.
    """

    task: str
    ignore_index: int = IGNORE_INDEX

    @property
    def field(self) -> str:
        """The attribute of a data sample, whose ``data`` is C x H x W."""
        return FIELDS[self.task]

    @property
    def prediction_field(self) -> str:
        """The attribute that holds a model's prediction, of the same shape."""
        return self.field.replace('gt_', 'pred_', 1)

    @property
    def channel_count(self) -> int:
        """The number of values in the label of a pixel."""
        return _CHANNEL_COUNTS.get(self.task, 1)

    @property
    def has_normals(self) -> bool:
        """Whether the first three channels are a normal."""
        return self.task in ('normal', 'geometry')

    @property
    def void(self) -> int:
        """The value of every channel where there is no label."""
        return self.ignore_index if self.task == 'seg' else 0

    def stack_labels(self, samples: Sequence[SegDataSample]) -> Tensor:
        """Return the N x C x H x W labels of a batch of ``samples``."""
        return torch.stack([sample.get(self.field).data for sample in samples])

    def get_valid_mask(self, labels: Tensor) -> Tensor:
        """Return the N x ... mask of the N x C x ... labels that are set."""
        if self.task == 'seg':
            return labels[:, 0] != self.void
        magnitudes = labels.abs().sum(1) if self.has_normals else labels[:, 0]
        return magnitudes > 0
