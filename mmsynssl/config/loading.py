"""Loading configs, applying overrides, and building from them."""

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config, DefaultScope
from mmengine.device import get_device
from mmengine.registry import DATASETS
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from mmsynssl.compat.configs import resolve_config
from mmsynssl.compat.opencv import lacks_graphics_library
from mmsynssl.config.validation import (
    check_new_keys,
    check_numbers,
    find_value_uses,
)
from mmsynssl.engine.dataloader import limit_workers
from mmsynssl.registry import RUNNERS
from mmsynssl.utils import UserError, format_suggestion
from mmsynssl.utils.files import PathLike

DATALOADER_KEYS = 'train_dataloader', 'val_dataloader', 'test_dataloader'

# Top-level keys that have an effect. Others are variables of the config file.
_RUNNER_KEYS = {
    *inspect.signature(Runner).parameters,
    'activation_checkpointing',
    'compile',
    'cuda_graph',
    'custom_imports',
    'efficient_conv_bn_eval',
    'find_unused_parameters',
    'model_wrapper_cfg',
    'runner_type',
    'selftrain',
    'sim2real',
    'sync_bn',
    'tta_model',
    'tta_pipeline',
} - {'cfg'}


def load_config(
    path: PathLike, options: Mapping[str, Any] | None = None
) -> Config:
    """Load a config file and apply overrides.

    Args:
        path: A file, or ``package::path`` for a package's shipped config.
        options: Values by dotted key, as ``--cfg-options`` gives them.

    Returns:
        The config. Its ``work_dir`` defaults to ``work_dirs/<config name>``.

    Raises:
        UserError: If the file cannot be read or an override is invalid.
    """
    file = resolve_config(str(path))
    try:
        config = Config.fromfile(file)
    except Exception as error:  # a config file can raise anything
        if lacks_graphics_library(error) or isinstance(error, UserError):
            raise
        raise UserError(
            f'Cannot read the config {file}: {type(error).__name__}: {error}'
        ) from error
    if not config.get('work_dir'):
        config.work_dir = str(Path('work_dirs', file.stem))
    apply_overrides(config, options or {})
    return config


def _check_top_level_key(key: str, config: Mapping[str, Any]) -> None:
    """Raise ``UserError`` if overriding ``key`` would have no effect."""
    effective_keys = set(_RUNNER_KEYS)
    if 'data_preprocessor' in (config.get('model') or ()):
        effective_keys.remove('data_preprocessor')  # the model's is used
    if key in effective_keys:
        return
    if key not in config:
        raise UserError(
            f'The config has no key {key!r}.'
            + format_suggestion(key, effective_keys)
        )
    uses = [
        use
        for name in filter(effective_keys.__contains__, config)
        for use in find_value_uses(config[key], config[name], name)
    ]
    raise UserError(
        f'{key!r} is a variable of the config file, and changing it would '
        f'not change what was built from it. Override '
        f'{", ".join(uses[:6]) or "the keys that use it"}.'
    )


def apply_overrides(config: Config, options: Mapping[str, Any]) -> None:
    """Merge overrides into a config, in place.

    Args:
        config: The config.
        options: Values by dotted key.

    Raises:
        UserError: If a key is misspelled or would have no effect.
    """
    before = config.to_dict()
    for key, value in copy.deepcopy(dict(options)).items():
        _check_top_level_key(key.partition('.')[0], before)
        try:
            config.merge_from_dict({key: value})
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f'Cannot set {key}={value}: {error}') from error
    after = config.to_dict()
    if after.get('custom_imports') != before.get('custom_imports'):
        import_modules_from_strings(**after['custom_imports'] or {})
    check_new_keys(before, after)


def get_pipeline(loader: Mapping[str, Any]) -> list:
    """Return the transform configs of a dataloader's dataset.

    Args:
        loader: A dataloader config. For dataset wrappers, the first innermost
            dataset is used.
    """
    dataset = loader['dataset']
    while 'dataset' in dataset or 'datasets' in dataset:
        dataset = dataset.get('dataset') or dataset['datasets'][0]
    return dataset['pipeline']


def build_dataset(config: Config, split: str) -> Any:
    """Build the dataset of one of a config's dataloaders.

    Args:
        config: The config.
        split: ``'train'``, ``'val'`` or ``'test'``.

    Returns:
        The dataset, built in the config's default scope.
    """
    dataset = copy.deepcopy(config[f'{split}_dataloader'].dataset)
    scope = config.get('default_scope') or 'mmsynssl'
    with DefaultScope.overwrite_default_scope(scope):
        return DATASETS.build(dataset)


def build_runner(config: Config) -> Runner:
    """Validate a config and build its runner.

    Args:
        config: The config. It is not modified.

    Returns:
        An ``mmsynssl.Runner``, unless ``runner_type`` names another class.

    Raises:
        UserError: If a number is out of range, the config has no ``model``,
            or ``runner_type`` is not registered.
    """
    check_numbers(config.to_dict())
    if not config.get('model'):
        raise UserError(
            f'{config.filename} has no model. Is it a base config?'
        )
    runner_type = config.get('runner_type', 'Runner')
    if (runner_class := RUNNERS.get(runner_type)) is None:
        raise UserError(f'No runner_type named {runner_type!r} is registered.')
    config = copy.deepcopy(config)
    for loader in filter(None, map(config.get, DATALOADER_KEYS)):
        if get_device() == 'cuda':
            loader.setdefault('pin_memory', True)
        limit_workers(loader)
    return runner_class.from_cfg(config)
