"""Point clouds from depth maps."""

import math

import numpy as np

from mmsynssl.geometry.cameras import compute_pixel_rays

_PLY_TYPES = {'<f4': 'float', '|u1': 'uchar'}


def build_point_cloud(
    depth: np.ndarray,
    intrinsics: np.ndarray,
    colors: np.ndarray,
    normals: np.ndarray | None = None,
    max_points: int = 2**22,
) -> np.ndarray:
    """Unproject the pixels that have a valid depth.

    Args:
        depth: z in meters, of shape (H, W).
        intrinsics: Intrinsic matrix of shape (3, 3).
        colors: RGB uint8 image of shape (H, W, 3).
        normals: Unit normals of shape (H, W, 3), if there are any.
        max_points: A map with more pixels is subsampled on a regular grid.

    Returns:
        A record array in row-major order of the pixels. Its fields are ``x``,
        ``y`` and ``z`` in the camera frame, ``nx``, ``ny`` and ``nz`` if there
        are normals, and ``red``, ``green`` and ``blue``.
    """
    step = math.ceil(math.sqrt(depth.size / max_points))
    grid = np.s_[::step, ::step]
    z = depth[grid].astype(np.float32)
    # Maps the pixel centers of the grid to those of the full image.
    offset = (1 - step) / 2
    to_image = np.array([[step, 0, offset], [0, step, offset], [0, 0, 1]])
    rays = compute_pixel_rays(
        np.linalg.solve(to_image, intrinsics), (z.shape[1], z.shape[0])
    )
    is_valid = np.isfinite(z) & (z > 0)
    points = rays[is_valid] * z[is_valid, None]
    fields = dict(zip('xyz', points.T))
    if normals is not None:
        components = normals[grid][is_valid].astype(np.float32).T
        fields.update(zip(('nx', 'ny', 'nz'), components))
    fields.update(zip(('red', 'green', 'blue'), colors[grid][is_valid].T))
    dtype = [(name, values.dtype) for name, values in fields.items()]
    return np.rec.fromarrays(list(fields.values()), dtype)


def encode_ply(points: np.ndarray) -> bytes:
    """Return a binary PLY file of the result of ``build_point_cloud``."""
    header = [
        'ply',
        'format binary_little_endian 1.0',
        f'element vertex {len(points)}',
        *(
            f'property {_PLY_TYPES[dtype]} {name}'
            for name, dtype, *_ in points.dtype.descr
        ),
        'end_header\n',
    ]
    return '\n'.join(header).encode() + points.tobytes()
