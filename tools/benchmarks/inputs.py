"""The benchmarks' data: a few rendered rooms, in each layout that is read."""

import os
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from mmsynssl.geometry import View, compute_intrinsics, ray_length_to_z
from mmsynssl.store import ShardStore, decode_view
from mmsynssl.synthesis.job import (
    ENGINE_VERSION,
    RenderSettings,
    render_dataset,
)
from mmsynssl.utils import get_or_create_cache_directory

SIZE = 320, 240
# Links repeat the rooms, as a batch needs a scene for each of its pairs.
SCENE_COUNT, IMAGE_COUNT = 600, 8192


def create_link(source: Path, target: Path) -> None:
    """Create a hard link, replacing any file at ``target``."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    os.link(source, target)


def write_trajectory(
    directory: Path, views: Iterable[tuple[View, bytes]]
) -> None:
    """Write views, with their JPEGs, as SceneNet RGB-D's files."""
    for name in 'photo', 'depth', 'instance':
        (directory / name).mkdir(parents=True, exist_ok=True)
    for frame, (view, jpeg) in enumerate(views):
        intrinsics = compute_intrinsics(view.size, 60, 45)
        length = view.depth / ray_length_to_z(np.ones(SIZE[::-1]), intrinsics)
        millimeters = np.rint(1000 * length).astype(np.uint16)
        (directory / f'photo/{frame}.jpg').write_bytes(jpeg)
        cv2.imwrite(str(directory / f'depth/{frame}.png'), millimeters)
        cv2.imwrite(str(directory / f'instance/{frame}.png'), view.instance)


def get_data_root(room_count: int, pair_count: int) -> Path:
    """Return a cached ``MMSYNSSL_DATA`` whose images are rendered views."""

    def write_data(root: Path) -> None:
        render_dataset(
            root / 'rooms', room_count, RenderSettings(pair_count, SIZE, 0)
        )
        store = ShardStore(root / 'rooms')
        repeated = ShardStore.create(
            root / 'rendered', 'views', store.settings
        )
        for scene in range(SCENE_COUNT):
            create_link(
                store.get_shard_path(scene % room_count, 2 * pair_count),
                repeated.get_shard_path(scene, 2 * pair_count),
            )
        for room in range(room_count):
            rows = [
                store.read(room, 2 * pair_count, i)
                for i in range(2 * pair_count)
            ]
            write_trajectory(
                root / f'scenenet/train/0/{room}',
                [(decode_view(row), row['img']) for row in rows],
            )
        images = sorted(root.glob('scenenet/train/0/*/photo/*'))
        for index in range(IMAGE_COUNT):
            image, name = images[index % len(images)], f'{index}.jpg'
            create_link(image, root / f'imagenet/train/{index % 8}' / name)
            create_link(image, root / 'places365' / name)

    settings = ENGINE_VERSION, room_count, pair_count, SCENE_COUNT, IMAGE_COUNT
    return get_or_create_cache_directory(
        'benchmark', settings, write_data
    ).resolve()
