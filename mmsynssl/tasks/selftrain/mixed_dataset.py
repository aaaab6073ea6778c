"""A concatenation of datasets whose samples have different kinds of labels."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.registry import DATASETS as ROOT_DATASETS
from torch.utils.data import ConcatDataset

from mmsynssl.engine.hooks.class_count_hook import check_class_order
from mmsynssl.registry import DATASETS
from mmsynssl.utils import UserError


def _get_metainfo(dataset: Any) -> dict[str, Any]:
    return getattr(dataset, 'metainfo', {})


@DATASETS.register_module()
class MixedDataset(ConcatDataset):
    """Concatenates unlabeled, labeled and rendered datasets.

    Unlike MMEngine's ``ConcatDataset``, it accepts any dataset class, and its
    ``metainfo`` is that of the first dataset. ``MixedBatchSampler`` gives each
    dataset a fixed fraction of every batch.

    Args:
        datasets: The configs of the datasets.

    Raises:
        UserError: If they differ in the number or order of their classes.
    """

    def __init__(self, datasets: Sequence[Mapping[str, Any]]) -> None:
        super().__init__([ROOT_DATASETS.build(dict(d)) for d in datasets])
        self.metainfo = _get_metainfo(self.datasets[0])
        expected = self.metainfo.get('classes')
        for dataset in self.datasets[1:]:
            actual = _get_metainfo(dataset).get('classes')
            if not (actual and expected):
                continue
            names = type(dataset).__name__, type(self.datasets[0]).__name__
            if len(actual) != len(expected):
                raise UserError(
                    f'{names[0]} has the classes {list(actual)}, but '
                    f'{names[1]} has {list(expected)}. Datasets in one batch '
                    'need the same classes in the same order.'
                )
            check_class_order(actual, expected, names)
