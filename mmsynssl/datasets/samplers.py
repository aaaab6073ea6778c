"""Samplers whose order depends only on the seed and the epoch.

All form complete global batches and deal their items to the ranks in turn, so
any number of ranks sees the same data at the same global batch size.
"""

from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmsynssl.datasets.synthetic_views import SyntheticViewDataset
from mmsynssl.registry import DATA_SAMPLERS
from mmsynssl.utils import UserError

# A large prime stride visits each pair of a scene once, in a scattered order.
_PAIR_STRIDE = 1_000_003


@DATA_SAMPLERS.register_module()
class WholeBatchSampler(Sampler[int]):
    """Shuffle the items, and repeat some to complete the last global batch.

    Args:
        dataset: The dataset.
        batch_size: The batch size of one rank. The training loop supplies it.
        seed: The random seed, which must be equal on all ranks; by default 0.
    """

    def __init__(
        self, dataset: Sized, batch_size: int, seed: int | None = None
    ) -> None:
        self.rank, self.world_size = get_dist_info()
        self.seed = seed or 0
        self.epoch = 0
        self.global_batch_size = batch_size * self.world_size
        self.item_count = len(dataset)
        batch_count = -(-self.item_count // self.global_batch_size)
        self.total_size = batch_count * self.global_batch_size

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that determines the order of the next pass."""
        self.epoch = epoch

    def _sample_indices(self, rng: np.random.Generator) -> np.ndarray:
        return np.resize(rng.permutation(self.item_count), self.total_size)

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch])
        return map(
            int, self._sample_indices(rng)[self.rank :: self.world_size]
        )

    def __len__(self) -> int:
        return self.total_size // self.world_size


@DATA_SAMPLERS.register_module()
class SceneSampler(WholeBatchSampler):
    """Sample pairs so that no global batch has two from the same scene.

    Two pairs of one scene would be each other's negatives. An epoch takes one
    pair from each scene and drops the last incomplete batch. Successive epochs
    cycle through all pairs of a scene.

    Args:
        dataset: The dataset of pairs.
        batch_size: The batch size of one rank. The training loop supplies it.
        seed: The random seed, which must be equal on all ranks; by default 0.

    Raises:
        UserError: If there are fewer scenes than pairs in a global batch.
    """

    def __init__(
        self,
        dataset: SyntheticViewDataset,
        batch_size: int,
        seed: int | None = None,
    ) -> None:
        self.scene_sizes = dataset.scene_sizes
        super().__init__(self.scene_sizes, batch_size, seed)
        batch_count = self.item_count // self.global_batch_size
        self.total_size = batch_count * self.global_batch_size
        if not batch_count:
            raise UserError(
                f'A global batch of {self.global_batch_size} pairs '
                f'({batch_size} on each of {self.world_size} ranks) needs as '
                f'many scenes, and {dataset.data_root} has {self.item_count} '
                'to train on. Add scenes, or lower the `global_batch_size` '
                'or `batch_size` of train_dataloader.'
            )
        self.scene_starts = np.cumsum(self.scene_sizes) - self.scene_sizes
        self.phases = np.random.default_rng(self.seed).integers(
            self.scene_sizes
        )

    def _sample_indices(self, rng: np.random.Generator) -> np.ndarray:
        offsets = (self.phases + self.epoch * _PAIR_STRIDE) % self.scene_sizes
        return rng.permutation(self.scene_starts + offsets)[: self.total_size]


@DATA_SAMPLERS.register_module()
class MixedBatchSampler(WholeBatchSampler):
    """Fill every global batch from several datasets, in a fixed ratio.

    Each dataset is shuffled and repeated on its own. An epoch ends when all
    have been sampled at least once.

    Args:
        dataset: A ``ConcatDataset``.
        batch_size: The batch size of one rank. The training loop supplies it.
        source_ratio: A positive weight for each of its datasets; by default
            they are equal. Each gets at least one item of a global batch.
        seed: The random seed, which must be equal on all ranks; by default 0.

    Raises:
        UserError: If ``source_ratio`` or the batch size does not fit the
            number of datasets.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        source_ratio: Sequence[float] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, seed)
        ends = getattr(dataset, 'cumulative_sizes', [len(dataset)])
        self.source_sizes = np.diff(ends, prepend=0)
        weights = np.asarray(source_ratio or np.ones(len(ends)), float)
        if weights.shape != (len(ends),) or not (weights > 0).all():
            raise UserError(
                f'source_ratio is {source_ratio}. Give a positive number for '
                f'each of the {len(ends)} datasets of a ConcatDataset.'
            )
        if self.global_batch_size < len(ends):
            raise UserError(
                f'A global batch of {self.global_batch_size} cannot hold an '
                f'item of each of {len(ends)} datasets. Raise the '
                '`global_batch_size` or `batch_size` of train_dataloader.'
            )
        quotas = weights / weights.sum() * self.global_batch_size
        self.source_counts = np.ones(len(ends), int)
        for _ in range(self.global_batch_size - len(ends)):
            self.source_counts[np.argmax(quotas - self.source_counts)] += 1
        self.batch_count = max(-(-self.source_sizes // self.source_counts))
        self.total_size = int(self.batch_count) * self.global_batch_size

    def _sample_indices(self, rng: np.random.Generator) -> np.ndarray:
        columns, start = [], 0
        for size, count in zip(self.source_sizes, self.source_counts):
            length = self.batch_count * count
            passes = np.tile(np.arange(size), (-(-length // size), 1))
            indices = rng.permuted(passes, axis=1).ravel()[:length]
            columns.append(start + indices.reshape(-1, count))
            start += size
        return np.hstack(columns).ravel()
