"""Suites of transfer configs, and the pre-training recipes of ablations."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsynssl.apis.loading import get_stored_config, sanitize_config
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import apply_overrides, load_config
from mmsynssl.models.model_config import is_multi_task_config
from mmsynssl.utils import UserError, hash_settings
from mmsynssl.workflows.fingerprint import flatten_dict
from mmsynssl.workflows.spec import (
    PositiveInt,
    RegularExpression,
    find_spec_file,
    parse_spec,
    resolve_relative_path,
)

# The keys that an ablation takes from the config stored in the checkpoint.
_RECIPE_KEYS = (
    'model',
    'train_dataloader',
    'train_cfg',
    'optim_wrapper',
    'param_scheduler',
    'auto_scale_lr',
    'randomness',
)


@dataclass
class BenchmarkSpec:
    """One entry of a suite.

    Args:
        config: The path of the transfer config.
        scores: Regular expressions of the metrics to show, each with the
            paper's score or ``None``. By default, all metrics are shown.
        images: The size of the test set that the paper's scores require.
        files: The config keys of files that the paper's scores require.
        networks: The networks that the protocol supports. By default, all.
        widths: A config key to set to the backbone's output channels.
        ablation: A pre-training config. The checkpoint's recipe is trained
            again with this config's changes, and the result is scored.
        controls: Whether to train from random and data-dependent weights too.
    """

    config: str
    scores: Mapping[RegularExpression, float | str | None] = field(
        default_factory=dict
    )
    images: PositiveInt | None = None
    files: Sequence[str] = ()
    networks: Sequence[str] = ()
    widths: str | None = None
    ablation: str | None = None
    controls: bool = True


def load_suite(suite: str) -> dict[str, BenchmarkSpec]:
    """Load and validate the entries of a suite.

    Args:
        suite: The name of a shipped suite, a suite file or a transfer config.

    Returns:
        The entries by name, with resolved paths.
    """
    config = load_config(find_spec_file(suite, 'benchmarks/suites'))
    path = Path(config.filename)
    if 'model' in config:
        return {path.stem: BenchmarkSpec(str(path))}
    advice = 'Start the names of dicts that are not parts with an underscore.'
    specs = {
        name: parse_spec(BenchmarkSpec, entry, f'{name} of {path}', advice)
        for name, entry in config.to_dict().items()
        if isinstance(entry, Mapping) and not name.startswith('_')
    }
    if not specs:
        raise UserError(f"{path} has no part such as name = dict(config='…').")
    for spec in specs.values():
        spec.config = resolve_relative_path(spec.config, path)
        if spec.ablation:
            spec.ablation = resolve_relative_path(spec.ablation, path)
    return specs


def _sanitize_recipe(value: Any, checkpoint: str) -> Any:
    """Apply ``sanitize_config``, but accept our collate function."""
    if not isinstance(value, Mapping):
        return sanitize_config(value, checkpoint)
    if value == dict(type='mmsynssl.collate_views'):
        return value
    scope = value.get('_scope_', 'mmsynssl')
    for key in 'type', 'constructor':
        name = value.get(key, 'Any')
        sanitize_config(dict(type=name, _scope_=scope), checkpoint)
    return {k: _sanitize_recipe(v, checkpoint) for k, v in value.items()}


def _load_stored_recipe(checkpoint: str, runtime: Config) -> Config:
    """Return ``runtime`` with the checkpoint's recipe and no validation."""
    stored = get_stored_config(read_checkpoint(checkpoint, 'meta'), checkpoint)
    if not is_multi_task_config(stored):
        raise UserError(
            f'Ablations vary the recipe of a pre-training checkpoint, but '
            f'{checkpoint} holds a {stored["model"]["type"]}.'
        )
    config = copy.deepcopy(runtime)
    for key in _RECIPE_KEYS:
        config[key] = _sanitize_recipe(stored.get(key), checkpoint)
    hook = stored['default_hooks'].get('adaptation')
    config.default_hooks.adaptation = _sanitize_recipe(hook, checkpoint)
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    return config


def build_ablation_recipes(
    checkpoint: str, specs: Mapping[str, BenchmarkSpec]
) -> dict[str, Config]:
    """Build the pre-training config of each ablation in a suite.

    The keys in which the ablation configs differ take each config's values.
    All other keys are the checkpoint's, so the rows compare at any scale.

    Args:
        checkpoint: The checkpoint of the full method.
        specs: The entries of the suite.

    Returns:
        The configs by entry name, except those equal to the checkpoint's.
    """
    configs = {
        name: load_config(spec.ablation, dict(work_dir=None))
        for name, spec in specs.items()
        if spec.ablation
    }
    if len(configs) == 1:
        raise UserError(
            f'{next(iter(configs))} is the only ablation in the suite. Add '
            'the full method as a second, to show what it changes.'
        )
    settings = {name: flatten_dict(c.to_dict()) for name, c in configs.items()}
    varied_keys = {
        key
        for values in settings.values()
        for key, value in values.items()
        if any(other.get(key) != value for other in settings.values())
    }
    recipes = {}
    for name, config in configs.items():
        recipe = _load_stored_recipe(checkpoint, config)
        original_hash = hash_settings(recipe.to_dict())
        changes = {k: v for k, v in settings[name].items() if k in varied_keys}
        apply_overrides(recipe, changes)
        if hash_settings(recipe.to_dict()) != original_hash:
            recipes[name] = recipe
    return recipes
