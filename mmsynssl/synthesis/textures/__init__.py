"""Procedural textures."""

from mmsynssl.synthesis.textures.pool import (
    TEXTURE_TYPES,
    get_texture,
    sample_texture,
)

__all__ = ['TEXTURE_TYPES', 'get_texture', 'sample_texture']
