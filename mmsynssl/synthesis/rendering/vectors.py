"""Compiler settings of the numba kernels, and 3-vectors as tuples.

Tuples stay in registers, whereas small arrays are allocated on the heap.
Constants are float32, because one Python float promotes a kernel to float64.
"""

import math
from typing import Any

import numba
import numpy as np

Vector = tuple[Any, Any, Any]

ZERO, HALF, ONE, TWO = np.array([0, 0.5, 1, 2], np.float32)
EPSILON = np.float32(1e-20)
PI = np.float32(math.pi)

kernel: Any = numba.njit(cache=True, fastmath=True, error_model='numpy')
inline: Any = numba.njit(forceinline=True, fastmath=True, error_model='numpy')


@inline
def load_vector(array: np.ndarray, row: int, column: int = 0) -> Vector:
    """Return ``array[row, column:column + 3]`` for a non-negative ``row``."""
    index = np.uint64(row)  # avoids numba's check for negative indices
    return (
        array[index, column],
        array[index, column + 1],
        array[index, column + 2],
    )


@inline
def store_vector(
    array: np.ndarray, row: int, a: Vector, column: int = 0
) -> None:
    """Set ``array[row, column:column + 3]`` for a non-negative ``row``."""
    index = np.uint64(row)
    array[index, column] = a[0]
    array[index, column + 1] = a[1]
    array[index, column + 2] = a[2]


@inline
def add(a: Vector, b: Vector) -> Vector:
    """Return ``a + b``."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    """Return ``a - b``."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(a: Vector, factor: Any) -> Vector:
    """Return ``a * factor``."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def add_scaled(a: Vector, b: Vector, factor: Any) -> Vector:
    """Return ``a + b * factor``."""
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@inline
def dot(a: Vector, b: Vector) -> Any:
    """Return the dot product of ``a`` and ``b``."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product of ``a`` and ``b``."""
    return (
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    )


@inline
def normalize(a: Vector) -> Vector:
    """Return ``a`` with length 1. The zero vector is returned unchanged."""
    return scale(a, ONE / math.sqrt(dot(a, a) + EPSILON))


@inline
def compute_tangents(normal: Vector) -> tuple[Vector, Vector]:
    """Return two vectors that form an orthonormal basis with ``normal``."""
    axis = (ZERO, ONE, ZERO) if abs(normal[1]) < 0.9 else (ONE, ZERO, ZERO)
    tangent = normalize(cross(axis, normal))
    return tangent, cross(normal, tangent)


@inline
def fract(x: Any) -> Any:
    """Return the fractional part ``x - floor(x)``, as in GLSL."""
    return x - np.floor(x)
