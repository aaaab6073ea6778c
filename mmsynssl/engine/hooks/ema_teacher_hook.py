"""The updates and the stored state of a moving-average teacher."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsynssl.engine.hooks.checkpoint_hook import is_between_updates
from mmsynssl.engine.loops import unwrap_model

_CHECKPOINT_KEY = 'ema_teacher'


class EMATeacherHook(Hook):
    """Update a model's teacher after each optimizer step, and resume it.

    The hook does nothing unless the model has an ``ema_decay`` and the method
    ``update_teacher``, as ``PseudoLabel`` does. The runner always has it.
    """

    def __init__(self) -> None:
        self._model: Any = None
        self._loaded_state: dict[str, Any] | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._loaded_state = checkpoint.get(_CHECKPOINT_KEY)

    def before_train(self, runner: Runner) -> None:
        state, self._loaded_state = self._loaded_state, None
        model = unwrap_model(runner.model)
        if hasattr(model, 'update_teacher') and model.ema_decay is not None:
            self._model = model
            if runner.iter and state:
                model.teacher_model.load_state_dict(state)

    def after_train_iter(self, runner: Runner, *args: Any, **_: Any) -> None:
        if self._model is not None and is_between_updates(runner):
            self._model.update_teacher()

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self._model is not None:
            teacher = self._model.teacher_model
            checkpoint[_CHECKPOINT_KEY] = teacher.state_dict()
