"""The stages of self-training and their configs."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmengine import Config

from mmsynssl.apis.loading import get_stored_config, sanitize_config
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.validation import check_new_keys
from mmsynssl.engine.dataloader import derive_seed
from mmsynssl.utils import UserError
from mmsynssl.workflows.fingerprint import TRAINING_KEYS
from mmsynssl.workflows.selftrain.labeled_data import iterate_leaf_datasets
from mmsynssl.workflows.selftrain.sources import add_rooms
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.spec import check_keys

_SCHEDULER_STEP_KEYS = 'begin', 'end', 'milestones', 'step_size', 'T_max'
# The keys that a fine-tuning takes from the stage whose weights it loads.
_INHERITED_KEYS = 'model', 'val_dataloader', 'test_dataloader'


@dataclass(frozen=True, eq=False)
class Stage:
    """One training run of the workflow.

    Attributes:
        name: The name of its directory, such as ``student_ft``.
        role: ``teacher``, ``student``, ``finetune`` or ``control``.
        config: The config that trains its model on the labeled data and
            tests it.
        parent: The teacher of a student, the stage whose weights a
            fine-tuning loads, or the stage that the control is compared with.
    """

    name: str
    role: str
    config: Config
    parent: 'Stage | None' = None


def get_length_key(config: Config) -> str:
    """Return the key of ``train_cfg`` that holds the number of steps."""
    return 'max_epochs' if config.train_cfg.get('max_epochs') else 'max_iters'


def scale_schedulers(schedulers: Any, factor: float) -> None:
    """Multiply the steps of schedulers, each of which keeps at least one."""
    for scheduler in (
        schedulers if isinstance(schedulers, list) else [schedulers]
    ):
        for key in filter(scheduler.get, _SCHEDULER_STEP_KEYS):
            steps = scheduler[key]
            if key == 'milestones':
                scheduler[key] = [round(step * factor) for step in steps]
            else:
                begin = scheduler.get('begin', 0) if key == 'end' else 0
                scheduler[key] = max(begin + 1, round(steps * factor))


def build_stage_config(
    base: Config,
    overrides: Mapping[str, Any],
    role: str,
    spec_key: str = 'selftrain',
) -> Config:
    """Apply the overrides of ``selftrain.<role>`` to a config.

    Each ``length`` multiplies the number of steps. An inherited learning-rate
    schedule is scaled to match, as it would otherwise end too early or never.

    Args:
        base: The config with the ``selftrain`` key.
        overrides: Keys to merge into it, and optionally ``length``.
        role: ``teacher``, ``student`` or ``finetune``, for error messages.
        spec_key: The key of ``base`` to use instead of ``selftrain``.

    Returns:
        A new config without the ``selftrain`` key.

    Raises:
        UserError: If an override is invalid.
    """
    config, source = copy.deepcopy(base), f'{spec_key}.{role}'
    config.pop(spec_key)
    overrides = copy.deepcopy(dict(overrides))
    check_keys(overrides, [*config, *TRAINING_KEYS, 'length'], source)
    length = overrides.pop('length', 1)
    if not isinstance(length, int | float) or not 0 < length < math.inf:
        raise UserError(
            f'`length` in {source} must be a number above 0, not {length!r}.'
        )
    config.merge_from_dict(overrides)
    try:
        check_new_keys(base.to_dict(), config.to_dict())
    except UserError as error:
        raise UserError(f'{source}.{error}') from error
    # The model is also built without a runner, which would pass this on.
    if preprocessor := config.pop('data_preprocessor', None):
        config.model.setdefault('data_preprocessor', preprocessor)
    key = get_length_key(config)
    scheduled_steps = config.train_cfg[key]
    factor = base[spec_key].get('length', 1) * length
    steps = config.train_cfg[key] = max(1, round(scheduled_steps * factor))
    if config.get('param_scheduler'):
        if 'param_scheduler' not in overrides:
            if key != get_length_key(base):
                raise UserError(
                    f'{source} changes between epochs and iterations, so '
                    'give it its own param_scheduler.'
                )
            scheduled_steps = base.train_cfg[key]
        scale_schedulers(config.param_scheduler, steps / scheduled_steps)
    return config


def _fill_defaults(config: Config) -> Config:
    """Return a copy of ``config`` with a seed, a scope and a test set."""
    config = copy.deepcopy(config)
    randomness = config.get('randomness') or {}
    config.randomness = {**randomness, 'seed': randomness.get('seed') or 0}
    config.default_scope = config.get('default_scope') or 'mmseg'
    if not config.get('test_dataloader'):
        for suffix in 'dataloader', 'evaluator':
            config[f'test_{suffix}'] = config.get(f'val_{suffix}')
        config.test_cfg = dict(type='TestLoop')
    for key in 'model', 'train_dataloader', 'train_cfg', 'test_dataloader':
        if not config.get(key):
            raise UserError(
                f'{config.filename} has no {key}. Self-training needs a '
                'config that trains and tests an mmsegmentation model.'
            )
    return config


def _has_only_renders(config: Config) -> bool:
    """Return whether every training dataset of ``config`` is rendered."""
    datasets = iterate_leaf_datasets(config.train_dataloader.dataset)
    return all(
        str(dataset.get('type')).rpartition('.')[2].startswith('Rendered')
        for dataset in datasets
    )


def _use_stored_network(config: Config, checkpoint: Any) -> None:
    """Take a model's backbone and head from a checkpoint, in place."""
    if not checkpoint:
        raise UserError(
            'selftrain.stored_teacher needs selftrain.teacher_checkpoint.'
        )
    stored = get_stored_config(read_checkpoint(checkpoint, 'meta'), checkpoint)
    model = stored['model'].get('student', stored['model'])
    for key in 'backbone', 'decode_head':
        if key not in model:
            raise UserError(
                f'The model of {checkpoint} has no {key}. Give an '
                'encoder-decoder as selftrain.teacher_checkpoint.'
            )
        config.model[key] = sanitize_config(model[key], checkpoint)


def plan_stages(config: Config, spec: SelfTrainingSpec) -> list[Stage]:
    """List the stages of a config, without reading any dataset.

    Args:
        config: A config with a ``selftrain`` key.
        spec: The value of that key.

    Returns:
        ``teacher``, ``teacher_ft``, a student and its fine-tuning for each
        round, and ``control``, in the order in which they run. Stages that
        ``spec`` disables are omitted, and so is fine-tuning on renders alone.
    """
    base = _fill_defaults(config)

    def build_config(role: str) -> Config:
        config = build_stage_config(base, getattr(spec, role), role)
        if spec.rooms and spec.rooms_fraction and role != 'finetune':
            add_rooms(config.train_dataloader, spec.rooms, spec.rooms_fraction)
        return config

    def add_stage(
        name: str, role: str, parent: Stage, seed_index: int
    ) -> None:
        config = build_config('student' if role == 'control' else role)
        config.randomness.seed = derive_seed(
            config.randomness.seed, seed_index
        )
        if role == 'finetune':
            for key in _INHERITED_KEYS:
                config[key] = copy.deepcopy(parent.config.get(key))
            config.load_from = None
        if role == 'control' and not config.get('val_dataloader'):
            for suffix in 'dataloader', 'evaluator':
                config[f'val_{suffix}'] = config[f'test_{suffix}']
            config.val_cfg = dict(type='ValLoop')
        stages.append(Stage(name, role, config, parent))

    # With the teacher's seed, a student would get the teacher's initial
    # weights. All fine-tunings share a seed, so they see the same batches.
    teacher = Stage('teacher', 'teacher', build_config('teacher'))
    if spec.stored_teacher:
        _use_stored_network(teacher.config, spec.teacher_checkpoint)
    stages = [teacher]
    # Fine-tuning on renders alone would undo the adaptation to real images.
    is_synthetic = _has_only_renders(build_config('finetune'))
    if not (is_synthetic or 'teacher_ft' in spec.skip):
        add_stage('teacher_ft', 'finetune', teacher, 0)
    for number in range(1, spec.rounds + 1):
        suffix = f'_{number}' if number > 1 else ''
        add_stage(f'student{suffix}', 'student', teacher, number)
        if not (is_synthetic or 'student_ft' in spec.skip):
            add_stage(f'student_ft{suffix}', 'finetune', stages[-1], 0)
        teacher = stages[-1]
    if spec.control:
        add_stage('control', 'control', stages[-1], 1)
    return stages
