"""Quadric simplification of meshes that have too many triangles."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from mmsynssl.synthesis.importers.mesh_processing import (
    compute_face_normals,
    weld_vertices,
)
from mmsynssl.synthesis.importers.submesh import MAX_MESH_TRIANGLES, Submesh

# Smaller submeshes would lose their shape, and save little.
_MIN_TRIANGLES = 48


def _inset_corners(triangles: np.ndarray) -> np.ndarray:
    """Return 3F x 3 points near the corners, each inside its own triangle."""
    centroids = triangles.mean(1, keepdims=True)
    return (0.9 * triangles + 0.1 * centroids).reshape(-1, 3)


def _compute_affine_weights(
    sources: np.ndarray, triangles: np.ndarray
) -> np.ndarray:
    """Return F x 3 x 3 barycentric coordinates of corners in ``sources``."""
    edges = sources[:, 1:] - sources[:, :1]
    weights = (triangles - sources[:, :1]) @ np.linalg.pinv(edges)
    return np.dstack([1 - weights.sum(2), weights])


def _transfer_attributes(submesh: Submesh, triangles: np.ndarray) -> Submesh:
    """Give ``triangles`` the colors and uv of the nearest original ones."""
    colors, uv, cutout = submesh.colors, submesh.uv, submesh.cutout
    if colors is not None or uv is not None or cutout:
        tree = KDTree(_inset_corners(submesh.triangles), balanced_tree=False)
        corners = tree.query(_inset_corners(triangles))[1].reshape(-1, 3)
        if colors is not None:
            colors = colors.reshape(-1, 3)[corners]
        # All corners of a triangle must be in one chart of the texture, so
        # they extrapolate the mapping of a single original triangle.
        faces = tree.query(triangles.mean(1))[1] // 3
        weights = _compute_affine_weights(submesh.triangles[faces], triangles)
        if uv is not None:
            uv = weights @ uv[faces]
        if cutout:
            cutout = replace(
                cutout,
                uv=weights @ cutout.uv[faces],
                vertex_alpha=cutout.vertex_alpha.ravel()[corners],
            )
    return replace(
        submesh, triangles=triangles, colors=colors, uv=uv, cutout=cutout
    )


def _simplify_submesh(submesh: Submesh, triangle_count: int) -> Submesh:
    from fast_simplification import simplify  # most meshes do not need it

    if len(submesh.triangles) <= triangle_count:
        return submesh
    has_area = abs(compute_face_normals(submesh.triangles)).max(1) > 0
    submesh = submesh.select_triangles(has_area)
    # The tolerances of welding and of the library are absolute.
    points = submesh.triangles.reshape(-1, 3).astype(float)
    origin, length = points.min(0), np.ptp(points, axis=0).max()
    points = (points - origin) / length
    faces = weld_vertices(points)
    vertices = np.empty((faces.max() + 1, 3))
    vertices[faces.ravel()] = points
    vertices, faces = simplify(
        vertices, faces, target_count=min(triangle_count, len(faces))
    )
    if not len(faces):
        return submesh
    return _transfer_attributes(submesh, vertices[faces] * length + origin)


def simplify_mesh(
    submeshes: list[Submesh], max_triangles: int = MAX_MESH_TRIANGLES
) -> list[Submesh]:
    """Reduce a mesh to about ``max_triangles``, if it has more.

    Args:
        submeshes: The submeshes of one mesh, in any unit.
        max_triangles: The limit, which the submeshes share in proportion to
            their triangle counts.

    Returns:
        Submeshes with the same materials, vertex colors and texture mapping.
    """
    fraction = max_triangles / sum(len(x.triangles) for x in submeshes)
    if fraction >= 1:
        return submeshes
    return [
        _simplify_submesh(
            x, max(int(fraction * len(x.triangles)), _MIN_TRIANGLES)
        )
        for x in submeshes
    ]
