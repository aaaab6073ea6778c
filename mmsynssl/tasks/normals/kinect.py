"""Normals from the depth frames of NYUv2's Kinect.

Sensor depth is noisy and coarsely quantized, so normals come from plane fits
over a wide neighborhood, whereas ``geometry.compute_normals`` differentiates
exact depth. The calibration is that of the NYUv2 toolbox.
"""

import functools

import cv2
import numba
import numpy as np

from mmsynssl.geometry import compute_pixel_rays

FRAME_SIZE = 640, 480
# The pixels of a color frame that the depth camera also sees.
VALID_WINDOW = np.s_[44:471, 40:601]


def _build_intrinsics(
    fx: float, fy: float, cx: float, cy: float
) -> np.ndarray:
    # The toolbox's pixel indices are one-based.
    return np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


COLOR_INTRINSICS = _build_intrinsics(518.8579, 519.4696, 325.5824, 253.7362)
DEPTH_INTRINSICS = _build_intrinsics(582.6245, 582.6910, 313.0448, 238.4439)
_COLOR_DISTORTION = np.array(
    [0.207966, -0.586138, 0.000722, 0.001048, 0.498570]
)
_DEPTH_DISTORTION = np.array(
    [-0.099897, 0.390653, 0.001929, -0.001942, -0.510317]
)
# From the depth camera's frame to the color camera's, in meters.
_ROTATION = np.array(
    [
        [0.999978, -0.005036, -0.004320],
        [0.005052, 0.999981, 0.003666],
        [0.004301, -0.003688, 0.999984],
    ],
    np.float32,
)
_TRANSLATION = np.array([-0.025032, 0.000293, -0.000662], np.float32)
# OpenCV puts pixel centers at integer coordinates.
_TO_OPENCV = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])

# The toolbox clamps depth beyond the sensor's range to this many meters.
MAX_DEPTH = 10.0
_NEIGHBOR_OFFSETS = -9, -6, -3, -1, 0, 1, 3, 6, 9
_MAX_RELATIVE_DEPTH_CHANGE = 0.05


@numba.njit(cache=True, fastmath=True)
def _fit_planes(points: np.ndarray) -> np.ndarray:
    """Fit total least squares normals to H x W x 3 points with z > 0."""
    height, width = points.shape[:2]
    normals = np.zeros_like(points)
    for v in range(height):
        for u in range(width):
            px, py, pz = points[v, u, 0], points[v, u, 1], points[v, u, 2]
            if pz <= 0:
                continue
            n = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
            for dv in _NEIGHBOR_OFFSETS:
                for du in _NEIGHBOR_OFFSETS:
                    row, column = v + dv, u + du
                    if not (0 <= row < height and 0 <= column < width):
                        continue
                    z = float(points[row, column, 2] - pz)
                    if abs(z) >= _MAX_RELATIVE_DEPTH_CHANGE * pz:
                        continue
                    x = float(points[row, column, 0] - px)
                    y = float(points[row, column, 1] - py)
                    n, sx, sy, sz = n + 1, sx + x, sy + y, sz + z
                    xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
                    yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
            xx, xy, xz = xx - sx * sx / n, xy - sx * sy / n, xz - sx * sz / n
            yy, yz, zz = yy - sy * sy / n, yz - sy * sz / n, zz - sz * sz / n
            # The normal is the dominant eigenvector of the adjugate of the
            # scatter matrix, which vanishes for collinear points.
            a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
            d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
            if a + d + f <= 1e-5 * (xx + yy + zz) ** 2:
                continue
            x, y, z = -float(px), -float(py), -float(pz)
            for _ in range(12):
                x, y, z = (
                    a * x + b * y + c * z,
                    b * x + d * y + e * z,
                    c * x + e * y + f * z,
                )
                scale = 1 / max(np.sqrt(x * x + y * y + z * z), 1e-100)
                x, y, z = x * scale, y * scale, z * scale
            # Power iteration keeps the sign of its camera-facing start.
            normals[v, u, 0], normals[v, u, 1], normals[v, u, 2] = x, y, z
    return normals


def fit_normals(depth: np.ndarray) -> np.ndarray:
    """Fit normals to a depth map that is registered to the color camera.

    Args:
        depth: 480 x 640 depth in meters, in the undistorted color frame. A
            value that is not strictly between 0 and ``MAX_DEPTH`` is invalid.

    Returns:
        480 x 640 x 3 float32 unit normals that face the camera. They are zero
        where the depth is invalid, and outside ``VALID_WINDOW``.
    """
    depth = np.where((depth > 0) & (depth < MAX_DEPTH), depth, 0)
    points = (
        compute_pixel_rays(COLOR_INTRINSICS, FRAME_SIZE) * depth[..., None]
    )
    normal = np.zeros(points.shape, np.float32)
    normal[VALID_WINDOW] = _fit_planes(points[VALID_WINDOW].astype(np.float32))
    return normal


@functools.cache
def _get_distortion_maps() -> tuple[np.ndarray, np.ndarray]:
    """Return maps that undistort a depth frame and distort a color frame."""
    depth, color = _TO_OPENCV @ DEPTH_INTRINSICS, _TO_OPENCV @ COLOR_INTRINSICS
    undistort, _ = cv2.initUndistortRectifyMap(
        depth, _DEPTH_DISTORTION, np.eye(3), depth, FRAME_SIZE, cv2.CV_32FC2
    )
    pixels = np.indices(FRAME_SIZE, np.float32).T.reshape(-1, 1, 2)
    distort = cv2.undistortPoints(pixels, color, _COLOR_DISTORTION, P=color)
    return undistort, distort.reshape(undistort.shape)


def _remap_nearest(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return cv2.remap(
        values, coordinates[..., 0], coordinates[..., 1], cv2.INTER_NEAREST
    )


def register_depth(disparity: np.ndarray) -> np.ndarray:
    """Project a raw depth frame into the undistorted color frame.

    Args:
        disparity: 480 x 640 raw 11-bit values. 0, and any value beyond the
            sensor's range such as 2047, means no reading.

    Returns:
        480 x 640 depth in meters, 0 where invalid.
    """
    z = 351.3 / (1092.5 - disparity.astype(np.float32)) * (disparity > 0)
    z = _remap_nearest(z, _get_distortion_maps()[0])
    is_valid = (z > 0) & (z < MAX_DEPTH)
    points = (
        compute_pixel_rays(DEPTH_INTRINSICS, FRAME_SIZE)[is_valid]
        * z[is_valid, None]
    )
    u, v, z = COLOR_INTRINSICS @ (points @ _ROTATION.T + _TRANSLATION).T
    u, v = np.floor([u / z, v / z]).astype(np.intp)
    is_inside = (u >= 0) & (u < FRAME_SIZE[0]) & (v >= 0) & (v < FRAME_SIZE[1])
    z_buffer = np.full(FRAME_SIZE[0] * FRAME_SIZE[1], np.inf)
    np.minimum.at(z_buffer, (v * FRAME_SIZE[0] + u)[is_inside], z[is_inside])
    return np.nan_to_num(z_buffer, posinf=0).reshape(FRAME_SIZE[::-1])


def fit_raw_frame_normals(disparity: np.ndarray) -> np.ndarray:
    """Fit normals to a raw depth frame.

    Args:
        disparity: See ``register_depth``.

    Returns:
        480 x 640 x 3 normals, aligned with the raw, distorted color frame.
    """
    normal = fit_normals(register_depth(disparity))
    return _remap_nearest(normal, _get_distortion_maps()[1])
