"""The boxes, masks and classes of the instances in a packed store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from mmsynssl.datasets.categories import BUILT_IN_CATEGORIES
from mmsynssl.datasets.sources import PackedSource
from mmsynssl.geometry.boxes import compute_boxes
from mmsynssl.utils import UserError

# These have no meaningful box.
_STUFF_CLASSES = 'unknown', 'ceiling', 'floor', 'wall'


class AnnotatedView(NamedTuple):
    """A stored view with its instances.

    Attributes:
        img: H x W x 3 uint8 RGB image.
        jpeg: The image as it is stored.
        intrinsics: 3 x 3 camera matrix.
        instances: For each visible instance, ``bbox`` (x1, y1, x2, y2 of the
            visible pixels), ``bbox_label``, ``mask`` (COCO's run-length
            encoding), ``area`` in pixels and ``ignore_flag``. In a store of
            objects, also ``visible_fraction``, the 4 x 4 ``pose`` from the
            mesh file to the camera in meters, and the name of the ``mesh``.
    """

    img: np.ndarray
    jpeg: bytes
    intrinsics: np.ndarray
    instances: list[dict[str, Any]]


def _encode_mask(mask: np.ndarray) -> dict[str, Any]:
    encoded = coco_mask.encode(mask.view(np.uint8))
    return dict(size=encoded['size'], counts=encoded['counts'].decode())


class InstanceReader:
    """Reads the views of a store with the annotations of a detector.

    The classes of a store of objects are those of its meshes. Rendered rooms
    have the built-in categories and then the classes of ``--assets``. Other
    stores have their semantic classes. Walls, floors and ceilings are omitted.

    Args:
        source: The store.
        classes: The classes to annotate, in the order of their labels. By
            default, all those of the store.
        min_visible_fraction: A labeled object of which less is visible gets
            an ``ignore_flag``. Other stores do not record this fraction.
        min_area: An instance with fewer visible pixels gets that flag too.

    Attributes:
        classes: The class name of each label.

    Raises:
        UserError: If ``classes`` has a name that the store lacks.
    """

    def __init__(
        self,
        source: PackedSource,
        classes: Sequence[str] | None = None,
        min_visible_fraction: float = 0.1,
        min_area: int = 16,
    ) -> None:
        self._source = source
        self._min_visible_fraction = min_visible_fraction
        self._min_area = min_area
        self._semantic_classes = source.store.settings['classes']
        self._has_objects = 'objects' in source.store.settings
        available = self._list_classes()
        self.classes = tuple(available if classes is None else classes)
        if missing := [x for x in self.classes if x not in available]:
            raise UserError(
                f'{source.root} has no class {", ".join(map(repr, missing))}. '
                f'Choose from {", ".join(available)}.'
            )
        self._labels = {name: i for i, name in enumerate(self.classes)}

    def _list_classes(self) -> list[str]:
        names = self._semantic_classes
        if self._has_objects:
            return names[1:]
        if self._source.seed is not None:
            # Listing every built-in category gives all stores equal labels.
            scenes = self._source.read_scene_metadata()
            stored = {name for x in scenes for name in x['instances']}
            others = sorted(stored.difference(BUILT_IN_CATEGORIES))
            names = [*BUILT_IN_CATEGORIES, *others]
        return [name for name in names if name not in _STUFF_CLASSES]

    def read_view(self, scene: int, view: int) -> AnnotatedView:
        """Read the view with the indices ``scene`` and ``view``."""
        metadata = self._source.read_metadata(scene)
        names = metadata.get('instances')
        maps = ['instance'] if names else ['instance', 'semantic']
        stored, row = self._source.read_row(scene, view, maps)
        if self._has_objects:
            boxes = dict(zip(row['object_ids'], row['boxes']))
        else:
            boxes = compute_boxes(stored.instance)
        # Run-length encoding is in column-major order.
        instance_map, instances = np.asfortranarray(stored.instance), []
        for position, (instance_id, box) in enumerate(boxes.items()):
            mask = instance_map == instance_id
            if names:
                name = names[instance_id - 1]
            else:
                votes = np.bincount(stored.semantic[mask])
                name = self._semantic_classes[votes.argmax()]
            if name not in self._labels:
                continue
            instance: dict[str, Any] = dict(
                bbox=list(map(float, box)),
                bbox_label=self._labels[name],
                mask=_encode_mask(mask),
                area=int(np.count_nonzero(mask)),
            )
            if self._has_objects:
                instance.update(
                    visible_fraction=row['visible_fractions'][position],
                    pose=np.reshape(row['object_poses'][position], (4, 4)),
                    mesh=metadata['meshes'][instance_id - 1],
                )
            instance['ignore_flag'] = int(
                instance['area'] < self._min_area
                or instance.get('visible_fraction', 1)
                < self._min_visible_fraction
            )
            instances.append(instance)
        return AnnotatedView(
            stored.img, row['img'], stored.intrinsics, instances
        )
