"""Shapes of deformable objects: pillows, cloth and leaves.

Lengths are in meters and angles are in radians.
"""

import numpy as np

from mmsynssl.synthesis.assets.primitives import make_surface
from mmsynssl.synthesis.assets.shape import (
    Shape,
    merge_shapes,
    to_unit_vectors,
)
from mmsynssl.synthesis.assets.style import Style


def sample_waves(
    style: Style, x: np.ndarray, z: np.ndarray, wavelength: float
) -> np.ndarray:
    """Evaluate the mean of five random plane waves.

    Args:
        style: Source of random numbers.
        x: First coordinate of the evaluation points.
        z: Second coordinate, broadcastable with ``x``.
        wavelength: Typical wavelength, in the unit of ``x`` and ``z``.

    Returns:
        Values in [-1, 1], with the broadcast shape of ``x`` and ``z``.
    """
    waves = style.rng.normal(0, 4 / wavelength, (5, 3))
    return np.mean([np.sin(a * x + b * z + c) for a, b, c in waves], axis=0)


def make_pillow(
    style: Style, width: float, height: float, depth: float
) -> Shape:
    """Create a horizontal pillow with pinched seams.

    Args:
        style: Source of random numbers.
        width: Size along x.
        height: Nominal size along y.
        depth: Size along z.

    Returns:
        A pillow whose lowest point is the origin.
    """
    u = np.array([-1, -0.85, -0.45, 0, 0.45, 0.85, 1])
    v = -u[:, None]
    x = u * (0.92 + 0.08 * v**2) * width / 2
    z = v * (0.92 + 0.08 * u**2) * depth / 2
    half_height = np.sqrt((1 - u**2) * (1 - v**2)) * height / 2
    top = make_surface(
        x, half_height * (1 + 0.4 * sample_waves(style, x, z, width)), z
    )
    bottom = make_surface(x, half_height, z).scale(y=-1)
    return merge_shapes([top, bottom]).translate(y=height / 2)


def make_draped_cloth(
    style: Style,
    width: float,
    depth: float,
    drop: float,
    wrinkle_height: float,
) -> Shape:
    """Create a cloth that covers a rectangle and hangs from three edges.

    Args:
        style: Source of random numbers.
        width: Size of the rectangle along x.
        depth: Size of the rectangle along z.
        drop: Length that hangs from the left, right and front edges.
        wrinkle_height: Mean height of the wrinkles on the rectangle.

    Returns:
        A cloth just above a rectangle that is centered on the origin.
    """
    drop_steps = np.array([0.03, 0.08, 0.5 * drop + 0.05, drop + 0.05])
    x_steps = np.linspace(0, width / 2, 4 + int(width * 3))
    x_steps = np.concatenate([x_steps, width / 2 + drop_steps])
    u = np.concatenate([-x_steps[:0:-1], x_steps])
    z_steps = np.linspace(-depth / 2, depth / 2, 5 + int(depth * 7))
    v = np.concatenate([z_steps, depth / 2 + drop_steps])[::-1, None]
    x = u.clip(-width / 2, width / 2)
    z = v.clip(-depth / 2, depth / 2)
    overhang = np.maximum(np.hypot(u - x, v - z), 1e-9)
    folds = 1 + sample_waves(style, u, v, 0.25)
    flare = (np.minimum(overhang, 0.03) + 0.1 * overhang * folds) / overhang
    y = (
        wrinkle_height
        * (1 + sample_waves(style, u, v, 0.4))
        * np.exp(-10 * overhang)
    )
    y -= np.maximum(overhang - 0.035, 0)
    return make_surface(x + (u - x) * flare, y + 0.006, z + (v - z) * flare)


def make_hanging_cloth(
    style: Style, width: float, height: float, depth: float
) -> Shape:
    """Create a vertical cloth with vertical folds, such as a curtain.

    Args:
        style: Source of random numbers.
        width: Size along x.
        height: Size along y.
        depth: Peak-to-peak amplitude of the folds along z.

    Returns:
        A cloth whose bottom edge is centered on the origin.
    """
    fold_count = max(1.5, width / style.sample_uniform(0.11, 0.2))
    u = np.linspace(-0.5, 0.5, int(fold_count * 5) + 2)
    v = np.linspace(0, 1, 3 + int(height * 1.5))[:, None]
    phase_noise = sample_waves(style, u * 4, v * 0.6, 1)
    phase = 2 * np.pi * fold_count * u + 2.5 * phase_noise
    width_scale = 1 - style.sample_uniform(0, 0.25) * np.sin(2.4 * (1 - v))
    z = depth / 2 * np.sin(phase) * (1 - 0.4 * v)
    return make_surface(u * width * width_scale, v * height, z)


def make_leaf(
    length: float, width: float, bend_angle: float, row_count: int = 4
) -> Shape:
    """Create a leaf that is folded along its midrib.

    Args:
        length: Arc length of the midrib.
        width: Maximum size along x.
        bend_angle: Non-zero angle by which the midrib bends toward +z.
        row_count: Number of vertex rows along the midrib.

    Returns:
        A leaf that starts at the origin in the +y direction.
    """
    t = np.linspace(0, 1, row_count)[:, None]
    lateral = np.array([1, 0, -1])
    half_width = width / 2 * (0.04 + np.sin(np.pi * t**0.8))
    radius = length / bend_angle
    y = radius * np.sin(bend_angle * t)
    z = radius * (1 - np.cos(bend_angle * t))
    return make_surface(
        lateral * half_width, y, z - 0.35 * np.abs(lateral) * half_width
    )


def scatter_copies(
    style: Style, shape: Shape, positions: np.ndarray, directions: np.ndarray
) -> Shape:
    """Instantiate a shape with random scales and texture offsets.

    Args:
        style: Source of random numbers.
        shape: The shape to copy.
        positions: Origin of each copy, of shape (N, 3).
        directions: Direction of the +y axis of each copy, of shape (N, 3).

    Returns:
        The N copies as one shape.
    """
    up = to_unit_vectors(directions)
    right = to_unit_vectors(
        np.cross(up, style.rng.normal((0, -1, 0), 0.3, up.shape))
    )
    frames = np.stack([right, up, np.cross(right, up)], 1)
    scales = style.rng.uniform(0.65, 1.1, (len(up), 1, 1))
    vertex_offsets = np.arange(len(up))[:, None, None] * len(shape.vertices)
    uv_offsets = style.rng.random((len(up), 1, 2))
    return Shape(
        (shape.vertices @ frames * scales + positions[:, None]).reshape(-1, 3),
        (shape.faces + vertex_offsets).reshape(-1, 3),
        (shape.normals @ frames).reshape(-1, 3),
        (shape.uv + uv_offsets).reshape(-1, 2),
    )
