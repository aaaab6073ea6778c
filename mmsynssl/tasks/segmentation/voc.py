"""The segmentation splits of PASCAL VOC 2012 and SBD."""

from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmseg.datasets import PascalVOCDataset

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import read_sample_names, require_path
from mmsynssl.tasks.segmentation.datasets import MaskDataset
from mmsynssl.utils import UserError

_VOC_DIRECTORY = 'VOCdevkit/VOC2012'
_SBD_DIRECTORY = 'benchmark_RELEASE/dataset'


@DATASETS.register_module()
class VOCSegDataset(MaskDataset):
    """PASCAL VOC 2012 and SBD, both unpacked in ``data_root``.

    Args:
        split: ``sbd_train`` or ``sbd_val``; ``train_aug``, which is VOC's
            ``train`` and all of SBD except VOC's ``val``; or the name of a
            list in ``ImageSets/Segmentation``. ``test`` has no masks.
        without: Another split, whose images are excluded. SBD's training
            images overlap VOC's validation images.
        **kwargs: The arguments of ``MaskDataset``.
    """

    METAINFO = PascalVOCDataset.METAINFO

    def __init__(
        self, split: str, without: str | None = None, **kwargs: Any
    ) -> None:
        self.split, self.without = split, without
        super().__init__(**kwargs)

    def _read_split(self, split: str) -> dict[str, str]:
        """Return the source directory of each sample name of ``split``."""
        if split == 'train_aug':
            sources = self._read_split('sbd_train')
            sources |= self._read_split('sbd_val') | self._read_split('train')
            names = sorted(sources.keys() - self._read_split('val'))
            return {name: sources[name] for name in names}
        if split.startswith('sbd_'):
            source, list_name = _SBD_DIRECTORY, split.removeprefix('sbd_')
        else:
            source = _VOC_DIRECTORY
            list_name = f'ImageSets/Segmentation/{split}'
        path = Path(self.data_root, source, f'{list_name}.txt')
        if split == 'seg11valid' and path.parent.is_dir():
            require_path(
                path,
                "FCN's 736 validation names (data/pascal/seg11valid.txt of "
                'github.com/shelhamer/fcn.berkeleyvision.org)',
            )
        return dict.fromkeys(read_sample_names(path), source)

    def load_data_list(self) -> list[dict]:
        sources = self._read_split(self.split)
        if self.without is not None:
            overlap = sources.keys() & self._read_split(self.without)
            sources = {k: v for k, v in sources.items() if k not in overlap}
            print_log(
                f'{self.split} keeps {len(sources)} images; {len(overlap)} '
                f'more are also in {self.without}.',
                'current',
            )
            if not sources:
                raise UserError(
                    f'Every image of {self.split} is also in {self.without}. '
                    'Choose another split.'
                )
        samples = []
        for source, image_directory, mask_directory in (
            (_VOC_DIRECTORY, 'JPEGImages', 'SegmentationClass'),
            (_SBD_DIRECTORY, 'img', 'cls'),
        ):
            if names := [k for k, v in sources.items() if v == source]:
                root = Path(self.data_root, source)
                has_masks = self.split != 'test'
                samples += self._load_samples(
                    names,
                    str(root / image_directory),
                    str(root / mask_directory) if has_masks else None,
                )
        return samples
