"""Saving a checkpoint and stopping on SIGTERM."""

import time
from typing import Any

import torch
from mmengine.dist import all_reduce, barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsynssl.engine.hooks.checkpoint_hook import (
    CheckpointHook,
    is_between_updates,
)
from mmsynssl.utils.signals import TerminationRequested, sigterm

# Polling the other ranks synchronizes the device, so it is done this rarely.
POLL_SECONDS = 1.0


def _all_reduce_max(*values: float) -> list[float]:
    """Return the maximum of each value over all ranks."""
    tensor = torch.tensor(values, dtype=torch.float32)
    all_reduce(tensor, 'max')
    return tensor.tolist()


class PreemptionHook(Hook):
    """Stops all ranks at the same step, and saves it, when one gets SIGTERM.

    The runner always registers this hook.
    """

    priority = 'LOWEST'

    def __init__(self) -> None:
        self._is_training = False

    def before_train(self, runner: Runner) -> None:
        self._is_training, self._start_step = True, runner.iter
        self._has_validated = False
        self._schedule_poll()

    def _schedule_poll(self, interval: int = 1) -> None:
        """Poll the other ranks after ``interval`` more iterations."""
        self._poll_interval = self._steps_until_poll = interval
        self._last_poll_time = time.monotonic()

    def _is_stop_requested(self, runner: Runner) -> bool:
        if runner.world_size == 1:
            return sigterm.received
        self._steps_until_poll -= 1
        if self._steps_until_poll:
            return False
        elapsed_seconds = time.monotonic() - self._last_poll_time
        received, step_seconds = _all_reduce_max(
            sigterm.received, elapsed_seconds / self._poll_interval
        )
        interval = int(POLL_SECONDS / max(step_seconds, 1e-3))
        self._schedule_poll(max(1, interval))
        return bool(received)

    def _stop_if_requested(self, runner: Runner, step: int) -> None:
        if not (
            is_between_updates(runner) and self._is_stop_requested(runner)
        ):
            return
        runner.logger.info(f'SIGTERM: stopping after step {step}.')
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook):
                hook.save_for_resume(runner, step)
        runner.visualizer.close()
        barrier()  # launchers kill the other ranks as soon as one exits
        raise TerminationRequested

    def before_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        sigterm.deferred = True  # before the first step, nothing needs saving

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        self._stop_if_requested(runner, runner.iter + 1)

    def before_val(self, runner: Runner) -> None:
        if self._is_training:
            # Ranks can poll each other only while all have batches left.
            batch_count = len(runner.val_dataloader)
            self._min_batch_count = -_all_reduce_max(-batch_count)[0]
            self._schedule_poll()

    def after_val_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:
        if self._is_training and batch_idx < self._min_batch_count:
            self._stop_if_requested(runner, runner.iter)

    def after_val(self, runner: Runner) -> None:
        self._has_validated = True
        self._schedule_poll()

    def after_train(self, runner: Runner) -> None:
        """Validate a run that resumed at its last step, before its metrics."""
        self._is_training, loop = False, runner.train_loop
        progress = loop.epoch if hasattr(loop, 'run_epoch') else loop.iter
        if (
            runner.iter == self._start_step
            and not self._has_validated
            and runner.val_loop is not None
            and progress >= getattr(loop, 'val_begin', 0)
        ):
            runner.val_loop.run()
