"""Shared code of the sources that keep a set of files for each frame."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mmsynssl.datasets.sources.base import compute_scene_keys
from mmsynssl.geometry import ABSENT, MAP_NAMES, View, compute_normals
from mmsynssl.utils import UserError

#: Converts from a world frame with +z up to ours.
Z_UP_TO_Y_UP = np.array(
    [[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]]
)
#: Converts between our camera frame and one with y up and z backward.
FROM_OPENGL = np.diag([1.0, -1, -1, 1])


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sort names so that ``9.png`` comes before ``10.png``."""
    return sorted(
        names, key=lambda name: re.sub(r'\d+', lambda m: m[0].zfill(20), name)
    )


def read_hdf5(path: Path) -> dict[str, Any]:
    """Read every array at the top level of an HDF5 file."""
    try:
        with h5py.File(path) as file:
            return {
                key: value[()]
                for key, value in file.items()
                if isinstance(value, h5py.Dataset)
            }
    except OSError as error:
        raise UserError(
            f'{path} is missing, truncated or not HDF5. Restore it, or '
            'remove its frame.'
        ) from error


def convert_instance_ids(values: np.ndarray) -> np.ndarray:
    """Convert an instance mask to uint16 ids.

    Args:
        values: H x W ids or H x W x C colors. Values that are not integers
            from 0 to 65,535 are renumbered, and then differ between frames.

    Returns:
        An H x W uint16 array, which is 0 where ``values`` is 0 or NaN.
    """
    values = np.nan_to_num(values)
    if values.dtype.kind == 'f' and (values % 1).any():
        values = _rank_values(values)
    ids = values.astype(np.int64)
    if ids.ndim == 3:
        ids = ids @ (1 << 16 * np.arange(ids.shape[2]))
    if ids.min() < 0 or ids.max() >= 2**16:
        ids = _rank_values(ids)
    return ids.astype(np.uint16)


def _rank_values(values: np.ndarray) -> np.ndarray:
    """Replace each value other than 0 by its rank, starting from 1."""
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return np.where(values == 0, 0, ranks + 1)


class FrameSource:
    """Base class of sources whose scenes consist of single frames.

    Args:
        root: The directory of the source.
        frames: For each scene name, the objects that identify its frames.
    """

    paired = False

    def __init__(
        self, root: Path, frames: Mapping[str, Sequence[Any]]
    ) -> None:
        self.root = root
        self.names = sort_naturally(frames)
        self.frames = [frames[name] for name in self.names]
        self.scene_ids = np.arange(len(self.names))
        self.counts = np.array([len(scene) for scene in self.frames])

    def load_frame(self, frame: Any) -> View:
        """Load a frame. Its normals and classes may be ``ABSENT``."""
        raise NotImplementedError

    def list_frame_files(self, frame: Any) -> list[Path]:
        """Return the files of a frame, starting with its image and depth."""
        raise NotImplementedError

    def list_scene_files(self, scene: int) -> list[Path]:
        """Return every file that determines the views of a scene."""
        files = map(self.list_frame_files, self.frames[scene])
        return list(dict.fromkeys(path for paths in files for path in paths))

    @functools.cached_property
    def scene_keys(self) -> list[str]:
        """For each scene, a key that it shares with its copies."""
        return compute_scene_keys(
            [self.list_frame_files(frames[0])[:2] for frames in self.frames]
        )

    def read(
        self, scene: int, view: int, maps: Collection[str] = MAP_NAMES
    ) -> View:
        """Read a view, deriving missing normals from its depth."""
        frame = self.frames[scene][view]
        fields = vars(self.load_frame(frame)).copy()
        image_shape = fields['img'].shape[:2]
        for name in MAP_NAMES:
            map_shape = fields[name].shape[:2]
            if fields[name] is not ABSENT and map_shape != image_shape:
                raise UserError(
                    f'The {name} map of {frame} has {map_shape} rows and '
                    f'columns, and its upright image has {image_shape}. They '
                    'must be equal.'
                )
        if fields['normal'] is ABSENT and 'normal' in maps:
            fields['normal'] = compute_normals(
                fields['depth'], fields['intrinsics']
            )
        if fields['semantic'] is ABSENT:
            fields['semantic'] = np.zeros(image_shape, np.uint8)
        return View(**fields)
