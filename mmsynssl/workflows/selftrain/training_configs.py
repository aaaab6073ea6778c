"""The configs with which stages train, given the stages before them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import MODELS

from mmsynssl.config.loading import get_pipeline
from mmsynssl.tasks.pixelnet.targets import Target
from mmsynssl.tasks.selftrain.labeler import get_task_target
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.labeled_data import (
    get_mix_pipeline,
    iterate_leaf_datasets,
)
from mmsynssl.workflows.selftrain.plan import Stage
from mmsynssl.workflows.selftrain.sources import mix_dataset
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec

_WRAPPER = 'mmsynssl.PseudoLabel'


def _describe_outputs(model: Any) -> dict[str, Any]:
    """Return what a teacher and its student must have in common."""
    target = get_task_target(model)
    outputs = dict(task=target.task, num_classes=model.num_classes)
    if target.task == 'seg' and 0 <= target.void < model.num_classes:
        outputs['ignore_index'] = target.void
    return outputs


def _get_weight_shapes(model: Any) -> dict[str, Any]:
    return {name: x.shape for name, x in model.state_dict().items()}


def check_models(
    teacher_config: Config, student_config: Config, spec: SelfTrainingSpec
) -> Target:
    """Check that a teacher, a student and the options fit each other.

    Args:
        teacher_config: The config of the teacher's stage.
        student_config: The config of the student's stage.
        spec: The value of the ``selftrain`` key.

    Returns:
        The teacher's task.

    Raises:
        UserError: If they do not fit.
    """
    teacher = student = MODELS.build(copy.deepcopy(teacher_config.model))
    if student_config.model != teacher_config.model:
        student = MODELS.build(copy.deepcopy(student_config.model))
    expected, actual = map(_describe_outputs, (teacher, student))
    if actual != expected:
        raise UserError(
            f'The teacher has {expected}, but the student has {actual}. Make '
            'them the same.'
        )
    spec.check_task(expected['task'])
    if spec.ema_decay is not None and (
        _get_weight_shapes(teacher) != _get_weight_shapes(student)
    ):
        raise UserError(
            "With selftrain.ema_decay, the student must have the teacher's "
            'architecture. Remove that key, or give both one model.'
        )
    return get_task_target(teacher)


def get_unlabeled_dataset(config: Config) -> Any:
    """Return the ``PseudoLabelDataset`` part of a student's config."""
    return next(iterate_leaf_datasets(config.train_dataloader.dataset))


def build_training_config(
    stage: Stage,
    spec: SelfTrainingSpec,
    parent_checkpoint: Path | None,
    dataset_options: Mapping[str, Any],
) -> Config:
    """Build the config that trains a stage.

    Args:
        stage: The stage.
        spec: The value of the ``selftrain`` key.
        parent_checkpoint: The checkpoint of its parent, if that is trained.
        dataset_options: For a student, further arguments of its
            ``PseudoLabelDataset``.

    Returns:
        A new config. A student's dataset lacks ``photos`` and ``labels``.
    """
    config = copy.deepcopy(stage.config)
    checkpoint = parent_checkpoint and str(parent_checkpoint)
    if stage.role == 'finetune':
        config.load_from = checkpoint
    elif stage.role == 'control' and spec.augmentation_options:
        # Augmentation needs no unlabeled image, so the control also gets it.
        config.model = dict(
            type=_WRAPPER, student=config.model, **spec.augmentation_options
        )
    if stage.role != 'student' or stage.parent is None:
        return config
    teacher, loader = stage.parent.config, config.train_dataloader
    config.model = dict(
        type=_WRAPPER,
        student=config.model,
        teacher=teacher.model,
        teacher_checkpoint=checkpoint,
        **spec.label_options,
        **spec.student_options,
    )
    if spec.ema_decay is not None:  # unrelated weights cannot be averaged
        config.load_from = checkpoint
    dataset = dict(
        type='mmsynssl.PseudoLabelDataset',
        pipeline=get_pipeline(loader),
        mix_pipeline=get_mix_pipeline(loader.dataset),
        teacher_pipeline=get_pipeline(teacher.test_dataloader),
        **dataset_options,
    )
    if spec.labeled_fraction:
        mix_dataset(loader, dataset, 1 - spec.labeled_fraction, 0)
        return config
    loader.dataset = dataset
    loader.sampler.pop('source_ratio', None)
    return config
