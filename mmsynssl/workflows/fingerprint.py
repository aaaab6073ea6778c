"""Fingerprints of the config values and files that determine a result."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size, is_main_process

from mmsynssl.engine.batch_plan import plan_batches
from mmsynssl.engine.distributed import run_on_main_process
from mmsynssl.synthesis.settings import ENGINE_VERSION, OBJECT_ENGINE_VERSION
from mmsynssl.utils import hash_settings
from mmsynssl.workflows.input_files import (
    fingerprint_path,
    fingerprint_samples,
)
from mmsynssl.workflows.user_code import fingerprint_user_code

_MODEL_KEYS = 'model', 'data_preprocessor', 'default_scope', 'custom_imports'
_RUNNER_KEYS = 'runner_type', 'randomness', 'default_hooks', 'custom_hooks'
#: The top-level keys that determine the weights at the end of training.
TRAINING_KEYS = (
    *_MODEL_KEYS,
    *_RUNNER_KEYS,
    *('load_from', 'train_dataloader', 'train_cfg', 'optim_wrapper'),
    *('param_scheduler', 'auto_scale_lr', 'sync_bn', 'model_wrapper_cfg'),
)
#: Those that, in addition, determine the validation scores during training.
VALIDATION_KEYS = 'val_dataloader', 'val_evaluator', 'val_cfg'
#: Those that, with the weights, determine the test scores.
TEST_KEYS = (
    *_MODEL_KEYS,
    *_RUNNER_KEYS,
    *('test_dataloader', 'test_evaluator', 'test_cfg'),
)
#: Keys, at any depth, that affect only speed, memory or logging.
IGNORED_KEYS = frozenset(
    [
        *('num_workers', 'persistent_workers', 'pin_memory'),
        *('prefetch_factor', 'serialize_data', 'lazy_init'),
        *('collect_device', 'collect_dir', 'with_cp', 'cache'),
    ]
)
# Hooks that observe a run, by their name in default_hooks or their type.
_IGNORED_HOOK_NAMES = 'logger', 'timer', 'checkpoint', 'visualization'
_IGNORED_HOOK_TYPES = (
    *('LoggerHook', 'IterTimerHook', 'CheckpointHook', 'VisualizationHook'),
    *('PredictionHook', 'DrawingHook', 'CollapseHook', 'PreemptionHook'),
    *('ProfilerHook', 'MemoryProfilerHook', 'EmptyCacheHook'),
)
_VALIDATION_SCHEDULE_KEYS = 'val_interval', 'val_begin', 'dynamic_intervals'
# Through these types, validation scores influence training.
_VALIDATION_CONSUMERS = 'ReduceOnPlateau', 'EarlyStoppingHook'
_DATASET_KEYS = 'dataset', 'datasets', 'patches'
_DATASET_LOCATION_KEYS = (
    'data_root',
    'data_prefix',
    'ann_file',
    'proposal_file',
)


def flatten_dict(
    values: Mapping[str, Any] | Config, separator: str = '.'
) -> dict[str, Any]:
    """Return the leaves of nested dicts by their joined keys, as ``a.b``."""
    leaves = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            for inner_key, leaf in flatten_dict(value, separator).items():
                leaves[f'{key}{separator}{inner_key}'] = leaf
        else:
            leaves[str(key)] = value
    return leaves


def _has_type(value: Any, suffixes: tuple[str, ...]) -> bool:
    is_component = isinstance(value, Mapping)
    return is_component and str(value.get('type')).endswith(suffixes)


def _remove_ignored_keys(value: Any) -> Any:
    """Copy ``value`` without ``IGNORED_KEYS`` and ``KeepInMemory``."""
    if isinstance(value, Mapping):
        return {
            str(key): _remove_ignored_keys(item)
            for key, item in value.items()
            if key not in IGNORED_KEYS
        }
    if not isinstance(value, list | tuple):
        return value
    items = []
    for item in value:
        if _has_type(item, ('KeepInMemory',)):
            items += _remove_ignored_keys(item.get('transforms', ()))
        else:
            items.append(_remove_ignored_keys(item))
    return items


def select_settings(
    config: Mapping[str, Any], keys: Collection[str]
) -> dict[str, Any]:
    """Select the settings that can influence a result, without reading files.

    Args:
        config: A config as a plain dict.
        keys: The top-level keys to select, such as ``TRAINING_KEYS``.

    Returns:
        A copy of those keys without ``IGNORED_KEYS``, hooks that only observe
        the run, and the validation schedule unless validation is selected.
    """
    consumers = [config.get('param_scheduler'), config.get('custom_hooks')]
    consumers.append(config.get('default_hooks'))
    if 'train_cfg' in keys and any(
        name in str(consumers) for name in _VALIDATION_CONSUMERS
    ):
        keys = *keys, *VALIDATION_KEYS
    settings = _remove_ignored_keys({key: config.get(key) for key in keys})

    ignored_types: tuple[str, ...] = _IGNORED_HOOK_TYPES
    if 'val_cfg' not in keys:
        for key in _VALIDATION_SCHEDULE_KEYS:
            (settings.get('train_cfg') or {}).pop(key, None)
        if 'test_cfg' not in keys:
            ignored_types += ('KNNHook',)

    def is_effective(hook: Any) -> bool:
        if _has_type(hook, ('DomainDiscriminator',)):
            return 'train_cfg' in keys and hook.get('loss_weight') != 0
        return hook is not None and not _has_type(hook, ignored_types)

    settings['default_hooks'] = {
        name: hook
        for name, hook in (settings.get('default_hooks') or {}).items()
        if name not in _IGNORED_HOOK_NAMES and is_effective(hook)
    }
    custom_hooks = settings.get('custom_hooks') or ()
    settings['custom_hooks'] = list(filter(is_effective, custom_hooks))
    return {key: value for key, value in settings.items() if value}


def _use_global_batch_sizes(settings: dict[str, Any]) -> None:
    """Replace the batch sizes of one rank by their sums over all ranks."""
    hooks = settings.get('default_hooks', {}).values()
    hooks = [*hooks, *settings.get('custom_hooks', ())]
    loaders = [hook.get('dataloader') for hook in hooks]
    count = settings.get('optim_wrapper', {}).get('accumulative_counts', 1)
    for loader in filter(None, [settings.get('train_dataloader'), *loaders]):
        if loader.get('batch_size') or loader.get('global_batch_size'):
            plan = plan_batches(loader, get_world_size(), count)
            loader['batch_size'] = plan.batch_size * get_world_size()
            size = plan.requested_size or plan.global_batch_size
            loader['global_batch_size'] = size


def _resolve_dataset(
    dataset: dict[str, Any], scope: str, memo: dict[str, Any]
) -> dict[str, Any]:
    """Replace the location of a dataset by a fingerprint of its samples."""
    if dataset.get('render'):
        # The settings determine every byte, wherever the store is written.
        content = dict(engine_version=ENGINE_VERSION)
        if 'objects' in dataset['render']:
            content['object_engine_version'] = OBJECT_ENGINE_VERSION
    else:
        arguments = {k: v for k, v in dataset.items() if k != 'pipeline'}
        if 'pipeline' in dataset:
            arguments['pipeline'] = []
        key = hash_settings([scope, arguments])
        if key not in memo:
            memo[key] = fingerprint_samples(arguments, scope)
        if memo[key] is None:
            return dataset
        content = dict(samples=memo[key])
    return content | {
        key: value
        for key, value in dataset.items()
        if key not in _DATASET_LOCATION_KEYS
    }


def _resolve_inputs(
    value: Any, key: str, scope: str, memo: dict[str, Any]
) -> Any:
    """Replace each dataset and path in ``value`` by its content."""
    if isinstance(value, list):
        return [_resolve_inputs(item, key, scope, memo) for item in value]
    if isinstance(value, dict):
        scope = value.get('_scope_') or scope
        is_wrapper = 'dataset' in value or 'datasets' in value
        if key in _DATASET_KEYS and 'type' in value and not is_wrapper:
            value = _resolve_dataset(value, scope, memo)
        return {
            name: _resolve_inputs(item, name, scope, memo)
            for name, item in value.items()
        }
    if isinstance(value, str | os.PathLike) and is_main_process():
        return fingerprint_path(os.fspath(value), key)
    return value


def compute_config_fingerprint(
    config: Config | Mapping[str, Any],
    keys: Collection[str] = TRAINING_KEYS,
    memo: dict[str, Any] | None = None,
) -> dict[str, str]:
    """Fingerprint all that determines the result of running a config.

    Datasets count by their samples, paths by their content, the user's modules
    by their source code, and the training batch size by its sum over ranks.
    Every rank must call this function, and all receive the same result.

    Args:
        config: The config, or a dict with some of its keys.
        keys: The top-level keys that count: ``TRAINING_KEYS``, ``TEST_KEYS``,
            or either with further keys, such as ``VALIDATION_KEYS``.
        memo: A dict that is shared between the calls of one command, so that
            each dataset is listed once.

    Returns:
        A hash for each of ``keys`` that is set, to pass to ``run_stage``.
    """
    values = config.to_dict() if isinstance(config, Config) else config
    settings = select_settings(values, keys)
    _use_global_batch_sizes(settings)
    user_code = fingerprint_user_code(settings)
    scope = values.get('default_scope') or 'mmsynssl'
    settings = _resolve_inputs(
        settings, '', scope, {} if memo is None else memo
    )
    if user_code:
        settings['user_code'] = user_code
    return run_on_main_process(
        lambda: {key: hash_settings(item) for key, item in settings.items()}
    )
