"""Generators of decorative patterns for fabrics, wallpaper and rugs.

The public functions implement ``pool.TextureGenerator``.
"""

import cv2
import numpy as np
from numpy.random import Generator

from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.synthesis.textures.colors import (
    apply_gain,
    blend_colors,
    sample_pale_color,
    sample_palette,
)
from mmsynssl.synthesis.textures.noise import (
    TEXTURE_SIZE,
    get_uv_grid,
    sample_noise,
)
from mmsynssl.synthesis.textures.surfaces import LARGE_TEXTURE_SIZE


def _generate_stripes(rng: Generator, colors: np.ndarray) -> np.ndarray:
    """Generate a single pixel row of mirror-symmetric stripes."""
    band = np.cumsum(rng.random(TEXTURE_SIZE // 2) < rng.uniform(0.05, 0.2))
    half = colors[band % len(colors)]
    return np.concatenate([half, half[::-1]])[None]


def _generate_motifs(rng: Generator, colors: np.ndarray) -> np.ndarray:
    """Generate flowers, leaves and dots on a background of ``colors[0]``."""
    image = np.full(
        (3 * TEXTURE_SIZE, 3 * TEXTURE_SIZE, 3), colors[0] * 255, np.uint8
    )
    angles = np.linspace(0, 2 * np.pi, 48)
    for _ in range(rng.integers(8, 40)):
        petal_count = sample_choice(rng, (0, 2, 2, 5, 6))
        radius = rng.uniform(5, 20)
        radii = radius * (0.65 + 0.35 * np.cos(petal_count * angles))
        rotated = angles + rng.uniform(0, np.pi)
        points = radii[:, None] * np.stack(
            [np.cos(rotated), np.sin(rotated)], 1
        )
        center = rng.uniform(TEXTURE_SIZE, 2 * TEXTURE_SIZE, 2)
        for scale in (1, 0.35):
            # Copies that are shifted by one tile make the pattern periodic.
            copies = [
                (points * scale + center + (x, y)).astype(np.int32)
                for x in (-TEXTURE_SIZE, 0, TEXTURE_SIZE)
                for y in (-TEXTURE_SIZE, 0, TEXTURE_SIZE)
            ]
            color = (colors[rng.integers(1, len(colors))] * 255).tolist()
            cv2.fillPoly(image, copies, color, cv2.LINE_AA)
    center_tile = slice(TEXTURE_SIZE, -TEXTURE_SIZE)
    return image[center_tile, center_tile] / np.float32(255)


def _generate_damask(rng: Generator, colors: np.ndarray) -> np.ndarray:
    """Generate the level sets of mirror-symmetric noise."""
    field = sample_noise(rng, sample_choice(rng, (1.6, 2.2)))
    field = field + field[:, ::-1]
    if rng.random() < 0.6:
        field = (field + field[::-1]) / 1.4
    return colors[np.floor(field * 0.7).astype(int) % len(colors)]


def _generate_geometric(rng: Generator, colors: np.ndarray) -> np.ndarray:
    """Generate chevrons, diamonds, waves or dots."""
    u, v = get_uv_grid()
    x = np.abs(u * rng.integers(2, 5) % 1 - 0.5)
    y = np.abs(v * 4 % 1 - 0.5)
    level = sample_choice(
        rng,
        (
            (x + v * 2) * len(colors),
            (x + y) * 4,
            (0.3 * np.sin(x * np.pi * 2) + v * 3) * len(colors),
            np.hypot(np.abs(u * 4 % 1 - 0.5), y) < rng.uniform(0.15, 0.4),
        ),
    )
    return colors[np.floor(level).astype(int) % len(colors)]


def generate_pattern(rng: Generator) -> np.ndarray:
    """Generate a striped, plaid, floral or ornamental fabric."""
    colors = sample_palette(rng, int(rng.integers(2, 5)))
    if rng.random() < 0.35:
        image = _generate_stripes(rng, colors)
        if rng.random() < 0.5:
            image = (image + image.transpose(1, 0, 2)) / 2
    else:
        generator = sample_choice(
            rng,
            (
                _generate_motifs,
                _generate_motifs,
                _generate_damask,
                _generate_geometric,
            ),
        )
        image = generator(rng, colors)
    return apply_gain(image, 1 + 0.04 * sample_noise(rng, 0.6))


def generate_wallpaper(rng: Generator) -> np.ndarray:
    """Generate a pattern that is blended with a pale background."""
    alpha = rng.uniform(0.2, 0.7)
    return alpha * generate_pattern(rng) + (1 - alpha) * sample_pale_color(rng)


def generate_rug(rng: Generator) -> np.ndarray:
    """Generate a complete rug: an ornamental interior with a border."""
    colors = sample_palette(rng, 4)
    u, v = get_uv_grid(LARGE_TEXTURE_SIZE)
    inset = 0.5 - np.maximum(np.abs(u - 0.5), np.abs(v - 0.5))
    generator = sample_choice(
        rng,
        (
            _generate_damask,
            _generate_damask,
            _generate_motifs,
            _generate_geometric,
        ),
    )
    interior = np.pad(
        generator(rng, colors),
        ((0, TEXTURE_SIZE), (0, TEXTURE_SIZE), (0, 0)),
        'symmetric',
    )
    border = np.tile(_generate_damask(rng, colors[2:])[::2, ::2], (4, 4, 1))
    border_width = rng.uniform(0.03, 0.15)
    image = blend_colors(interior, border, inset < border_width)
    lines = (np.abs(inset - border_width) < 0.01) | (inset < 0.02)
    gain = 1 + 0.06 * sample_noise(rng, 0.5, size=LARGE_TEXTURE_SIZE)
    return apply_gain(blend_colors(image, colors[1], lines), gain)
