"""The views of a store as a dataset of mmsegmentation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset

from mmsynssl.datasets.sources import render_on_demand
from mmsynssl.datasets.splits import open_split
from mmsynssl.geometry import compute_frustum
from mmsynssl.registry import DATASETS, TRANSFORMS
from mmsynssl.synthesis.scene import CLASSES
from mmsynssl.tasks.normals.transforms import (
    NORMAL_KEY,
    reject_rotating_transforms,
)
from mmsynssl.tasks.segmentation.masks import IGNORE_INDEX
from mmsynssl.utils import UserError

_FIELDS = dict(semantic='gt_seg_map', depth='gt_depth_map', normal=NORMAL_KEY)


@DATASETS.register_module()
class RenderedViewDataset(BaseDataset):
    """Single views with their classes, depth and normals.

    The pipeline starts with ``LoadRenderedView``. ``metainfo['classes']`` has
    NYUv2's 13 classes for rooms, and the background and the user's classes for
    a store of objects.

    Args:
        data_root: A store, or another source of views.
        render: ``scenes`` and the settings of the renderer. Missing scenes are
            rendered into ``data_root``, or else into the cache.
        split: ``'train'``, ``'val'``, or ``None`` for every scene.
        holdout_every: One of this many scenes is in ``'val'``.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    METAINFO = dict(ground_truth='rendered', mask='valid')

    def __init__(
        self,
        data_root: str | None = None,
        render: Mapping[str, Any] | None = None,
        split: str | None = None,
        holdout_every: int = 50,
        **kwargs: Any,
    ) -> None:
        if render is not None:
            data_root = str(render_on_demand(data_root, **render))
        elif data_root is None:
            raise UserError('Give the dataset a `data_root` or `render`.')
        scene_count = render['scenes'] if render else None
        self.split, _ = open_split(
            data_root, split, holdout_every, scene_count
        )
        store = getattr(self.split.source, 'store', None)
        classes = list(
            store.settings.get('classes', CLASSES) if store else CLASSES
        )
        self.reduce_zero_label = classes[0] == CLASSES[0]
        self.classes = classes[self.reduce_zero_label :]
        super().__init__(data_root=data_root, **kwargs)
        transforms = self.pipeline.transforms
        if any({*getattr(t, 'maps', ())} - {'semantic'} for t in transforms):
            reject_rotating_transforms(transforms)

    def _load_metainfo(self, metainfo: Any = None) -> dict:  # type: ignore[override]
        return {**self.METAINFO, 'classes': self.classes, **(metainfo or {})}

    def load_data_list(self) -> list[dict]:
        counts = self.split.source.counts
        return [
            dict(scene=scene, view=view)
            for scene in map(int, self.split.scenes)
            for view in range(counts[scene])
        ]

    def prepare_data(self, idx: int) -> Any:
        sample = self.get_data_info(idx)
        source = self.split.source
        name = f'{source.scene_ids[sample["scene"]]}_{sample["view"]}.png'
        return self.pipeline(
            dict(
                sample,
                source=source,
                img_path=str(source.root / name),
                reduce_zero_label=self.reduce_zero_label,
            )
        )


@TRANSFORMS.register_module()
class LoadRenderedView(BaseTransform):
    """Load the image and the labels of a ``RenderedViewDataset`` sample.

    It adds ``img`` (H x W x 3 uint8 BGR), the camera's ``frustum``, and for
    each of ``maps`` one of the ``seg_fields``: ``gt_seg_map`` (255 where
    unknown), ``gt_depth_map`` (meters) or ``gt_normal_map``.

    Args:
        maps: Any of ``semantic``, ``depth`` and ``normal``.
    """

    def __init__(self, maps: Sequence[str] = ('semantic',)) -> None:
        if not set(maps) <= _FIELDS.keys():
            raise UserError(
                f'maps is {maps!r}. Give a list of any of '
                f'{", ".join(_FIELDS)}.'
            )
        self.maps = tuple(maps)

    def transform(self, results: dict) -> dict:
        source = results.pop('source')
        view = source.read(results['scene'], results['view'], self.maps)
        labels = {_FIELDS[name]: getattr(view, name) for name in self.maps}
        if 'semantic' in self.maps and results['reduce_zero_label']:
            labels['gt_seg_map'] = np.where(
                view.semantic, view.semantic - 1, IGNORE_INDEX
            ).astype(np.uint8)
        return dict(
            results,
            **labels,
            img=np.ascontiguousarray(view.img[..., ::-1]),
            img_shape=view.img.shape[:2],
            ori_shape=view.img.shape[:2],
            frustum=compute_frustum(view.intrinsics, view.size),
            seg_fields=list(labels),
        )
