"""Generators of non-tiling images of printed matter and controls.

The public functions implement ``pool.TextureGenerator``.
"""

import cv2
import numpy as np
from numpy.random import Generator

from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.synthesis.textures.colors import (
    apply_gain,
    sample_color,
    sample_pale_color,
)
from mmsynssl.synthesis.textures.drawing import (
    create_canvas,
    draw_pseudo_text,
    draw_rectangle,
    to_opencv_color,
)
from mmsynssl.synthesis.textures.noise import TEXTURE_SIZE, sample_noise
from mmsynssl.synthesis.textures.scenery import generate_dead_leaves

# Number of books in one texture of the type 'spines'.
SPINE_COUNT = 16


def generate_label(rng: Generator) -> np.ndarray:
    """Generate a cover or poster with a headline, an image and text."""
    background = (
        sample_color(rng) if rng.random() < 0.6 else sample_pale_color(rng)
    )
    canvas = create_canvas(background)
    text_color = np.full(3, 0.08 if background.mean() > 0.45 else 0.93)
    top = rng.integers(35, 55)
    margin = sample_choice(rng, (0, 10, 24))
    inset = (slice(top, top + 52), slice(margin, TEXTURE_SIZE - margin))
    canvas[inset] = generate_dead_leaves(rng)[inset].clip(0, 1) * 255
    draw_pseudo_text(rng, canvas, 10, int(rng.integers(10, 22)), text_color)
    for y in range(top + 58, TEXTURE_SIZE - 8, 9):
        draw_pseudo_text(rng, canvas, y, 4, text_color)
    return canvas / np.float32(255)


def generate_document(rng: Generator) -> np.ndarray:
    """Generate a page of text with up to two figures."""
    canvas = create_canvas((0.92,) * 3)
    draw_pseudo_text(rng, canvas, 8, 8, sample_color(rng) / 2)
    for y in range(26, rng.integers(80, 122), rng.integers(6, 10)):
        draw_pseudo_text(rng, canvas, y, 2, (0.25,) * 3)
    for _ in range(rng.integers(3)):
        draw_rectangle(
            canvas, sample_color(rng), *rng.integers((0, 20, 20, 10), 70)
        )
    return canvas / np.float32(255)


def generate_spines(rng: Generator) -> np.ndarray:
    """Generate ``SPINE_COUNT`` book spines with bands and titles."""
    canvas = create_canvas((0, 0, 0))
    width = TEXTURE_SIZE // SPINE_COUNT
    cover_color = sample_color(rng)
    for left in range(0, TEXTURE_SIZE, width):
        if rng.random() < 0.8:
            cover_color = sample_choice(
                rng, (sample_color, sample_color, sample_pale_color)
            )(rng)
        text_color = 0.25 * cover_color + (
            0.05 if cover_color.mean() > 0.5 else 0.65
        )
        draw_rectangle(canvas, cover_color, left, 0, width, TEXTURE_SIZE)
        for top in rng.integers(0, TEXTURE_SIZE, rng.integers(3)):
            draw_rectangle(
                canvas, text_color, left, top, width, int(rng.integers(2, 14))
            )
        for top in range(rng.integers(15, 40), rng.integers(60, 105), 6):
            draw_rectangle(
                canvas, text_color, left + 2, top, int(rng.integers(2, 5)), 4
            )
    gain = np.tile(np.sin(np.linspace(0.5, 2.6, width)) ** 0.5, SPINE_COUNT)
    return apply_gain(canvas, gain[None] / 255)


def generate_keys(rng: Generator) -> np.ndarray:
    """Generate a keyboard or a keypad."""
    gray = sample_choice(rng, (0.22, 0.3, 0.85))
    canvas = create_canvas(np.full(3, 0.45 * gray))
    for row, top in enumerate(range(6, TEXTURE_SIZE - 20, 24)):
        for left in range(3 + 3 * (row % 2), TEXTURE_SIZE - 8, 9):
            draw_rectangle(canvas, np.full(3, gray), left, top, 7, 19)
            draw_rectangle(
                canvas, np.full(3, 1 - gray), left + 2, top + 5, 2, 6
            )
    return apply_gain(canvas, (1 + 0.04 * sample_noise(rng)) / 255)


def generate_dial(rng: Generator) -> np.ndarray:
    """Generate a clock face with hour marks and two hands."""
    background = sample_pale_color(rng) * sample_choice(rng, (1, 1, 1, 0.2))
    canvas = create_canvas(background)
    line_color = to_opencv_color(np.full(3, background.mean() < 0.5))
    marks = [(hour * np.pi / 6, 46, 57) for hour in range(12)]
    hands = [(rng.uniform(0, 2 * np.pi), -6, length) for length in (30, 45)]
    for angle, *radii in marks + hands:
        ends = TEXTURE_SIZE / 2 + np.outer(
            radii, (np.sin(angle), np.cos(angle))
        )
        cv2.polylines(canvas, [ends.astype(np.int32)], False, line_color, 4)
    return canvas / np.float32(255)
