"""Color sampling and compositing.

Colors are sRGB floats in [0, 1], of shape (3,), unless stated otherwise.
"""

import colorsys

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from mmsynssl.synthesis.sampling import sample_choice


def hsv_to_rgb(hue: float, saturation: float, value: float) -> np.ndarray:
    """Convert an HSV color to RGB.

    Args:
        hue: Fraction of the color circle, taken modulo 1.
        saturation: Saturation in [0, 1].
        value: Value in [0, 1].

    Returns:
        The color as float32.
    """
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value), 'f4')


def _sample_hue(rng: Generator) -> float:
    """Sample a hue with a bias to the reds, browns and blues of homes."""
    common_hue = rng.normal(sample_choice(rng, (0.07, 0.07, 0.07, 0.58)), 0.05)
    return common_hue if rng.random() < 0.7 else rng.random()


def sample_color(rng: Generator) -> np.ndarray:
    """Sample from ``rng`` a light or dark color that is rarely vivid."""
    hue = _sample_hue(rng)
    return hsv_to_rgb(hue, 0.9 * rng.beta(1.1, 1.5), rng.uniform(0.16, 0.95))


def sample_pale_color(rng: Generator) -> np.ndarray:
    """Sample from ``rng`` an off-white or pastel color."""
    hue = rng.normal(0.11, 0.03) if rng.random() < 0.5 else _sample_hue(rng)
    return hsv_to_rgb(hue, 0.5 * rng.beta(1, 4), rng.uniform(0.78, 0.94))


def sample_wood_color(rng: Generator) -> np.ndarray:
    """Sample from ``rng`` a wood color, from walnut to birch or gray."""
    value = rng.uniform(0.28, 0.85)
    saturation = rng.uniform(0.72, 0.9) - 0.5 * value
    if rng.random() < 0.12:
        saturation /= 3
    return hsv_to_rgb(
        0.035 + 0.07 * value + rng.normal(0, 0.006), saturation, value
    )


def sample_palette(rng: Generator, count: int) -> np.ndarray:
    """Sample colors with related hues and distinct values.

    Args:
        rng: Random number generator.
        count: Number of colors.

    Returns:
        Colors of shape (count, 3).
    """
    hues = _sample_hue(rng) + rng.choice([0, 0, 0.05, 0.5], count)
    values = rng.permutation(np.linspace(0.25, 0.92, count))
    max_saturation = rng.uniform(0.1, 0.9)
    return np.array(
        [
            hsv_to_rgb(
                hue,
                max_saturation * rng.uniform(0.4, 1) * (1.2 - value),
                value,
            )
            for hue, value in zip(hues, values)
        ]
    )


def apply_gain(color: ArrayLike, gain: np.ndarray) -> np.ndarray:
    """Multiply a color or an image by a per-pixel gain.

    Args:
        color: Color of shape (3,) or image of shape (H, W, 3).
        gain: Factors of shape (H, W).

    Returns:
        Image of shape (H, W, 3).
    """
    return gain[..., None] * np.asarray(color, np.float32)


def blend_colors(
    background: ArrayLike, foreground: ArrayLike, alpha: np.ndarray
) -> np.ndarray:
    """Composite a color or an image over another.

    Args:
        background: Color of shape (3,) or image of shape (H, W, 3).
        foreground: Color of shape (3,) or image of shape (H, W, 3).
        alpha: Opacity of ``foreground``, of shape (H, W). It is clipped to [0,
            1].

    Returns:
        Image of shape (H, W, 3).
    """
    clipped = np.clip(alpha, 0, 1, dtype=np.float32)
    return apply_gain(background, 1 - clipped) + apply_gain(
        foreground, clipped
    )


def srgb_to_linear(color: ArrayLike) -> np.ndarray:
    """Convert sRGB values to linear RGB.

    Args:
        color: Values in [0, 1], of any shape.

    Returns:
        float64 array of the same shape.
    """
    value = np.asarray(color, float)
    power_segment = ((value + 0.055) / 1.055) ** 2.4
    return np.where(value <= 0.04045, value / 12.92, power_segment)
