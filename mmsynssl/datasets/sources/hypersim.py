"""Hypersim, read from the layout in which it is published."""

import csv
import os
from pathlib import Path

import numpy as np
import scipy.linalg

from mmsynssl.datasets.sources.depth_markers import convert_to_meters
from mmsynssl.datasets.sources.frames import (
    Z_UP_TO_Y_UP,
    FrameSource,
    convert_instance_ids,
    read_hdf5,
)
from mmsynssl.geometry import (
    ABSENT,
    View,
    compute_pixel_rays,
    normalize_vectors,
    ray_length_to_z,
)
from mmsynssl.geometry.cameras import Size
from mmsynssl.utils import UserError, read_lines
from mmsynssl.utils.file_index import FileListing, report_skipped_files
from mmsynssl.utils.images import read_image

CAMERA_TABLE = 'metadata_camera_parameters.csv'
LAYOUT = f'ai_<volume>_<scene>/{{images, _detail}}/, with {CAMERA_TABLE}'

# The store's class for each of NYUv2's 40, from 1; 0 and -1 are unknown.
_NYU40_TO_NYU13 = np.array(
    [0]
    + [12, 5, 6, 1, 4, 9, 10, 12, 13, 6, 8, 6, 13, 10, 6, 13, 6, 7, 7, 5]
    + [7, 3, 2, 6, 11, 7, 7, 7, 7, 7, 7, 6, 7, 7, 7, 7, 7, 7, 6, 7],
    np.uint8,
)
# Walls and floors have no instance id. They get their render entity id plus
# this offset.
_ENTITY_ID_OFFSET = 2**14
_DEPTH_SUFFIX = 'depth_meters.hdf5'
_GEOMETRY_MAPS = (
    'semantic_instance',
    'normal_cam',
    'semantic',
    'render_entity_id',
)


def _get_frame_file(
    path: Path, suffix: str, directory: str = 'geometry_hdf5'
) -> Path:
    """Return another file of the frame to which ``path`` belongs."""
    camera = '_'.join(path.parent.name.split('_')[:3])
    stem = '.'.join(path.name.split('.')[:2])
    return path.parent.with_name(f'{camera}_{directory}') / f'{stem}.{suffix}'


def _get_image_file(frame: Path) -> Path:
    """Return the tone-mapped JPEG if it exists, else the linear colors."""
    preview = _get_frame_file(frame, 'tonemap.jpg', 'final_preview')
    if preview.exists():
        return preview
    return _get_frame_file(frame, 'color.hdf5', 'final_hdf5')


def _get_keyframe_files(frame: Path) -> list[Path]:
    """Return the files of the orientations and positions of a camera."""
    camera = frame.parent.name.split('_')[2]
    directory = frame.parents[2] / '_detail' / f'cam_{camera}'
    return [
        directory / f'camera_keyframe_{name}.hdf5'
        for name in ('orientations', 'positions')
    ]


def _read_optional_map(frame: Path, name: str) -> np.ndarray | None:
    path = _get_frame_file(frame, f'{name}.hdf5')
    return read_hdf5(path)['dataset'] if path.exists() else None


def find_frames(root: Path) -> dict[str, list[Path]]:
    """Return each scene's depth files, which identify its frames."""
    scenes, listing = {}, FileListing()
    for scene in root.glob('ai_*_*'):
        pattern = f'images/scene_cam_*_geometry_hdf5/frame.*.{_DEPTH_SUFFIX}'
        if not (frames := sorted(scene.glob(pattern))):
            listing.add_skipped(f'scene without {_DEPTH_SUFFIX}', scene.name)
            continue
        scenes[scene.name] = frames
        known_frames = set(frames)
        for suffix in 'tonemap.jpg', 'color.hdf5':
            for path in scene.glob(f'images/scene_cam_*/frame.*.{suffix}'):
                if _get_frame_file(path, _DEPTH_SUFFIX) not in known_frames:
                    listing.add_skipped(
                        f'image without {_DEPTH_SUFFIX}',
                        os.fspath(path.relative_to(root)),
                    )
    if scenes:
        report_skipped_files(root, listing)
    return scenes


def decompose_camera(
    ray_from_uv: np.ndarray, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Split Hypersim's camera matrix into intrinsics and a rotation.

    Some scenes tilt the lens, so the image plane is not perpendicular to the
    z axis of Hypersim's camera frame.

    Args:
        ray_from_uv: The 3 x 3 matrix from (u, v, 1) to a ray, where u and v
            range from -1 to 1 and v points up.
        size: Width and height of the image.

    Returns:
        The 3 x 3 intrinsics, and the 3 x 3 rotation from Hypersim's camera
        frame to ours.
    """
    to_uv = np.array([[2 / size[0], 0, -1], [0, -2 / size[1], 1], [0, 0, 1]])
    intrinsics, rotation = scipy.linalg.rq(np.linalg.inv(ray_from_uv @ to_uv))
    signs = np.diag(np.sign(np.diag(intrinsics)))
    intrinsics = intrinsics @ signs
    return intrinsics / intrinsics[2, 2], signs @ rotation


def apply_tone_mapping(color: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Convert linear RGB to uint8, with the 90th brightness percentile at 0.8.

    Args:
        color: H x W x 3 linear RGB.
        is_valid: H x W mask of the pixels that determine the exposure.

    Returns:
        An H x W x 3 uint8 array.
    """
    color = np.nan_to_num(color.astype(np.float32), posinf=65504).clip(0)
    scale = 1.0
    if is_valid.any():
        brightness = np.percentile((color @ [0.3, 0.59, 0.11])[is_valid], 90)
        scale = 0.8**2.2 / brightness if brightness >= 1e-4 else 0
    levels = 255 * ((scale * color) ** (1 / 2.2)).clip(0, 1)
    return levels.round().astype(np.uint8)


class HypersimSource(FrameSource):
    """Hypersim, with all the cameras of an ``ai_*`` directory as one scene.

    Args:
        root: A directory with the layout ``LAYOUT``.
        frames: The result of ``find_frames(root)``.
    """

    def __init__(self, root: Path, frames: dict[str, list[Path]]) -> None:
        super().__init__(root, frames)
        path = root / CAMERA_TABLE
        rows = csv.DictReader(read_lines(path) if path.is_file() else [])
        self.cameras = {row.get('scene_name'): row for row in rows}
        if unknown_scenes := set(self.names) - self.cameras.keys():
            raise UserError(
                f'{path} is missing or has no row for {min(unknown_scenes)}. '
                'Copy it unchanged from contrib/mikeroberts3000/ of '
                "Hypersim's repository."
            )

    def list_frame_files(self, frame: Path) -> list[Path]:
        return [
            _get_image_file(frame),
            frame,
            *(
                _get_frame_file(frame, f'{name}.hdf5')
                for name in _GEOMETRY_MAPS
            ),
            *_get_keyframe_files(frame),
            self.root / CAMERA_TABLE,
        ]

    def _read_camera(self, frame: Path, size: Size) -> tuple[np.ndarray, ...]:
        """Return the intrinsics, pose and ``decompose_camera`` rotation."""
        row = self.cameras[frame.parents[2].name]
        values = [row[f'M_cam_from_uv_{i // 3}{i % 3}'] for i in range(9)]
        intrinsics, rotation = decompose_camera(
            np.array(values, float).reshape(3, 3), size
        )
        frame_index = int(frame.name.split('.')[1])
        orientation, position = (
            read_hdf5(path)['dataset'][frame_index]
            for path in _get_keyframe_files(frame)
        )
        pose = np.eye(4)
        pose[:3, :3] = orientation @ rotation.T
        pose[:3, 3] = position * float(row['settings_units_info_meters_scale'])
        return intrinsics, Z_UP_TO_Y_UP @ pose, rotation

    def load_frame(self, frame: Path) -> View:
        ray_length = convert_to_meters(read_hdf5(frame)['dataset'])
        size = ray_length.shape[1], ray_length.shape[0]
        intrinsics, pose, rotation = self._read_camera(frame, size)
        if (image_path := _get_image_file(frame)).suffix == '.jpg':
            image = read_image(image_path)
        else:
            color = read_hdf5(image_path)['dataset']
            image = apply_tone_mapping(color, ray_length > 0)

        normal = semantic = ABSENT
        if (stored := _read_optional_map(frame, 'normal_cam')) is not None:
            vectors = np.nan_to_num(stored.astype(np.float32)) @ rotation.T
            rays = compute_pixel_rays(intrinsics, size)
            vectors[(vectors * rays).sum(2) > 0] *= -1  # Face the camera.
            normal = normalize_vectors(vectors).astype(np.float32)
        if (classes := _read_optional_map(frame, 'semantic')) is not None:
            semantic = _NYU40_TO_NYU13[classes.clip(0, 40)]
        instance_path = _get_frame_file(frame, 'semantic_instance.hdf5')
        ids = read_hdf5(instance_path)['dataset'].astype(int) + 1
        entities = _read_optional_map(frame, 'render_entity_id')
        if entities is not None:
            is_unlabeled = (ids <= 0) & (entities >= 0)
            ids[is_unlabeled] = _ENTITY_ID_OFFSET + entities[
                is_unlabeled
            ].astype(int)
        depth = ray_length_to_z(ray_length, intrinsics)
        instance = convert_instance_ids(ids)
        return View(image, depth, normal, instance, semantic, intrinsics, pose)
