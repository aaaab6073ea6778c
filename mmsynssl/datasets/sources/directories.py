"""Plain directories of images, depth and instances, with a camera file."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmsynssl.datasets.sources.camera_file import CameraFile
from mmsynssl.datasets.sources.frames import (
    FrameSource,
    convert_instance_ids,
    sort_naturally,
)
from mmsynssl.geometry import ABSENT, View, normalize_vectors
from mmsynssl.utils import UserError
from mmsynssl.utils.file_index import report_skipped_files, scan_directory
from mmsynssl.utils.images import (
    IMAGE_SUFFIXES,
    UNSUPPORTED_IMAGE_SUFFIXES,
    read_image,
    read_label_map,
    read_map,
)

LAYOUT = '[<scene>/]{images,depth,instances}/<frame>.* and camera.json'
# The modality of a directory, by its lower-case name without a plural s.
_MODALITIES = {
    **dict.fromkeys(['image', 'img', 'rgb', 'color', 'colour'], 'image'),
    'depth': 'depth',
    'instance': 'instance',
    'normal': 'normal',
}
_REQUIRED_MODALITIES = 'image', 'depth', 'instance'
_UNSUPPORTED_SUFFIXES = dict.fromkeys(
    [*UNSUPPORTED_IMAGE_SUFFIXES, '.npz'],
    'unsupported format (convert it to PNG, TIFF or .npy)',
)
_OTHER_DIRECTORY = 'not directly in images/, depth/, instances/ or normals/'


@dataclass(frozen=True)
class _Frame:
    files: dict[str, Path]
    camera: CameraFile

    def __str__(self) -> str:
        return str(self.files['image'])


def read_depth(path: Path, allow_8_bits: bool = False) -> np.ndarray:
    """Read the H x W stored values of a depth map."""
    values = read_label_map(path)
    if values.ndim != 2 or (values.itemsize == 1 and not allow_8_bits):
        raise UserError(
            f'{path} has 8 bits or several channels, so it is a visualization '
            'of depth. Save one channel as a 16-bit PNG, a float TIFF or .npy.'
        )
    return values


def _read_instances(path: Path) -> np.ndarray:
    if path.suffix.lower() in ('.jpg', '.jpeg', '.jfif'):
        raise UserError(
            f'{path} is a JPEG, whose compression changes instance ids. Save '
            'instances as PNG or .npy.'
        )
    return convert_instance_ids(read_label_map(path))


def _read_normals(path: Path) -> np.ndarray:
    """Read H x W x 3 unit vectors in the file's own axes, 0 if invalid."""
    if path.suffix.lower() == '.npy':
        values = read_map(path)
    else:
        values = read_image(path, keep_contrast=False)
    is_gray = values.ndim == 3 and (values == values[..., :1]).all()
    if values.ndim != 3 or values.shape[2] < 3 or (is_gray and np.ptp(values)):
        raise UserError(f'{path} must have three channels to hold normals.')
    vectors = np.nan_to_num(values[..., :3].astype(np.float32))
    if values.dtype == np.uint8:
        vectors = vectors / 127.5 - 1
    # Black and mid-gray, which mark invalid pixels, are far from unit length.
    is_valid = abs(np.linalg.norm(vectors, axis=2, keepdims=True) - 1) < 0.2
    return normalize_vectors(vectors) * is_valid


def find_frames(root: Path) -> dict[str, dict[str, dict[str, Path]]]:
    """Return the files below ``root`` by scene, stem and modality."""
    listing = scan_directory(
        root, IMAGE_SUFFIXES | {'.npy'}, _UNSUPPORTED_SUFFIXES
    )
    scenes: dict = defaultdict(lambda: defaultdict(dict))
    for name in map(Path, listing.files):
        modality = _MODALITIES.get(name.parent.name.lower().removesuffix('s'))
        if modality is None:
            listing.add_skipped(_OTHER_DIRECTORY, os.fspath(name))
            continue
        files = scenes[os.fspath(name.parent.parent)][name.stem]
        if modality in files:
            raise UserError(
                f'{root / name} and {files[modality]} are the same frame. '
                'Remove one.'
            )
        files[modality] = root / name
    report_skipped_files(root, listing)
    return scenes


class DirectorySource(FrameSource):
    """Frames whose files are matched by stem across a scene's directories.

    Args:
        root: A directory with the layout ``LAYOUT``.
        scenes: The result of ``find_frames(root)``.
    """

    def __init__(
        self, root: Path, scenes: dict[str, dict[str, dict[str, Path]]]
    ) -> None:
        frames = {}
        for scene, files_by_stem in scenes.items():
            camera = CameraFile.from_directory(root / scene)
            for files in files_by_stem.values():
                if missing := set(_REQUIRED_MODALITIES) - files.keys():
                    raise UserError(
                        f'{min(files.values())} has no {min(missing)} file '
                        f'with its stem. Expected {LAYOUT}.'
                    )
            frames[scene] = [
                _Frame(files_by_stem[stem], camera)
                for stem in sort_naturally(files_by_stem)
            ]
        super().__init__(root, frames)

    def list_frame_files(self, frame: _Frame) -> list[Path]:
        modalities = filter(
            frame.files.__contains__, (*_REQUIRED_MODALITIES, 'normal')
        )
        return [*(frame.files[name] for name in modalities), frame.camera.path]

    def load_frame(self, frame: _Frame) -> View:
        files, camera = frame.files, frame.camera
        image = read_image(files['image'])
        instance = _read_instances(files['instance'])
        normal = ABSENT
        if 'normal' in files:
            normal = camera.convert_normals(_read_normals(files['normal']))
        return View(
            image,
            camera.convert_depth(read_depth(files['depth']), instance),
            normal,
            instance,
            ABSENT,
            camera.get_intrinsics((image.shape[1], image.shape[0])),
            camera.get_pose(files['image'].stem),
        )
