"""Reflections in GGX coats, from one ray per pixel and a box filter."""

import math

import numpy as np

from mmsynssl.synthesis.rendering.form_factors import compute_smith_masking
from mmsynssl.synthesis.rendering.sample_patterns import get_pixel_pattern
from mmsynssl.synthesis.rendering.tracer import RayHits
from mmsynssl.synthesis.rendering.vectors import (
    ONE,
    PI,
    TWO,
    ZERO,
    add,
    add_scaled,
    compute_tangents,
    dot,
    kernel,
    load_vector,
    normalize,
    scale,
    store_vector,
)

# A coat with a smaller GGX alpha is a mirror: one exact ray, no filtering.
MAX_MIRROR_ALPHA = np.float32(0.012)

# Every square of this many pixels contains one complete set of samples.
_TILE_SIZE = 5
_SAMPLE_ORDER = np.arange(_TILE_SIZE**2) * 7 % _TILE_SIZE**2
_SAMPLES = get_pixel_pattern(_TILE_SIZE**2)[_SAMPLE_ORDER] + 0.5
_AZIMUTHS = 2 * PI * _SAMPLES[:, 1]
_SAMPLE_TABLE = np.column_stack(
    [_SAMPLES[:, 0], np.cos(_AZIMUTHS), np.sin(_AZIMUTHS)]
)


@kernel
def _sample_ggx(
    pixels: np.ndarray,
    width: int,
    normals: np.ndarray,
    views: np.ndarray,
    alphas: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
) -> None:
    for point in range(len(pixels)):
        normal, view = load_vector(normals, point), load_vector(views, point)
        alpha, cos_view, half = alphas[point], dot(view, normal), normal
        if alpha > MAX_MIRROR_ALPHA:
            # Visible normals, by Dupuy and Benyoub's spherical caps.
            row, column = divmod(pixels[point], width)
            sample = row % _TILE_SIZE * _TILE_SIZE + column % _TILE_SIZE
            fraction, x, y = load_vector(_SAMPLE_TABLE, sample)
            stretched = add_scaled(
                scale(view, alpha), normal, (ONE - alpha) * cos_view
            )
            stretched = normalize(stretched)
            z = ONE - fraction * (ONE + dot(stretched, normal))
            radius = math.sqrt(max(ONE - z * z, ZERO))
            tangent, bitangent = compute_tangents(normal)
            cap = add_scaled(scale(normal, z), tangent, radius * x)
            cap = add_scaled(cap, bitangent, radius * y)
            half = add(cap, stretched)
            half = add_scaled(
                scale(half, alpha), normal, (ONE - alpha) * dot(half, normal)
            )
            half = normalize(half)
        direction = add_scaled(scale(view, -ONE), half, TWO * dot(view, half))
        cos_light = dot(direction, normal)
        masking = compute_smith_masking(cos_view, alpha)
        store_vector(directions, point, direction, 0)
        weight = (ONE + masking) / (
            masking + compute_smith_masking(cos_light, alpha)
        )
        weights[point] = weight if cos_light > 0 else ZERO


def sample_reflection_rays(
    pixels: np.ndarray,
    width: int,
    normal: np.ndarray,
    view: np.ndarray,
    alpha: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample one reflected direction for each of N pixels.

    Args:
        pixels: N flat pixel indices, which select the samples.
        width: Width of the image.
        normal: N x 3 unit normals.
        view: N x 3 unit vectors towards the camera.
        alpha: N GGX alphas.

    Returns:
        N x 3 directions and their N weights.
    """
    directions, weights = np.empty_like(normal), np.empty_like(alpha)
    _sample_ggx(pixels, width, normal, view, alpha, directions, weights)
    return directions, weights


@kernel
def _filter_along_axis(
    pixels: np.ndarray,
    stride: int,
    meshes: np.ndarray,
    normals: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    for pixel in pixels:
        normal = load_vector(normals, pixel)
        total, count = (ZERO, ZERO, ZERO), ZERO
        for step in range(-(_TILE_SIZE // 2), _TILE_SIZE // 2 + 1):
            neighbor = pixel + step * stride
            if (
                0 <= neighbor < len(meshes)
                and meshes[neighbor] == meshes[pixel]
                and dot(load_vector(normals, neighbor), normal) > 0.9
            ):
                total = add(total, load_vector(source, neighbor))
                count += ONE
        store_vector(out, pixel, scale(total, ONE / max(count, ONE)), 0)


def average_reflections(
    radiance: np.ndarray, pixels: np.ndarray, hits: RayHits, width: int
) -> None:
    """Apply a box filter that crosses no mesh boundary and no crease.

    Args:
        radiance: N x 3 flattened image, which is modified in place.
        pixels: Flat indices of the pixels to filter.
        hits: The hits of all N pixels.
        width: Width of the image.
    """
    guides = hits.mesh, hits.normal
    filtered_rows = radiance.copy()
    _filter_along_axis(pixels, 1, *guides, radiance, filtered_rows)
    _filter_along_axis(pixels, width, *guides, filtered_rows, radiance)
