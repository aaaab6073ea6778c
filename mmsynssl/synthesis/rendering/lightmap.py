"""Baked lighting of a scene: light visibility and indirect irradiance."""

import numpy as np

from mmsynssl.synthesis.rendering.hash_grid import SpatialHashGrid
from mmsynssl.synthesis.rendering.indirect_lighting import (
    RadiosityCache,
    sample_hemisphere_rays,
)
from mmsynssl.synthesis.rendering.lights import LightSet
from mmsynssl.synthesis.rendering.tracer import RayHits, Tracer
from mmsynssl.synthesis.rendering.vectors import (
    EPSILON,
    ONE,
    ZERO,
    add,
    add_scaled,
    dot,
    kernel,
    load_vector,
    scale,
    store_vector,
    subtract,
)
from mmsynssl.synthesis.settings import Quality

_SHADOW_BLUR = 0.15
_GATHER_BLUR = 0.6
# A point uses the fine shadow grid if its coarse nodes differ by more than
# this fraction of its irradiance.
_REFINEMENT_THRESHOLD = 0.1


@kernel
def _fit_irradiance(
    radiance: np.ndarray,
    directions: np.ndarray,
    normals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fit the irradiance and its gradient with respect to the normal."""
    count = len(radiance) // len(normals)
    weight = np.float32(1 / count)
    for point in range(len(normals)):
        normal = load_vector(normals, point)
        for channel in range(3):
            mean = ZERO
            direction_sum, moment = (ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO)
            for ray in range(point * count, (point + 1) * count):
                direction = load_vector(directions, ray)
                mean += radiance[ray, channel] * weight
                direction_sum = add(direction_sum, direction)
                moment = add_scaled(moment, direction, radiance[ray, channel])
            moment = subtract(moment, scale(direction_sum, mean))
            moment = add_scaled(moment, normal, -dot(moment, normal))
            # Each tangent component has variance 1/4 under cosine weights,
            # and irradiance keeps 2/3 of a linear term of radiance.
            out[point, 4 * channel] = mean
            gradient = scale(moment, weight * np.float32(4 * 2 / 3))
            store_vector(out, point, gradient, 4 * channel + 1)


@kernel
def _interpolate_irradiance(
    sums: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    normals: np.ndarray,
    out: np.ndarray,
) -> None:
    for point in range(len(nodes)):
        normal, total = load_vector(normals, point), (ZERO, ZERO, ZERO)
        for corner in range(4):
            node = np.uint32(nodes[point, corner])
            irradiance = (
                sums[node, 0] + dot(load_vector(sums, node, 1), normal),
                sums[node, 4] + dot(load_vector(sums, node, 5), normal),
                sums[node, 8] + dot(load_vector(sums, node, 9), normal),
            )
            weight = weights[point, corner] / sums[node, 12]
            total = add_scaled(total, irradiance, weight)
        for channel in range(3):
            out[point, channel] = max(total[channel], ZERO)


@kernel
def _interpolate_visibility(
    sums: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    form_factors: np.ndarray,
    power: np.ndarray,
    out: np.ndarray,
    error: np.ndarray,
) -> None:
    """Also set ``error`` to the range of irradiance among the four nodes."""
    count = len(out)
    for point in range(len(nodes)):
        a, b = np.uint32(nodes[point, 0]), np.uint32(nodes[point, 1])
        c, d = np.uint32(nodes[point, 2]), np.uint32(nodes[point, 3])
        gain_a, gain_b = ONE / sums[a, count], ONE / sums[b, count]
        gain_c, gain_d = ONE / sums[c, count], ONE / sums[d, count]
        weight_a, weight_b, weight_c = load_vector(weights, point, 0)
        total = ZERO
        for light in range(count):
            p, q = gain_a * sums[a, light], gain_b * sums[b, light]
            r, s = gain_c * sums[c, light], gain_d * sums[d, light]
            out[light, point] = (
                s
                + weight_a * (p - s)
                + weight_b * (q - s)
                + weight_c * (r - s)
            )
            value_range = max(p, q, r, s) - min(p, q, r, s)
            total += value_range * form_factors[light, point] * power[light]
        error[point] = total


class LightMap:
    """The lighting of all surfaces of a scene, baked on demand.

    Visibility has a second, finer grid for the points whose coarse nodes
    differ.

    Args:
        tracer: The tracer of the scene.
        lights: The L lights of the scene.
        radiosity: Source of the indirect light.
        quality: Sample counts and spacings.
    """

    def __init__(
        self,
        tracer: Tracer,
        lights: LightSet,
        radiosity: RadiosityCache,
        quality: Quality,
    ) -> None:
        self._lights = lights
        self._radiosity = radiosity
        self._quality = quality
        self._coarse_grid, self._fine_grid = (
            SpatialHashGrid(tracer, size, len(lights.radiance), _SHADOW_BLUR)
            for size in (quality.shadow_spacing, quality.shadow_spacing / 3)
        )
        self._indirect_grid = SpatialHashGrid(
            tracer, quality.gather_spacing, 12, _GATHER_BLUR
        )

    def query_hits(
        self, hits: RayHits
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Look up the lighting of surface points, baking what is missing.

        Args:
            hits: N surface points.

        Returns:
            The L x N visible fractions of the lights, the N x 3 indirect
            irradiance and the N x 3 total irradiance, both divided by pi.
        """
        radiance = self._lights.direct_radiance
        grid = self._indirect_grid
        nodes, weights = grid.find_nodes(hits, self._bake_indirect_light)
        indirect = np.empty_like(hits.normal)
        _interpolate_irradiance(
            grid.sums, nodes, weights, hits.normal, indirect
        )
        factors = self._lights.compute_form_factors(hits.position, hits.normal)
        visibility, error = self._query_visibility(
            self._coarse_grid, hits, factors
        )
        total = (factors * visibility).T @ radiance
        total += indirect
        if self._quality.refine:
            limit = total @ np.full(3, _REFINEMENT_THRESHOLD, 'f4') + EPSILON
            index = np.flatnonzero(error > limit)
            factors = factors.take(index, axis=1)
            fine, _ = self._query_visibility(
                self._fine_grid, hits.select_rays(index), factors
            )
            # Blending avoids a seam between the two grids.
            blend = np.minimum(2 * (error[index] / limit[index] - 1), 1)
            correction = blend * (fine - visibility.take(index, axis=1))
            visibility[:, index] += correction
            total[index] += (factors * correction).T @ radiance
        return visibility, indirect, total

    def _query_visibility(
        self, grid: SpatialHashGrid, hits: RayHits, form_factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = grid.find_nodes(hits, self._bake_visibility)
        visibility = np.empty_like(form_factors)
        error = np.empty_like(hits.distance)
        power = self._lights.radiance.sum(1)
        _interpolate_visibility(
            grid.sums, nodes, weights, form_factors, power, visibility, error
        )
        return visibility, error

    def _bake_visibility(
        self, position: np.ndarray, normal: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        ray_counts = self._quality.shadow_rays, self._quality.penumbra_rays
        return self._lights.estimate_visibility(
            position, normal, shifts, *ray_counts
        ).T

    def _bake_indirect_light(
        self, position: np.ndarray, normal: np.ndarray, shifts: np.ndarray
    ) -> np.ndarray:
        origins, directions = sample_hemisphere_rays(
            position, normal, shifts, self._quality.gather_rays
        )
        out = np.empty((len(position), 12), np.float32)
        radiance = self._radiosity.query_radiance(origins, directions)
        _fit_irradiance(radiance, directions, normal, out)
        return out
