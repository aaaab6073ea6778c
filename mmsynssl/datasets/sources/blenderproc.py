"""The HDF5 files of BlenderProc's ``write_hdf5``."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mmsynssl.datasets.sources.camera_file import CameraFile, find_camera_file
from mmsynssl.datasets.sources.depth_markers import convert_to_meters
from mmsynssl.datasets.sources.frames import (
    FROM_OPENGL,
    Z_UP_TO_Y_UP,
    FrameSource,
    convert_instance_ids,
    read_hdf5,
    sort_naturally,
)
from mmsynssl.geometry import ABSENT, View, look_at, ray_length_to_z
from mmsynssl.utils import UserError, find_files

LAYOUT = '[<scene>/]<frame>.hdf5'
_UNSUPPORTED_SUFFIXES = {'.h5': "BlenderProc's frames must end in .hdf5"}
# The call of `bproc.renderer` that writes each required array.
_RENDERER_CALLS = dict(
    colors='render()',
    depth='enable_depth_output(activate_antialiasing=False)',
    instance_segmaps="enable_segmentation_output(map_by='instance')",
)


def find_frames(root: Path) -> dict[str, list[Path]]:
    """Return the HDF5 files below ``root`` by directory, which is a scene."""
    scenes = defaultdict(list)
    names = find_files(root, {'.hdf5'}, _UNSUPPORTED_SUFFIXES)
    for name in sort_naturally(names):
        scenes[os.path.dirname(name) or '.'].append(root / name)
    return scenes


def _read_frame(path: Path) -> dict[str, Any]:
    """Read a frame's arrays, and the camera values in its ``campose`` JSON."""
    content = read_hdf5(path)
    for key, call in _RENDERER_CALLS.items():
        if key not in content and not (
            key == 'depth' and 'distance' in content
        ):
            raise UserError(
                f'{path} has no {key!r}. Write it with bproc.renderer.{call}.'
            )
    if content['colors'].ndim != 3 or content['colors'].dtype != np.uint8:
        raise UserError(f'The colors of {path} must be one 8-bit image.')
    state = json.loads(content.get('campose', '{}'))
    return {**(state[0] if isinstance(state, list) else state), **content}


class BlenderProcSource(FrameSource):
    """Frames with ``colors``, ``depth`` or ``distance``, and instances.

    Normals are derived from depth, because BlenderProc's own are blank or in
    the wrong frame if they were enabled before the cameras were placed (its
    issues 524 and 946).
    """

    def list_frame_files(self, frame: Path) -> list[Path]:
        return [frame, frame]  # It holds both the image and the depth.

    def list_scene_files(self, scene: int) -> list[Path]:
        paths = super().list_scene_files(scene)
        camera_path = find_camera_file(paths[0].parent)
        return [*paths, camera_path] if camera_path else paths

    def load_frame(self, frame: Path) -> View:
        content = _read_frame(frame)
        image = np.ascontiguousarray(content['colors'][..., :3])
        pose, max_depth = look_at((0, 0, 0), (0, 0, -1)), None
        if 'cam_K' in content:
            intrinsics = np.array(content['cam_K'], float)
            intrinsics[:2, 2] += (
                0.5  # BlenderProc's pixel centers are integers.
            )
        else:
            camera = CameraFile.from_directory(frame.parent)
            intrinsics = camera.get_intrinsics(
                (image.shape[1], image.shape[0])
            )
            pose, max_depth = camera.get_pose(frame.stem), camera.max_depth
        if 'cam2world_matrix' in content:
            pose = Z_UP_TO_Y_UP @ content['cam2world_matrix'] @ FROM_OPENGL

        instance = convert_instance_ids(content['instance_segmaps'])
        key = 'depth' if 'depth' in content else 'distance'
        depth = convert_to_meters(content[key], 1, instance, max_depth)
        if key == 'distance':
            depth = ray_length_to_z(depth, intrinsics)
        return View(image, depth, ABSENT, instance, ABSENT, intrinsics, pose)
