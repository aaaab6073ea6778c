"""A fixed pool of procedural textures, which all scenes share."""

import zlib
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from mmsynssl.synthesis.textures import decals, patterns, scenery, surfaces

# Generates a random sRGB float image of shape (H, W, 3). Values outside of
# [0, 1] are clipped by the caller.
TextureGenerator = Callable[[Generator], np.ndarray]

# The generator and the pool size of each texture type. Generating an image
# takes milliseconds, so types with little variation have small pools. The keys
# seed the generators and must not change.
TEXTURE_TYPES: dict[str, tuple[TextureGenerator, int]] = {
    'brick': (surfaces.generate_brick, 32),
    'carpet': (surfaces.generate_carpet, 16),
    'ceiling_tile': (surfaces.generate_ceiling_tile, 6),
    'dial': (decals.generate_dial, 16),
    'document': (decals.generate_document, 32),
    'keys': (decals.generate_keys, 6),
    'label': (decals.generate_label, 128),
    'mottle': (surfaces.generate_mottle, 24),
    'outdoors': (scenery.generate_outdoors, 128),
    'pattern': (patterns.generate_pattern, 256),
    'picture': (scenery.generate_picture, 512),
    'planks': (surfaces.generate_planks, 64),
    'plaster': (surfaces.generate_plaster, 16),
    'rug': (patterns.generate_rug, 64),
    'spines': (decals.generate_spines, 48),
    'stone': (surfaces.generate_stone, 48),
    'tile': (surfaces.generate_tile, 80),
    'wallpaper': (patterns.generate_wallpaper, 96),
    'weave': (surfaces.generate_weave, 24),
    'wicker': (surfaces.generate_wicker, 12),
    'wood': (surfaces.generate_wood, 96),
}


# The complete pool takes 120 MB.
@lru_cache(maxsize=sum(pool_size for _, pool_size in TEXTURE_TYPES.values()))
def get_texture(texture_type: str, index: int) -> np.ndarray:
    """Return one image of the pool, generating it on first use.

    Args:
        texture_type: Key of ``TEXTURE_TYPES``.
        index: Index of the image within its type.

    Returns:
        Read-only sRGB uint8 image of shape (H, W, 3), which depends only on
        the arguments.
    """
    generator, _ = TEXTURE_TYPES[texture_type]
    rng = np.random.default_rng([zlib.crc32(texture_type.encode()), index])
    image = (generator(rng).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    image = np.ascontiguousarray(image)
    image.flags.writeable = False
    return image


def sample_texture(rng: Generator, texture_type: str) -> np.ndarray:
    """Sample an image of a texture type uniformly from the pool.

    Args:
        rng: Random number generator.
        texture_type: Key of ``TEXTURE_TYPES``.

    Returns:
        Read-only sRGB uint8 image of shape (H, W, 3).
    """
    _, pool_size = TEXTURE_TYPES[texture_type]
    return get_texture(texture_type, int(rng.integers(pool_size)))
