"""Consistency between the view datasets of a run, and with its checkpoint."""

from collections.abc import Iterator
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, Runner

from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.splits import require_disjoint_splits


def _iterate_datasets(
    runner: Runner, *modes: str
) -> Iterator[SyntheticViewDataset]:
    """Yield the view datasets of those loops that are already built."""
    for mode in modes:
        # The runner's public properties would build the loop.
        loop = getattr(runner, f'_{mode}_loop')
        if isinstance(loop, BaseLoop):
            dataset = loop.dataloader.dataset
            if isinstance(dataset, SyntheticViewDataset):
                yield dataset


class ViewDatasetHook(Hook):
    """Keep the splits disjoint, and each class at one index.

    Datasets take their class indices from a loaded checkpoint, and validation
    takes them from training. The hook does nothing unless the datasets are
    instances of ``SyntheticViewDataset``.
    """

    priority = 'HIGHEST'

    def __init__(self) -> None:
        self._categories: list[str] | None = None

    def after_load_checkpoint(
        self, runner: Runner, checkpoint: dict[str, Any]
    ) -> None:
        metainfo = checkpoint.get('meta', {}).get('dataset_meta') or {}
        self._categories = metainfo.get('families')
        # MMEngine compares the metainfo with the checkpoint's after this.
        if self._categories:
            for dataset in _iterate_datasets(runner, 'train'):
                dataset.set_categories(self._categories, extend=True)

    def before_train(self, runner: Runner) -> None:
        for train_dataset in _iterate_datasets(runner, 'train'):
            self._categories = train_dataset.metainfo.get('families')
            for val_dataset in _iterate_datasets(runner, 'val'):
                require_disjoint_splits(train_dataset.split, val_dataset.split)

    def before_val(self, runner: Runner) -> None:
        self._share_categories(runner, 'val')

    def before_test(self, runner: Runner) -> None:
        self._share_categories(runner, 'test')

    def _share_categories(self, runner: Runner, mode: str) -> None:
        for dataset in _iterate_datasets(runner, mode):
            names = self._categories
            if names and names != dataset.metainfo.get('families'):
                dataset.set_categories(names)
