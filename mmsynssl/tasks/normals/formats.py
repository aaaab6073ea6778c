"""Conversion between normal file formats and the package's convention.

That convention is x right, y down and z forward, facing the camera, with 0
where invalid.
"""

import numpy as np

from mmsynssl.geometry import normalize_vectors
from mmsynssl.tasks.normals.kinect import FRAME_SIZE, fit_raw_frame_normals
from mmsynssl.utils import UserError
from mmsynssl.utils.images import read_image, read_map

# The PNG channels of x, y and z, and the sign that makes them face the camera.
PNG_CONVENTIONS = {
    'facing': ([0, 1, 2], 1),
    'away': ([0, 1, 2], -1),
    'ladicky': ([2, 1, 0], 1),
}
# Files mark invalid pixels with mid-gray, which decodes to a length of 0, or
# with black or white, which decode to a length of 1.73.
_MIN_LENGTH, _MAX_LENGTH = 0.5, 1.5


def _read_kinect_normals(path: str) -> np.ndarray:
    disparity = read_map(path)
    if disparity.shape != FRAME_SIZE[::-1]:
        raise UserError(f'{path} is not a 640 x 480 depth frame. Remove it.')
    # NYUv2's files are little-endian, although PGM specifies big-endian.
    return fit_raw_frame_normals(disparity.astype(np.uint16).byteswap())


def read_normals(path: str, convention: str) -> np.ndarray:
    """Read a normal map.

    Args:
        path: An RGB image, in which black, white, mid-gray and transparent
            pixels are invalid, or a raw depth frame of NYUv2.
        convention: A key of ``PNG_CONVENTIONS``, or ``kinect`` for raw depth.

    Returns:
        H x W x 3 float32 unit normals in the package's convention.

    Raises:
        UserError: If the file cannot hold normals.
    """
    if convention == 'kinect':
        return _read_kinect_normals(path)
    stored = read_map(path)
    if stored.ndim != 3 or stored.shape[2] < 3:
        # PNG optimizers store maps with few distinct normals as palettes.
        stored = read_image(path, keep_contrast=False)
        if stored.any() and (stored == stored[..., :1]).all():
            raise UserError(f'{path} is not RGB, so it cannot hold normals.')
    channels, sign = PNG_CONVENTIONS[convention]
    vectors = sign * (stored[..., channels].astype(np.float32) / 127.5 - 1)
    squared_length = np.einsum('...i,...i->...', vectors, vectors)
    valid = squared_length > _MIN_LENGTH**2
    valid &= squared_length < _MAX_LENGTH**2
    if stored.shape[2] == 4 and stored[..., 3].any():
        valid &= stored[..., 3] > 0
    return normalize_vectors(vectors) * valid[..., None]


def encode_normals(normal: np.ndarray) -> np.ndarray:
    """Convert H x W x 3 normals to uint8 RGB in the ``facing`` convention."""
    stored = np.rint((normal + 1) * 127.5) * normal.any(-1, keepdims=True)
    return stored.astype(np.uint8)
