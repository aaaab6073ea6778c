"""Flat shapes that show their texture exactly once. Lengths are in meters."""

import numpy as np

from mmsynssl.synthesis.assets.primitives import make_quad, revolve_profile
from mmsynssl.synthesis.assets.shape import Shape


def make_image_quad(width: float, height: float) -> Shape:
    """Create a vertical rectangle that shows its texture once, upright.

    Args:
        width: Size along x.
        height: Size along y.

    Returns:
        The rectangle of ``make_quad``, with texture coordinates from 0.01 to
        0.99, so that filtering does not wrap around the image.
    """
    uv = np.array([(0, 1), (1, 1), (0, 0), (1, 0)], float)
    return make_quad(width, height).replace_uv(0.01 + 0.98 * uv)


def make_horizontal_image_quad(width: float, depth: float) -> Shape:
    """Create a horizontal rectangle that shows its texture once.

    Args:
        width: Size along x in meters.
        depth: Size along z in meters.

    Returns:
        A rectangle that is centered on the origin and faces +y. The image is
        upright for a viewer at +z.
    """
    return (
        make_image_quad(width, depth)
        .translate(y=-depth / 2)
        .rotate_x(-np.pi / 2)
    )


def make_image_disk(radius: float) -> Shape:
    """Create a vertical disk that shows its texture once, upright.

    Args:
        radius: Radius in meters.

    Returns:
        A disk that is centered on the origin and faces +z.
    """
    disk = revolve_profile([(radius, 0), (0, 0)], 24).rotate_y_to_z()
    return disk.replace_uv(0.5 + disk.vertices[:, :2] * (0.5, -0.5) / radius)
