"""Diffuse interreflection between coarse surface patches.

A patch is the region of one side of a mesh that lies in one grid cell. It is
shaded at the first point at which a ray hits it. Its own rays are traced once,
so every further bounce is a table lookup.
"""

import math

import numpy as np

from mmsynssl.synthesis.rendering.hash_grid import find_major_axis, pack_key
from mmsynssl.synthesis.rendering.hash_table import (
    Int64HashTable,
    reserve_rows,
)
from mmsynssl.synthesis.rendering.lights import LightSet
from mmsynssl.synthesis.rendering.sample_patterns import (
    INVERSE_GOLDEN_RATIO,
    compute_dither_shifts,
)
from mmsynssl.synthesis.rendering.tracer import Tracer
from mmsynssl.synthesis.rendering.vectors import (
    ONE,
    PI,
    TWO,
    ZERO,
    add_scaled,
    compute_tangents,
    dot,
    kernel,
    load_vector,
    scale,
    store_vector,
)
from mmsynssl.synthesis.settings import Quality

_GOLDEN_ANGLE = 2 * math.pi * float(INVERSE_GOLDEN_RATIO)
_COS_STEP, _SIN_STEP = np.array(
    [math.cos(_GOLDEN_ANGLE), math.sin(_GOLDEN_ANGLE)], np.float32
)


@kernel
def _generate_spiral_rays(
    positions: np.ndarray,
    normals: np.ndarray,
    shifts: np.ndarray,
    count: int,
    origins: np.ndarray,
    directions: np.ndarray,
) -> None:
    for point in range(len(positions)):
        origin = load_vector(positions, point)
        normal = load_vector(normals, point)
        tangent, bitangent = compute_tangents(normal)
        angle = TWO * PI * shifts[point, 1]
        x, y = math.cos(angle), math.sin(angle)
        for index in range(count):
            area = (np.float32(index) + shifts[point, 0]) / np.float32(count)
            radius = math.sqrt(area)
            direction = scale(normal, math.sqrt(max(ONE - area, ZERO)))
            direction = add_scaled(direction, tangent, radius * x)
            direction = add_scaled(direction, bitangent, radius * y)
            store_vector(origins, point * count + index, origin, 0)
            store_vector(directions, point * count + index, direction, 0)
            x, y = x * _COS_STEP - y * _SIN_STEP, x * _SIN_STEP + y * _COS_STEP


def sample_hemisphere_rays(
    position: np.ndarray, normal: np.ndarray, shifts: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample cosine-weighted rays on a Fibonacci spiral.

    Args:
        position: N x 3 points.
        normal: N x 3 unit normals.
        shifts: N x 2 shifts of the sample pattern, in [0, 1).
        count: Number of rays per point.

    Returns:
        Origins and unit directions, both (N * ``count``) x 3.
    """
    origins, directions = np.empty((2, len(position) * count, 3), np.float32)
    _generate_spiral_rays(position, normal, shifts, count, origins, directions)
    return origins, directions


@kernel
def _compute_patch_keys(
    origins: np.ndarray,
    directions: np.ndarray,
    faces: np.ndarray,
    distance: np.ndarray,
    face_normals: np.ndarray,
    face_mesh: np.ndarray,
    densities: np.ndarray,
    keys: np.ndarray,
) -> None:
    for ray in range(len(faces)):
        face = faces[ray]
        if face < 0:
            keys[ray] = pack_key(-1, ZERO, ZERO, ZERO)
            continue
        direction = load_vector(directions, ray)
        normal = load_vector(face_normals, face)
        axis = find_major_axis(normal)
        side = dot(normal, direction) * face_normals[face, axis] > 0
        hit = add_scaled(load_vector(origins, ray), direction, distance[ray])
        x, y, z = scale(hit, densities[face_mesh[face]])
        keys[ray] = pack_key(face_mesh[face] * 6 + 2 * axis + side, x, y, z)


class RadiosityCache:
    """The diffuse radiance of the patches of a scene, computed on demand.

    Args:
        tracer: The tracer of the scene.
        lights: The lights of the scene.
        albedo: (M + 1) x 3 albedo of each mesh and of misses.
        quality: Patch size, ray counts and number of bounces.
    """

    def __init__(
        self,
        tracer: Tracer,
        lights: LightSet,
        albedo: np.ndarray,
        quality: Quality,
    ) -> None:
        self._tracer = tracer
        self._lights = lights
        self._mesh_albedo = albedo
        self._quality = quality
        sizes = quality.patch_size * tracer.mesh_spacing
        self._densities = (1 / sizes).astype(np.float32)
        self._table = Int64HashTable()
        # Position, normal, albedo and direct irradiance of each patch.
        self._patches = np.zeros((0, 4, 3), np.float32)
        self._links = np.zeros((0, quality.patch_rays), np.int32)
        self._is_linked = np.zeros(0, bool)
        # The second index is the number of earlier bounces that are included.
        self._radiance = np.zeros((0, quality.bounces, 3), np.float32)
        self._is_solved = np.zeros((0, quality.bounces), bool)

    def query_radiance(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """Look up the radiance of the patches that rays hit.

        Args:
            origins: N x 3 float32 origins.
            directions: N x 3 float32 directions.

        Returns:
            N x 3 incoming radiance.
        """
        patches = self._find_patches(origins, directions)
        return self._solve_radiance(patches, self._quality.bounces - 1)

    def _find_patches(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """Return the patch that each ray hits, and initialize new patches."""
        tracer, quality, lights = self._tracer, self._quality, self._lights
        nearest = tracer.cast_rays(origins, directions)
        keys = np.empty(len(origins), np.int64)
        _compute_patch_keys(
            *(origins, directions, nearest['primID'], nearest['tfar']),
            *(tracer.face_normals, tracer.face_mesh, self._densities, keys),
        )
        patches, first_rays = self._table.add_keys(keys)
        if not len(first_rays):
            return patches

        new = patches[first_rays]
        hits = tracer.trace_rays(origins[first_rays], directions[first_rays])
        surface = hits.position, hits.normal
        shifts = compute_dither_shifts(new, 0 * new)
        direct = lights.compute_form_factors(*surface)
        direct *= lights.estimate_visibility(
            *surface, shifts, quality.shadow_rays, 0
        )
        count = self._table.count
        self._patches = reserve_rows(self._patches, count)
        self._links = reserve_rows(self._links, count)
        self._is_linked = reserve_rows(self._is_linked, count)
        self._radiance = reserve_rows(self._radiance, count)
        self._is_solved = reserve_rows(self._is_solved, count)
        albedo = self._mesh_albedo[hits.mesh]
        self._patches[new] = np.stack(
            [*surface, albedo, direct.T @ lights.radiance], axis=1
        )
        return patches

    def _solve_radiance(self, patches: np.ndarray, depth: int) -> np.ndarray:
        """Return the radiance of patches with ``depth`` earlier bounces."""
        is_requested = np.zeros(len(self._is_solved), bool)
        is_requested[patches] = True
        missing = np.flatnonzero(is_requested & ~self._is_solved[:, depth])
        if len(missing):
            albedo, irradiance = self._patches[missing, 2:].transpose(1, 0, 2)
            if depth:
                self._link_patches(missing[~self._is_linked[missing]])
                linked = self._solve_radiance(self._links[missing], depth - 1)
                irradiance += np.einsum('nrc->nc', linked) / linked.shape[1]
            self._radiance[missing, depth] = albedo * irradiance
            self._is_solved[missing, depth] = True
        rows = patches * self._quality.bounces + depth
        return self._radiance.reshape(-1, 3).take(rows, axis=0)

    def _link_patches(self, patches: np.ndarray) -> None:
        """Find the patches that are visible from ``patches``."""
        if not len(patches):
            return
        count = self._quality.patch_rays
        rays = sample_hemisphere_rays(
            self._patches[patches, 0],
            self._patches[patches, 1],
            compute_dither_shifts(0 * patches, patches),
            count,
        )
        visible = self._find_patches(*rays)
        self._links[patches] = visible.reshape(-1, count)
        self._is_linked[patches] = True
