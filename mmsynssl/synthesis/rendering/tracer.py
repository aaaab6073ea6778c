"""Ray tracing in a scene, and the surface attributes at the hits."""

import os
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmsynssl.geometry.cameras import Size
from mmsynssl.synthesis.rendering.intersection import (
    AlphaTest,
    CutoutIntersector,
    Hits,
    Intersector,
)
from mmsynssl.synthesis.rendering.rasterization import rasterize_triangles
from mmsynssl.synthesis.rendering.vectors import (
    ONE,
    ZERO,
    add_scaled,
    cross,
    dot,
    kernel,
    load_vector,
    normalize,
    scale,
    store_vector,
    subtract,
)
from mmsynssl.synthesis.scene import Scene

# Secondary rays start this many meters above a surface, to avoid hitting it.
_RAY_OFFSET = np.float32(1e-4)
# A vertex normal with a smaller cosine to its face normal spans a crease.
_MIN_SMOOTH_COSINE = 0.75


class RayHits(NamedTuple):
    """The nearest hits of N rays.

    Attributes:
        face: Triangle index, or -1 for a miss. Tables that are indexed by
            face or by mesh end with a row for misses, which -1 selects.
        mesh: Mesh index, or -1 for a miss.
        distance: In multiples of the length of the direction; 0 for a miss.
        position: N x 3 points, offset to the side that the ray comes from.
        normal: N x 3 interpolated unit normals that face the ray.
        u: Barycentric weight of the second corner of the triangle.
        v: Barycentric weight of the third corner.
    """

    face: np.ndarray
    mesh: np.ndarray
    distance: np.ndarray
    position: np.ndarray
    normal: np.ndarray
    u: np.ndarray
    v: np.ndarray

    def select_rays(self, index: np.ndarray) -> 'RayHits':
        """Return the hits of the rays whose indices are in ``index``."""
        return RayHits(*(field.take(index, axis=0) for field in self))


@kernel
def _fill_face_tables(
    vertices: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    uv: np.ndarray,
    face_normals: np.ndarray,
    corner_normals: np.ndarray,
    uv_maps: np.ndarray,
) -> None:
    for face in range(len(faces)):
        a, b, c = load_vector(faces, face)
        origin = load_vector(vertices, a)
        ab = subtract(load_vector(vertices, b), origin)
        ac = subtract(load_vector(vertices, c), origin)
        area = cross(ab, ac)
        normal = normalize(scale(area, np.float32(1e6)))
        store_vector(face_normals, face, normal, 0)
        for corner in range(3):
            smooth = normalize(load_vector(normals, faces[face, corner]))
            cosine = dot(smooth, normal)
            smooth = scale(smooth, np.sign(cosine))
            selected = smooth if abs(cosine) > _MIN_SMOOTH_COSINE else normal
            store_vector(corner_normals, face, selected, 3 * corner)

        inverse_area = ONE / (dot(area, normal) + np.float32(1e-14))
        gradient_b = scale(cross(ac, normal), inverse_area)
        gradient_c = scale(cross(normal, ab), inverse_area)
        store_vector(uv_maps, face, origin, 0)
        for axis in range(2):
            start = uv[a, axis]
            gradient = scale(gradient_b, uv[b, axis] - start)
            gradient = add_scaled(gradient, gradient_c, uv[c, axis] - start)
            store_vector(uv_maps, face, gradient, 3 + 3 * axis)
            uv_maps[face, 9 + axis] = start


@kernel
def _interpolate_hits(
    origins: np.ndarray,
    directions: np.ndarray,
    faces: np.ndarray,
    distance: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    face_normals: np.ndarray,
    corner_normals: np.ndarray,
    position: np.ndarray,
    normal: np.ndarray,
) -> None:
    for ray in range(len(faces)):
        face = faces[ray]
        if face < 0:
            distance[ray] = 0
            store_vector(position, ray, (ZERO, ZERO, ZERO), 0)
            store_vector(normal, ray, (ZERO, ONE, ZERO), 0)
            continue
        direction = load_vector(directions, ray)
        face_normal = load_vector(face_normals, face)
        sign = -ONE if dot(face_normal, direction) > 0 else ONE
        smooth = load_vector(corner_normals, face, 0)
        smooth = scale(smooth, ONE - u[ray] - v[ray])
        smooth = add_scaled(
            smooth, load_vector(corner_normals, face, 3), u[ray]
        )
        smooth = add_scaled(
            smooth, load_vector(corner_normals, face, 6), v[ray]
        )
        # On a silhouette, the interpolated normal can point away from the ray.
        if sign * dot(smooth, direction) >= 0:
            smooth = face_normal
        store_vector(normal, ray, scale(normalize(smooth), sign), 0)
        # Shortening the ray keeps the point inside a concave corner.
        hit = add_scaled(
            load_vector(origins, ray), direction, distance[ray] - _RAY_OFFSET
        )
        hit = add_scaled(hit, face_normal, sign * _RAY_OFFSET)
        store_vector(position, ray, hit, 0)


def limit_embree_threads() -> None:
    """Restrict Embree to one thread in this process.

    embreex has no such option, but Embree reads the CPU affinity only once.
    """
    if not hasattr(os, 'sched_setaffinity'):
        return
    affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(affinity)})
    try:
        vertices, faces = np.eye(3, dtype='f4'), np.array([[0, 1, 2]], 'i4')
        Intersector(vertices, faces, False).find_hits(vertices, vertices)
    finally:
        os.sched_setaffinity(0, affinity)


class Tracer:
    """Casts batches of rays in a scene with M meshes and F triangles.

    Args:
        scene: The scene.

    Attributes:
        meshes: All meshes of the scene.
        face_mesh: F + 1 indices in ``meshes``.
        mesh_instance: M + 1 instance IDs.
        mesh_semantic: M + 1 indices in ``CLASSES``.
        mesh_spacing: M + 1 factors of the distance between lighting samples.
        faces: F x 3 vertex indices.
        face_normals: (F + 1) x 3 unit normals, to either side.
        corner_normals: (F + 1) x 9 normals of the three corners, to the same
            side as ``face_normals``.
        uv_maps: (F + 1) x 11 affine maps from position to uv: the first
            corner, the gradients of u and of v, and the uv of that corner.
    """

    def __init__(self, scene: Scene) -> None:
        instances = scene.instances
        self.meshes = [mesh for x in instances for mesh in x.meshes]
        mesh_counts = [len(x.meshes) for x in instances] + [1]
        ids = [*range(1, len(mesh_counts)), 0]
        classes = [x.semantic for x in instances] + [0]
        self.mesh_instance = np.repeat(ids, mesh_counts).astype(np.uint16)
        self.mesh_semantic = np.repeat(classes, mesh_counts).astype(np.uint8)
        factors = [x.spacing_factor for x in instances] + [1.0]
        self.mesh_spacing = np.repeat(factors, mesh_counts)
        self.face_mesh = np.repeat(
            np.array([*range(len(self.meshes)), -1], np.int32),
            [len(mesh.faces) for mesh in self.meshes] + [1],
        )

        vertices, normals, uv = (
            np.ascontiguousarray(
                np.concatenate([getattr(m, name) for m in self.meshes]),
                np.float32,
            )
            for name in ('vertices', 'normals', 'uv')
        )
        # Texels are fetched without bounds checks, so uv must be finite.
        uv = np.clip(np.nan_to_num(uv), -1e6, 1e6)
        normals = np.nan_to_num(normals, posinf=0, neginf=0)
        starts = np.cumsum([0] + [len(m.vertices) for m in self.meshes])
        self.faces = np.ascontiguousarray(
            np.concatenate([m.faces + s for m, s in zip(self.meshes, starts)]),
            np.int32,
        )
        self.face_normals, self.corner_normals, self.uv_maps = (
            np.zeros((len(self.faces) + 1, column_count), np.float32)
            for column_count in (3, 9, 11)
        )
        _fill_face_tables(
            *(vertices, self.faces, normals, uv),
            *(self.face_normals, self.corner_normals, self.uv_maps),
        )
        self._vertices = vertices
        self._cutouts = [mesh.cutout for mesh in self.meshes if mesh.cutout]
        self._fast = self._build_intersector(robust=False)

    @cached_property
    def _robust(self) -> Intersector:
        return self._build_intersector(robust=True)

    def _build_intersector(self, robust: bool) -> Intersector:
        """Build an intersector: fast for lighting, or robust for labels."""
        if not self._cutouts:
            return Intersector(self._vertices, self.faces, robust)
        has_cutout = np.array([bool(mesh.cutout) for mesh in self.meshes])
        is_cutout = has_cutout[self.face_mesh[:-1]]
        test = AlphaTest(self._cutouts)
        return CutoutIntersector(
            self._vertices, self.faces, robust, is_cutout, test
        )

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Find the nearest hits, without surface attributes.

        Args:
            origins: N x 3 float32 origins.
            directions: N x 3 float32 directions of any length.

        Returns:
            Embree's arrays ``primID`` (-1 for a miss) and ``tfar``.
        """
        return self._fast.find_hits(origins, directions)

    def find_distances(
        self, origins: np.ndarray, directions: np.ndarray, limit: float
    ) -> np.ndarray:
        """Find the distances to the nearest hits.

        Args:
            origins: N x 3 float32 origins.
            directions: N x 3 float32 directions of any length.
            limit: Largest distance to return.

        Returns:
            N distances, in multiples of the length of the direction.
        """
        return self._fast.find_distances(origins, directions, limit)

    def is_unoccluded(
        self, origins: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """Test line segments for occlusion.

        Args:
            origins: N x 3 float32 start points.
            offsets: N x 3 float32 vectors to the end points.

        Returns:
            N booleans, true for the segments that hit nothing.
        """
        return self._fast.is_unoccluded(origins, offsets)

    def trace_rays(
        self, origins: np.ndarray, directions: np.ndarray, robust: bool = False
    ) -> RayHits:
        """Find the nearest hits and their surface attributes.

        Args:
            origins: N x 3 float32 origins.
            directions: N x 3 float32 directions of any length.
            robust: Whether to use watertight intersection, as labels require.

        Returns:
            The N hits.
        """
        intersector = self._robust if robust else self._fast
        hits = intersector.find_hits(origins, directions)
        return self._describe_hits(origins, directions, hits)

    def rasterize_view(
        self,
        origins: np.ndarray,
        directions: np.ndarray,
        camera: tuple[np.ndarray, np.ndarray, Size],
    ) -> RayHits:
        """Find the hits of the rays through all pixel centers of a camera.

        Args:
            origins: N x 3 float32 copies of the position of the camera.
            directions: N x 3 float32 directions, with z = 1 in its frame.
            camera: Its intrinsics, pose and image size.

        Returns:
            The same hits as ``trace_rays``, except for rounding.
        """
        if self._cutouts:  # The z-buffer has no alpha test.
            return self.trace_rays(origins, directions, robust=True)
        hits = rasterize_triangles(self._vertices, self.faces, *camera)
        return self._describe_hits(origins, directions, hits)

    def _describe_hits(
        self, origins: np.ndarray, directions: np.ndarray, hits: Hits
    ) -> RayHits:
        face, distance, u, v = (hits[x] for x in ('primID', 'tfar', 'u', 'v'))
        position, normal = np.empty_like(origins), np.empty_like(origins)
        _interpolate_hits(
            *(origins, directions, face, distance, u, v),
            *(self.face_normals, self.corner_normals, position, normal),
        )
        mesh = self.face_mesh.take(face)
        return RayHits(face, mesh, distance, position, normal, u, v)
