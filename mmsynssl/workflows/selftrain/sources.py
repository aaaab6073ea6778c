"""Dataloader configs that draw each batch from several datasets."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from mmsynssl.config.loading import get_pipeline
from mmsynssl.tasks.selftrain.pipelines import remove_loaders

_MIXED_DATASET = 'mmsynssl.MixedDataset'


def mix_dataset(
    loader: Any, dataset: Mapping[str, Any], fraction: float, index: int
) -> None:
    """Give another dataset a fixed fraction of each batch, in place.

    Args:
        loader: A dataloader config, which may mix several datasets already.
            Those keep their ratio.
        dataset: The config of the dataset to add.
        fraction: Its fraction of a batch, above 0 and below 1.
        index: Its index among the datasets. The first provides the classes.
    """
    datasets, weights = [loader.dataset], [1.0]
    if loader.dataset.get('type') == _MIXED_DATASET:
        datasets = list(loader.dataset.datasets)
        weights = loader.sampler.get('source_ratio') or weights * len(datasets)
    ratio = [(1 - fraction) * weight / sum(weights) for weight in weights]
    datasets.insert(index, dataset)
    ratio.insert(index, fraction)
    loader.dataset = dict(type=_MIXED_DATASET, datasets=datasets)
    loader.sampler = dict(
        type='mmsynssl.MixedBatchSampler', source_ratio=ratio
    )


def add_rooms(loader: Any, rooms: Any, fraction: float) -> None:
    """Add rendered rooms to a segmentation dataloader config, in place.

    Args:
        loader: The config. The rooms pass through its pipeline.
        rooms: A store, or the arguments of ``RenderedViewDataset``.
        fraction: Their fraction of a batch.
    """
    if not isinstance(rooms, Mapping):
        rooms = dict(data_root=os.fspath(rooms))
    transforms = copy.deepcopy(remove_loaders(get_pipeline(loader)))
    dataset = dict(
        rooms,
        type='mmsynssl.RenderedViewDataset',
        pipeline=[dict(type='mmsynssl.LoadRenderedView'), *transforms],
    )
    mix_dataset(loader, dataset, fraction, 1)
