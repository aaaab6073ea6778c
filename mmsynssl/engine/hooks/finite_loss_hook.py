"""Logging of losses without waiting for the device, and stopping on NaN."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from mmengine import hooks as upstream
from mmengine.runner import Runner

from mmsynssl.utils import UserError

# Limit on the iterations whose outputs are unread, whatever the log interval.
_MAX_PENDING_ITERATIONS = 100


class RuntimeInfoHook(upstream.RuntimeInfoHook):
    """MMEngine's hook, without its read of the outputs in every iteration."""

    def after_train_iter(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: ``FiniteLossHook`` records the outputs."""


class FiniteLossHook(upstream.Hook):
    """Records each iteration's outputs, and stops if a loss is not finite.

    Outputs on a GPU are read only before a log line, a validation or a
    checkpoint, so that the host can run ahead of the device in between. The
    runner always has this hook.
    """

    priority = 'HIGH'

    def __init__(self) -> None:
        self._pending: list[tuple[int, Mapping[str, Any]]] = []

    def _is_read_due(self, runner: Runner, batch_idx: int) -> bool:
        return (
            len(self._pending) >= _MAX_PENDING_ITERATIONS
            or self.is_last_train_iter(runner)
            or self.end_of_epoch(runner.train_dataloader, batch_idx)
            or any(
                self.every_n_inner_iters(batch_idx, hook.interval)
                for hook in runner.hooks
                if isinstance(hook, upstream.LoggerHook)
            )
        )

    def after_train_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Mapping[str, Any] | None = None,
    ) -> None:
        values = {
            name: value.detach() if torch.is_tensor(value) else value
            for name, value in (outputs or {}).items()
        }
        self._pending.append((runner.iter + 1, values))
        is_on_cpu = all(getattr(x, 'is_cpu', True) for x in values.values())
        if is_on_cpu or self._is_read_due(runner, batch_idx):
            self._record_outputs(runner)

    def before_val(self, runner: Runner) -> None:
        self._record_outputs(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._record_outputs(runner)

    def _record_outputs(self, runner: Runner) -> None:
        pending, self._pending = self._pending, []
        for step, outputs in pending:
            values = {name: float(value) for name, value in outputs.items()}
            for name, value in values.items():
                runner.message_hub.update_scalar(f'train/{name}', value)
            _check_finite(values, step)


def _check_finite(values: Mapping[str, float], step: int) -> None:
    terms = {name: value for name, value in values.items() if 'loss' in name}
    errors = [
        f'{name} is {value}'
        for name, value in terms.items()
        if not math.isfinite(value) and (name != 'loss' or len(terms) == 1)
    ]
    if errors:
        raise UserError(
            f'At step {step}, {", ".join(errors)}. The last checkpoint is '
            'unchanged. Lower the learning rate, or look for invalid labels '
            'with `mmsynssl check`.'
        )
