"""A model that stands for its student, and holds a teacher beside it."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, Self

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS

from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.utils import UserError


def is_detector_config(model: Mapping[str, Any]) -> bool:
    """Return whether a model config builds a detector of mmdetection."""
    cls = model.get('type')
    if isinstance(cls, str):
        with MODELS.switch_scope_and_registry(
            model.get('_scope_')
        ) as registry:
            cls = registry.get(cls)
    # Matching the name avoids the import of mmdetection.
    return any(
        c.__name__ == 'BaseDetector' for c in getattr(cls, '__mro__', ())
    )


class StudentWrapper(BaseModel):
    """The base of models that train a student on a teacher's predictions.

    Its state dict is the student's, so its checkpoints load into the student's
    config, and optimizer settings refer to the student's parameter names.

    Args:
        student: The config of the model to train.
        teacher: The config of the teacher. With ``ema_decay``, the default is
            a copy of the student as it is when training starts.
        teacher_checkpoint: The teacher's checkpoint file or work directory.
        data_preprocessor: The default for ``student`` and ``teacher``.
        ema_decay: If given, the fraction of its weights that the teacher keeps
            at each optimizer step. It takes the rest from the student.

    Raises:
        UserError: If ``ema_decay`` is not between 0 and 1.
    """

    student: Any

    def __init__(
        self,
        student: Mapping[str, Any],
        teacher: Mapping[str, Any] | None = None,
        teacher_checkpoint: str = '',
        data_preprocessor: Mapping[str, Any] | None = None,
        ema_decay: float | None = None,
    ) -> None:
        super().__init__()
        if ema_decay is not None and not 0 <= ema_decay <= 1:
            raise UserError(
                f'ema_decay is {ema_decay!r}. Set a number from 0 to 1.'
            )
        configs: Any = copy.deepcopy([student, teacher])
        for config in filter(None, configs if data_preprocessor else ()):
            config.setdefault('data_preprocessor', data_preprocessor)
        self.student_config, self.teacher_config = configs
        model = MODELS.build(copy.deepcopy(self.student_config))
        # Sharing the student's submodules keeps their names.
        self.__dict__.update(
            student=model,
            _modules=model._modules,
            _parameters=model._parameters,
            _buffers=model._buffers,
        )
        self.teacher_checkpoint, self.ema_decay = teacher_checkpoint, ema_decay

    @functools.cached_property
    def teacher_model(self) -> Any:
        """The teacher. It is not a submodule, so no optimizer trains it."""
        if self.teacher_config is None and self.ema_decay is not None:
            # A deep copy would also copy the hooks on the student's modules.
            teacher = build_frozen_model(self.student_config, None)
            teacher.load_state_dict(self.student.state_dict())
            return teacher
        if self.teacher_config is None or not self.teacher_checkpoint:
            raise UserError(
                'PseudoLabel needs `teacher` and `teacher_checkpoint`, or '
                '`ema_decay`, unless its dataset has stored `labels`.'
            )
        return build_frozen_model(self.teacher_config, self.teacher_checkpoint)

    @torch.no_grad()
    def update_teacher(self) -> None:
        """Move the teacher's parameters and buffers towards the student's.

        Raises:
            UserError: If the teacher has another architecture.
        """
        assert self.ema_decay is not None
        sources = self.student.state_dict()
        targets = self.teacher_model.state_dict(keep_vars=True)
        shapes = [
            {k: x.shape for k, x in d.items()} for d in (sources, targets)
        ]
        if shapes[0] != shapes[1]:
            raise UserError(
                "With `ema_decay`, the teacher must have the student's "
                'architecture. Remove `teacher` or `ema_decay`.'
            )
        # A tensor that layers share has several names, and is updated once.
        names = {
            id(target): name
            for name, target in targets.items()
            if target.is_floating_point()
        }
        for name in names.values():
            targets[name].lerp_(sources[name], 1 - self.ema_decay)

    def init_weights(self) -> None:
        self.student.init_weights()

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        self.student.train(mode)
        return self
