"""The labeled datasets of a config, inside any dataset wrappers."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mmengine.registry import DATASETS

from mmsynssl.utils import UserError


def iterate_leaf_datasets(
    dataset: Mapping[str, Any],
) -> Iterator[Mapping[str, Any]]:
    """Yield the configs of the datasets that ``dataset`` is or wraps."""
    if 'dataset' in dataset:
        yield from iterate_leaf_datasets(dataset['dataset'])
    elif 'datasets' in dataset:
        for child in dataset['datasets']:
            yield from iterate_leaf_datasets(child)
    else:
        yield dataset


def get_mix_pipeline(dataset: Mapping[str, Any]) -> list:
    """Return the transforms that wrappers apply after the first dataset's.

    Args:
        dataset: The config of a dataset, such as a ``MultiImageMixDataset``.

    Returns:
        The configs of the transforms, from the innermost wrapper outward.
    """
    if 'dataset' not in dataset and 'datasets' not in dataset:
        return []
    skipped_types = dataset.get('skip_type_keys') or ()
    child = dataset.get('dataset') or dataset['datasets'][0]
    return get_mix_pipeline(child) + [
        step
        for step in dataset.get('pipeline', ())
        if step['type'] not in skipped_types
    ]


@dataclass(frozen=True)
class DatasetListing:
    """The images and class names of a labeled dataset.

    Attributes:
        image_paths: The image file of each sample; rendered views have none.
        metainfo: Its ``classes`` and ``palette``, where it has them.
    """

    image_paths: list[str]
    metainfo: dict[str, Any]


def list_dataset(config: Mapping[str, Any]) -> DatasetListing:
    """List a dataset that wraps no other, and check that its files exist.

    Args:
        config: The config of the dataset.

    Returns:
        The listing.

    Raises:
        UserError: If the dataset is empty or one of its files is missing.
    """
    try:
        dataset = DATASETS.build(copy.deepcopy(config))
        samples = list(map(dataset.get_data_info, range(len(dataset))))
        for sample in samples:
            for key, path in sample.items():
                if key.endswith('_path') and isinstance(path, str):
                    os.stat(path)
    except FileNotFoundError as error:
        raise UserError(
            f'Cannot find {error.filename}, which belongs to a labeled '
            'dataset. Add it, or correct data_root, data_prefix and the '
            'suffixes.'
        ) from error
    except ValueError as error:  # MMEngine cannot serialize zero samples
        if 'concatenate' not in str(error):
            raise
        samples = []
    if not samples:
        raise UserError(
            f'The dataset with data_root={config.get("data_root")!r} and '
            f'data_prefix={config.get("data_prefix")} is empty. Check those '
            'and img_suffix.'
        )
    metainfo = dataset.metainfo
    return DatasetListing(
        [sample['img_path'] for sample in samples if 'img_path' in sample],
        {k: metainfo[k] for k in ('classes', 'palette') if metainfo.get(k)},
    )
