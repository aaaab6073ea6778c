"""Random materials for labeled objects, distractors and work surfaces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmsynssl.synthesis.assets.model import MaterialBinding
from mmsynssl.synthesis.assets.style import COAT_REFLECTANCE, Style
from mmsynssl.synthesis.objects.library import TargetMesh
from mmsynssl.synthesis.scene import Material
from mmsynssl.synthesis.textures.colors import hsv_to_rgb, srgb_to_linear

_MAX_ALBEDO = 0.95
_PRINT_TEXTURES = dict(
    picture=6, label=4, pattern=3, document=2, spines=1, rug=1, outdoors=1
)
_SURFACE_TEXTURES = _PRINT_TEXTURES | dict(
    wood=3, planks=1, stone=2, tile=2, carpet=1, weave=1, brick=1, wicker=1
)


def sample_any_color(style: Style) -> np.ndarray:
    """Sample a linear color: black, white, gray, or any hue, often vivid."""
    uniform = style.sample_uniform
    if style.sample_bool(0.35):
        level = style.sample_choice(0.12, 0.2, uniform(0.3, 0.7), 0.9)
        return srgb_to_linear(hsv_to_rgb(uniform(0, 1), 0.08, level))
    saturation = uniform(0.1, 0.95) ** 0.5
    return srgb_to_linear(
        hsv_to_rgb(uniform(0, 1), saturation, uniform(0.25, 0.95))
    )


def jitter_material(style: Style, material: Material) -> Material:
    """Vary the color of ``material`` slightly, and sample its gloss."""
    gains = np.exp(style.rng.normal(0, 0.2) + style.rng.normal(0, 0.06, 3))
    red, green, blue = np.minimum(gains * material.color, _MAX_ALBEDO).tolist()
    return replace(
        material,
        color=(red, green, blue),
        specular=COAT_REFLECTANCE * style.sample_bool(0.6),
        roughness=style.sample_uniform(0.2, 0.6),
    )


def sample_solid_material(
    style: Style, targets: Sequence[TargetMesh] = ()
) -> MaterialBinding:
    """Sample a plastic, paint or metal.

    Args:
        style: Source of random numbers.
        targets: Meshes whose colors it often has, so that color alone does
            not identify them.

    Returns:
        An untextured material.
    """
    color = None
    if targets and style.sample_bool(0.4):
        color = style.sample_choice(*targets).sample_color(style.rng)
    if color is None:
        if style.sample_bool(0.12):
            return style.sample_metal()
        color = sample_any_color(style)
    red, green, blue = color.tolist()
    return MaterialBinding(
        jitter_material(style, Material((red, green, blue)))
    )


def sample_printed_material(
    style: Style, tile_size: float, is_paper: bool = True
) -> MaterialBinding:
    """Sample a texture with a random tint.

    Args:
        style: Source of random numbers and of textures.
        tile_size: Nominal size of one repetition of the texture, in meters.
        is_paper: Whether to exclude building materials, such as wood.

    Returns:
        The material and its texture mapping.
    """
    weights = _PRINT_TEXTURES if is_paper else _SURFACE_TEXTURES
    tint = np.ones(3)
    if style.sample_bool(0.4):
        tint = sample_any_color(style) ** 0.45
    return style.sample_tiled(
        style.sample_weighted(weights), tile_size, tint, 0.15
    )


def sample_random_material(
    style: Style, size: float, targets: Sequence[TargetMesh] = ()
) -> MaterialBinding:
    """Sample a solid or textured material for an object of ``size``."""
    if style.sample_bool(0.25):
        return sample_printed_material(style, size, is_paper=False)
    return sample_solid_material(style, targets)
