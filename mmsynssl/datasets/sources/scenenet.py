"""SceneNet RGB-D, read from the layout in which it is published."""

import functools
import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log

from mmsynssl.datasets.sources.base import compute_scene_keys
from mmsynssl.datasets.sources.depth_markers import convert_to_meters
from mmsynssl.datasets.sources.scenenet_poses import (
    find_protobufs,
    read_cameras,
)
from mmsynssl.geometry import (
    ABSENT,
    MAP_NAMES,
    View,
    compute_intrinsics,
    compute_normals,
    look_at,
    ray_length_to_z,
)
from mmsynssl.utils import (
    UserError,
    atomic_write,
    get_or_create_cache_directory,
    track_progress,
)
from mmsynssl.utils.file_index import FileListing, report_skipped_files
from mmsynssl.utils.files import PathLike, is_ignored_file
from mmsynssl.utils.images import read_image, read_label_map

LAYOUT = (
    '{train,val}/<shard>/<trajectory>/'
    '{photo/<frame>.jpg, depth/<frame>.png, instance/<frame>.png}'
)
#: Horizontal and vertical, in degrees.
FIELD_OF_VIEW = 60, 45
_SUFFIXES = {'photo': '.jpg', 'depth': '.png', 'instance': '.png'}
# A position and a look-at point.
_LEVEL_CAMERA = 0, 0, 0, 0, 0, -1
_ADVICE = f'SceneNet RGB-D is laid out as {LAYOUT}. Unpack its archive again.'


def _list_numbers(directory: Path, suffix: str = '') -> list[int]:
    """Return the sorted numbers of the entries named ``<number><suffix>``."""
    names = os.listdir(directory) if directory.is_dir() else []
    stems = (n.removesuffix(suffix) for n in names if n.endswith(suffix))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def is_scenenet(root: Path) -> bool:
    """Return whether ``root`` is laid out as a split of SceneNet RGB-D."""
    return next(root.glob('[0-9]*/[0-9]*/photo'), None) is not None


def _list_trajectories(root: Path) -> list[tuple[int, int]]:
    """Return the (shard, trajectory) numbers, and report other directories."""
    trajectories, listing = [], FileListing()
    for path in *root.glob('*'), *root.glob('[0-9]*/*'):
        parts = path.relative_to(root).parts
        if any(map(is_ignored_file, parts)) or path.is_file():
            continue
        if not (path.exists() and all(map(str.isdecimal, parts))):
            if 'protobufs' not in path.name:
                reason = 'not a numbered directory of SceneNet RGB-D'
                listing.add_skipped(reason, '/'.join(parts))
        elif len(parts) == 2:
            trajectories.append((int(parts[0]), int(parts[1])))
    report_skipped_files(root, listing)
    if not trajectories:
        raise UserError(f'{root} holds no trajectories. {_ADVICE}')
    return sorted(trajectories)


def _list_frames(directory: Path) -> list[int]:
    """Return a trajectory's frame numbers, which must have all three files."""
    numbers = {
        modality: set(_list_numbers(directory / modality, suffix))
        for modality, suffix in _SUFFIXES.items()
    }
    frames = set().union(*numbers.values())
    if not frames:
        raise UserError(f'{directory} holds no frames. {_ADVICE}')
    for modality, present in numbers.items():
        if missing := frames - present:
            path = (
                directory / modality / f'{min(missing)}{_SUFFIXES[modality]}'
            )
            raise UserError(f'{path} is missing. {_ADVICE}')
    return sorted(frames)


def _build_index(directories: list[Path], protobufs: list[Path]) -> np.ndarray:
    """Return N x 8: scene index, frame, camera xyz and look-at xyz."""
    cameras = read_cameras(protobufs)
    tables = []
    progress = track_progress(directories, 'Indexing SceneNet', 'scene')
    for scene, directory in enumerate(progress):
        frames = _list_frames(directory)
        name = f'{directory.parent.name}/{directory.name}'
        camera_rows: Any = cameras.get(name, [])
        poses = {int(row[0]): row[1:] for row in camera_rows}
        if protobufs and not poses.keys() >= set(frames):
            raise UserError(
                f'The metadata in {protobufs[0].parent} lacks poses for '
                f'{directory}. Download the .pb file of its shard.'
            )
        rows = [[scene, f, *poses.get(f, _LEVEL_CAMERA)] for f in frames]
        tables.append(np.array(rows, np.float32))
    return np.concatenate(tables)


class SceneNetSource:
    """One split of SceneNet RGB-D, in which each trajectory is a scene.

    Args:
        root: The directory of the split, such as ``scenenet/train``.
    """

    paired = False

    def __init__(self, root: PathLike) -> None:
        self.root = Path(root).absolute()
        trajectories = np.array(_list_trajectories(self.root))
        self.scene_ids = trajectories[:, 1]
        if len(np.unique(self.scene_ids)) < len(self.scene_ids):
            self.scene_ids = np.arange(len(self.scene_ids))
        self.names = [f'{shard}/{number}' for shard, number in trajectories]
        directories = [self.root / name for name in self.names]
        protobufs = find_protobufs(self.root)
        if not protobufs:
            print_log(
                f'There is no scenenet_rgbd_{self.root.name}*.pb beside '
                f'{self.root}, so every camera is assumed to be level.',
                'current',
                logging.WARNING,
            )

        watched_paths = [d / name for d in directories for name in _SUFFIXES]
        cache_key = [
            (path, path.exists() and path.stat().st_mtime_ns)
            for path in watched_paths + protobufs
        ]

        def write_index(directory: Path) -> None:
            with atomic_write(directory / 'index.npy') as temporary_path:
                np.save(temporary_path, _build_index(directories, protobufs))

        cache = get_or_create_cache_directory(
            'scenenet', cache_key, write_index
        )
        self._index = np.load(cache / 'index.npy', mmap_mode='r')
        self.counts = np.bincount(self._index[:, 0].astype(int))
        self._starts = np.cumsum(self.counts) - self.counts

    def get_frame_table(self, scene: int) -> np.ndarray:
        """Return a scene's N x 7 frame numbers, positions and targets."""
        start = self._starts[scene]
        return self._index[start : start + self.counts[scene], 1:]

    def get_file(self, scene: int, view: int, modality: str) -> Path:
        """Return the ``photo``, ``depth`` or ``instance`` file of a view."""
        frame = int(self._index[self._starts[scene] + view, 1])
        name = f'{frame}{_SUFFIXES[modality]}'
        return Path(self.root, self.names[scene], modality, name)

    def list_scene_files(self, scene: int) -> list[Path]:
        """Return the files of a scene, without the shared pose files."""
        return [
            self.get_file(scene, view, modality)
            for view in range(self.counts[scene])
            for modality in _SUFFIXES
        ]

    @functools.cached_property
    def scene_keys(self) -> list[str]:
        """For each scene, a key that it shares with its copies."""
        return compute_scene_keys(
            [
                [self.get_file(scene, 0, name) for name in ('photo', 'depth')]
                for scene in range(len(self.names))
            ]
        )

    def read(
        self, scene: int, view: int, maps: Collection[str] = MAP_NAMES
    ) -> View:
        """Read a view by its indices, decoding only what ``maps`` needs."""
        image = read_image(self.get_file(scene, view, 'photo'))
        shape = height, width = image.shape[:2]
        intrinsics = compute_intrinsics((width, height), *FIELD_OF_VIEW)

        def read_values(modality: str, dtypes: Collection[str]) -> np.ndarray:
            path = self.get_file(scene, view, modality)
            values = read_label_map(path)
            if values.shape != shape or values.dtype.name not in dtypes:
                raise UserError(
                    f'{path} is not a 16-bit grayscale PNG of {width} x '
                    f'{height} pixels like its image. {_ADVICE}'
                )
            return values.astype(np.uint16, copy=False)

        depth = normal = instance = semantic = ABSENT
        if 'depth' in maps or 'normal' in maps:
            millimeters = read_values('depth', ['uint16'])
            ray_length = convert_to_meters(millimeters, 0.001)
            depth = ray_length_to_z(ray_length, intrinsics)
        if 'normal' in maps:
            normal = compute_normals(depth, intrinsics)
        if 'instance' in maps:
            instance = read_values('instance', ['uint8', 'uint16'])
        if 'semantic' in maps:
            semantic = np.zeros(shape, np.uint8)
        row = self.get_frame_table(scene)[view]
        pose = look_at(row[1:4], row[4:])
        return View(image, depth, normal, instance, semantic, intrinsics, pose)
