"""Learning rates that suit the global batch size, also after resuming."""

import copy
import itertools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner

from mmsynssl.engine.batch_plan import BatchPlan
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable


def get_lr_scale(
    runner: Runner, plan: BatchPlan, auto_scale_lr: Mapping[str, Any]
) -> float:
    """Compute the factor on the config's learning rates, and log the reason.

    Args:
        runner: Provides the logger.
        plan: The batch sizes of the run.
        auto_scale_lr: The config's key of that name.

    Returns:
        The actual global batch size over ``base_batch_size`` if scaling is
        enabled. Otherwise the actual size over ``global_batch_size``, which
        is 1 unless that size had to be rounded.
    """
    actual = plan.global_batch_size
    configured = plan.requested_size or actual
    base = auto_scale_lr.get('base_batch_size', configured)
    is_enabled = auto_scale_lr.get('enable', False)
    scale = actual / (base if is_enabled else configured)
    runner.logger.info(
        f'Global batch size: {actual}, on {runner.world_size} rank(s). '
        f'Learning rate scale: {scale:.4g}.'
    )
    if actual != configured:
        runner.logger.warning(
            f'global_batch_size={configured} does not divide evenly between '
            f'the ranks and accumulated passes, so it is {actual} and the '
            'learning rate is scaled in proportion.'
        )
    if configured != base and not is_enabled:
        runner.logger.warning(
            f'The global batch size is {configured}, but the schedule is for '
            f'base_batch_size={base}. Use that global size (batch_size is '
            'the size on one rank), or pass --auto-scale-lr.'
        )
    return scale


def _get_schedule_config(config: Mapping[str, Any]) -> list[Any]:
    optim_wrapper = config.get('optim_wrapper') or {}
    return [
        *map(optim_wrapper.get, ('optimizer', 'paramwise_cfg')),
        *map(config.get, ('param_scheduler', 'auto_scale_lr')),
    ]


def _get_initial_lrs(runner: Runner) -> list[float]:
    groups = runner.optim_wrapper.param_groups
    return [group.get('initial_lr', group['lr']) for group in groups]


@contextmanager
def preserve_schedule(
    runner: Runner, stored_config: Mapping[str, Any]
) -> Iterator[None]:
    """Keep the configured schedule while a checkpoint is resumed.

    The stored optimizer and scheduler states would undo a new learning rate,
    or one scaled for another number of ranks, and would spend any added
    iterations at a learning rate of 0. If the schedule has changed, it is
    advanced from its start to the resumed iteration.

    Args:
        runner: A runner whose optimizer and schedulers are newly built.
        stored_config: The config in the checkpoint.
    """
    schedulers = runner.param_schedulers or []
    if not isinstance(schedulers, list) or isinstance(
        runner.optim_wrapper, Mapping | OptimWrapperDict
    ):
        yield
        return
    initial_lrs = _get_initial_lrs(runner)
    states = copy.deepcopy([s.state_dict() for s in schedulers])
    options = [
        {key: value for key, value in group.items() if key != 'params'}
        for group in runner.optim_wrapper.param_groups
    ]
    yield
    config = to_serializable(runner.cfg.to_dict())
    if (
        _get_schedule_config(stored_config or config)
        == _get_schedule_config(config)
        and _get_initial_lrs(runner) == initial_lrs
        and all(s.end == state['end'] for s, state in zip(schedulers, states))
    ):
        return
    runner.logger.info("Following the config's changed schedule.")
    for group, values in zip(runner.optim_wrapper.param_groups, options):
        group.update(values)
    for scheduler, state in zip(schedulers, states):
        scheduler.load_state_dict(state)
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Detected call of `scheduler')
        for step, scheduler in itertools.product(
            range(runner.iter), schedulers
        ):
            if not scheduler.by_epoch or step < runner.epoch:
                scheduler.step()
