"""Training loops that resume exactly and without reloading past batches."""

from collections.abc import Mapping
from typing import Any

from mmengine import runner as upstream
from mmengine.model import is_model_wrapper
from torch import nn

from mmsynssl.engine.cuda_graph import build_train_step
from mmsynssl.engine.dataloader import ResumableDataLoader
from mmsynssl.engine.train_step import TrainStep, seed_iteration
from mmsynssl.registry import LOOPS


def unwrap_model(model: nn.Module) -> Any:
    """Return the model inside a distributed wrapper.

    Args:
        model: A wrapper, or a model, which is returned unchanged.
    """
    return model.module if is_model_wrapper(model) else model


def select_targets(runner: upstream.Runner, dataset: Any) -> None:
    """Restrict a dataset of views to the targets that the model uses.

    Args:
        runner: The runner of the model.
        dataset: Any dataset. One without ``targets`` is left unchanged.
    """
    model = unwrap_model(runner.model)
    if hasattr(model, 'targets') and hasattr(dataset, 'targets'):
        dataset.targets = model.targets
        if getattr(model, 'patch_head', None) is None:
            dataset.patches = None


def _get_accumulative_counts(optim_wrapper: Any) -> int:
    if isinstance(optim_wrapper, Mapping):
        return optim_wrapper.get('accumulative_counts', 1)
    return getattr(optim_wrapper, '_accumulative_counts', 1)


class ResumableTrainLoop(upstream.BaseLoop):
    """The base of training loops that read a ``ResumableDataLoader``.

    Args:
        runner: The runner.
        dataloader: The dataloader's config.
        **kwargs: The arguments of MMEngine's loop.
    """

    def __init__(
        self, runner: upstream.Runner, dataloader: Mapping, **kwargs: Any
    ) -> None:
        self.resumable_loader = ResumableDataLoader(
            dataloader,
            runner.seed,
            _get_accumulative_counts(runner.optim_wrapper),
        )
        self._train_step: TrainStep | None = None
        select_targets(runner, self.resumable_loader.loader.dataset)
        super().__init__(runner, self.resumable_loader.loader, **kwargs)

    def align_optim_wrapper(self, optim_wrapper: Any) -> None:
        """Make an optimizer wrapper update once in each global batch.

        Args:
            optim_wrapper: A wrapper that is stepped in every micro-batch.
        """
        plan = self.resumable_loader.plan
        count = plan.micro_batch_count
        if plan.requested_size:
            optim_wrapper._accumulative_counts = count
        optim_wrapper.initialize_count_status(
            nn.Identity(), self.iter * count, self.max_iters * count
        )

    def _run_iteration(self, batch_idx: int, data_batch: Any) -> None:
        runner = self.runner
        if self._train_step is None:
            self.align_optim_wrapper(runner.optim_wrapper)
            self._train_step = build_train_step(runner)
        seed_iteration(runner)
        arguments = dict(batch_idx=batch_idx, data_batch=data_batch)
        runner.call_hook('before_train_iter', **arguments)
        outputs = self._train_step(data_batch)
        runner.call_hook('after_train_iter', **arguments, outputs=outputs)
        self._iter += 1


@LOOPS.register_module()
class IterBasedTrainLoop(ResumableTrainLoop, upstream.IterBasedTrainLoop):
    """MMEngine's iteration-based loop, with exact and immediate resuming.

    It takes the arguments of MMEngine's class.
    """

    def run_iter(self, data_batch: Any) -> None:
        """Run one iteration."""
        self._run_iteration(self.iter, data_batch)

    def run(self) -> nn.Module:
        """Train until ``max_iters``."""
        self.runner.call_hook('before_train')
        self.runner.call_hook('before_train_epoch')
        loader = self.resumable_loader
        for batch in loader.iterate_batches(self.iter, self.max_iters):
            self.runner.model.train()
            self.run_iter(batch)
            self._decide_current_val_interval()
            is_due = self.iter % self.val_interval == 0
            if (
                (is_due or self.iter == self.max_iters)
                and self.iter >= self.val_begin
                and self.runner.val_loop is not None
            ):
                self.runner.val_loop.run()
            if self.stop_training:
                break
        self.runner.call_hook('after_train_epoch')
        self.runner.call_hook('after_train')
        return self.runner.model


@LOOPS.register_module()
class EpochBasedTrainLoop(ResumableTrainLoop, upstream.EpochBasedTrainLoop):
    """MMEngine's epoch-based loop, able to resume within an epoch.

    It takes the arguments of MMEngine's class.
    """

    def run_iter(self, idx: int, data_batch: Any) -> None:
        """Run one iteration."""
        self._run_iteration(idx, data_batch)

    def run_epoch(self) -> None:
        """Run the remaining iterations of the current epoch."""
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        start = self.epoch * len(self.dataloader)
        stop = start + len(self.dataloader)
        for batch in self.resumable_loader.iterate_batches(self.iter, stop):
            self.run_iter(self.iter - start, batch)
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1
