"""Drawing on uint8 images, the only type that OpenCV anti-aliases.

Colors are sRGB floats in [0, 1]. Positions and sizes are in pixels.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from mmsynssl.synthesis.textures.noise import TEXTURE_SIZE


def create_canvas(color: ArrayLike) -> np.ndarray:
    """Create a square image of one color.

    Args:
        color: Fill color.

    Returns:
        uint8 image of shape (TEXTURE_SIZE, TEXTURE_SIZE, 3).
    """
    return np.full(
        (TEXTURE_SIZE, TEXTURE_SIZE, 3), np.multiply(color, 255), np.uint8
    )


def to_opencv_color(color: ArrayLike) -> list[float]:
    """Scale ``color`` to the list of values in [0, 255] that OpenCV takes."""
    return np.multiply(color, 255).tolist()


def draw_rectangle(
    canvas: np.ndarray,
    color: ArrayLike,
    x: int,
    y: int,
    width: int,
    height: int,
) -> None:
    """Fill an axis-aligned rectangle in place.

    Args:
        canvas: uint8 image of shape (H, W, 3).
        color: Fill color, which is clipped to [0, 1].
        x: Left edge.
        y: Top edge.
        width: Size along x.
        height: Size along y.
    """
    canvas[y : y + height, x : x + width] = np.clip(
        to_opencv_color(color), 0, 255
    )


def draw_pseudo_text(
    rng: Generator, canvas: np.ndarray, top: int, height: int, color: ArrayLike
) -> None:
    """Draw a line of random letter-like strokes in place.

    Unlike text in a font, the result does not depend on the platform.

    Args:
        rng: Random number generator.
        canvas: Image from ``create_canvas``.
        top: Top edge of the line.
        height: Height of the letters.
        color: Stroke color.
    """
    width = max(2, int(0.6 * height))
    margin = rng.integers(6, 30)
    for left in range(
        margin, TEXTURE_SIZE - margin - width, width + 2 + height // 6
    ):
        if rng.random() < 0.85:
            stroke = rng.integers(0, 3, (5, 2)) * (width, height) // 2
            points = (stroke + (left, top)).astype(np.int32)
            thickness = 1 + height // 9
            cv2.polylines(
                canvas, [points], False, to_opencv_color(color), thickness
            )
