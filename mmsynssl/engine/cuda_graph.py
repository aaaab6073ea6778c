"""Capture of a pre-training iteration as a CUDA graph.

A small network's iteration is bound by kernel launches. A graph launches the
forward pass, the backward pass and the optimizers' updates with one call.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from torch import Tensor
from torch.optim import SGD, Adam, Optimizer

from mmsynssl.engine.optimizers import AmpOptimWrapper
from mmsynssl.engine.train_step import TrainStep
from mmsynssl.models import MultiTaskSSL
from mmsynssl.utils import UserError

# Eager iterations create the optimizer state and select the cuDNN kernels.
_WARMUP_ITERATIONS = 3


def _get_optim_wrappers(step: TrainStep) -> list[Any]:
    return [
        owner.optim_wrapper
        for owner in (step.runner, *step.hooks)
        if hasattr(owner, 'optim_wrapper')
    ]


def _find_obstacle(step: TrainStep) -> str | None:
    """Return why the step cannot be captured, or ``None``."""
    if not isinstance(step.runner.model, MultiTaskSSL):
        return 'it needs a MultiTaskSSL model, without a distributed launcher'
    if step.runner.cfg.get('activation_checkpointing'):
        return 'activation_checkpointing is set'
    for wrapper in _get_optim_wrappers(step):
        if type(wrapper) not in (OptimWrapper, AmpOptimWrapper):
            return 'it needs an OptimWrapper or an AmpOptimWrapper'
        if getattr(wrapper, 'cast_dtype', None) == torch.float16:
            return 'float16 loss scaling reads gradients back from the GPU'
        if not isinstance(wrapper.optimizer, SGD | Adam):
            return 'it needs the optimizer SGD, Adam, AdamW or ConvMuon'
        if wrapper.clip_grad_kwargs or wrapper._accumulative_counts > 1:
            return 'clip_grad or accumulative_counts is set'
    return None


def build_train_step(runner: Runner) -> TrainStep:
    """Build the training step that the config's ``cuda_graph`` key selects.

    Args:
        runner: A runner whose ``before_train`` hooks have been called.

    Returns:
        A ``GraphedTrainStep`` on a GPU with ``cuda_graph=True``, and an eager
        ``TrainStep`` otherwise.

    Raises:
        UserError: If a graph is requested and the step cannot be captured.
    """
    if runner.cfg.get('cuda_graph') and get_device() == 'cuda':
        return GraphedTrainStep(runner)
    return TrainStep(runner)


def _remove_broadcast(tensor: Tensor) -> Tensor:
    """Return the view of an expanded tensor that has each element once."""
    if 0 not in tensor.stride():
        return tensor
    return tensor[
        tuple(slice(None if stride else 1) for stride in tensor.stride())
    ]


class _CapturableOptimizers:
    """Makes optimizers read their learning rates from device memory."""

    def __init__(self, optimizers: Sequence[Optimizer]) -> None:
        self._optimizers = optimizers
        self.groups = [g for o in optimizers for g in o.param_groups]
        self._lrs = torch.zeros(len(self.groups), device=get_device())

    def upload_lrs(self) -> None:
        lrs = torch.tensor([group['lr'] for group in self.groups])
        self._lrs.copy_(lrs, non_blocking=True)

    @contextmanager
    def enable(self) -> Iterator[None]:
        """Restore the options afterwards: checkpoints must load on CPUs."""
        for optimizer in self._optimizers:
            for weight, state in optimizer.state.items():
                if 'step' in state:
                    state['step'] = state['step'].to(weight.device)
        saved = [dict(group) for group in self.groups]
        for group, lr in zip(self.groups, self._lrs):
            group.update(lr=lr, fused=True, foreach=False, capturable=True)
        try:
            yield
        finally:
            for group, options in zip(self.groups, saved):
                group.clear()
                group.update(options)


class GraphedTrainStep(TrainStep):
    """A ``TrainStep`` that replays a CUDA graph.

    Batches are preprocessed eagerly and copied to the graph's inputs. An
    iteration runs eagerly if it differs from the captured one in its shapes,
    optimizer options, training modes or forward hooks. The graph does not see
    other changes that Python code makes between iterations.

    Args:
        runner: A runner whose ``before_train`` hooks have been called.
    """

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        if obstacle := _find_obstacle(self):
            raise UserError(f'Cannot use cuda_graph=True: {obstacle}.')
        self._optimizers = _CapturableOptimizers(
            [wrapper.optimizer for wrapper in _get_optim_wrappers(self)]
        )
        self._modules = list(runner.model.modules())
        self._stream = torch.cuda.Stream()
        self._signature_counts: Counter[tuple] = Counter()
        self._captured_signature: tuple | None = None

    def _get_signature(self, tensors: Sequence[Tensor]) -> tuple:
        return (
            *((tensor.shape, tensor.dtype) for tensor in tensors),
            *((m.training, len(m._forward_hooks)) for m in self._modules),
            *(
                str(group.get(key))
                for group in self._optimizers.groups
                for key in ('momentum', 'betas', 'weight_decay')
            ),
        )

    def _run_micro_batch(
        self, data: Any, hook_inputs: Sequence[Tensor]
    ) -> dict[str, Any]:
        data = self.runner.model.data_preprocessor(data, True)
        targets = data['data_samples']
        tensors = [data['inputs'], *targets.values(), *hook_inputs]
        self._optimizers.upload_lrs()
        signature = self._get_signature(tensors)
        if self._captured_signature is None:
            self._signature_counts[signature] += 1
            if self._signature_counts[signature] > _WARMUP_ITERATIONS:
                self._capture_graph(tensors, list(targets))
                self._captured_signature = signature
        if signature == self._captured_signature:
            return self._replay_graph(tensors)
        # Autograd and cuBLAS keep state for each stream, so eager iterations
        # use the stream of the capture.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), self._optimizers.enable():
            outputs = super()._run_micro_batch(data, hook_inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _capture_graph(
        self, tensors: Sequence[Tensor], target_names: Sequence[str]
    ) -> None:
        self._inputs = [_remove_broadcast(x).clone() for x in tensors]
        images, *others = map(Tensor.expand_as, self._inputs, tensors)
        data = dict(
            inputs=images, data_samples=dict(zip(target_names, others))
        )
        self._graph = torch.cuda.CUDAGraph()
        # The dataloader's thread pins memory during the capture.
        capture = torch.cuda.graph(
            self._graph, stream=self._stream, capture_error_mode='thread_local'
        )
        with self._optimizers.enable(), capture:
            outputs = super()._run_micro_batch(
                data, others[len(target_names) :]
            )
            self._outputs = torch.stack([x.float() for x in outputs.values()])
        self._output_names = list(outputs)

    def _replay_graph(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        for buffer, tensor in zip(self._inputs, tensors):
            buffer.copy_(_remove_broadcast(tensor))
        self._graph.replay()
        return dict(zip(self._output_names, self._outputs.clone()))
