"""NYUv2 in its published formats: the labeled file and the raw videos."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from mmengine.logging import print_log
from PIL import Image

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import (
    LAYOUT_HINT,
    index_files_by_name,
    read_mat,
    require_path,
    select_paths,
)
from mmsynssl.tasks.normals.datasets import (
    BaseNormalDataset,
    build_normal_samples,
    check_normal_convention,
)
from mmsynssl.tasks.normals.formats import encode_normals
from mmsynssl.tasks.normals.kinect import FRAME_SIZE, MAX_DEPTH, fit_normals
from mmsynssl.utils import (
    UserError,
    atomic_write,
    find_files,
    get_or_create_cache_directory,
    track_progress,
)
from mmsynssl.utils.fingerprint import fingerprint_files

LABELED_FILE_NAME = 'nyu_depth_v2_labeled.mat'
# The variable of the labeled file from which each modality is derived.
_VARIABLES = dict(
    img='images',
    label='labels',
    normal='rawDepths',
    valid='rawDepths',
    depth='rawDepths',
)
_EIGEN_CROP = np.s_[45:471, 41:601]
# A raw frame's name starts with its stream: r for color and d for depth.
_RAW_NAME = re.compile(r'([rd])-(\d+\.\d+)-\d+\.p[pg]m', re.IGNORECASE)
_RAW_BYTES_PER_PIXEL = dict(r=3, d=2)


def _find_labeled_file(root: str) -> Path:
    path = Path(root, LABELED_FILE_NAME)
    return require_path(path, "NYUv2's labeled frames")


@contextmanager
def _open_labeled_file(root: str) -> Iterator[h5py.File]:
    path = _find_labeled_file(root)
    try:
        file = h5py.File(path)
    except OSError as error:
        raise UserError(
            f'Cannot read {path}: {error}. Download it again; the complete '
            'file has 2,972,037,809 bytes.'
        ) from error
    with file:
        if missing := {*_VARIABLES.values(), 'scenes'} - set(file):
            raise UserError(f'{path} lacks {sorted(missing)}. {LAYOUT_HINT}')
        yield file


def read_frame_numbers(root: str, split: str) -> list[int]:
    """Return the one-based frame numbers of ``split``."""
    if split not in ('train', 'test'):
        raise UserError(f"split is {split!r}. Use 'train' or 'test'.")
    path = require_path(Path(root, 'splits.mat'), "NYUv2's official split")
    return read_mat(path, f'{split}Ndxs').ravel().astype(int).tolist()


def _encode_cropped_depth(depth: np.ndarray) -> np.ndarray:
    """Return uint16 millimeters that are 0 outside Eigen's crop."""
    valid = np.zeros(depth.shape, bool)
    valid[_EIGEN_CROP] = depth[_EIGEN_CROP] <= MAX_DEPTH
    return np.rint(1000 * depth * valid).astype(np.uint16)


def extract_frames(root: str, numbers: list[int], modality: str) -> list[str]:
    """Write one modality of the frames to the cache, and return the paths."""
    names = [f'{number:05d}.png' for number in numbers]

    def write_frames(directory: Path) -> None:
        with _open_labeled_file(root) as file:
            frames = file[_VARIABLES[modality]]
            if not 1 <= min(numbers) <= max(numbers) <= len(frames):
                raise UserError(
                    f'splits.mat in {root} lists frames that '
                    f'{LABELED_FILE_NAME} lacks. {LAYOUT_HINT}'
                )
            progress = track_progress(
                numbers, f'Unpacking {modality}', 'frame'
            )
            for number, name in zip(progress, names):
                if (directory / name).exists():
                    continue
                values = frames[number - 1].T
                if modality == 'valid':
                    # The published mask includes depth that was clamped.
                    values = (values > 0) & (values <= MAX_DEPTH)
                elif modality == 'depth':
                    values = _encode_cropped_depth(values)
                elif modality == 'normal':
                    values = encode_normals(fit_normals(values))
                with atomic_write(directory / name) as path:
                    Image.fromarray(values).save(path, compress_level=1)

    key = fingerprint_files([_find_labeled_file(root)]), numbers
    directory = get_or_create_cache_directory(
        f'nyuv2-{modality}', key, write_frames
    )
    return [str(directory / name) for name in names]


@DATASETS.register_module()
class NYUv2Dataset(BaseNormalDataset):
    """NYUv2's labeled frames, which are unpacked into the cache on first use.

    Args:
        split: ``train`` or ``test``, as listed in ``splits.mat``.
        ground_truth: ``ladicky`` for the PNGs in ``nyu_normals_gt``, wherever
            the raw depth is valid; or ``plane-fit`` for normals that are
            fitted to the raw depth.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
            ``data_root`` holds ``nyu_depth_v2_labeled.mat``.
    """

    METAINFO = dict(regions=dict(chair=5, sofa=83, bed=157))
    _MASK_NAMES = {'ladicky': 'raw-depth', 'plane-fit': 'raw-depth-window'}

    def __init__(
        self, split: str, ground_truth: str = 'ladicky', **kwargs: Any
    ) -> None:
        if ground_truth not in self._MASK_NAMES:
            raise UserError(
                f'There is no ground_truth {ground_truth!r}. Choose from '
                f'{", ".join(self._MASK_NAMES)}, or use NormalDataset.'
            )
        self.split = split
        kwargs['metainfo'] = dict(
            kwargs.get('metainfo') or {},
            ground_truth=ground_truth,
            mask=self._MASK_NAMES[ground_truth],
        )
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        numbers = read_frame_numbers(self.data_root, self.split)
        modalities = dict(img_path='img')
        if self.test_mode:
            modalities['seg_map_path'] = 'label'
        paths = {}
        if self.metainfo['ground_truth'] == 'ladicky':
            convention, modalities['valid_path'] = 'ladicky', 'valid'
            directory = Path(self.data_root, 'nyu_normals_gt', self.split)
            files = index_files_by_name(
                directory,
                "Ladicky's normals (ground_truth='plane-fit' needs none)",
            )
            names = [f'{number:05d}' for number in numbers]
            paths['normal_path'] = select_paths(files, names, directory)
            check_normal_convention(paths['normal_path'], convention)
        else:
            convention, modalities['normal_path'] = 'facing', 'normal'
        for key, modality in modalities.items():
            paths[key] = extract_frames(self.data_root, numbers, modality)
        return build_normal_samples(paths, convention)


def _get_room_name(scene: str) -> str:
    """Strip the video's letter: ``basement_0001a`` is ``basement_0001``."""
    return re.sub(r'(?<=\d)[a-z]$', '', scene)


def _read_scene_names(root: str, split: str) -> set[str]:
    with _open_labeled_file(root) as file:
        cells = file['scenes'][0]
        return {
            ''.join(map(chr, file[cells[number - 1]][()].ravel()))
            for number in read_frame_numbers(root, split)
        }


@DATASETS.register_module()
class NYUv2RawDataset(BaseNormalDataset):
    """The video frames of NYUv2's training scenes, below ``data_root/raw``.

    Each depth frame is paired with the color frame that is nearest in time,
    and its normals are fitted when it is read. Truncated files are counted
    and skipped.

    Args:
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    METAINFO = dict(ground_truth='plane-fit-raw', mask='raw-depth-window')

    def _index_videos(self, root: Path) -> dict[str, dict[str, list]]:
        """Return (timestamp, path) of the frames, by directory and stream."""
        train_scenes = _read_scene_names(self.data_root, 'train')
        test_scenes = _read_scene_names(self.data_root, 'test')
        rooms = set(map(_get_room_name, train_scenes))
        rooms -= set(map(_get_room_name, test_scenes))
        pixel_count = FRAME_SIZE[0] * FRAME_SIZE[1]
        videos: dict = defaultdict(lambda: dict(r=[], d=[]))
        truncated_paths = []
        for relative_path in track_progress(
            find_files(root, {'.ppm', '.pgm'}), 'Indexing videos', 'file'
        ):
            directory, name = os.path.split(relative_path)
            scene = os.path.basename(directory)
            is_train = scene in train_scenes or _get_room_name(scene) in rooms
            if not (is_train and (match := _RAW_NAME.fullmatch(name))):
                continue
            stream, path = match[1].lower(), os.path.join(root, relative_path)
            data_bytes = _RAW_BYTES_PER_PIXEL[stream] * pixel_count
            if not os.path.exists(path) or os.path.getsize(path) <= data_bytes:
                truncated_paths.append(path)
            else:
                videos[directory][stream].append((float(match[2]), path))
        if truncated_paths:
            print_log(
                f'Skipped {len(truncated_paths)} truncated frames, such as '
                f'{truncated_paths[0]}.',
                'current',
            )
        return videos

    def load_data_list(self) -> list[dict]:
        root = require_path(Path(self.data_root, 'raw'), "NYUv2's raw videos")
        paths: dict[str, list[str]] = dict(img_path=[], normal_path=[])
        for video in self._index_videos(root).values():
            if not video['r']:
                continue
            timestamps = np.array([timestamp for timestamp, _ in video['r']])
            for timestamp, depth_path in video['d']:
                index = np.abs(timestamps - timestamp).argmin()
                paths['img_path'].append(video['r'][index][1])
                paths['normal_path'].append(depth_path)
        if not paths['img_path']:
            raise UserError(
                f'{root} holds no r-*.ppm and d-*.pgm frames in the directory '
                f'of a training scene. {LAYOUT_HINT}'
            )
        return build_normal_samples(paths, 'kinect')
