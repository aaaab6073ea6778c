"""Deterministic low-discrepancy sample patterns."""

import functools
import math
from typing import Any

import numpy as np

from mmsynssl.synthesis.rendering.vectors import fract, inline

INVERSE_GOLDEN_RATIO = np.float32((math.sqrt(5) - 1) / 2)


@inline
def get_fibonacci_point(
    index: int, count: int, shift_u: Any, shift_v: Any
) -> Any:
    """Return one point of a shifted Fibonacci lattice in the unit square.

    Args:
        index: Index of the point, from 0 to ``count`` - 1.
        count: Number of points in the lattice.
        shift_u: Shift along u in [0, 1), in units of 1 / ``count``.
        shift_v: Shift along v in [0, 1).

    Returns:
        The coordinates (u, v).
    """
    position = np.float32(index)
    return (
        (position + shift_u) / np.float32(count),
        fract(position * INVERSE_GOLDEN_RATIO + shift_v),
    )


@functools.cache
def get_pixel_pattern(count: int) -> np.ndarray:
    """Return sample offsets that cover a pixel evenly.

    Args:
        count: Number of samples.

    Returns:
        ``count`` x 2 offsets from the pixel center, in pixels.
    """
    index = np.arange(count)
    # These lattices have one point in each row and in each column.
    lattices = [
        np.c_[index, (index * step + shift) % count]
        for step in range(1, count + 1)
        for shift in range(count)
        if math.gcd(step, count) == 1
    ]
    if count == 4:  # the rotated grid is better than any lattice of 4 points
        lattices = [np.c_[index, [1, 3, 0, 2]]]

    def compute_energy(points: np.ndarray) -> float:
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        return (distances[distances > 0] ** -3).sum().round(9)

    best = min(lattices, key=compute_energy)
    return ((best + 0.5) / count - 0.5).astype(np.float32)


def compute_dither_shifts(column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Compute sample shifts that differ most between neighbors on a grid.

    The errors of neighboring estimates then cancel when they are averaged.

    Args:
        column: N column indices.
        row: N row indices.

    Returns:
        N x 2 float32 shifts in [0, 1).
    """
    shifts = np.outer(column, [0.7548776662, 0.4142135624]) + np.outer(
        row, [0.5698402910, 0.7320508076]
    )
    return (shifts - np.floor(shifts)).astype(np.float32)
