"""``camera.json``, which states what image and depth files cannot."""

import difflib
import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from mmsynssl.datasets.sources.depth_markers import convert_to_meters
from mmsynssl.geometry import compute_intrinsics, look_at, ray_length_to_z
from mmsynssl.geometry.cameras import Size
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

_FILE_NAMES = 'camera.json', 'Camera.json', 'camera.JSON', 'CAMERA.JSON'
_EXAMPLE = '{"fx": 500, "fy": 500, "cx": 320, "cy": 240, "depth_unit": "mm"}'
_METERS_PER_UNIT = {'m': 1.0, 'cm': 0.01, 'mm': 0.001}
_DIRECTIONS = {
    'right': (1, 0, 0),
    'left': (-1, 0, 0),
    'down': (0, 1, 0),
    'up': (0, -1, 0),
    'forward': (0, 0, 1),
    'back': (0, 0, -1),
}


def find_camera_file(directory: Path) -> Path | None:
    """Return the ``camera.json`` in ``directory`` or the nearest above it.

    The parents of the path as given take precedence over those of the target
    of a symbolic link.
    """
    for start in Path(os.path.abspath(directory)), directory.resolve():
        for parent in start, *start.parents:
            for name in _FILE_NAMES:
                if os.path.isfile(parent / name):
                    return parent / name
    return None


def _format_problem(source: PathLike, error: Exception) -> str:
    return f'Cannot use {source}: {error}. It should look like {_EXAMPLE}'


@dataclass(frozen=True)
class CameraFile:
    """The content of a ``camera.json``.

    Attributes:
        path: The file.
        fx: Horizontal focal length in pixels. Either it or ``fov`` is given.
        fy: Vertical focal length in pixels; by default ``fx``.
        cx: The x of the principal point in pixels; by default the center.
        cy: The y of the principal point in pixels; by default the center.
        fov: Horizontal field of view in degrees.
        depth_unit: ``'m'``, ``'cm'``, ``'mm'``, or meters for each unit.
        depth_kind: ``'z'``, or ``'ray'`` for the distance from the camera.
        max_depth: The distance in meters from which depth is invalid.
        normal_axes: The direction of each channel of the normals.
        poses: A 4 x 4 camera-to-world matrix for each file stem.
    """

    path: Path
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    fov: float | None = None
    depth_unit: str | float | None = None
    depth_kind: str = 'z'
    max_depth: float | None = None
    normal_axes: str = 'right down forward'
    poses: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory: Path) -> 'CameraFile':
        """Read and validate the file that applies to a scene's directory."""
        path = find_camera_file(directory)
        if path is None:
            raise UserError(
                f'There is no camera.json in {directory} or above it. Create '
                f'one such as {_EXAMPLE}'
            )
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(_format_problem(path, error)) from error
        return cls.from_content(content, path)

    @classmethod
    def from_content(cls, content: Any, source: PathLike) -> 'CameraFile':
        """Validate the keys of a file; error messages name ``source``."""
        try:
            camera = cls(Path(source), **cls._normalize_keys(content))
            camera._validate_values()
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(_format_problem(source, error)) from error
        return camera

    @classmethod
    def _normalize_keys(cls, content: dict[str, Any]) -> dict[str, Any]:
        """Strip and lower-case keys and strings, and reject unknown keys."""
        known_keys = [entry.name for entry in fields(cls)][1:]
        values = {}
        for key, value in content.items():
            key = key.strip().lower()
            if key not in known_keys:
                matches = difflib.get_close_matches(key, known_keys, 1)
                suggestions = ', '.join(matches or known_keys)
                raise ValueError(f'{key!r} is not a key; try {suggestions}')
            is_string = isinstance(value, str)
            values[key] = value.strip().lower() if is_string else value
        return values

    def _validate_values(self) -> None:
        if (self.fx is None) == (self.fov is None):
            raise ValueError('give either fx or fov')
        for key in 'fx', 'fy', 'cx', 'cy', 'fov', 'depth_unit', 'max_depth':
            value = getattr(self, key)
            is_unit = key == 'depth_unit' and value in _METERS_PER_UNIT
            is_number = isinstance(value, int | float) and np.isfinite(value)
            is_in_range = is_number and (value > 0 or key in ('cx', 'cy'))
            if not (value is None or is_unit or is_in_range):
                raise ValueError(f'{key} cannot be {value!r}')
        if self.fov is not None and not 4 < self.fov < 180:
            raise ValueError(f'fov is in degrees and cannot be {self.fov}')
        if self.depth_kind not in ('z', 'ray'):
            raise ValueError('depth_kind must be "z" or "ray"')
        names = self.normal_axes.split()
        axes = np.array([_DIRECTIONS.get(name, (0, 0, 0)) for name in names])
        if len(names) != 3 or not np.linalg.det(axes):
            raise ValueError(
                'normal_axes must name three different axes out of '
                + ', '.join(_DIRECTIONS)
            )
        for stem, pose in self.poses.items():
            matrix = np.array(pose, float)
            if matrix.shape != (4, 4) or not np.allclose(
                matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=1e-2
            ):
                raise ValueError(
                    f'the pose of {stem} is not a rigid 4 x 4 matrix'
                )

    def get_intrinsics(self, size: Size) -> np.ndarray:
        """Return the 3 x 3 intrinsics for images of this width and height."""
        matrix = compute_intrinsics(size, self.fov or 90)
        for index, value in (
            ((0, 0), self.fx),
            ((1, 1), self.fy or self.fx),
            ((0, 2), self.cx),
            ((1, 2), self.cy),
        ):
            if value is not None:
                matrix[index] = value
        return matrix

    def convert_depth(
        self, values: np.ndarray, instance: np.ndarray | None = None
    ) -> np.ndarray:
        """Convert stored depth to z in meters, with 0 where it is invalid.

        Args:
            values: H x W stored depth.
            instance: H x W instance ids, which help to find the background.

        Returns:
            An H x W float32 array.
        """
        if self.depth_unit is None and values.dtype.kind != 'f':
            raise UserError(
                f'{self.path} must state the unit of integer depth, as in '
                '"depth_unit": "mm".'
            )
        unit: Any = self.depth_unit or 'm'
        meters = convert_to_meters(
            values, _METERS_PER_UNIT.get(unit, unit), instance, self.max_depth
        )
        if self.depth_kind == 'z':
            return meters
        return ray_length_to_z(meters, self.get_intrinsics(values.shape[::-1]))

    def convert_normals(self, values: np.ndarray) -> np.ndarray:
        """Convert stored H x W x 3 vectors to our camera frame."""
        axes = [_DIRECTIONS[name] for name in self.normal_axes.split()]
        return values @ np.array(axes, np.float32)

    def get_pose(self, stem: str) -> np.ndarray:
        """Return a frame's pose, or a level camera if there are no poses."""
        if not self.poses:
            return look_at((0, 0, 0), (0, 0, -1))
        if stem not in self.poses:
            raise UserError(f'{self.path} has poses, but none for {stem!r}.')
        return np.array(self.poses[stem], float)
