"""Pointing a self-training config at a user's data directory."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmengine import Config

from mmsynssl.config.loading import DATALOADER_KEYS
from mmsynssl.engine.distributed import (
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.data_directory import (
    DataDirectory,
    get_data_prefix,
    inspect_data_directory,
)
from mmsynssl.workflows.selftrain.labeled_data import iterate_leaf_datasets

_STAGE_KEYS = 'teacher', 'student', 'finetune'
# These transforms stretch an image to their `scale`.
_STRETCHING_TYPES = 'RandomWindow', 'ResizeWithLabels'
# Network strides and patch sizes, by priority.
_SIZE_MULTIPLES = 14, 32, 16, 1


def fit_aspect_ratio(size: Sequence[int], ratio: float) -> tuple[int, int]:
    """Change the shape of a network input, but not its cost.

    Args:
        size: A width and a height.
        ratio: The new width over height.

    Returns:
        A width and a height with about the same area. If both of ``size`` are
        multiples of 14, 32 or 16, then so are these.
    """
    step = next(m for m in _SIZE_MULTIPLES if math.gcd(*size) % m == 0)
    area = math.prod(size) / step**2
    short = max(1, round(math.sqrt(area / max(ratio, 1 / ratio))))
    lengths = step * round(area / short), step * short
    return lengths if ratio >= 1 else lengths[::-1]


def _iterate_dicts(node: Any) -> Iterator[Any]:
    """Yield every dict at any depth of a part of a config."""
    if isinstance(node, Mapping):
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list | tuple) else ():
        yield from _iterate_dicts(child)


def _set_dataset(loader: Any, data: DataDirectory, split: str) -> None:
    """Replace all but the pipeline of a dataloader's first dataset."""
    dataset: Any = next(iterate_leaf_datasets(loader.dataset))
    for key in dataset.keys() - {'pipeline', '_delete_'}:
        del dataset[key]
    dataset.update(
        data.dataset,
        type='mmsynssl.MaskDataset',
        data_prefix=get_data_prefix(split),
        test_mode=split != 'train',
    )


def _adapt_settings(settings: Any, data: DataDirectory) -> None:
    """Adapt a config, or the overrides of one stage, in place."""
    for key in DATALOADER_KEYS:
        loader = settings.get(key) or {}
        if loader.get('dataset'):
            split = 'train' if key == 'train_dataloader' else 'val'
            _set_dataset(loader, data, split)
        for step in _iterate_dicts(loader):
            is_stretch = str(step.get('type')).endswith(_STRETCHING_TYPES)
            if is_stretch and step.get('scale') and not step.get('keep_ratio'):
                step['scale'] = fit_aspect_ratio(
                    step['scale'], data.aspect_ratio
                )
    for key in 'decode_head', 'auxiliary_head':
        for head in _iterate_dicts((settings.get('model') or {}).get(key)):
            if 'num_classes' in head:
                head['num_classes'] = len(data.table.rows)


def apply_data_directory(
    config: Config,
    directory: str | os.PathLike,
    ignore_value: int | str | None = None,
) -> None:
    """Check a directory, and make every stage of a config use it.

    This sets the datasets, ``selftrain.photos``, the heads' ``num_classes``
    and the aspect ratio of the network inputs. Every rank must call it.

    Args:
        config: A segmentation config, which is modified in place.
        directory: See ``inspect_data_directory``.
        ignore_value: See ``inspect_data_directory``.

    Raises:
        UserError: If the data is invalid, or the config is for another task.
    """
    model_type = str((config.get('model') or {}).get('type'))
    if not model_type.endswith('EncoderDecoder'):
        raise UserError(
            f'--data is for segmentation, but the model of {config.filename} '
            f'is {model_type}. Use mmsynssl::selftrain/segmentation_1h.py.'
        )
    data = run_on_main_process(inspect_data_directory, directory, ignore_value)
    print_on_main_process(data.table)
    spec = dict(config.get('selftrain') or {})
    config.selftrain = dict(spec, photos=str(data.root / 'photos'))
    # Keys that a file assigns one variable would otherwise be changed twice.
    for key, value in config.to_dict().items():
        config[key] = value
    overrides = filter(None, map(config.selftrain.get, _STAGE_KEYS))
    for settings in config, *overrides:
        _adapt_settings(settings, data)
