"""Cleaning, normal estimation and ray queries for imported triangles.

Triangles are F x 3 x 3 arrays of corner positions in meters, with any winding
and any topology.
"""

from collections.abc import Sequence

import numpy as np
from embreex import mesh_construction, rtcore_scene
from scipy import sparse

from mmsynssl.synthesis.assets.model import SupportSurface
from mmsynssl.synthesis.assets.shape import Shape, to_unit_vectors
from mmsynssl.synthesis.importers.submesh import Submesh

_WELD_DISTANCE = 1e-5
_MIN_SMOOTH_COSINE = 0.8
# Support surfaces are found with a square grid of vertical rays.
_RAY_GRID_SIZE = 16
_HEIGHT_TOLERANCE = 0.003
_MIN_SUPPORT_HEIGHT, _MIN_SUPPORT_SIZE = 0.2, 0.18


def compute_face_normals(triangles: np.ndarray) -> np.ndarray:
    """Compute area-weighted normals.

    Args:
        triangles: F x 3 x 3 corner positions.

    Returns:
        F x 3 normals, each with a length of twice the area of its triangle.
    """
    a, b, c = triangles.transpose(1, 0, 2)
    return np.cross(b - a, c - a)


def _label_rows(rows: np.ndarray) -> np.ndarray:
    """Return consecutive integer labels that are equal for equal rows."""
    order = np.lexsort(rows.T)
    is_new = (rows[order[1:]] != rows[order[:-1]]).any(1)
    labels = np.zeros(len(rows), int)
    labels[order[1:]] = np.cumsum(is_new)
    return labels


def weld_vertices(triangles: np.ndarray) -> np.ndarray:
    """Return F x 3 vertex indices that are equal for coincident corners."""
    cells = np.round(triangles.reshape(-1, 3) / _WELD_DISTANCE)
    return _label_rows(cells).reshape(-1, 3)


def remove_redundant_triangles(submeshes: list[Submesh]) -> list[Submesh]:
    """Remove degenerate triangles and duplicates of earlier triangles.

    Two-sided meshes contain each triangle twice, with opposite windings. A
    cut-out triangle is not a duplicate of the opaque triangle behind it.

    Args:
        submeshes: The submeshes of one mesh, in meters.

    Returns:
        The submeshes that have triangles left.
    """
    triangles = np.concatenate([x.triangles for x in submeshes])
    counts = [len(x.triangles) for x in submeshes]
    is_cutout = np.repeat([bool(x.cutout) for x in submeshes], counts)
    vertices = np.sort(weld_vertices(triangles), axis=1)
    labels = _label_rows(np.column_stack([vertices, is_cutout]))
    keep = np.zeros(len(triangles), bool)
    keep[np.unique(labels, return_index=True)[1]] = True
    keep &= np.abs(compute_face_normals(triangles)).max(1) > _WELD_DISTANCE**2
    masks = np.split(keep, np.cumsum(counts)[:-1])
    return [
        submesh.select_triangles(mask)
        for submesh, mask in zip(submeshes, masks)
        if mask.any()
    ]


def _compute_corner_normals(triangles: np.ndarray) -> np.ndarray:
    """Return 3F x 3 normals that follow the winding of their own triangle.

    They are averaged over the fan of triangles around a vertex that no crease
    separates.
    """
    weighted = compute_face_normals(triangles)
    normals, corners = to_unit_vectors(weighted), np.arange(3 * len(triangles))
    vertex = weld_vertices(triangles).ravel()
    # An edge is a pair of corners, sorted by vertex index.
    edges = np.stack([corners, corners - corners % 3 + (corners + 1) % 3], 1)
    edges = np.take_along_axis(edges, vertex[edges].argsort(1), 1)
    edges = edges[np.lexsort(vertex[edges].T)]
    a, b = edges[:-1], edges[1:]
    cosine = (normals[a[:, 0] // 3] * normals[b[:, 0] // 3]).sum(1)
    is_shared = (vertex[a] == vertex[b]).all(1)
    is_smooth = is_shared & (abs(cosine) > _MIN_SMOOTH_COSINE)
    a, b = a[is_smooth].ravel(), b[is_smooth].ravel()
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), (len(corners),) * 2)
    fan_count, fan = sparse.csgraph.connected_components(graph, directed=False)

    flat = normals[corners // 3]
    reference = flat[np.unique(fan, return_index=True)[1]][fan]
    sign = np.where((flat * reference).sum(1, keepdims=True) < 0, -1, 1)
    sums = np.zeros((fan_count, 3))
    np.add.at(sums, fan, weighted[corners // 3] * sign)
    smooth = to_unit_vectors(sums)[fan] * sign
    # The mean normal is meaningless at the apex of a cone.
    is_valid = (smooth * flat).sum(1, keepdims=True) > 0.5
    return np.where(is_valid, smooth, flat)


def build_shape(triangles: np.ndarray, uv: np.ndarray | None = None) -> Shape:
    """Build an indexed shape with smooth normals, keeping the triangle order.

    Args:
        triangles: F x 3 x 3 corner positions.
        uv: F x 3 x 2 texture coordinates. By default they are a box projection
            in meters.

    Returns:
        A shape with F faces.
    """
    if uv is None:
        major_axis = np.abs(compute_face_normals(triangles)).argmax(1)
        axes = np.array([(2, 1), (0, 2), (0, 1)])[major_axis]
        uv = np.take_along_axis(triangles, axes[:, None], 2) * (1, -1)
    attributes = (
        triangles.reshape(-1, 3),
        _compute_corner_normals(triangles),
        uv.reshape(-1, 2),
    )
    rows = np.hstack(attributes).astype(np.float32)
    labels = _label_rows(rows)
    rows = rows[np.unique(labels, return_index=True)[1]]
    faces = labels.reshape(-1, 3).astype(np.int32)
    return Shape(rows[:, :3], faces, rows[:, 3:6], rows[:, 6:])


def compute_ray_distances(
    shapes: Sequence[Shape], origins: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Cast parallel rays at shapes.

    Args:
        shapes: The shapes to intersect.
        origins: Ray origins of shape (..., 3).
        direction: The direction of all rays.

    Returns:
        Distances of shape (...), in multiples of the length of ``direction``;
        infinite for a miss.
    """
    scene = rtcore_scene.EmbreeScene()
    for shape in shapes:
        vertices = np.ascontiguousarray(shape.vertices, np.float32)
        mesh_construction.TriangleMesh(scene, vertices, shape.faces)
    flat_origins = np.ascontiguousarray(origins.reshape(-1, 3), np.float32)
    directions = np.tile(direction.astype(np.float32), (len(flat_origins), 1))
    hits = scene.run(flat_origins, directions, output=1)
    distances = np.where(hits['geomID'] < 0, np.inf, hits['tfar'])
    return distances.reshape(origins.shape[:-1])


def _find_largest_rectangle(mask: np.ndarray) -> tuple[int, int, int, int]:
    """Return the inclusive top, bottom, left and right of a true rectangle."""
    best, best_area = (0, 0, 0, 0), 0
    for top in range(len(mask)):
        filled = np.logical_and.accumulate(mask[top:])
        widths = np.zeros(len(filled), int)
        for column, cells in enumerate(filled.T):
            widths = (widths + 1) * cells
            areas = widths * np.arange(1, len(filled) + 1)
            row = int(areas.argmax())
            if areas[row] > best_area:
                best_area = areas[row]
                best = top, top + row, column + 1 - int(widths[row]), column
    return best


def find_support_surfaces(
    shapes: Sequence[Shape], size: np.ndarray
) -> list[SupportSurface]:
    """Find the largest horizontal rectangle that is visible from above.

    Args:
        shapes: The opaque shapes of a model that stands on the origin.
        size: Width, height and depth of the model in meters.

    Returns:
        That rectangle, or nothing if it is too low or small to hold objects.
    """
    steps = np.linspace(-0.48, 0.48, _RAY_GRID_SIZE)
    xs, zs, top = steps * size[0], steps * size[2], size[1] + 0.1
    origins = np.stack(np.broadcast_arrays(xs, top, zs[:, None]), -1)
    down = np.array([0, -1, 0])
    heights = top - compute_ray_distances(shapes, origins, down)
    candidates = heights[heights > _MIN_SUPPORT_HEIGHT]
    if not len(candidates):
        return []
    is_close = np.abs(candidates - candidates[:, None]) < _HEIGHT_TOLERANCE
    y = candidates[is_close.sum(1).argmax()]
    back, front, left, right = _find_largest_rectangle(
        np.abs(heights - y) < _HEIGHT_TOLERANCE
    )
    width, depth = xs[right] - xs[left], zs[front] - zs[back]
    if min(width, depth) < _MIN_SUPPORT_SIZE:
        return []
    x, z = (xs[left] + xs[right]) / 2, (zs[back] + zs[front]) / 2
    return [SupportSurface(*map(float, (y, width, depth, x, z)))]
