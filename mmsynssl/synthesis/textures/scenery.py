"""Generators of non-tiling images that resemble natural images.

The public functions implement ``pool.TextureGenerator``.
"""

import cv2
import numpy as np
from numpy.random import Generator

from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.synthesis.textures.colors import (
    apply_gain,
    blend_colors,
    hsv_to_rgb,
    sample_pale_color,
    sample_palette,
)
from mmsynssl.synthesis.textures.drawing import (
    create_canvas,
    draw_rectangle,
    to_opencv_color,
)
from mmsynssl.synthesis.textures.noise import (
    TEXTURE_SIZE,
    get_uv_grid,
    sample_noise,
)


def generate_dead_leaves(rng: Generator) -> np.ndarray:
    """Generate a dead leaves image: occluding shapes of power-law sizes."""
    count = int(rng.integers(60, 400))
    colors = sample_palette(rng, 8)[rng.integers(8, size=count)]
    colors = colors * rng.uniform(0.7, 1.15, (count, 1))
    radii = np.minimum(rng.uniform(3, 7) / np.sqrt(rng.random(count)), 45)
    vertex_count = sample_choice(rng, (3, 4, 16, 16))
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    aspect_ratios = rng.uniform(0.3, 1, (count, 1))
    # Points are complex numbers x + iy, so multiplication rotates them.
    outline = np.cos(angles) + 1j * aspect_ratios * np.sin(angles)
    rotations = np.exp(
        1j * rng.normal(0, sample_choice(rng, (0, 0.3, 3)), count)
    )
    centers = rng.uniform(0, TEXTURE_SIZE, (count, 2)) @ (1, 1j)
    points = outline * (radii * rotations)[:, None] + centers[:, None]
    leaves = np.stack([points.real, points.imag], -1).astype(np.int32)
    canvas = create_canvas(colors[0].clip(0, 1))
    for leaf, color in zip(leaves, colors):
        cv2.fillConvexPoly(canvas, leaf, to_opencv_color(color), cv2.LINE_AA)
    return apply_gain(canvas, (1 + 0.12 * sample_noise(rng, 1.2)) / 255)


def _generate_sky(rng: Generator) -> np.ndarray:
    _, v = get_uv_grid()
    zenith = hsv_to_rgb(rng.normal(0.59, 0.03), rng.uniform(0.1, 0.6), 0.85)
    gradient = blend_colors(zenith, sample_pale_color(rng) + 0.06, v * 1.6)
    clouds = 0.6 * sample_noise(rng, 1.6, 2) + rng.uniform(-0.6, 0.4)
    return blend_colors(gradient, np.full(3, rng.uniform(0.75, 1)), clouds)


def _add_trees(rng: Generator, image: np.ndarray, count: int) -> np.ndarray:
    u, v = get_uv_grid()
    leaf_noise = sample_noise(rng, 0.8)
    for _ in range(count):
        x, y, radius = rng.uniform((0, 0.3, 0.07), (1, 0.75, 0.28))
        trunk = (np.abs(u - x) < radius / 12) & (v > y) & (v < y + 2 * radius)
        crown = 4 - 4 * np.hypot(u - x, v - y) / radius + leaf_noise
        green = hsv_to_rgb(
            rng.normal(0.24, 0.06), 0.6, rng.uniform(0.25, 0.55)
        )
        foliage = apply_gain(
            green, 1 + 0.3 * leaf_noise - 0.3 * (v - y) / radius
        )
        image = blend_colors(
            blend_colors(image, (0.2, 0.15, 0.1), trunk), foliage, crown
        )
    return image


def _generate_landscape(rng: Generator) -> np.ndarray:
    """Generate hazy ridges under clouds, with trees or a lake."""
    _, v = get_uv_grid()
    image = _generate_sky(rng)
    ridges = sample_noise(rng, 2)
    levels = np.linspace(rng.uniform(0.3, 0.55), 0.85, rng.integers(2, 5))
    for level in levels:
        skyline = (
            level + 0.12 * (1 - level) * ridges[rng.integers(TEXTURE_SIZE)]
        )
        land_color = hsv_to_rgb(
            rng.uniform(0.07, 0.35), 0.5, rng.uniform(0.25, 0.7)
        )
        haze = 0.9 - level
        gain = 1 + 0.25 * level * sample_noise(rng, 1, 2)
        ground = apply_gain(
            land_color * (1 - haze) + haze * hsv_to_rgb(0.6, 0.25, 0.7), gain
        )
        image = blend_colors(image, ground, (v - skyline) * TEXTURE_SIZE)
    if rng.random() < 0.3:
        shore = rng.integers(75, 100)
        image[shore:] = 0.8 * image[shore::-1][: TEXTURE_SIZE - shore]
        return image
    return _add_trees(rng, image, int(rng.integers(0, 4)))


def _generate_town(rng: Generator) -> np.ndarray:
    """Generate buildings with rows of windows, behind trees."""
    canvas = (_generate_sky(rng).clip(0, 1) * 255).astype(np.uint8)
    for top in np.sort(rng.integers(15, 95, rng.integers(3, 10))):
        left, width = rng.integers((0, 16), (TEXTURE_SIZE - 10, 55))
        wall_color = sample_pale_color(rng) * rng.uniform(0.4, 1)
        draw_rectangle(canvas, wall_color, left, top, width, TEXTURE_SIZE)
        draw_rectangle(canvas, wall_color * 0.6, left, top, width, 3)
        spacing = int(rng.integers(5, 12))
        for y in range(top + 5, TEXTURE_SIZE, spacing + 2):
            for x in range(left + 2, left + width - spacing // 2, spacing):
                glass_color = wall_color * rng.uniform(0.2, 0.6)
                draw_rectangle(
                    canvas, glass_color, x, y, spacing // 2, spacing // 2 + 1
                )
    image = apply_gain(canvas, (1 + 0.04 * sample_noise(rng)) / 255)
    return _add_trees(rng, image, int(rng.integers(0, 3)))


def _generate_still_life(rng: Generator) -> np.ndarray:
    """Generate shaded irregular blobs on a blurred background."""
    u, v = get_uv_grid()
    background = sample_choice(
        rng, (_generate_landscape, generate_dead_leaves)
    )(rng)
    image = cv2.GaussianBlur(background, (0, 0), 3)
    edge_noise = sample_noise(rng, 1.8)
    surface_noise = 0.15 * sample_noise(rng, 0.9)
    colors = sample_palette(rng, 3)
    light_x = rng.uniform(-0.4, 0.4)
    for size in np.geomspace(0.3, 0.05, rng.integers(4, 9)):
        x, y = rng.normal(0.52, 0.16, 2)
        offset_x = (u - x) / (size * rng.uniform(0.6, 1.3))
        offset_y = (v - y) / (size * rng.uniform(0.6, 1.3))
        distance = np.hypot(offset_x, offset_y) + 0.1 * edge_noise
        gain = (
            1.1
            + light_x * offset_x
            - 0.25 * offset_y
            - 0.3 * distance**2
            + surface_noise
        )
        blob = apply_gain(colors[rng.integers(3)], gain)
        image = blend_colors(image, blob, (1 - distance) * size * TEXTURE_SIZE)
    return image


def generate_outdoors(rng: Generator) -> np.ndarray:
    """Generate a landscape or a town, as seen through a window."""
    return sample_choice(rng, (_generate_landscape, _generate_town))(rng)


def generate_picture(rng: Generator) -> np.ndarray:
    """Generate the content of a picture frame, sometimes in grayscale."""
    generators = (
        _generate_landscape,
        _generate_landscape,
        _generate_town,
        generate_dead_leaves,
        _generate_still_life,
    )
    image = sample_choice(
        rng, (*generators, generate_dead_leaves, _generate_still_life)
    )(rng)
    if rng.random() < 0.15:
        return apply_gain((1, 0.98, 0.94), 1.3 * image.mean(2) - 0.12)
    return image
