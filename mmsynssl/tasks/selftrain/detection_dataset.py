"""The dataset of unlabeled and labeled images for a detector's student."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from mmengine.dataset import Compose
from mmengine.registry import DATASETS as ROOT_DATASETS
from torch.utils.data import Dataset

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.selftrain.dataset import list_image_paths
from mmsynssl.tasks.selftrain.pipelines import (
    Pipeline,
    build_image_loaders,
    build_image_transforms,
)


@DATASETS.register_module()
class PseudoLabelDetDataset(Dataset):
    """The images with which ``PseudoLabel`` trains a detector.

    The items of ``dataset`` come first, unchanged. Each further item is the
    teacher's input for an unlabeled image, and its data sample holds the
    decoded image in ``unlabeled``. ``MixedBatchSampler`` puts both kinds in
    every batch.

    Args:
        photos: A directory with images at any depth, or a JSON file with a
            list of image paths.
        teacher_pipeline: The teacher's test pipeline. A large image is decoded
            at about twice the resolution that it keeps.
        dataset: The config of a labeled dataset of mmdetection.
        metainfo: The ``classes`` and ``palette`` to store in checkpoints. The
            default is that of ``dataset``.

    Attributes:
        cumulative_sizes: The index after the labeled items, if there are any,
            and the index after the unlabeled ones.
    """

    def __init__(
        self,
        photos: str,
        teacher_pipeline: Pipeline,
        dataset: Mapping[str, Any] | None = None,
        metainfo: Mapping[str, Any] | None = None,
    ) -> None:
        # One buffer: forked workers would gradually copy a list of strings.
        self._paths = pa.array(
            map(os.fsencode, list_image_paths(photos)), pa.large_binary()
        )
        self.dataset = ROOT_DATASETS.build(dataset) if dataset else ()
        self.metainfo = dict(metainfo or getattr(self.dataset, 'metainfo', {}))
        sizes = [len(self.dataset), len(self._paths)]
        self.cumulative_sizes = np.cumsum(sizes if dataset else sizes[1:])
        self._load_image, _ = build_image_loaders(
            teacher_pipeline, teacher_pipeline
        )
        self._teacher_pipeline = Compose(
            build_image_transforms(teacher_pipeline)
        )

    def __len__(self) -> int:
        return int(self.cumulative_sizes[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        if index < len(self.dataset):
            return self.dataset[index]
        index -= len(self.dataset)
        path = os.fsdecode(self._paths[index].as_py())
        image = self._load_image(dict(img_path=path))['img']
        # Detections are rescaled to `ori_shape`, so it is the decoded size.
        size = image.shape[:2]
        results = dict(
            img=image,
            img_id=index,
            img_path=path,
            img_shape=size,
            ori_shape=size,
            scale_factor=(1.0, 1.0),
        )
        packed = self._teacher_pipeline(dict(results))
        # The student's augmentation is then the same on any number of ranks.
        results['seed'] = np.random.randint(2**31)
        packed['data_samples'].unlabeled = results
        return packed
