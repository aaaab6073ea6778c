"""A training dataloader whose batches depend only on the seed and iteration.

MMEngine resumes by loading and discarding every past batch, and its worker
seeds omit the epoch (mmengine issue 1520). Here the seed of each sample is
derived from the run's seed, the iteration and the sample's index in the global
batch. Loading can therefore start at any iteration, with any number of
workers, and checkpoints need no random state.
"""

import copy
import functools
import inspect
import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dataset import InfiniteSampler
from mmengine.device import get_device
from mmengine.dist import get_dist_info, get_world_size
from mmengine.runner import Runner
from torch.utils.data import DataLoader, Dataset

from mmsynssl.engine.batch_plan import plan_batches
from mmsynssl.registry import DATA_SAMPLERS
from mmsynssl.utils.resources import get_rank_cpu_count

_WORKER_OPTIONS = 'num_workers', 'prefetch_factor', 'timeout', 'pin_memory'
_MAX_AUTOMATIC_WORKERS = 12


def derive_seed(*keys: int) -> int:
    """Derive a 32-bit seed that is independent of the seeds of other keys.

    Args:
        *keys: Non-negative integers, such as a seed and an iteration.

    Returns:
        The seed.
    """
    sequence = np.random.SeedSequence([len(keys), *keys])
    return int(sequence.generate_state(1)[0])


def seed_cpu(seed: int) -> None:
    """Seed the global CPU generators of Python, NumPy and torch.

    Args:
        seed: A 32-bit seed.
    """
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


def limit_workers(dataloader: dict[str, Any]) -> None:
    """Limit ``num_workers`` to this rank's CPU count, in place.

    Additional workers gain nothing, and each keeps a copy of the weights that
    the rank had when it forked. ``num_workers=None`` is resolved to 0 when the
    model needs the CPUs itself, and otherwise to all but one of them.

    Args:
        dataloader: A dataloader config.
    """
    cpu_count = get_rank_cpu_count()
    worker_count = dataloader.get('num_workers', 0)
    if worker_count is None:
        spare_count = 0 if get_device() == 'cpu' else max(1, cpu_count - 1)
        worker_count = min(spare_count, _MAX_AUTOMATIC_WORKERS)
    dataloader['num_workers'] = min(worker_count, cpu_count)
    if not dataloader['num_workers']:
        for key in 'persistent_workers', 'prefetch_factor', 'timeout':
            dataloader.pop(key, None)


class MicroBatches(list):
    """The collated batches of one iteration's forward passes."""


def _collate_micro_batches(
    collate_fn: Callable, count: int, samples: Sequence[Any]
) -> MicroBatches:
    size = -(-len(samples) // count)
    return MicroBatches(
        collate_fn(samples[start : start + size])
        for start in range(0, len(samples), size)
    )


class _SeededDataset(Dataset):
    """A dataset whose keys are (index, keys of the sample's seed)."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, key: tuple[int, tuple[int, ...]]) -> Any:
        index, seed_keys = key
        seed_cpu(derive_seed(*seed_keys))
        return self.dataset[index]


class ResumableDataLoader:
    """Loads the batches of a dataloader config from any iteration onwards.

    Args:
        config: An MMEngine dataloader config. It may give
            ``global_batch_size`` in place of ``batch_size``.
        seed: Seed of the sampler and of the augmentations.
        accumulative_counts: Number of forward passes in one update.

    Attributes:
        plan: The batch sizes.
        loader: torch's dataloader, for its length, dataset and sampler.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        seed: int,
        accumulative_counts: int = 1,
    ) -> None:
        config = copy.deepcopy(dict(config))
        self.seed = seed
        self.plan = plan_batches(config, get_world_size(), accumulative_counts)
        config.pop('global_batch_size', None)
        config['batch_size'] = self.plan.batch_size
        limit_workers(config)
        config.pop('persistent_workers', None)
        self._options = {
            key: config.pop(key) for key in _WORKER_OPTIONS if key in config
        }
        pin_memory = self._options.get('pin_memory', True)
        self._options['pin_memory'] = pin_memory and get_device() == 'cuda'
        sampler = config['sampler']
        cls = DATA_SAMPLERS.get(sampler['type'])
        if cls and 'batch_size' in inspect.signature(cls).parameters:
            sampler.setdefault('batch_size', config['batch_size'])
        self.loader = Runner.build_dataloader(config, seed)

    def _iterate_indices(self, start: int) -> Iterator[list[int]]:
        batch_sampler = self.loader.batch_sampler
        sampler = getattr(batch_sampler, 'sampler', batch_sampler)
        first_epoch, skipped_count = divmod(start, len(batch_sampler))
        if isinstance(sampler, InfiniteSampler):
            first_epoch, skipped_count = 0, start
        for epoch in itertools.count(first_epoch):
            if hasattr(sampler, 'set_epoch'):
                sampler.set_epoch(epoch)
            yield from itertools.islice(batch_sampler, skipped_count, None)
            skipped_count = 0

    def iterate_batches(self, start: int, stop: int) -> Iterator[Any]:
        """Load the batches of a range of iterations.

        Args:
            start: Index of the first iteration.
            stop: Index after the last iteration.

        Yields:
            A collated batch, or ``MicroBatches`` if the plan has several.
        """
        rank, world_size = get_dist_info()
        keys: Any = (
            [
                (index, (self.seed, iteration, position * world_size + rank))
                for position, index in enumerate(indices)
            ]
            for iteration, indices in zip(
                range(start, stop), self._iterate_indices(start)
            )
        )
        collate_fn = self.loader.collate_fn
        if (count := self.plan.micro_batch_count) > 1:
            collate_fn = functools.partial(
                _collate_micro_batches, collate_fn, count
            )
        yield from DataLoader(
            _SeededDataset(self.loader.dataset),
            batch_sampler=keys,
            collate_fn=collate_fn,
            **self._options,
        )
