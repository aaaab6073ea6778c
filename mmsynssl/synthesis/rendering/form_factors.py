"""Closed forms for the diffuse and specular light of a parallelogram.

The kernels have no branches and read 3 x N arrays, so that they vectorize.
A light is a 3 x 3 array with one corner and two edge vectors as rows.
"""

import math
from typing import Any

import numpy as np

from mmsynssl.synthesis.rendering.vectors import (
    EPSILON,
    HALF,
    ONE,
    PI,
    TWO,
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    inline,
    kernel,
    load_vector,
    normalize,
    scale,
    subtract,
)

# acos(x) / sqrt(1 - x) on [0, 1]: Abramowitz and Stegun, 4.4.45.
_ACOS = tuple(np.array([1.5707288, -0.2121144, 0.074261, -0.0187293], 'f4'))
_MIN_HALF_COSINE = np.float32(0.02)
# Biases the point at which an edge is split towards its midpoint.
_MIDPOINT_WEIGHT = np.float32(0.1)


@inline
def _load_column(array: np.ndarray, index: int) -> Vector:
    return array[0, index], array[1, index], array[2, index]


@inline
def _integrate_edge(a: Vector, b: Vector) -> Vector:
    """Return Lambert's term for the polygon edge between two unit vectors."""
    cosine, axis = dot(a, b), cross(a, b)
    x = abs(cosine)
    acute = _ACOS[0] + x * (_ACOS[1] + x * (_ACOS[2] + x * _ACOS[3]))
    acute /= math.sqrt(ONE + x)
    obtuse = PI / math.sqrt(dot(axis, axis) + EPSILON) - acute
    return scale(axis, (acute if cosine >= 0 else obtuse) / (TWO * PI))


@inline
def _add_clipped_edge(a: Vector, b: Vector, normal: Vector, state: Any) -> Any:
    """Add the segment of an edge that is above the horizon to ``state``.

    ``state`` holds the sum, and the points at which the polygon exits and
    enters the upper hemisphere.
    """
    total, exit_point, entry_point = state
    height_a, height_b = dot(a, normal), dot(b, normal)
    above_a = ONE if height_a > 0 else ZERO
    above_b = ONE if height_b > 0 else ZERO
    crossing = add_scaled(scale(a, abs(height_b)), b, abs(height_a))
    start = add_scaled(scale(a, above_a), crossing, above_b * (ONE - above_a))
    end = add_scaled(scale(b, above_b), crossing, above_a * (ONE - above_b))
    return (
        total + dot(_integrate_edge(normalize(start), normalize(end)), normal),
        add_scaled(exit_point, crossing, above_a * (ONE - above_b)),
        add_scaled(entry_point, crossing, above_b * (ONE - above_a)),
    )


@kernel
def integrate_diffuse(
    light: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute the form factors from N points to a light.

    Args:
        light: 3 x 3 corner and edges.
        positions: 3 x N points.
        normals: 3 x N unit normals.
        out: Receives the N form factors.
    """
    corner = load_vector(light, 0)
    edge_u, edge_v = load_vector(light, 1), load_vector(light, 2)
    light_normal = cross(edge_u, edge_v)
    for point in range(len(out)):
        normal = _load_column(normals, point)
        a = subtract(corner, _load_column(positions, point))
        b, d = add(a, edge_u), add(a, edge_v)
        c = add(b, edge_v)
        state = ZERO, (ZERO, ZERO, ZERO), (ZERO, ZERO, ZERO)
        state = _add_clipped_edge(a, b, normal, state)
        state = _add_clipped_edge(b, c, normal, state)
        state = _add_clipped_edge(c, d, normal, state)
        total, exit_point, entry_point = _add_clipped_edge(d, a, normal, state)
        horizon = _integrate_edge(
            normalize(exit_point), normalize(entry_point)
        )
        total += dot(horizon, normal)
        out[point] = abs(total) if dot(a, light_normal) < 0 else ZERO


@inline
def _clamp_to_horizon(offset: Vector, shift: Vector, normal: Vector) -> Vector:
    """Move ``offset`` along ``shift`` until it is not below the horizon."""
    depth = max(-dot(offset, normal), ZERO)
    return normalize(add_scaled(offset, shift, depth))


@inline
def _compute_half_vector(light: Vector, surface: Any) -> Vector:
    """Return the half vector in the stretched space in which alpha is 1."""
    view, normal, alpha = surface
    half = add(light, view)
    return normalize(
        add_scaled(half, normal, (alpha - ONE) * dot(half, normal))
    )


@inline
def _add_specular_edge(
    start: Vector, end: Vector, surface: Any, state: Any
) -> Any:
    """Add an edge to ``state``, which holds the sum and the last half vector.

    A straight edge is curved in half-vector space. It is split in two near the
    mirror direction, where its shape matters most.
    """
    total, first = state
    view, normal, _ = surface
    mirror = add_scaled(scale(view, -ONE), normal, TWO * dot(view, normal))
    cosine = dot(start, end)
    cos_start, cos_end = dot(mirror, start), dot(mirror, end)
    bias = _MIDPOINT_WEIGHT * (ONE - cosine * cosine) + np.float32(1e-6)
    split = scale(start, max(cos_start - cosine * cos_end, ZERO) + bias)
    split = add_scaled(
        split, end, max(cos_end - cosine * cos_start, ZERO) + bias
    )
    middle = _compute_half_vector(normalize(split), surface)
    last = _compute_half_vector(end, surface)
    edge = add(_integrate_edge(first, middle), _integrate_edge(middle, last))
    return add(total, edge), last


@inline
def compute_smith_masking(cosine: Any, alpha: Any) -> Any:
    """Return Smith's 1 + 2 Lambda for GGX at a ``cosine`` to the normal."""
    squared = max(cosine * cosine, np.float32(1e-8))
    return math.sqrt(ONE + alpha * alpha * (ONE - squared) / squared)


@kernel
def integrate_specular(
    light: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    views: np.ndarray,
    alphas: np.ndarray,
    out: np.ndarray,
) -> None:
    """Integrate the GGX BRDF of N points over a light.

    Stretched by 1 / alpha, the microfacet normals are cosine-distributed, so
    the fraction that reflects the light is a form factor. The rest of the BRDF
    varies slowly and is evaluated at their mean.

    Args:
        light: 3 x 3 corner and edges.
        positions: 3 x N points.
        normals: 3 x N unit normals.
        views: 3 x N unit vectors towards the camera.
        alphas: N GGX alphas.
        out: Receives the N integrals.
    """
    corner = load_vector(light, 0)
    edge_u, edge_v = load_vector(light, 1), load_vector(light, 2)
    light_normal = normalize(cross(edge_u, edge_v))
    for point in range(len(out)):
        normal, view = _load_column(normals, point), _load_column(views, point)
        alpha = alphas[point]
        offset = subtract(corner, _load_column(positions, point))
        # Corners below the horizon move up within the plane of the light.
        shift = add_scaled(normal, light_normal, -dot(normal, light_normal))
        shift = scale(shift, ONE / max(dot(shift, normal), np.float32(1e-4)))
        a = _clamp_to_horizon(offset, shift, normal)
        b = _clamp_to_horizon(add(offset, edge_v), shift, normal)
        c = _clamp_to_horizon(add(add(offset, edge_v), edge_u), shift, normal)
        d = _clamp_to_horizon(add(offset, edge_u), shift, normal)
        surface = view, normal, alpha
        state = (ZERO, ZERO, ZERO), _compute_half_vector(a, surface)
        state = _add_specular_edge(a, b, surface, state)
        state = _add_specular_edge(b, c, surface, state)
        state = _add_specular_edge(c, d, surface, state)
        total, _ = _add_specular_edge(d, a, surface, state)
        fraction = max(dot(total, normal), ZERO)
        half = normalize(
            add_scaled(scale(total, alpha), normal, (ONE - alpha) * fraction)
        )
        view_dot_half, cos_half = max(dot(view, half), ZERO), dot(half, normal)
        cos_view = max(dot(view, normal), np.float32(1e-3))
        cos_light = TWO * view_dot_half * cos_half - cos_view
        masking = HALF * (
            compute_smith_masking(cos_view, alpha)
            + compute_smith_masking(cos_light, alpha)
        )
        value = (fraction * view_dot_half) / (
            masking * cos_view * max(cos_half, _MIN_HALF_COSINE)
        )
        out[point] = min(value, ONE) if dot(offset, light_normal) < 0 else ZERO
