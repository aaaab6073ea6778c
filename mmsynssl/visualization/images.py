"""Color visualizations of label maps, and contact sheets of them."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmsynssl.utils import atomic_write
from mmsynssl.utils.file_index import record_output_file
from mmsynssl.utils.files import PathLike

_GAP_PIXELS = 2
_HEADER_HEIGHT = 16


def _colorize_depth(depth: np.ndarray) -> np.ndarray:
    valid = depth > 0
    if not valid.any():
        return np.zeros((*depth.shape, 3), np.uint8)
    near, far = np.log(np.percentile(depth[valid], [1, 99]))
    brightness = (far - np.log(depth.clip(1e-6))) / max(far - near, 1e-6)
    levels = (255 * brightness.clip(0, 1)).astype(np.uint8)
    colors = cv2.applyColorMap(levels, cv2.COLORMAP_PLASMA)[..., ::-1]
    return colors * valid[..., None]


def _colorize_ids(ids: np.ndarray) -> np.ndarray:
    # A low-discrepancy sequence gives consecutive ids distinct colors.
    fractions = ids[..., None] * np.array([0.8192, 0.6710, 0.5497]) % 1
    return ((40 + 215 * fractions) * (ids[..., None] > 0)).astype(np.uint8)


def colorize_map(task: str, values: np.ndarray) -> np.ndarray:
    """Convert a label map to an RGB image, with invalid pixels in black.

    Near depths are bright. A normal's rightward, upward and camera-facing
    components are red, green and blue.

    Args:
        task: ``'img'``, ``'depth'``, ``'normal'`` or ``'contour'``. The values
            of any other task are integer ids, of which 0 is invalid.
        values: An (H, W) map, or (H, W, 3) for images and normals.

    Returns:
        A uint8 array of shape (H, W, 3).
    """
    if task == 'img':
        return values
    if task == 'depth':
        return _colorize_depth(values)
    if task == 'normal':
        colors = (values * [1, -1, -1] + 1) * 127.5
        return (colors * values.any(-1, keepdims=True)).astype(np.uint8)
    if task == 'contour':
        return np.dstack([(255 - 255 * values).astype(np.uint8)] * 3)
    return _colorize_ids(values)


def draw_contact_sheet(
    rows: Sequence[Mapping[str, np.ndarray]], width: int = 192
) -> Image.Image:
    """Arrange images in a grid with column titles.

    Args:
        rows: For each row, (H, W, 3) uint8 images by column title.
        width: The width of each image in the grid, in pixels.

    Returns:
        The contact sheet.
    """
    heights = [
        max(1, round(width * image.shape[0] / image.shape[1]))
        for image in (next(iter(row.values())) for row in rows)
    ]
    step = width + _GAP_PIXELS
    size = (
        len(rows[0]) * step - _GAP_PIXELS,
        _HEADER_HEIGHT + sum(heights) + _GAP_PIXELS * len(rows),
    )
    sheet = Image.new('RGB', size, 'white')
    for column, title in enumerate(rows[0]):
        ImageDraw.Draw(sheet).text((column * step + 2, 2), title, 'black')
    top = _HEADER_HEIGHT
    for row, height in zip(rows, heights):
        for column, image in enumerate(row.values()):
            tile = Image.fromarray(image).resize((width, height))
            sheet.paste(tile, (column * step, top))
        top += height + _GAP_PIXELS
    return sheet


def save_image(path: PathLike, image: Image.Image) -> None:
    """Write a visualization atomically, and exclude it from input listings.

    Args:
        path: The file to write. Its suffix selects the format.
        image: The visualization.
    """
    record_output_file(path)
    with atomic_write(path) as temporary_path:
        image.save(temporary_path, quality=90)
