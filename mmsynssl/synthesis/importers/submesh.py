"""The output of the mesh readers, and the material conversion they share."""

import io
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from mmsynssl.synthesis.assets.style import COAT_REFLECTANCE
from mmsynssl.synthesis.scene import Cutout, Material
from mmsynssl.synthesis.textures.colors import srgb_to_linear
from mmsynssl.utils.images import DECODING_ERRORS, convert_to_rgb

# A mesh is simplified beyond the first limit, and rejected beyond the second.
MAX_MESH_TRIANGLES = 200_000
MAX_FILE_TRIANGLES = 2_000_000
MAX_TEXTURE_SIZE = 256
MAX_ALPHA_TEXTURE_SIZE = 512
# What finding, reading and decoding a texture can raise.
TEXTURE_ERRORS = *DECODING_ERRORS, Image.DecompressionBombError

_WHITE_ALBEDO = 0.9  # that of white paint
_MIN_VISIBLE_ALPHA = 0.02
_OPAQUE_TEXTURE = np.full((1, 1), 255, np.uint8)
_SRGB_TO_LINEAR = np.rint(65535 * srgb_to_linear(np.arange(256) / 255))


@dataclass(frozen=True, eq=False)
class Submesh:
    """F triangles of one material, in the frame and unit of their file.

    Args:
        name: Name of the object that the triangles belong to.
        triangles: F x 3 x 3 positions of the corners.
        material: None if the file specifies no color.
        uv: F x 3 x 2 coordinates, if the material has a texture.
        colors: F x 3 x 3 linear vertex colors.
        cutout: The alpha test, unless the triangles are opaque.
    """

    name: str
    triangles: np.ndarray
    material: Material | None = None
    uv: np.ndarray | None = None
    colors: np.ndarray | None = None
    cutout: Cutout | None = None

    @property
    def is_visible(self) -> bool:
        """Whether any point can pass the alpha test."""
        if (cutout := self.cutout) is None:
            return True
        peak = cutout.vertex_alpha.max() * (cutout.texture.max() / 255)
        return bool(peak >= cutout.cutoff)

    def select_triangles(self, mask: np.ndarray) -> 'Submesh':
        """Return the triangles for which the F booleans ``mask`` are true."""
        if cutout := self.cutout:
            uv, alpha = cutout.uv[mask], cutout.vertex_alpha[mask]
            cutout = replace(cutout, uv=uv, vertex_alpha=alpha)
        return replace(
            self,
            triangles=self.triangles[mask],
            uv=None if self.uv is None else self.uv[mask],
            colors=None if self.colors is None else self.colors[mask],
            cutout=cutout,
        )


@dataclass(frozen=True, eq=False)
class MappedTexture:
    """An image and its mapping onto F triangles.

    Args:
        image: H x W x 3 sRGB color or H x W alpha, as uint8.
        uv: F x 3 x 2 coordinates of the corners. Row 0 is at v = 0.
        clamp: Whether u and v are clamped instead of repeated.
    """

    image: np.ndarray
    uv: np.ndarray
    clamp: tuple[bool, bool] = (False, False)


def check_triangle_count(count: int) -> None:
    """Raise ``ValueError`` if ``count`` exceeds ``MAX_FILE_TRIANGLES``."""
    if count > MAX_FILE_TRIANGLES:
        raise ValueError(
            f'it has {count:,} faces or more, and the limit is '
            f'{MAX_FILE_TRIANGLES:,} triangles'
        )


def _limit_image_size(image: np.ndarray, max_size: int) -> np.ndarray:
    size = np.array(image.shape[1::-1])
    size = np.rint(size * min(1, max_size / size.max())).clip(1).astype(int)
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)


def decode_texture(data: bytes, channel: str = 'RGB') -> np.ndarray:
    """Decode an image file, and shrink it to the size limit of textures.

    Both glTF and OBJ ignore the EXIF orientation.

    Args:
        data: Content of the file.
        channel: ``'RGB'`` for the color; ``'R'``, ``'G'``, ``'B'``, ``'A'`` or
            ``'L'`` (luminance) for one channel; or ``'mask'`` for the alpha
            channel if the image has transparency, and else the luminance.

    Returns:
        A uint8 array, H x W x 3 for ``'RGB'`` and otherwise H x W.
    """
    try:
        image: Image.Image = Image.open(io.BytesIO(data))
    except Image.UnidentifiedImageError:
        raise ValueError('the image format is not known') from None
    rgb = convert_to_rgb(image)
    if channel == 'RGB':
        # Texels are averaged in linear light.
        linear = cv2.LUT(np.asarray(rgb), _SRGB_TO_LINEAR.astype(np.uint16))
        linear = _limit_image_size(linear, MAX_TEXTURE_SIZE)
        bin_edges = (_SRGB_TO_LINEAR[1:] + _SRGB_TO_LINEAR[:-1]) / 2
        return bin_edges.searchsorted(linear).astype(np.uint8)
    rgba = (image if image.has_transparency_data else rgb).convert('RGBA')
    if channel == 'mask':
        channel = 'A' if np.asarray(rgba)[..., 3].min() < 255 else 'L'
    values = rgb.convert('L') if channel == 'L' else rgba.getchannel(channel)
    return _limit_image_size(np.asarray(values), MAX_ALPHA_TEXTURE_SIZE)


def build_submesh(
    name: str,
    triangles: np.ndarray,
    factor: ArrayLike = (1, 1, 1),
    texture: MappedTexture | None = None,
    colors: np.ndarray | None = None,
    cutout: Cutout | None = None,
    is_glossy: bool = False,
) -> Submesh:
    """Build a submesh whose base color is the product of three terms.

    Args:
        name: Name of the object.
        triangles: F x 3 x 3 positions of the corners.
        factor: Linear RGB factor.
        texture: Color texture.
        colors: F x 3 x 3 linear vertex colors.
        cutout: The alpha test.
        is_glossy: Whether the material has a specular coat.

    Returns:
        The submesh. White has the albedo of white paint.
    """
    red, green, blue = (_WHITE_ALBEDO * _clip_to_unit_range(factor)).tolist()
    specular = COAT_REFLECTANCE if is_glossy else 0
    material, uv = Material((red, green, blue), None, specular, 0.35), None
    if texture:
        uv = np.nan_to_num(texture.uv)
        material = replace(
            material, texture=texture.image, clamp=texture.clamp
        )
    if colors is not None:
        colors = _clip_to_unit_range(colors).astype(np.float32)
    return Submesh(name, triangles, material, uv, colors, cutout)


def _clip_to_unit_range(values: ArrayLike) -> np.ndarray:
    return np.nan_to_num(np.asarray(values, float)).clip(0, 1)


def build_cutout(
    vertex_alpha: np.ndarray,
    texture: MappedTexture | None,
    cutoff: float | None = None,
) -> Cutout | None:
    """Build the alpha test for the product of vertex and texture alpha.

    Args:
        vertex_alpha: F x 3 alpha of the corners, with any constant factor.
        texture: Alpha texture.
        cutoff: Smallest opaque alpha, or None for a blended material. Labels
            cannot be blended, so such a material is cut at half of its largest
            alpha. Uniformly translucent glass then stays visible.

    Returns:
        The test, or None if every point passes it.
    """
    texture = texture or MappedTexture(
        _OPAQUE_TEXTURE, np.zeros((*vertex_alpha.shape, 2))
    )
    vertex_alpha = _clip_to_unit_range(vertex_alpha)
    if cutoff is None:
        peak = vertex_alpha.max() * texture.image.max() / 255
        cutoff = max(peak / 2, _MIN_VISIBLE_ALPHA)
    if vertex_alpha.min() * (texture.image.min() / 255) >= cutoff:
        return None
    return Cutout(
        texture.image, texture.uv, vertex_alpha, cutoff, texture.clamp
    )
