"""Area lights, with analytic illumination and ray-traced visibility.

Irradiance is divided by pi throughout, so that its product with an albedo is
radiance.
"""

import math
from collections.abc import Sequence

import numpy as np

from mmsynssl.synthesis.rendering.form_factors import (
    integrate_diffuse,
    integrate_specular,
)
from mmsynssl.synthesis.rendering.sample_patterns import get_fibonacci_point
from mmsynssl.synthesis.rendering.tracer import Tracer
from mmsynssl.synthesis.rendering.vectors import (
    EPSILON,
    HALF,
    ZERO,
    add,
    add_scaled,
    cross,
    dot,
    kernel,
    load_vector,
    scale,
    store_vector,
    subtract,
)
from mmsynssl.synthesis.scene import AreaLight

# A sample is shared by nearby points whose normals differ by up to this sine,
# so it must include the lights that are that far below its horizon.
_HORIZON_MARGIN = np.float32(0.3)
_MIN_RAY_COSINE = np.float32(0.02) * np.float32(0.02)


@kernel
def _cull_lights(
    shapes: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Zero the ``counts`` of lights that face away or are below a horizon."""
    for light in range(len(counts)):
        corner = load_vector(shapes, 3 * light)
        edge_u = load_vector(shapes, 3 * light + 1)
        edge_v = load_vector(shapes, 3 * light + 2)
        center = add_scaled(corner, add(edge_u, edge_v), HALF)
        for point in range(len(positions)):
            normal = load_vector(normals, point)
            offset = subtract(center, load_vector(positions, point))
            top = HALF * (abs(dot(edge_u, normal)) + abs(dot(edge_v, normal)))
            distance = math.sqrt(dot(offset, offset))
            top += dot(offset, normal) + _HORIZON_MARGIN * distance
            if top < 0 or dot(offset, cross(edge_u, edge_v)) >= 0:
                counts[light, point] = 0


@kernel
def _generate_shadow_rays(
    shapes: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    shifts: np.ndarray,
    counts: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> None:
    ray = 0
    for light in range(len(counts)):
        corner = load_vector(shapes, 3 * light)
        edge_u = load_vector(shapes, 3 * light + 1)
        edge_v = load_vector(shapes, 3 * light + 2)
        for point in range(len(positions)):
            origin = load_vector(positions, point)
            normal = load_vector(normals, point)
            start, count = subtract(corner, origin), counts[light, point]
            for index in range(count):
                u, v = get_fibonacci_point(
                    index, count, shifts[point, 0], shifts[point, 1]
                )
                offset = add_scaled(add_scaled(start, edge_u, u), edge_v, v)
                squared = dot(offset, offset) + np.float32(1e-6)
                height = dot(offset, normal)
                # A ray below the horizon is projected onto it.
                offset = add_scaled(offset, normal, max(-height, ZERO))
                height = max(height, _MIN_RAY_COSINE * math.sqrt(squared))
                store_vector(origins, ray, origin, 0)
                store_vector(offsets, ray, scale(offset, np.float32(0.999)), 0)
                weights[ray] = height / (squared * squared)
                ray += 1


@kernel
def _average_visibility(
    counts: np.ndarray,
    weights: np.ndarray,
    unoccluded: np.ndarray,
    out: np.ndarray,
) -> None:
    start = 0
    for index in range(len(counts)):
        visible, total = ZERO, EPSILON
        for ray in range(start, start + counts[index]):
            visible += weights[ray] if unoccluded[ray] else ZERO
            total += weights[ray]
        out[index] = visible / total
        start += counts[index]


def _transpose_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(array.T) for array in arrays]


class LightSet:
    """Evaluates the L lights of a scene at batches of N points.

    Args:
        lights: The lights.
        tracer: The tracer for shadow rays.

    Attributes:
        radiance: L x 3 emitted radiance.
        direct_radiance: The radiance for direct light on visible surfaces. It
            is not baked, so it can change between views.
    """

    def __init__(self, lights: Sequence[AreaLight], tracer: Tracer) -> None:
        self._tracer = tracer
        self._shapes = np.array(
            [
                [x.center - (x.edge_u + x.edge_v) / 2, x.edge_u, x.edge_v]
                for x in lights
            ],
            np.float32,
        ).reshape(-1, 3, 3)
        self.radiance = np.array(
            [light.radiance for light in lights], np.float32
        ).reshape(-1, 3)
        self.direct_radiance = self.radiance

    def compute_form_factors(
        self, position: np.ndarray, normal: np.ndarray
    ) -> np.ndarray:
        """Compute the unshadowed irradiance from lights of unit radiance.

        Args:
            position: N x 3 points.
            normal: N x 3 unit normals.

        Returns:
            L x N form factors.
        """
        out = np.empty((len(self._shapes), len(position)), np.float32)
        columns = _transpose_arrays(position, normal)
        for shape, row in zip(self._shapes, out):
            integrate_diffuse(shape, *columns, row)
        return out

    def compute_highlights(
        self,
        position: np.ndarray,
        normal: np.ndarray,
        view: np.ndarray,
        alpha: np.ndarray,
    ) -> np.ndarray:
        """Compute the unshadowed reflection of lights in a white GGX coat.

        Args:
            position: N x 3 points.
            normal: N x 3 unit normals.
            view: N x 3 unit vectors towards the camera.
            alpha: N GGX alphas.

        Returns:
            L x N reflected radiance for lights of unit radiance.
        """
        out = np.empty((len(self._shapes), len(position)), np.float32)
        columns = _transpose_arrays(position, normal, view)
        for shape, row in zip(self._shapes, out):
            integrate_specular(shape, *columns, alpha, row)
        return out

    def estimate_visibility(
        self,
        position: np.ndarray,
        normal: np.ndarray,
        shifts: np.ndarray,
        shadow_rays: int,
        penumbra_rays: int,
    ) -> np.ndarray:
        """Estimate the unoccluded fraction of the irradiance of each light.

        Args:
            position: N x 3 points.
            normal: N x 3 unit normals.
            shifts: N x 2 shifts of the sample pattern, in [0, 1).
            shadow_rays: Number of rays from a point to its strongest light.
                Weaker lights get fewer.
            penumbra_rays: The same for a second pass over the lights that are
                partly occluded. 0 disables that pass.

        Returns:
            L x N fractions.
        """
        power = self.compute_form_factors(position, normal)
        power *= self.radiance.sum(1, keepdims=True)
        importance = np.sqrt(power / (power.max(0, initial=0) + EPSILON))
        counts = np.rint(1 + (shadow_rays - 1) * importance).astype(np.int32)
        _cull_lights(self._shapes.reshape(-1, 3), position, normal, counts)
        coarse = self._trace_shadow_rays(position, normal, shifts, counts)
        if not penumbra_rays:
            return coarse

        in_penumbra = (coarse > 0) & (coarse < 0.9999)
        fine_counts = (in_penumbra * penumbra_rays * importance).astype('i4')
        fine = self._trace_shadow_rays(position, normal, shifts, fine_counts)
        return np.where(fine_counts > counts, fine, coarse)

    def _trace_shadow_rays(
        self,
        position: np.ndarray,
        normal: np.ndarray,
        shifts: np.ndarray,
        counts: np.ndarray,
    ) -> np.ndarray:
        """Return the visibility estimated with L x N ``counts`` of rays."""
        counts = np.ascontiguousarray(counts)
        origins, offsets = np.empty((2, counts.sum(), 3), np.float32)
        weights = np.empty(len(origins), np.float32)
        _generate_shadow_rays(
            *(self._shapes.reshape(-1, 3), position, normal, shifts, counts),
            *(origins, offsets, weights),
        )
        unoccluded = self._tracer.is_unoccluded(origins, offsets)
        out = np.empty(counts.shape, np.float32)
        _average_visibility(counts.ravel(), weights, unoccluded, out.ravel())
        return out
