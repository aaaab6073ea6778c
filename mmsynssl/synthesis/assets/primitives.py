"""Parametric solids and surfaces that the built-in objects consist of.

All faces are wound outward and +y is up. Lengths and texture coordinates are
in meters.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import shapely
from numpy.typing import ArrayLike

from mmsynssl.synthesis.assets.shape import (
    Shape,
    merge_shapes,
    to_unit_vectors,
)

# Adjacent edges whose normals have a smaller cosine form a sharp corner.
_CREASE_COSINE = 0.6


@cache
def _get_grid_faces(row_count: int, column_count: int) -> np.ndarray:
    """Triangulate a vertex grid; normals are column step x row step."""
    index = np.arange(row_count * column_count).reshape(
        row_count, column_count
    )
    # The four corners of each grid cell, in winding order.
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def _make_grid(
    points: np.ndarray, normals: np.ndarray, uv: np.ndarray
) -> Shape:
    """Create a shape from arrays of shape (rows, columns, components)."""
    return Shape(
        points.reshape(-1, 3),
        _get_grid_faces(*points.shape[:2]),
        normals.reshape(-1, 3),
        uv.reshape(-1, 2),
    )


def _compute_arc_lengths(points: np.ndarray) -> np.ndarray:
    """Return the cumulative length of a polyline at each of its points."""
    segment_lengths = np.sqrt(((points[1:] - points[:-1]) ** 2).sum(-1))
    return np.concatenate([[0], np.cumsum(segment_lengths)])


def make_surface(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Shape:
    """Create a smooth surface through a grid of points.

    Args:
        x: The x coordinates, broadcastable to (rows, columns).
        y: The y coordinates, broadcastable to (rows, columns).
        z: The z coordinates, broadcastable to (rows, columns).

    Returns:
        An open surface. Its normals are the cross product of the tangents
        along the column index and along the row index.
    """
    points = np.stack(np.broadcast_arrays(x, y, z), -1).astype(float)
    row_tangents, column_tangents = np.gradient(points, axis=(0, 1))
    uv = np.empty((*points.shape[:2], 2))
    uv[..., 0] = _compute_arc_lengths(points[len(points) // 2])
    uv[..., 1] = _compute_arc_lengths(points[:, points.shape[1] // 2])[:, None]
    return _make_grid(
        points, to_unit_vectors(np.cross(column_tangents, row_tangents)), uv
    )


def make_quad(width: float, height: float) -> Shape:
    """Create a vertical rectangle that faces +z.

    Args:
        width: Size along x.
        height: Size along y.

    Returns:
        A rectangle whose bottom edge is centered on the origin.
    """
    uv = np.array([(0, 0), (width, 0), (0, height), (width, height)], float)
    vertices = np.zeros((4, 3))
    vertices[:, :2] = uv - (width / 2, 0)
    normals = np.array([(0.0, 0.0, 1.0)] * 4)
    return Shape(vertices, _get_grid_faces(2, 2), normals, uv)


@cache
def _get_cube(resolution: int) -> tuple[Shape, np.ndarray]:
    """Return the cube [-1, 1]^3 and the two uv axes of each vertex."""
    v, u = np.mgrid[-1 : 1 : resolution * 1j, -1 : 1 : resolution * 1j]
    points = np.stack([u, v, np.ones_like(u)], -1)
    front = _make_grid(points, points * (0, 0, 1), points[..., :2])
    side_faces = [front.rotate_y(i * math.pi / 2) for i in range(4)]
    cube = merge_shapes(
        [*side_faces, front.rotate_x(-math.pi / 2), front.rotate_y_to_z()]
    )
    uv_axes = [(0, 1), (2, 1), (0, 1), (2, 1), (0, 2), (0, 2)]
    return cube, np.repeat(uv_axes, resolution * resolution, axis=0)


def make_box(width: float, height: float, depth: float) -> Shape:
    """Create an axis-aligned box.

    Args:
        width: Size along x.
        height: Size along y.
        depth: Size along z.

    Returns:
        A box whose bottom face is centered on the origin.
    """
    cube, uv_axes = _get_cube(2)
    vertices = (cube.vertices + (0, 1, 0)) * (width / 2, height / 2, depth / 2)
    uv = vertices[np.arange(24)[:, None], uv_axes]
    return Shape(vertices, cube.faces, cube.normals, uv)


def make_rounded_box(
    width: float, height: float, depth: float, radius: float, bulge: float = 0
) -> Shape:
    """Create an axis-aligned box with rounded edges.

    Args:
        width: Size along x.
        height: Size along y.
        depth: Size along z.
        radius: Edge radius, clipped to just under half the smallest size.
        bulge: Additional height of the center of the top face.

    Returns:
        A box whose bottom face is centered on the origin.
    """
    cube, uv_axes = _get_cube(5)
    half_size = np.array((width, height, depth)) / 2
    radius = min(radius, 0.95 * half_size.min())
    signs = np.sign(cube.vertices.round(6))
    normals = to_unit_vectors(signs * (np.abs(cube.vertices) > 0.75))
    vertices = signs * (half_size - radius) + radius * normals
    vertices[:, 1] += half_size[1] + bulge * (signs == (0, 1, 0)).all(1)
    uv = vertices[np.arange(len(uv_axes))[:, None], uv_axes]
    return Shape(vertices, cube.faces, normals, uv)


def smooth_polyline(points: ArrayLike, iterations: int = 1) -> np.ndarray:
    """Smooth a polyline with Chaikin's corner-cutting algorithm.

    Args:
        points: Vertices of shape (N, D).
        iterations: Number of subdivision steps.

    Returns:
        Vertices of shape (M, D), with unchanged end points.
    """
    line = np.asarray(points, float)
    for _ in range(iterations):
        starts = line[:-1]
        ends = line[1:]
        subdivided = np.stack(
            [0.75 * starts + 0.25 * ends, 0.25 * starts + 0.75 * ends], 1
        )
        inner = subdivided.reshape(-1, line.shape[1])[1:-1]
        line = np.concatenate([line[:1], inner, line[-1:]])
    return line


def _compute_outline_normals(
    line: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a 2D polyline with sharp corners duplicated, and its normals.

    The normals point to the right of the direction of the polyline.
    """
    edge_normals = to_unit_vectors((line[1:] - line[:-1])[:, ::-1] * (1, -1))
    before = np.concatenate([edge_normals[:1], edge_normals])
    after = np.concatenate([edge_normals, edge_normals[-1:]])
    is_sharp = (before * after).sum(1) < _CREASE_COSINE
    first = np.where(
        is_sharp[:, None], before, to_unit_vectors(before + after)
    )
    keep = np.stack([np.ones_like(is_sharp), is_sharp], 1)
    return np.stack([line, line], 1)[keep], np.stack([first, after], 1)[keep]


def _remove_degenerate_faces(shape: Shape) -> Shape:
    """Remove the zero-area triangles that occur at poles and creases."""
    corners = shape.vertices[shape.faces]
    edge_lengths = np.abs(corners - corners[:, (1, 2, 0)]).sum(2)
    faces = shape.faces[edge_lengths.min(1) > 1e-9]
    return Shape(shape.vertices, faces, shape.normals, shape.uv)


@cache
def _get_unit_circle(segments: int) -> np.ndarray:
    """Return a closed unit circle in the xz plane, as rows (x, 1, z)."""
    angles = np.linspace(-math.pi, math.pi, segments + 1)
    return np.stack([np.sin(angles), np.ones(segments + 1), np.cos(angles)], 1)


def revolve_profile(profile: ArrayLike, segments: int = 12) -> Shape:
    """Create a surface of revolution about the y axis.

    Args:
        profile: (radius, y) points of shape (N, 2), from the bottom to the top
            of the outer surface.
        segments: Number of angular subdivisions.

    Returns:
        The surface, with smooth normals except at sharp profile corners.
    """
    line, normals = _compute_outline_normals(np.asarray(profile, float))
    circle = _get_unit_circle(segments)
    uv = np.empty((len(line), segments + 1, 2))
    segment_length = math.tau * line[:, 0].max() / segments
    uv[..., 0] = np.arange(segments + 1) * segment_length
    uv[..., 1] = -_compute_arc_lengths(line)[:, None]
    points = line[:, None, (0, 1, 0)] * circle
    return _remove_degenerate_faces(
        _make_grid(points, normals[:, None, (0, 1, 0)] * circle, uv)
    )


def sweep_superellipse(
    width: float, depth: float, profile: ArrayLike, exponent: float
) -> Shape:
    """Sweep a profile along a superellipse in the xz plane.

    Args:
        width: Size of the superellipse along x.
        depth: Size of the superellipse along z.
        profile: (inset, y) points of shape (N, 2), where the inset is the
            distance inward from the superellipse.
        exponent: 2 gives an ellipse; larger values approach a rectangle.

    Returns:
        The swept surface, centered on the y axis.
    """
    # Duplicated rows prevent smoothing of the normals across sharp corners.
    line, _ = _compute_outline_normals(np.asarray(profile, float))
    x, _, z = _get_unit_circle(28).T
    radii = (np.abs(x) ** exponent + np.abs(z) ** exponent) ** (-1 / exponent)
    inset = line[:, :1]
    y = line[:, 1:]
    half_widths = np.maximum(width / 2 - inset, 0.002)
    half_depths = np.maximum(depth / 2 - inset, 0.001)
    return _remove_degenerate_faces(
        make_surface(x * radii * half_widths, y, z * radii * half_depths)
    )


def make_cylinder(radius: float, height: float, segments: int = 12) -> Shape:
    """Create a closed cylinder about the y axis.

    Args:
        radius: Radius of the cylinder.
        height: Size along y.
        segments: Number of angular subdivisions.

    Returns:
        A cylinder whose bottom face is centered on the origin.
    """
    profile = [(0, 0), (radius, 0), (radius, height), (0, height)]
    shape = revolve_profile(profile, segments)
    is_cap = np.abs(shape.normals[:, 1:2]) > 0.5
    return shape.replace_uv(np.where(is_cap, shape.vertices[:, ::2], shape.uv))


@cache
def _get_unit_sphere(segments: int) -> Shape:
    angles = np.linspace(0, math.pi, segments // 2 + 2)
    return revolve_profile(
        np.stack([np.sin(angles), -np.cos(angles)], 1), segments
    )


def make_ellipsoid(x: float, y: float, z: float, segments: int = 8) -> Shape:
    """Create an axis-aligned ellipsoid.

    Args:
        x: Radius along x.
        y: Radius along y.
        z: Radius along z.
        segments: Number of angular subdivisions about the y axis.

    Returns:
        An ellipsoid centered on the origin.
    """
    sphere = _get_unit_sphere(segments)
    return sphere.scale(x, y, z).replace_uv(sphere.uv * (x + y + z) / 3)


def make_tube(path: ArrayLike, radius: ArrayLike, segments: int = 6) -> Shape:
    """Sweep a circle along a polyline.

    Args:
        path: Points of shape (N, 3).
        radius: A single radius, or one radius per point.
        segments: Number of angular subdivisions.

    Returns:
        A tube with open ends.
    """
    line = np.asarray(path, float)
    padded = np.concatenate([line[:1], line, line[-1:]])
    tangents = to_unit_vectors(padded[2:] - padded[:-2])
    # The axis least aligned with the path gives a frame that does not twist.
    axis = np.abs(tangents).max(0).argmin()
    frame_u = to_unit_vectors(
        np.eye(3)[axis] - tangents * tangents[:, axis, None]
    )
    frame_v = np.cross(tangents, frame_u)
    circle = _get_unit_circle(segments)
    normals = (
        frame_u[:, None] * circle[:, 2:] + frame_v[:, None] * circle[:, :1]
    )
    radii = np.reshape(radius, (-1, 1, 1))
    uv = np.empty((len(line), segments + 1, 2))
    uv[..., 0] = _compute_arc_lengths(line)[:, None]
    uv[..., 1] = np.arange(segments + 1) * (math.tau * radii.max() / segments)
    return _make_grid(line[:, None] + radii * normals, normals, uv)


def triangulate_polygon(polygon: shapely.Polygon) -> Shape:
    """Triangulate a horizontal polygon.

    Args:
        polygon: Polygon in (x, z) coordinates, which may have holes.

    Returns:
        A flat shape at y = 0 that faces +y.
    """
    triangles = shapely.constrained_delaunay_triangles(polygon)
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    edge_a = corners[:, 1] - corners[:, 0]
    edge_b = corners[:, 2] - corners[:, 0]
    faces_down = edge_a[:, 0] * edge_b[:, 1] > edge_a[:, 1] * edge_b[:, 0]
    corners[faces_down] = corners[faces_down, ::-1]
    uv = corners.reshape(-1, 2)
    normals = np.tile((0.0, 1.0, 0.0), (len(uv), 1))
    faces = np.arange(len(uv)).reshape(-1, 3)
    return Shape(np.insert(uv, 1, 0, axis=1), faces, normals, uv)


def extrude_polygon(
    outline: Sequence[ArrayLike] | np.ndarray, height: float
) -> Shape:
    """Extrude a horizontal polygon into a closed solid.

    Args:
        outline: (x, z) vertices of shape (N, 2), in either orientation.
        height: Size along y.

    Returns:
        A prism from y = 0 to ``height``.
    """
    polygon = shapely.orient_polygons(shapely.Polygon(outline))
    line, normals = _compute_outline_normals(shapely.get_coordinates(polygon))
    bottom_points = np.insert(line, 1, 0, axis=1)
    points = np.stack([bottom_points + (0, height, 0), bottom_points])
    uv = np.stack(
        np.broadcast_arrays(_compute_arc_lengths(line), points[..., 1]), -1
    )
    side_normals = np.stack([np.insert(normals, 1, 0, axis=1)] * 2)
    top = triangulate_polygon(polygon)
    side_faces = _remove_degenerate_faces(_make_grid(points, side_normals, uv))
    return merge_shapes([side_faces, top.translate(y=height), top.scale(y=-1)])
