"""Cameras, normals, contours and warps, as pure NumPy functions.

The camera frame is x right, y down, z forward, with pixel centers at
index + 0.5. Poses map camera to world, and world up is +y. Depth is z in
meters and normals face the camera; both are 0 where invalid.
"""

from mmsynssl.geometry.cameras import (
    compute_frustum,
    compute_intrinsics,
    compute_pixel_rays,
    get_elevation,
    look_at,
    ray_length_to_z,
    roll_camera,
    rotate_camera,
)
from mmsynssl.geometry.maps import (
    compute_angular_error,
    compute_contours,
    compute_normals,
    normalize_vectors,
)
from mmsynssl.geometry.views import (
    ABSENT,
    MAP_NAMES,
    View,
    crop_view,
    resize_view,
)
from mmsynssl.geometry.virtual_camera import VirtualCamera, build_rotated_pair

__all__ = [
    'ABSENT',
    'MAP_NAMES',
    'View',
    'VirtualCamera',
    'build_rotated_pair',
    'compute_angular_error',
    'compute_contours',
    'compute_frustum',
    'compute_intrinsics',
    'compute_normals',
    'compute_pixel_rays',
    'crop_view',
    'get_elevation',
    'look_at',
    'normalize_vectors',
    'ray_length_to_z',
    'resize_view',
    'roll_camera',
    'rotate_camera',
]
