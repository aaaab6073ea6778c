"""Sampling of dimensions and materials that are consistent within a room."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from mmsynssl.synthesis.assets.model import MaterialBinding
from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.synthesis.scene import Material
from mmsynssl.synthesis.textures import sample_texture
from mmsynssl.synthesis.textures.colors import (
    hsv_to_rgb,
    sample_color,
    sample_pale_color,
    sample_palette,
    sample_wood_color,
    srgb_to_linear,
)

T = TypeVar('T')
# Returns an image that replaces a built-in texture of the given type, or None.
TextureSource = Callable[[Generator, str], np.ndarray | None]
# Reflectance at normal incidence of varnish, glaze and plastic.
COAT_REFLECTANCE = 0.04


def make_solid_material(
    color: ArrayLike,
    specular: float = 0,
    roughness: float = 0.5,
    emission: float = 0,
) -> MaterialBinding:
    """Create an untextured material.

    Args:
        color: sRGB color or gray level in [0, 1].
        specular: Reflectance of the coat at normal incidence.
        roughness: Roughness of the coat, from 0 (mirror) to 1.
        emission: Emitted radiance, as a multiple of the albedo.

    Returns:
        The material, with the color converted to linear RGB.
    """
    red, green, blue = srgb_to_linear(np.broadcast_to(color, 3)).tolist()
    color = (red, green, blue)
    return MaterialBinding(
        Material(color, None, specular, roughness, emission)
    )


BLACK = make_solid_material(0.13)
WHITE = make_solid_material(0.9)
CHROME = make_solid_material(0.5, 0.4, 0.2)
DARK_GLASS = make_solid_material(0.06, 0.06, 0.08)
MIRROR = make_solid_material(0.1, 0.85, 0)
PORCELAIN = make_solid_material(0.92, COAT_REFLECTANCE, 0.12)


class Style:
    """Sampler of the dimensions, colors and materials of one room.

    A color palette and a wood material are sampled once and then preferred, so
    that the objects of a room match. Every ``sample_*`` call advances ``rng``,
    so reordering calls changes the scene that a seed generates.

    Args:
        rng: Random number generator of the scene.
        texture_source: Provider of user images that replace built-in textures.
    """

    def __init__(self, rng: Generator, texture_source: TextureSource) -> None:
        self.rng = rng
        self.texture_source = texture_source
        self._palette = sample_palette(rng, 4)
        self._room_wood = self._sample_new_wood()

    def sample_uniform(self, low: float, high: float) -> float:
        """Sample a number uniformly from [``low``, ``high``)."""
        return low + (high - low) * self.rng.random()

    def sample_integer(self, low: int, high: int) -> int:
        """Sample an integer uniformly from [``low``, ``high``]."""
        return int(self.rng.integers(low, high + 1))

    def sample_bool(self, probability: float) -> bool:
        """Return True with the given ``probability``."""
        return self.rng.random() < probability

    def sample_choice(self, *options: T) -> T:
        """Sample one of ``options`` uniformly."""
        return sample_choice(self.rng, options)

    def sample_weighted(self, weights: Mapping[T, float]) -> T:
        """Sample a key of ``weights`` in proportion to its value."""
        cumulative = np.cumsum(list(weights.values()))
        return list(weights)[
            cumulative.searchsorted(self.sample_uniform(0, cumulative[-1]))
        ]

    def sample_permutation(self, options: Sequence[T]) -> list[T]:
        """Return the elements of ``options`` in random order."""
        return [options[i] for i in self.rng.permutation(len(options))]

    def sample_color(self) -> np.ndarray:
        """Sample an sRGB color of shape (3,), often from the palette."""
        if self.sample_bool(0.35):
            return self.sample_choice(*self._palette)
        sampler = sample_pale_color if self.sample_bool(0.2) else sample_color
        return sampler(self.rng)

    def sample_textured(
        self,
        texture_type: str,
        tile_size: float = 1,
        tint: ArrayLike = 1,
        gloss_probability: float = 0,
        emission: float = 0,
    ) -> MaterialBinding:
        """Sample a material with a texture of a given type.

        Args:
            texture_type: Key of ``textures.TEXTURE_TYPES``.
            tile_size: Size in meters of one repetition of the texture.
            tint: sRGB color or gray level that multiplies the texture. It is
                ignored for a non-emissive user image.
            gloss_probability: Probability of a glossy coat.
            emission: Emitted radiance, as a multiple of the albedo.

        Returns:
            The material and its texture mapping.
        """
        specular = (
            COAT_REFLECTANCE if self.sample_bool(gloss_probability) else 0
        )
        image = self.texture_source(self.rng, texture_type)
        if image is None:
            image = sample_texture(self.rng, texture_type)
        elif not emission:
            tint = 0.95  # User images already have their color.
        material = Material(
            make_solid_material(tint).material.color,
            image,
            specular,
            self.sample_uniform(0.12, 0.45),
            emission,
        )
        return MaterialBinding(material, tile_size)

    def sample_tiled(
        self,
        texture_type: str,
        tile_size: float,
        tint: ArrayLike = 1,
        gloss_probability: float = 0,
    ) -> MaterialBinding:
        """Sample a textured material with a random scale and orientation.

        Args:
            texture_type: Key of ``textures.TEXTURE_TYPES``.
            tile_size: Nominal size in meters of one repetition of the texture.
                It is multiplied by a factor from 0.65 to 1.45.
            tint: sRGB color or gray level that multiplies the texture.
            gloss_probability: Probability of a glossy coat.

        Returns:
            The material and its texture mapping.
        """
        material = self.sample_textured(
            texture_type, 1, tint, gloss_probability
        ).material
        tile_size *= self.sample_uniform(0.65, 1.45)
        return MaterialBinding(material, tile_size, self.sample_bool(0.5))

    def _sample_new_wood(self) -> MaterialBinding:
        return self.sample_tiled(
            'wood', 0.8, self.sample_uniform(0.85, 1), gloss_probability=0.4
        )

    def sample_wood(self) -> MaterialBinding:
        """Sample a wood material, usually the one shared by the room."""
        if self.sample_bool(0.55):
            return self._room_wood
        return self._sample_new_wood()

    def sample_paint(self) -> MaterialBinding:
        """Sample a pale, dark or colored paint."""
        pale = sample_pale_color(self.rng)
        color = self.sample_choice(pale, pale, pale / 4, self.sample_color())
        return make_solid_material(
            color, self.sample_choice(0, 0, COAT_REFLECTANCE), 0.3
        )

    def sample_board(self) -> MaterialBinding:
        """Sample a wooden or painted furniture board material."""
        if self.sample_bool(0.62):
            return self.sample_wood()
        return self.sample_paint()

    def sample_metal(self) -> MaterialBinding:
        """Sample steel, brass or black iron."""
        steel = ((0.6,) * 3, 0.2)
        brass = ((0.7, 0.56, 0.3), 0.2)
        iron = ((0.15,) * 3, 0.05)
        color, specular = self.sample_choice(steel, steel, iron, iron, brass)
        return make_solid_material(
            color, specular, self.sample_uniform(0.15, 0.4)
        )

    def sample_plastic(self) -> MaterialBinding:
        """Sample a plastic of any color."""
        return make_solid_material(
            self.sample_color(),
            COAT_REFLECTANCE,
            self.sample_uniform(0.2, 0.45),
        )

    def sample_casing(self) -> MaterialBinding:
        """Sample a white, gray or black appliance casing."""
        return make_solid_material(
            self.sample_choice(0.9, 0.85, 0.6, 0.15), COAT_REFLECTANCE, 0.25
        )

    def sample_ceramic(self) -> MaterialBinding:
        """Sample a uniform, mottled or patterned ceramic."""
        if self.sample_bool(0.3):
            return self.sample_tiled('pattern', 0.2, gloss_probability=1)
        if self.sample_bool(0.3):
            return PORCELAIN
        return self.sample_tiled(
            'mottle', 0.4, self.sample_color(), gloss_probability=0.8
        )

    def sample_fabric(
        self, pattern_probability: float = 0.35
    ) -> MaterialBinding:
        """Sample a fabric, patterned with ``pattern_probability``."""
        if self.sample_bool(pattern_probability):
            return self.sample_tiled('pattern', 0.45)
        return self.sample_tiled('weave', 0.5, self.sample_color())

    def sample_upholstery(self) -> MaterialBinding:
        """Sample a fabric or leather."""
        if self.sample_bool(0.25):
            wood_color = sample_wood_color(self.rng)
            leather_color = wood_color * self.sample_uniform(0.5, 1)
            return self.sample_tiled(
                'mottle', 0.8, leather_color, gloss_probability=1
            )
        return self.sample_fabric(0.25)

    def sample_organic(
        self, hue: float, saturation: float, value: float
    ) -> MaterialBinding:
        """Sample a leaf or peel material near an HSV color.

        Args:
            hue: Mean hue, as a fraction of the color circle.
            saturation: Saturation in [0, 1].
            value: Maximum value in [0, 1].

        Returns:
            A mottled material.
        """
        hue += self.sample_uniform(-0.02, 0.02)
        color = hsv_to_rgb(
            hue, saturation, value * self.sample_uniform(0.8, 1)
        )
        return self.sample_tiled('mottle', 0.2, color, gloss_probability=0.5)

    def sample_screen(self) -> MaterialBinding:
        """Sample a display material that is either emissive or dark."""
        if self.sample_bool(0.3):
            return DARK_GLASS
        texture_type = self.sample_choice(
            'picture', 'picture', 'picture', 'document'
        )
        return self.sample_textured(
            texture_type, 1, 0.6, 1, self.sample_uniform(1.2, 3)
        )
