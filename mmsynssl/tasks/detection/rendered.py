"""An mmdetection dataset that reads a packed store directly."""

from collections.abc import Mapping
from typing import Any

import cv2
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets import BaseDetDataset
from mmdet.datasets.transforms import LoadImageFromNDArray

from mmsynssl.datasets.instances import InstanceReader
from mmsynssl.datasets.sources import PackedSource, render_on_demand
from mmsynssl.registry import DATASETS
from mmsynssl.utils import UserError


@DATASETS.register_module()
class RenderedDetDataset(BaseDetDataset):
    """The boxes, instance masks and classes of the views in a store.

    Its pipeline is that of mmdet's ``CocoDataset``. The dataset decodes the
    image itself, so it replaces the pipeline's ``LoadImageFromFile``.

    Args:
        data_root: The directory of a store of objects or of rooms.
        render: ``scenes`` and the arguments of ``ObjectSettings`` or
            ``RenderSettings``. Missing scenes are rendered into ``data_root``,
            or else into the cache.
        metainfo: Its key ``classes`` selects and orders the classes. By
            default they are all those of the store.
        min_visible_fraction: A labeled object of which less is visible is
            ignored. Only a store of objects records this fraction.
        min_area: An instance with fewer visible pixels is ignored.
        **kwargs: The arguments of ``BaseDetDataset``, such as ``pipeline``,
            ``indices`` and ``test_mode``.
    """

    def __init__(
        self,
        data_root: str | None = None,
        render: Mapping[str, Any] | None = None,
        metainfo: Mapping[str, Any] | None = None,
        min_visible_fraction: float = 0.1,
        min_area: int = 16,
        **kwargs: Any,
    ) -> None:
        if render is not None:
            data_root = str(render_on_demand(data_root, **render))
        elif data_root is None:
            raise UserError('Give the dataset a `data_root` or `render`.')
        self._source = PackedSource(data_root, (render or {}).get('scenes'))
        metainfo = self._load_metainfo(dict(metainfo or {}))
        self._reader = InstanceReader(
            self._source,
            metainfo.get('classes'),
            min_visible_fraction,
            min_area,
        )
        super().__init__(
            data_root=str(data_root),
            metainfo=metainfo | dict(classes=self._reader.classes),
            **kwargs,
        )
        self.pipeline.transforms = [
            LoadImageFromNDArray(to_float32=x.to_float32)
            if isinstance(x, LoadImageFromFile)
            else x
            for x in self.pipeline.transforms
        ]

    def load_data_list(self) -> list[dict]:
        # Annotations are read with their view, so that a large store opens
        # at once.
        views = [
            (scene, view)
            for scene, count in enumerate(self._source.counts.tolist())
            for view in range(count)
        ]
        return [
            dict(img_id=index, scene=scene, view=view)
            for index, (scene, view) in enumerate(views)
        ]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        view = self._reader.read_view(info['scene'], info['view'])
        name = self._source.get_view_name(info['scene'], info['view'])
        return info | dict(
            img=cv2.cvtColor(view.img, cv2.COLOR_RGB2BGR),
            img_path=str(self._source.root / f'{name}.jpg'),
            height=view.img.shape[0],
            width=view.img.shape[1],
            intrinsics=view.intrinsics,
            instances=view.instances,
        )

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the label of each instance in the view ``idx``."""
        return [x['bbox_label'] for x in self.get_data_info(idx)['instances']]
