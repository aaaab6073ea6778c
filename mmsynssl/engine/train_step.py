"""One training iteration: micro-batches, and hooks that take part in them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmsynssl.engine.dataloader import MicroBatches, derive_seed, seed_cpu


def seed_iteration(runner: Runner) -> None:
    """Seed all generators from the iteration, so that resuming is exact.

    Args:
        runner: Provides the seed, the iteration and the rank.
    """
    seed = derive_seed(runner.seed, runner.iter, runner.rank, 0)
    seed_cpu(seed)
    if get_device() == 'cuda':
        torch.cuda.manual_seed(seed)


class TrainStepHook(Hook):
    """A hook that computes on its own inputs around every ``train_step``.

    ``before_train_iter`` and ``after_train_iter`` are called once in an
    iteration, outside any CUDA graph. ``wrap_train_step`` is entered for each
    micro-batch, and is captured with the model's step.

    Attributes:
        is_enabled: Whether the hook takes part.
    """

    is_enabled = True

    def load_inputs(self) -> Tensor:
        """Load the hook's inputs for one iteration.

        Returns:
            N x ... inputs on the device, to divide between micro-batches.
        """
        raise NotImplementedError

    def wrap_train_step(
        self, inputs: Tensor, outputs: dict[str, Tensor]
    ) -> AbstractContextManager:
        """Return the context in which one ``train_step`` runs.

        Args:
            inputs: This micro-batch's part of ``load_inputs()``.
            outputs: The values to log, which the hook may add to.
        """
        raise NotImplementedError


class TrainStep:
    """Runs the forward passes, backward passes and update of an iteration.

    Args:
        runner: A runner whose ``before_train`` hooks have been called.
    """

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.hooks = [
            hook
            for hook in runner.hooks
            if isinstance(hook, TrainStepHook) and hook.is_enabled
        ]

    def __call__(self, batch: Any) -> dict[str, Any]:
        """Train on a batch, and return the values to log."""
        hook_inputs = [hook.load_inputs() for hook in self.hooks]
        if hook_inputs:  # loading without workers advances the generators
            seed_iteration(self.runner)
        if not isinstance(batch, MicroBatches):
            return self._run_micro_batch(batch, hook_inputs)
        chunks = [_split_evenly(inputs, len(batch)) for inputs in hook_inputs]
        outputs = [
            self._run_micro_batch(data, inputs)
            for data, *inputs in zip(batch, *chunks)
        ]
        return {
            name: sum(output[name] for output in outputs) / len(outputs)
            for name in outputs[0]
        }

    def _run_micro_batch(
        self, data: Any, hook_inputs: Sequence[Tensor]
    ) -> dict[str, Any]:
        runner = self.runner
        outputs: dict[str, Any] = {}
        with ExitStack() as stack:
            for hook, inputs in zip(self.hooks, hook_inputs):
                stack.enter_context(hook.wrap_train_step(inputs, outputs))
            outputs |= runner.model.train_step(
                data, optim_wrapper=runner.optim_wrapper
            )
        return {
            name: value.detach() if torch.is_tensor(value) else value
            for name, value in outputs.items()
        }


def _split_evenly(inputs: Tensor, count: int) -> list[Tensor]:
    """Split into ``count`` non-empty parts, reusing rows if they are fewer."""
    parts = inputs.tensor_split(min(count, len(inputs)))
    return [parts[index % len(parts)] for index in range(count)]
