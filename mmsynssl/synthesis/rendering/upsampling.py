"""Interpolation of lighting from every second pixel of every second row.

Lighting varies more slowly than textures do. A pixel takes it from those of
its neighbors on the sparse grid that show the same surface, and is shaded
itself only if there is none.
"""

from collections.abc import Callable

import numpy as np

from mmsynssl.synthesis.rendering.tracer import RayHits
from mmsynssl.synthesis.rendering.vectors import ONE, dot, kernel, load_vector

_MATCH_COSINE = np.float32(0.96)
# The difference of depth between matching pixels, relative to that depth.
_MAX_DEPTH_STEP = np.float32(0.03)


@kernel
def _match_neighbors(
    meshes: np.ndarray,
    normals: np.ndarray,
    distance: np.ndarray,
    width: int,
    sources: np.ndarray,
    shaded: np.ndarray,
) -> int:
    """Find the two shaded pixels that each pixel averages; count those."""
    height, grid_width = len(meshes) // width, (width + 1) // 2
    count = 0
    for row in range(0, height, 2):
        for column in range(0, width, 2):
            shaded[count] = row * width + column
            count += 1
    for row in range(height):
        top, bottom = row // 2, min(row + 1, height - 1) // 2
        for column in range(width):
            pixel = row * width + column
            left, right = column // 2, min(column + 1, width - 1) // 2
            first = second = -1
            for corner in range(4):
                y = bottom if corner & 1 else top
                x = right if corner == 1 or corner == 2 else left
                other = 2 * (y * width + x)
                if other == pixel or (
                    meshes[other] == meshes[pixel]
                    and abs(distance[other] - distance[pixel])
                    <= _MAX_DEPTH_STEP * distance[pixel]
                    and dot(
                        load_vector(normals, other),
                        load_vector(normals, pixel),
                    )
                    > _MATCH_COSINE
                ):
                    second = y * grid_width + x
                    if first >= 0:
                        break
                    first = second
            if first < 0:
                shaded[count], first, second = pixel, count, count
                count += 1
            sources[pixel, 0], sources[pixel, 1] = first, second
    return count


@kernel
def _average_sources(
    values: np.ndarray, sources: np.ndarray, out: np.ndarray
) -> None:
    for pixel in range(len(sources)):
        a, b = np.uint32(sources[pixel, 0]), np.uint32(sources[pixel, 1])
        for channel in range(6):
            total = values[a, channel] + values[b, channel]
            out[pixel, channel] = total / (ONE + ONE)


def interpolate_lighting(
    hits: RayHits,
    directions: np.ndarray,
    width: int,
    compute_lighting: Callable[[RayHits, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Shade about a third of the pixels of an image, and fill in the others.

    Args:
        hits: The hits of the rays through all N pixel centers.
        directions: N x 3 directions of those rays.
        width: Width of the image.
        compute_lighting: Maps M hits and directions to M x 6 lighting.

    Returns:
        N x 6 lighting.
    """
    sources = np.empty((len(directions), 2), np.int32)
    shaded = np.empty(len(directions), np.int64)
    count = _match_neighbors(
        hits.mesh, hits.normal, hits.distance, width, sources, shaded
    )
    values = compute_lighting(
        hits.select_rays(shaded[:count]), directions.take(shaded[:count], 0)
    )
    lighting = np.empty((len(directions), 6), np.float32)
    _average_sources(values, sources, lighting)
    return lighting
