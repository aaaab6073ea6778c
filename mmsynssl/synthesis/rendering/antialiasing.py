"""Adaptive supersampling of edges.

An edge pixel gets a few rays, and more if their results differ. A ray that
hits the same surface as a nearby pixel center reuses the lighting of that
pixel. Lighting is computed only for the other rays.
"""

import math
from collections.abc import Callable

import numpy as np

from mmsynssl.synthesis.rendering.sample_patterns import get_pixel_pattern
from mmsynssl.synthesis.rendering.tracer import RayHits, Tracer
from mmsynssl.synthesis.rendering.vectors import (
    EPSILON,
    ZERO,
    dot,
    inline,
    kernel,
    load_vector,
    subtract,
)

# Maps N hits and ray directions to N x 3 albedo or to N x 6 lighting. Lighting
# is the factor of the albedo followed by the specular radiance.
ShadingFunction = Callable[[RayHits, np.ndarray], np.ndarray]

_CREASE_COSINE = 0.95
_MATCH_COSINE = 0.985
_FLAT_COSINE = 0.9999
# Specular difference between two neighbors, relative to their total radiance.
_GLINT_THRESHOLD = 0.15
# Distance between the tangent planes of matching points, relative to depth.
_MAX_PLANE_DISTANCE = np.float32(0.002)
# Range of the square root of radiance, relative to its mean over the image.
_CONTRAST_THRESHOLD = 0.3


@inline
def _have_common_vertex(faces: np.ndarray, a: int, b: int) -> bool:
    (x, y, z), vertices = load_vector(faces, a), load_vector(faces, b)
    return x in vertices or y in vertices or z in vertices


@kernel
def _mark_glints(
    meshes: np.ndarray,
    normals: np.ndarray,
    lighting: np.ndarray,
    radiance: np.ndarray,
    width: int,
    is_glint: np.ndarray,
) -> None:
    """Mark where a highlight on a curved surface changes within a pixel."""
    for pixel in range(len(meshes)):
        for other in pixel + 1, pixel + width:
            if other >= len(meshes) or meshes[pixel] != meshes[other]:
                continue
            difference = abs(lighting[pixel, 4] - lighting[other, 4])
            total = radiance[pixel, 1] + radiance[other, 1]
            if (
                difference > _GLINT_THRESHOLD * total
                and dot(
                    load_vector(normals, pixel), load_vector(normals, other)
                )
                < _FLAT_COSINE
            ):
                is_glint[pixel] = is_glint[other] = True


@kernel
def _mark_edges(
    faces: np.ndarray,
    meshes: np.ndarray,
    normals: np.ndarray,
    face_vertices: np.ndarray,
    radiance: np.ndarray,
    width: int,
    edges: np.ndarray,
) -> None:
    """Write the contrast of each edge to the pixels on both sides of it."""
    for pixel in range(len(faces)):
        for other in pixel + 1, pixel + width:
            if other >= len(faces) or (
                other - pixel == 1 and other % width == 0
            ):
                continue
            if (
                meshes[pixel] != meshes[other]
                or dot(
                    load_vector(normals, pixel), load_vector(normals, other)
                )
                < _CREASE_COSINE
                # Another surface may lie between non-adjacent triangles.
                or faces[pixel] != faces[other]
                and not _have_common_vertex(
                    face_vertices, faces[pixel], faces[other]
                )
            ):
                contrast = float(EPSILON)
                for channel in range(3):
                    a, b = radiance[pixel, channel], radiance[other, channel]
                    contrast = max(
                        contrast, abs(math.sqrt(abs(a)) - math.sqrt(abs(b)))
                    )
                edges[pixel] = max(edges[pixel], contrast)
                edges[other] = max(edges[other], contrast)


@kernel
def _match_samples(
    pixels: np.ndarray,
    width: int,
    pattern: np.ndarray,
    samples: RayHits,
    centers: RayHits,
    is_glint: np.ndarray,
    sources: np.ndarray,
    is_unmatched: np.ndarray,
) -> None:
    """For each sample, find the nearest pixel center on the same surface."""
    _, meshes, distance, positions, normals, _, _ = samples
    _, center_meshes, _, center_positions, center_normals, _, _ = centers
    height = len(center_meshes) // width
    for index in range(len(pixels)):
        pixel = pixels[index]
        row, column = divmod(pixel, width)
        for sample in range(len(pattern)):
            ray = index * len(pattern) + sample
            dx, dy = pattern[sample, 0], pattern[sample, 1]
            x = min(max(column + (1 if dx > 0 else -1), 0), width - 1)
            y = min(max(row + (1 if dy > 0 else -1), 0), height - 1)
            next_x, next_y = row * width + x, y * width + column
            near, far = (
                (next_x, next_y) if abs(dx) > abs(dy) else (next_y, next_x)
            )
            normal = load_vector(normals, ray)
            position = load_vector(positions, ray)
            is_unmatched[ray], source = True, pixel
            for other in pixel, near, far, y * width + x:
                if center_meshes[other] != meshes[ray]:
                    continue
                center = load_vector(center_positions, other)
                gap = dot(subtract(center, position), normal)
                cosine = dot(load_vector(center_normals, other), normal)
                if (
                    cosine > _MATCH_COSINE
                    and not is_glint[other]
                    and abs(gap) <= _MAX_PLANE_DISTANCE * distance[ray]
                ):
                    is_unmatched[ray], source = False, other
                    break
                if center_meshes[source] != meshes[ray]:
                    source = other
            sources[ray] = source


@kernel
def _average_samples(
    albedo: np.ndarray,
    lighting: np.ndarray,
    centers: np.ndarray,
    means: np.ndarray,
    contrast: np.ndarray,
) -> None:
    """Also set ``contrast`` to the range of the samples and the center."""
    count = len(albedo) // len(means)
    for pixel in range(len(means)):
        largest = ZERO
        for channel in range(3):
            low = high = centers[pixel, channel]
            total = ZERO
            for ray in range(pixel * count, (pixel + 1) * count):
                value = albedo[ray, channel] * lighting[ray, channel]
                value += lighting[ray, channel + 3]
                low, high = min(low, value), max(high, value)
                total += value
            means[pixel, channel] = total / count
            largest = max(largest, math.sqrt(abs(high)) - math.sqrt(abs(low)))
        contrast[pixel] = largest


class EdgeSupersampler:
    """Supersamples the edges of one image with N pixels.

    Args:
        tracer: The tracer of the scene.
        camera_rays: The origin, the N x 3 directions, and the 2 x 3 changes of
            a direction per pixel in x and y.
        centers: The hits of the rays through the pixel centers.
        lighting: N x 6 lighting of ``centers``.
        compute_albedo: Computes the albedo of samples.
        compute_lighting: Computes the lighting of samples that match no pixel
            center. If None, they use the best candidate and there is no second
            pass.
    """

    def __init__(
        self,
        tracer: Tracer,
        camera_rays: tuple[np.ndarray, np.ndarray, np.ndarray],
        centers: RayHits,
        lighting: np.ndarray,
        compute_albedo: ShadingFunction,
        compute_lighting: ShadingFunction | None,
    ) -> None:
        self._tracer = tracer
        self._camera_rays = camera_rays
        self._centers = centers
        self._lighting = lighting
        self._compute_albedo = compute_albedo
        self._compute_lighting = compute_lighting
        self._is_glint = np.zeros(len(lighting), bool)

    def antialias_image(
        self, image: np.ndarray, ray_count: int, min_contrast: float
    ) -> None:
        """Replace the radiance of each edge pixel with its mean.

        Args:
            image: H x W x 3 radiance, which is modified in place.
            ray_count: Rays per edge pixel in the first pass. The second pass
                adds twice as many to pixels of high contrast.
            min_contrast: Edges with less contrast, relative to the mean level
                of the image, are skipped.
        """
        width, radiance = image.shape[1], image.reshape(-1, 3)
        centers = self._centers
        edges = np.zeros(len(radiance), np.float32)
        _mark_edges(
            *(centers.face, centers.mesh, centers.normal),
            *(self._tracer.faces, radiance, width, edges),
        )
        if self._compute_lighting:
            _mark_glints(
                *(centers.mesh, centers.normal, self._lighting),
                *(radiance, width, self._is_glint),
            )
        mean_level = np.sqrt(np.abs(radiance[::37])).mean()
        is_edge = edges > min_contrast * mean_level
        if not len(pixels := np.flatnonzero(is_edge | self._is_glint)):
            return
        pattern = get_pixel_pattern(ray_count)
        means, contrast = self._sample_pixels(image, pixels, pattern)
        # All rays of the first pass can miss a thin, bright surface.
        contrast = np.maximum(contrast, 0.6 * edges[pixels])
        index = np.flatnonzero(contrast > _CONTRAST_THRESHOLD * mean_level)
        if self._compute_lighting and len(index):
            # These shifts give every ray of a pixel its own row and column.
            shift = np.array([1 / 3, 1 / 3 / ray_count], np.float32)
            pattern = np.vstack([pattern + shift, pattern - shift])
            pattern -= np.rint(pattern)
            refined, _ = self._sample_pixels(image, pixels[index], pattern)
            means[index] = (means[index] + 2 * refined) / 3
        radiance[pixels] = means

    def _sample_pixels(
        self, image: np.ndarray, pixels: np.ndarray, pattern: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and contrast of rays at offsets ``pattern``."""
        origin, directions, differentials = self._camera_rays
        rays = np.tile(directions.take(pixels, axis=0), len(pattern))
        rays = (rays + (pattern @ differentials).ravel()).reshape(-1, 3)
        hits = self._tracer.trace_rays(np.tile(origin, (len(rays), 1)), rays)
        sources = np.empty(len(rays), np.int64)
        is_unmatched = np.empty(len(rays), bool)
        _match_samples(
            *(pixels, image.shape[1], pattern, hits, self._centers),
            *(self._is_glint, sources, is_unmatched),
        )
        lighting = self._lighting.take(sources, axis=0)
        unmatched = np.flatnonzero(is_unmatched)
        if self._compute_lighting and len(unmatched):
            lighting[unmatched] = self._compute_lighting(
                hits.select_rays(unmatched), rays.take(unmatched, axis=0)
            )
        centers = image.reshape(-1, 3).take(pixels, axis=0)
        means, contrast = np.empty_like(centers), np.empty(len(pixels), 'f4')
        albedo = self._compute_albedo(hits, rays)
        _average_samples(albedo, lighting, centers, means, contrast)
        return means, contrast
