"""A z-buffer that finds the hits of the rays through all pixel centers.

It gives the same hits as Embree does, about twice as fast. Triangles are
rasterized in homogeneous coordinates, so none has to be clipped.
"""

import math
from typing import Any

import numpy as np

from mmsynssl.geometry.cameras import Size
from mmsynssl.synthesis.rendering.intersection import Hits
from mmsynssl.synthesis.rendering.vectors import (
    Vector,
    add,
    cross,
    dot,
    inline,
    kernel,
    load_vector,
    scale,
)

_MAX_DEPTH = 1e9
# In pixels. It keeps rounding from opening a gap between adjacent triangles.
_EDGE_TOLERANCE = 1e-7


@kernel
def _project_vertices(
    vertices: np.ndarray,
    projection: np.ndarray,
    width: int,
    height: int,
    points: np.ndarray,
    windows: np.ndarray,
) -> None:
    """Compute (xz, yz, z), and the pixels on either side of each vertex."""
    for index in range(len(vertices)):
        vertex = load_vector(vertices, index)
        for axis in range(3):
            row = load_vector(projection, axis)
            points[index, axis] = dot(row, vertex) + projection[axis, 3]
        z = points[index, 2]
        for axis, size in enumerate((width, height)):
            # An edge from behind the camera can cross the whole image.
            first, last = 0, size
            if z > 1e-9:
                value = min(max(points[index, axis] / z, -1.0), size)
                first = math.ceil(value - _EDGE_TOLERANCE)
                last = math.floor(value + _EDGE_TOLERANCE)
            windows[index, axis], windows[index, axis + 2] = first, last


@inline
def _clip_span(edge: Vector, y: int, left: Any, right: Any) -> tuple[Any, Any]:
    """Narrow a span of row ``y`` to where ``edge`` is not negative."""
    value = edge[1] * y + edge[2]
    if edge[0] > 0:
        return max(left, -value / edge[0]), right
    if edge[0] < 0:
        return left, min(right, -value / edge[0])
    return left, right if value >= 0 else -1.0


@kernel
def _draw_triangles(
    faces: np.ndarray,
    points: np.ndarray,
    windows: np.ndarray,
    inverse_depth: np.ndarray,
    hit_faces: np.ndarray,
) -> None:
    height, width = hit_faces.shape
    for face in range(len(faces)):
        i, j = np.uint32(faces[face, 0]), np.uint32(faces[face, 1])
        k = np.uint32(faces[face, 2])
        left = max(min(windows[i, 0], windows[j, 0], windows[k, 0]), 0)
        top = max(min(windows[i, 1], windows[j, 1], windows[k, 1]), 0)
        right = min(
            max(windows[i, 2], windows[j, 2], windows[k, 2]), width - 1
        )
        bottom = min(
            max(windows[i, 3], windows[j, 3], windows[k, 3]), height - 1
        )
        if left > right or top > bottom:
            continue
        a, b = load_vector(points, i), load_vector(points, j)
        c = load_vector(points, k)
        volume = dot(a, cross(b, c))
        if max(a[2], b[2], c[2]) <= 0 or abs(volume) < 1e-30:
            continue
        # At a pixel, each of these is a barycentric weight divided by z.
        factor = 1 / volume
        edge_a, edge_b = scale(cross(b, c), factor), scale(cross(c, a), factor)
        edge_c = scale(cross(a, b), factor)
        slope_x, slope_y, offset = add(add(edge_a, edge_b), edge_c)
        for y in range(top, bottom + 1):
            start, stop = _clip_span(edge_a, y, float(left), float(right))
            start, stop = _clip_span(edge_b, y, start, stop)
            start, stop = _clip_span(edge_c, y, start, stop)
            if start > stop + _EDGE_TOLERANCE:
                continue
            depth_row, face_row = inverse_depth[y], hit_faces[y]
            first = np.uint32(math.ceil(start - _EDGE_TOLERANCE))
            last = np.uint32(math.floor(stop + _EDGE_TOLERANCE) + 1)
            for x in range(first, last):
                value = slope_x * x + (slope_y * y + offset)
                is_nearer = value > depth_row[x]
                depth_row[x] = value if is_nearer else depth_row[x]
                face_row[x] = face if is_nearer else face_row[x]


@kernel
def _compute_barycentrics(
    faces: np.ndarray,
    points: np.ndarray,
    hit_faces: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
) -> None:
    height, width = hit_faces.shape
    previous = -1
    edge_b = edge_c = total = (0.0, 0.0, 1.0)
    for y in range(height):
        for x in range(width):
            face = hit_faces[y, x]
            if face != previous and face >= 0:
                i, j, k = load_vector(faces, face)
                a, b = load_vector(points, i), load_vector(points, j)
                c = load_vector(points, k)
                edge_b, edge_c = cross(c, a), cross(a, b)
                total, previous = add(add(edge_b, edge_c), cross(b, c)), face
            pixel = float(x), float(y), 1.0
            factor = 1 / dot(total, pixel)
            u[y, x] = dot(edge_b, pixel) * factor
            v[y, x] = dot(edge_c, pixel) * factor


def rasterize_triangles(
    vertices: np.ndarray,
    faces: np.ndarray,
    intrinsics: np.ndarray,
    pose: np.ndarray,
    size: Size,
) -> Hits:
    """Find the nearest triangle at the center of each pixel.

    Args:
        vertices: V x 3 float32 world positions.
        faces: F x 3 int32 vertex indices.
        intrinsics: 3 x 3 camera matrix.
        pose: 4 x 4 camera-to-world matrix.
        size: Width and height in pixels.

    Returns:
        For the pixels in row-major order, the arrays that Embree gives for
        directions with z = 1: ``primID`` (-1 for a miss), ``tfar``, ``u`` and
        ``v``.
    """
    width, height = size
    projection = intrinsics @ np.linalg.inv(pose)[:3]
    # This moves the pixel centers to integer coordinates.
    projection[:2] -= 0.5 * projection[2]
    points = np.empty((len(vertices), 3))
    windows = np.empty((len(vertices), 4), np.int16)
    _project_vertices(vertices, projection, width, height, points, windows)
    inverse_depth = np.full((height, width), 1 / _MAX_DEPTH)
    hit_faces = np.full((height, width), -1, np.int32)
    _draw_triangles(faces, points, windows, inverse_depth, hit_faces)
    u, v = np.empty((2, height, width), np.float32)
    _compute_barycentrics(faces, points, hit_faces, u, v)
    return dict(
        primID=hit_faces.ravel(),
        tfar=1 / inverse_depth.astype(np.float32).ravel(),
        u=u.ravel(),
        v=v.ravel(),
    )
