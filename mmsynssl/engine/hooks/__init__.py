"""Hooks."""

from mmsynssl.engine.hooks.checkpoint_hook import (
    CheckpointHook,
    SerializableCheckpointHook,
)
from mmsynssl.engine.hooks.class_count_hook import ClassCountHook
from mmsynssl.engine.hooks.collapse_hook import CollapseHook
from mmsynssl.engine.hooks.domain_discriminator import DomainDiscriminator
from mmsynssl.engine.hooks.ema_teacher_hook import EMATeacherHook
from mmsynssl.engine.hooks.finite_loss_hook import FiniteLossHook
from mmsynssl.engine.hooks.knn_hook import KNNHook
from mmsynssl.engine.hooks.preemption_hook import PreemptionHook
from mmsynssl.engine.hooks.view_dataset_hook import ViewDatasetHook
from mmsynssl.engine.hooks.visualization_hook import (
    DrawingHook,
    PredictionHook,
)

__all__ = [
    'CheckpointHook',
    'ClassCountHook',
    'CollapseHook',
    'DomainDiscriminator',
    'DrawingHook',
    'EMATeacherHook',
    'FiniteLossHook',
    'KNNHook',
    'PredictionHook',
    'PreemptionHook',
    'SerializableCheckpointHook',
    'ViewDatasetHook',
]
