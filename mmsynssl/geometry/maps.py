"""Normal and contour maps, computed from depth and instance maps."""

from typing import Any

import numpy as np

from mmsynssl.geometry.cameras import compute_pixel_rays

# A stencil spans two surfaces if the second difference of the inverse depth
# exceeds this fraction of the inverse depth.
_MAX_SECOND_DIFFERENCE = 0.05


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to unit length.

    Args:
        vectors: Array with the vector components on the last axis.

    Returns:
        Array of the same shape. Zero vectors stay zero.
    """
    length = np.sqrt(np.einsum('...i,...i->...', vectors, vectors))
    return vectors / np.maximum(length, 1e-20)[..., None]


def compute_angular_error(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the angle between corresponding unit vectors.

    Args:
        a: Unit vectors of shape (..., 3).
        b: Unit vectors, broadcastable with ``a``.

    Returns:
        Angles in degrees, of shape (...).
    """
    cosine = np.einsum('...i,...i->...', a, b)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def _compute_row_derivative(
    inverse_depth: np.ndarray, step: int
) -> np.ndarray:
    """Differentiate along axis 0 with the most linear of three stencils.

    ``inverse_depth`` is NaN at invalid pixels. The result is NaN wherever none
    of the central, backward and forward stencils lies on a single surface.
    """
    row_count = len(inverse_depth)
    padded = np.pad(
        inverse_depth, [(2 * step,) * 2, (0, 0)], constant_values=np.nan
    )
    before, center, after = (
        padded[i * step :][: row_count + 2 * step] for i in range(3)
    )
    slopes = (after - before) / (2 * step)
    second_differences = np.abs(after + before - 2 * center)

    best_cost = _MAX_SECOND_DIFFERENCE * inverse_depth
    slope = np.full_like(inverse_depth, np.nan)
    # The central stencil is second-order accurate, so it has the lowest
    # penalty.
    for start, penalty in (step, 1), (0, 2), (2 * step, 2):
        cost = penalty * second_differences[start:][:row_count]
        is_better = cost < best_cost
        best_cost = np.where(is_better, cost, best_cost)
        slope = np.where(is_better, slopes[start:][:row_count], slope)
    return slope


def compute_normals(
    depth: np.ndarray, intrinsics: np.ndarray, step: int = 2
) -> np.ndarray:
    """Compute edge-aware surface normals from a depth map.

    The inverse depth of a plane is linear in the pixel coordinates, so its two
    partial derivatives determine the normal.

    Args:
        depth: z depth of shape (H, W), 0 where invalid.
        intrinsics: Intrinsic matrix of shape (3, 3).
        step: Spacing of the finite differences, in pixels.

    Returns:
        float32 unit normals of shape (H, W, 3) in the camera frame, facing the
        camera. They are 0 where they cannot be estimated.
    """
    inverse_depth = 1 / np.where(depth > 0, depth, np.nan).astype(np.float32)
    du = _compute_row_derivative(inverse_depth.T, step).T
    dv = _compute_row_derivative(inverse_depth, step)
    rays = compute_pixel_rays(intrinsics, (depth.shape[1], depth.shape[0]))
    (fx, skew), (_, fy) = intrinsics[:2, :2].astype(np.float32)
    x, y = fx * du, skew * du + fy * dv
    z = inverse_depth - x * rays[..., 0] - y * rays[..., 1]
    normal = -np.dstack([x, y, z])
    normal[np.isnan(z)] = 0
    return normalize_vectors(normal)


def compute_contours(instance: Any) -> Any:
    """Mark the pixels that have a 4-neighbor with another instance id.

    Both sides of a boundary are marked, so a flip does not shift the contour.

    Args:
        instance: NumPy array or tensor of integer ids, of shape (..., H, W).

    Returns:
        Boolean mask with the shape and the array type of ``instance``.
    """
    contour = instance != instance
    differs_x = instance[..., 1:] != instance[..., :-1]
    differs_y = instance[..., 1:, :] != instance[..., :-1, :]
    contour[..., 1:] = differs_x
    contour[..., :-1] |= differs_x
    contour[..., 1:, :] |= differs_y
    contour[..., :-1, :] |= differs_y
    return contour
