"""Images without labels, in the sample format of mmdet or mmseg."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.selftrain.pipelines import (
    Pipeline,
    build_image_loaders,
    build_image_transforms,
)
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import find_images

_MAX_ATTEMPTS = 100


@DATASETS.register_module()
class UnlabeledImageDataset(Dataset):
    """The real images of a ``DomainDiscriminator`` on a task's model.

    It accepts the model's own training pipeline, so that both domains get the
    same augmentation. Transforms that load or filter annotations are omitted.
    The others receive placeholders: one box that covers the image, and a mask
    of class 0.

    Args:
        pipeline: The configs of an mmdet or mmseg training pipeline.
        data_root: A directory, which is searched for images at any depth.
        files: The images to use instead, as a list of paths or as a JSON file
            with that list. They are relative to ``data_root``, if it is given.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        data_root: PathLike | None = None,
        files: PathLike | Sequence[PathLike] | None = None,
    ) -> None:
        self.root = Path(data_root or '')
        if isinstance(files, str | os.PathLike):
            files = json.loads(Path(files).read_text())
        elif files is None and data_root is not None:
            files = find_images(self.root)
        if not files:
            raise UserError(
                'UnlabeledImageDataset has no images. Give it a directory as '
                '`data_root`, or a list of paths as `files`.'
            )
        # Forked workers would gradually copy a list of Python strings.
        self._names = np.array(list(map(os.fsencode, files)))
        self._load_image = build_image_loaders(pipeline, pipeline)[0]
        self.pipeline = Compose(
            [
                transform
                for transform in build_image_transforms(pipeline)
                if type(transform).__name__ != 'FilterAnnotations'
            ]
        )

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> dict[str, Any]:
        path = str(self.root / os.fsdecode(self._names[index]))
        for _ in range(_MAX_ATTEMPTS):
            results = self._load_image(dict(img_path=path, img_id=index))
            height, width = results['img'].shape[:2]
            results.update(
                gt_bboxes=np.array([[0, 0, width, height]], np.float32),
                gt_bboxes_labels=np.zeros(1, np.int64),
                gt_ignore_flags=np.zeros(1, bool),
                gt_seg_map=np.zeros((height, width), np.uint8),
                seg_fields=['gt_seg_map'],
            )
            if (sample := self.pipeline(results)) is not None:
                return sample
        raise UserError(
            f'The pipeline of UnlabeledImageDataset rejected {path} '
            f'{_MAX_ATTEMPTS} times. Remove the transform that filters it.'
        )
