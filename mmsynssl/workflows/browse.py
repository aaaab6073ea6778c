"""Contact sheets of synthetic data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import Registry
from PIL import Image

from mmsynssl.config.loading import build_dataset, load_config
from mmsynssl.datasets import PackViews, SyntheticViewDataset
from mmsynssl.registry import DATASETS, TRANSFORMS
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.visualization import colorize_map, draw_contact_sheet


def _is_subclass(
    config: Mapping[str, Any], registry: Registry, base: type
) -> bool:
    """Return whether ``config`` builds ``base`` or a subclass of it."""
    cls = config.get('type', '')
    cls = registry.get(cls) if isinstance(cls, str) else cls
    return isinstance(cls, type) and issubclass(cls, base)


def open_view_dataset(source: PathLike) -> SyntheticViewDataset:
    """Open a dataset whose items are arrays that can be drawn.

    Args:
        source: A directory of synthetic views, or a config, whose training
            dataset is built with its augmentation but without ``PackViews``.

    Returns:
        The dataset.

    Raises:
        UserError: If the config trains on another type of dataset.
    """
    if Path(source).suffix != '.py':
        return SyntheticViewDataset(source)
    config = load_config(source)
    dataset = config.get('train_dataloader', {}).get('dataset', {})
    if not _is_subclass(dataset, DATASETS, SyntheticViewDataset):
        raise UserError(
            f'{source} does not train on SyntheticViewDataset. Give a config '
            'that does, or a directory of synthetic views.'
        )
    dataset.pipeline = [
        transform
        for transform in dataset.get('pipeline', ())
        if not _is_subclass(transform, TRANSFORMS, PackViews)
    ]
    return build_dataset(config, 'train')


def draw_dataset_samples(
    dataset: SyntheticViewDataset, count: int = 8, seed: int = 0
) -> Image.Image:
    """Draw random pairs, each with the labels of its first view.

    Args:
        dataset: A dataset whose pipeline does not end with ``PackViews``.
        count: The number of pairs, which are taken from the scenes in turn.
        seed: The seed of the selection and the augmentation.

    Returns:
        A contact sheet with one row for each pair.
    """
    rng = np.random.default_rng(seed)
    np.random.seed(seed)
    sizes = dataset.scene_sizes
    starts = np.cumsum(sizes) - sizes
    rows = []
    for scene in np.resize(rng.permutation(len(sizes)), count):
        item = dataset[starts[scene] + rng.integers(sizes[scene])]
        row = {'view 1': item['img'][0], 'view 2': item['img'][1]}
        row |= {
            task: colorize_map(task, item[task][0]) for task in dataset.targets
        }
        rows.append(row)
    return draw_contact_sheet(rows)
