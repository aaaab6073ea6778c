"""Conversion of stored mask values and colors to class indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from mmsynssl.tasks.dense_files import read_mat
from mmsynssl.utils import UserError, track_progress
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.images import read_image, read_label_map

# The label that mmseg's losses, metrics and padding ignore by default.
IGNORE_INDEX = 255
_WHITE = 255
_MAX_INSPECTED_MASK_COUNT = 16


def read_mask(path: str) -> np.ndarray:
    """Read the stored values of a mask.

    Args:
        path: An image, or one of SBD's ``.mat`` files.

    Returns:
        An H x W array of gray values or palette indices.

    Raises:
        UserError: If the image has colors and no palette.
    """
    if path.lower().endswith('.mat'):
        return read_mat(path, 'GTcls')['Segmentation'][0, 0]
    mask = read_label_map(path)
    if mask.ndim != 2:
        raise UserError(
            f'{path} holds colors. Give MaskDataset the color of each class '
            'in mask_colors or class_file, or save the masks as grayscale or '
            'palette PNGs of class indices.'
        )
    return mask


def _read_packed_colors(path: str) -> np.ndarray:
    """Return the H x W colors of a mask as 0xRRGGBB."""
    rgb = read_image(path, keep_contrast=False).astype(np.int32)
    return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]


def parse_color(color: Any) -> int:
    """Convert ``(r, g, b)`` or ``'#rrggbb'`` to the integer 0xRRGGBB."""
    try:
        if isinstance(color, str):
            color = ImageColor.getrgb(color)
        red, green, blue = color
        return int.from_bytes(bytes([red, green, blue]))
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The mask color {color!r} is neither '#rrggbb' nor three "
            'integers of 0 to 255.'
        ) from error


def unpack_color(color: int) -> tuple[int, ...]:
    """Convert the integer 0xRRGGBB to ``(r, g, b)``."""
    return tuple(int(color).to_bytes(3))


@dataclass(frozen=True)
class MaskEncoding:
    """The meaning of the values that are stored in a dataset's masks.

    Attributes:
        class_values: The stored value of each class.
        ignored_values: The stored values that become ``IGNORE_INDEX``.
        is_color: Whether the values are colors, packed as 0xRRGGBB.
    """

    class_values: tuple[int, ...]
    ignored_values: tuple[int, ...]
    is_color: bool = False

    def read_values(self, path: str) -> np.ndarray:
        """Return the H x W stored values of the mask at ``path``."""
        return _read_packed_colors(path) if self.is_color else read_mask(path)

    def decode_labels(self, values: np.ndarray, path: str) -> np.ndarray:
        """Convert stored values to class indices.

        Args:
            values: The result of ``read_values``.
            path: The mask's file, for the error message.

        Returns:
            A uint8 array of the same shape.

        Raises:
            UserError: If a value is neither a class nor ignored.
        """
        keys = np.array([*self.class_values, *self.ignored_values])
        labels = np.full(len(keys), IGNORE_INDEX, np.uint8)
        labels[: len(self.class_values)] = range(len(self.class_values))
        order = keys.argsort()
        keys, labels = keys[order], labels[order]
        indices = keys[:-1].searchsorted(values)
        is_unknown = keys[indices] != values
        if is_unknown.any():
            unknown_values = np.unique(values[is_unknown])
            raise UserError(self._format_error(path, unknown_values))
        return labels[indices]

    def _format_error(self, path: str, unknown_values: np.ndarray) -> str:
        def format_values(values: Any) -> str:
            if self.is_color:
                values = map(unpack_color, values)
            return f'[{format_examples(list(map(str, values)))}]'

        noun, parameters = 'values', 'classes, mask_values, reduce_zero_label'
        if self.is_color:
            noun, parameters = 'colors', 'mask_colors'
        return (
            f'{path} holds the {noun} {format_values(unknown_values)}, but '
            f'the {len(self.class_values)} classes are '
            f'{format_values(self.class_values)} and '
            f'{format_values(self.ignored_values)} is ignored. Correct the '
            f"mask, or the dataset's {parameters} or ignore_value."
        )


def has_color_labels(paths: Sequence[str]) -> bool:
    """Tell from a sample of masks whether only colors identify the classes.

    That holds if a mask is RGB, or if the palettes give one color different
    indices, as after a PNG optimizer has reordered them.

    Args:
        paths: The masks of one split.

    Returns:
        Whether the masks must be read by color.
    """
    step = -(-len(paths) // _MAX_INSPECTED_MASK_COUNT)
    color_indices: dict[int, set[int]] = {}
    for path in paths[::step]:
        if path.lower().endswith('.mat'):
            continue
        values = read_label_map(path)
        if values.ndim == 3:
            return True
        with Image.open(path) as image:
            if image.mode != 'P':
                continue
        colors = _read_packed_colors(path)
        indices, positions = np.unique(values, return_index=True)
        for index, color in zip(indices, colors.flat[positions]):
            # Gray palettes are read by value, and black pads short palettes.
            if len(set(unpack_color(color))) > 1:
                color_indices.setdefault(color, set()).add(index)
    return any(len(indices) > 1 for indices in color_indices.values())


def is_black_and_white(paths: Sequence[str]) -> bool:
    """Return whether the masks hold 255 and no other value except 0."""
    values: set[int] = set()
    for path in track_progress(paths, 'Checking masks', 'mask'):
        values.update(np.unique(read_mask(path)).tolist())
        if not values <= {0, _WHITE}:
            return False
    return _WHITE in values


def is_bilevel_format(path: str) -> bool:
    """Return whether a mask's pixels are stored as the indices 0 and 1."""
    if path.lower().endswith('.mat'):
        return False
    with Image.open(path) as image:
        return image.mode in ('1', 'P') and np.asarray(image).max() <= 1
