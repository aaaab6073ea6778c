"""Conversion of a packed store to the files of COCO and of mmsegmentation."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmsynssl.datasets.instances import InstanceReader
from mmsynssl.datasets.sources import PackedSource
from mmsynssl.utils import UserError, hash_settings, track_progress
from mmsynssl.utils.files import (
    PathLike,
    atomic_write,
    is_ignored_file,
    make_directory,
)

# It identifies the conversion that owns a directory, which may resume there.
_MARKER_NAME = '.converted'
_IGNORE_INDEX = 255


def _write_file(path: Path, data: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data)


def _iter_views(source: PackedSource) -> Iterator[tuple[int, int, str]]:
    """Yield the indices and the name of each view, and show the progress."""
    total = int(source.counts.sum())
    with track_progress(None, str(source.root), 'view', total) as bar:
        for scene, count in enumerate(source.counts.tolist()):
            for view in range(count):
                yield scene, view, source.get_view_name(scene, view)
                bar.update()


def _to_coco_annotation(instance: dict[str, Any]) -> dict[str, Any]:
    x1, y1, x2, y2 = instance['bbox']
    annotation = dict(
        category_id=instance['bbox_label'] + 1,
        bbox=[x1, y1, x2 - x1, y2 - y1],
        area=instance['area'],
        segmentation=instance['mask'],
        # Both pycocotools and mmdet ignore a crowd region.
        iscrowd=instance['ignore_flag'],
    )
    if 'pose' in instance:
        annotation.update(
            visible_fraction=instance['visible_fraction'],
            pose=instance['pose'].tolist(),
            mesh=instance['mesh'],
        )
    return annotation


def _write_coco(source: PackedSource, out: Path) -> None:
    reader = InstanceReader(source)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (scene, index, name) in enumerate(_iter_views(source), 1):
        view = reader.read_view(scene, index)
        if not (path := out / 'images' / f'{name}.jpg').exists():
            _write_file(path, view.jpeg)
        images.append(
            dict(
                id=image_id,
                file_name=path.name,
                width=view.img.shape[1],
                height=view.img.shape[0],
                intrinsics=view.intrinsics.tolist(),
            )
        )
        for instance in view.instances:
            ids = dict(id=len(annotations) + 1, image_id=image_id)
            annotations.append(ids | _to_coco_annotation(instance))
    document = dict(
        info=dict(description='Converted by mmsynssl'),
        licenses=[],
        categories=[
            dict(id=index, name=name)
            for index, name in enumerate(reader.classes, 1)
        ],
        images=images,
        annotations=annotations,
    )
    _write_file(out / 'annotations.json', json.dumps(document).encode())


def _write_mmseg(source: PackedSource, out: Path) -> None:
    classes = source.store.settings['classes']
    # Class 0 is the background of objects, but is unlabeled in other stores.
    has_background = 'objects' in source.store.settings
    for scene, index, name in _iter_views(source):
        if (mask_path := out / 'masks' / f'{name}.png').exists():
            continue
        view, row = source.read_row(scene, index, ['semantic'])
        mask = view.semantic
        if not has_background:
            mask = np.where(mask > 0, mask - 1, _IGNORE_INDEX)
        _write_file(out / 'images' / f'{name}.jpg', row['img'])
        _write_file(mask_path, cv2.imencode('.png', mask)[1].tobytes())
    names = classes if has_background else classes[1:]
    _write_file(out / 'classes.txt', ''.join(f'{x}\n' for x in names).encode())


_WRITERS = dict(coco=_write_coco, mmseg=_write_mmseg)


def convert_store(store: PathLike, to: str, out: PathLike) -> None:
    """Write the images and labels of a store as ordinary files.

    Repeating a conversion resumes it, and adds the scenes that are new.

    Args:
        store: The directory of a store of objects or of rooms.
        to: 'coco' for ``images/`` and ``annotations.json``, or 'mmseg' for
            ``images/``, ``masks/`` and ``classes.txt``.
        out: A new or empty directory, or the output of the same conversion.

    Raises:
        UserError: If the store is unreadable, or ``out`` has other files.
    """
    source, out = PackedSource(store), make_directory(out)
    # The settings of a packed source do not identify its scenes.
    scene_keys = source.scene_keys if source.seed is None else None
    key = hash_settings([to, source.store.settings, scene_keys])
    marker = out / _MARKER_NAME
    is_empty = all(map(is_ignored_file, os.listdir(out)))
    if not is_empty and not (marker.exists() and marker.read_text() == key):
        raise UserError(
            f'{out} holds files that are not from this conversion. Choose a '
            'new or empty directory.'
        )
    _write_file(marker, key.encode())
    _WRITERS[to](source, out)
