"""Study files, and the config of each of their rows."""

import copy
import os
import re
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from mmengine import Config

from mmsynssl.apis.loading import is_pretraining
from mmsynssl.compat.configs import resolve_config
from mmsynssl.config.loading import apply_overrides, build_dataset, load_config
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.workflows.probe import IMAGE_SIZES
from mmsynssl.workflows.spec import (
    Constraint,
    PositiveInt,
    RegularExpression,
    find_spec_file,
    parse_spec,
    resolve_relative_path,
)

_ROW_NAME = re.compile(r'\w[\w.+=-]*')
# Adjacent samples are often frames of one scene, so they are held out
# together, in blocks of at most this size.
_MAX_HOLDOUT_BLOCK_SIZE = 10

_ImageSize = Annotated[
    int,
    Constraint(
        IMAGE_SIZES.__contains__,
        f'{IMAGE_SIZES[0]} to {IMAGE_SIZES[-1]} pixels',
    ),
]


@dataclass
class StudySpec:
    """The content of a study file.

    Args:
        rows: The overrides of each row by dotted key, by row name. A row may
            also name its own ``config``, and an ``ablation``: a config file
            whose own keys, without its ``_base_``, are applied first.
        config: The config of the rows that name none.
        options: Overrides of every row, applied before the row's own.
        seeds: The values of ``randomness.seed``.
        probes: Labeled image directories that score pre-training, by name.
        probe_stages: The indices of the stages to probe. By default, all.
        probe_size: The image size of the probes. By default, the encoder's.
        probe_images: The maximum number of training images of a probe.
        metrics: Regular expressions that select the table's columns.
    """

    rows: Mapping[Any, Mapping[str, Any]]
    config: str | None = None
    options: Mapping[str, Any] | None = None
    seeds: Sequence[int] = (0, 1, 2)
    probes: Mapping[str, str] = field(default_factory=dict)
    probe_stages: Sequence[int] | None = None
    probe_size: _ImageSize | None = None
    probe_images: PositiveInt = 10_000
    metrics: Sequence[RegularExpression] = ()


def _read_ablation(path: str) -> dict[str, Any]:
    """Return the keys that a config file sets, without inherited ones."""
    resolved_path = os.fspath(resolve_config(path))
    try:
        variables = runpy.run_path(resolved_path)
    except Exception as error:  # the file is the user's code
        raise UserError(
            f'Cannot read the ablation {path}: {error!r}. It must assign '
            'plain values, without referring to attributes of _base_.'
        ) from error
    return {k: v for k, v in variables.items() if not k.startswith('_')}


def load_study(
    study: PathLike, options: Mapping[str, Any]
) -> tuple[StudySpec, dict[str, Config]]:
    """Load and validate a study.

    Args:
        study: A study file, or the name of a shipped study.
        options: Overrides by dotted key, applied last to every row.

    Returns:
        The spec, and the config of each row by name.
    """
    source = load_config(find_spec_file(os.fspath(study), 'studies'))
    path = Path(source.filename)
    values = {
        key: value
        for key, value in source.to_dict().items()
        if key != 'work_dir' and not key.startswith('_')
    }
    if 'rows' not in values:
        raise UserError(
            f'{path} is not a study, as it has no `rows`. Name it as the '
            '`config` of one.'
        )
    advice = 'Start the names of your own variables with an underscore.'
    spec = parse_spec(StudySpec, values, str(path), advice)
    if not spec.rows or not spec.seeds:
        raise UserError(f'{path} needs at least one row and one seed.')

    configs = {}
    for name, row in spec.rows.items():
        overrides = dict(row)
        base = overrides.pop('config', spec.config)
        if not _ROW_NAME.fullmatch(str(name)) or not base:
            raise UserError(
                f'The row {name!r} in {path} needs a `config`, its own or the '
                "study's, and a name of letters, digits and _.+=- alone."
            )
        config = load_config(resolve_relative_path(base, path), spec.options)
        if ablation := overrides.pop('ablation', None):
            ablation_path = resolve_relative_path(ablation, path)
            apply_overrides(config, _read_ablation(ablation_path))
        apply_overrides(config, overrides)
        apply_overrides(config, options)
        configs[str(name)] = config
    return spec, configs


def hold_out_samples(config: Config) -> Config:
    """Replace a config's test set by a fifth of its training set.

    Args:
        config: A supervised or self-training config.

    Returns:
        A copy that trains on the other four fifths, without validation.
    """
    config = copy.deepcopy(config)
    dataset = config.train_dataloader.dataset
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    if is_pretraining(config) or not loader or 'pipeline' not in dataset:
        raise UserError(
            f'Cannot hold out training samples of {config.filename}. '
            'Pre-training needs `probes`, and other configs need a '
            'test_dataloader and a training set that is not wrapped.'
        )
    subset = dataset.pop('indices', None)
    indices: Sequence[int] = range(len(build_dataset(config, 'train')))
    if isinstance(subset, int):
        indices = indices[:subset] if subset >= 0 else indices[subset:]
    elif subset is not None:
        indices = subset
    if len(indices) < 5:
        raise UserError(
            f'{config.filename} has {len(indices)} training samples, too few '
            'to hold out a fifth.'
        )
    block_size = max(1, min(_MAX_HOLDOUT_BLOCK_SIZE, len(indices) // 50))
    held_out = [
        index
        for position, index in enumerate(indices)
        if position // block_size % 5 == 4
    ]
    loader = copy.deepcopy(loader)
    loader.dataset = dict(
        dataset, indices=held_out, pipeline=loader.dataset.pipeline
    )
    dataset.indices = sorted(set(indices) - set(held_out))
    config.test_dataloader = loader
    config.test_evaluator = (
        config.get('test_evaluator') or config.val_evaluator
    )
    config.test_cfg = config.get('test_cfg') or {}
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    return config
