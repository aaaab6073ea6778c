"""Masks, overlays and boxes that visualize a model's predictions."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmsynssl.visualization.images import colorize_map

#: The outputs that hold a class index for each pixel.
CLASS_MAPS = 'seg', 'semantic'
MIN_DRAWN_SCORE = 0.3

# Colorizing takes about 100 bytes per pixel, so larger maps are subsampled.
_MAX_DRAWN_PIXELS = 2**20
# The range of an overlay's longer edge. Text is illegible below it.
_MIN_OVERLAY_SIZE, _MAX_OVERLAY_SIZE = 512, 1280
_LEGEND_WIDTH, _LINE_HEIGHT, _FONT_SIZE = 224, 20, 13
_MAX_LISTED_SCORES = 5

_Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ClassStyle:
    """The names and colors of classes, with defaults for missing entries.

    Attributes:
        names: The name of each class.
        palette: The RGB color of each class.
    """

    names: Sequence[str] = ()
    palette: Sequence[Sequence[int]] = ()

    def get_name(self, index: int) -> str:
        """Return the name of a class, or else its index as text."""
        return self.names[index] if index < len(self.names) else str(index)

    def get_colors(self, count: int) -> np.ndarray:
        """Return the (count, 3) uint8 colors of the first classes."""
        colors = colorize_map('seg', np.arange(1, count + 1))
        palette = np.reshape(self.palette, (-1, 3))[:count]
        colors[: len(palette)] = palette
        return colors

    def colorize(self, labels: np.ndarray) -> np.ndarray:
        """Return the RGB uint8 color of each class index in an array."""
        return self.get_colors(int(labels.max(initial=0)) + 1)[labels]


def build_mask_image(labels: np.ndarray, style: ClassStyle) -> Image.Image:
    """Convert (H, W) class indices to an image whose values are the indices.

    It has a palette, or 16-bit gray values if there are over 256 classes.
    """
    if max(len(style.names), int(labels.max()) + 1) > 256:
        return Image.fromarray(labels.astype(np.uint16))
    mask = Image.fromarray(labels.astype(np.uint8))
    mask.putpalette(style.get_colors(256).tobytes())
    return mask


@functools.cache
def _load_font() -> ImageFont.FreeTypeFont:
    # Pillow's default font lacks most characters outside of ASCII.
    path = Path(matplotlib.get_data_path(), 'fonts/ttf/DejaVuSans.ttf')
    return ImageFont.truetype(path, _FONT_SIZE)


def _resize_for_overlay(image: np.ndarray) -> np.ndarray:
    length = max(image.shape[:2])
    scale = min(max(length, _MIN_OVERLAY_SIZE), _MAX_OVERLAY_SIZE) / length
    size = [max(1, round(n * scale)) for n in image.shape[1::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation)


def _append_legend(
    image: np.ndarray, fractions: Mapping[int, float], style: ClassStyle
) -> np.ndarray:
    """List classes at the right of an image, by descending fraction.

    The result's size depends only on the image's, as a video requires.
    """
    height, width = image.shape[:2]
    height = max(height, (_MAX_LISTED_SCORES + 1) * _LINE_HEIGHT)
    canvas = Image.new('RGB', (width + _LEGEND_WIDTH, height), 'white')
    canvas.paste(Image.fromarray(image))
    draw, font = ImageDraw.Draw(canvas), _load_font()
    labels = sorted(fractions, key=lambda label: -fractions[label])
    line_count = height // _LINE_HEIGHT
    if len(labels) > line_count:
        position = width + 8, (line_count - 1) * _LINE_HEIGHT + 3
        text = f'and {len(labels) - line_count + 1} more'
        draw.text(position, text, 'black', font)
        labels = labels[: line_count - 1]
    colors = style.colorize(np.array(labels, int)).tolist()
    for line, (label, color) in enumerate(zip(labels, colors)):
        top = line * _LINE_HEIGHT + 3
        swatch = width + 8, top + 1, width + 21, top + 14
        draw.rectangle(swatch, tuple(color), 'black')
        text = f'{fractions[label]:.0%} {style.get_name(label)}'
        draw.text((width + 28, top), text, 'black', font)
    return np.array(canvas)


def _draw_classes(
    image: np.ndarray, labels: np.ndarray, style: ClassStyle
) -> np.ndarray:
    labels = cv2.resize(
        labels, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    blended = cv2.addWeighted(image, 0.4, style.colorize(labels), 0.6, 0)
    counts = enumerate(np.bincount(labels.ravel()))
    fractions = {label: n / labels.size for label, n in counts if n}
    return _append_legend(blended, fractions, style)


def _draw_boxes(
    image: np.ndarray, prediction: _Arrays, scale: float, style: ClassStyle
) -> np.ndarray:
    canvas = Image.fromarray(image)
    draw, font = ImageDraw.Draw(canvas), _load_font()
    colors = style.colorize(prediction['labels'])
    # The most confident boxes are drawn last, on top of the others.
    indices = np.flatnonzero(prediction['scores'] >= MIN_DRAWN_SCORE)[::-1]
    for index in indices if 'masks' in prediction else ():
        opacity = prediction['masks'][index] * np.uint8(128)
        mask = Image.fromarray(cv2.resize(opacity, canvas.size))
        canvas.paste(tuple(colors[index].tolist()), mask=mask)
    for index in indices:
        corners = prediction['boxes'][index].reshape(2, 2) * scale
        x1, y1, x2, y2 = np.sort(corners, 0).ravel().tolist()
        color = tuple(colors[index].tolist())
        draw.rectangle((x1, y1, x2, y2), outline=color, width=2)
        name = style.get_name(prediction['labels'][index])
        text = f'{name} {prediction["scores"][index]:.2f}'
        width, height = font.getlength(text) + 6, _FONT_SIZE + 4
        x, y = max(0, min(x1, canvas.width - width)), max(0, y1 - height)
        draw.rectangle((x, y, x + width, y + height), color)
        is_light = np.dot(color, (0.299, 0.587, 0.114)) > 128
        draw.text((x + 3, y + 1), text, 'black' if is_light else 'white', font)
    return np.array(canvas)


def draw_overlay(
    image: np.ndarray, prediction: _Arrays, style: ClassStyle
) -> np.ndarray | None:
    """Draw predicted classes or boxes on their image.

    A class map is blended with the image, and its legend gives each class's
    fraction of the area. Boxes and their masks are drawn from a score of
    ``MIN_DRAWN_SCORE``. A classifier's best scores are listed at the right.

    Args:
        image: An (H, W, 3) RGB uint8 array.
        prediction: The result of ``Inferencer`` for ``image``.
        style: The names and colors of the classes.

    Returns:
        An RGB uint8 array, in which the image's longer edge has 512 to 1,280
        pixels, or ``None`` if the prediction has no classes.
    """
    if prediction.keys().isdisjoint([*CLASS_MAPS, 'scores']):
        return None
    resized = _resize_for_overlay(image)
    for name in prediction.keys() & CLASS_MAPS:
        return _draw_classes(resized, prediction[name], style)
    if 'boxes' in prediction:
        scale = max(resized.shape[:2]) / max(image.shape[:2])
        return _draw_boxes(resized, prediction, scale, style)
    scores = prediction['scores']
    labels = np.argsort(-scores)[:_MAX_LISTED_SCORES].tolist()
    return _append_legend(resized, {i: scores[i] for i in labels}, style)


def draw_tiles(
    image: np.ndarray, prediction: _Arrays, style: ClassStyle
) -> dict[str, np.ndarray]:
    """Return a row of a contact sheet: the image, then each map.

    Args:
        image: An (H, W, 3) RGB uint8 array.
        prediction: The result of ``Inferencer`` for ``image``.
        style: The names and colors of the classes.

    Returns:
        RGB uint8 arrays by column title. Large inputs are subsampled. For a
        detector or a classifier, the only column is the overlay.
    """
    if 'scores' in prediction:
        overlay = draw_overlay(image, prediction, style)
        assert overlay is not None
        return {'prediction': overlay}
    step = math.ceil(math.sqrt(math.prod(image.shape[:2]) / _MAX_DRAWN_PIXELS))
    tiles = {'image': image[::step, ::step]}
    for name, values in prediction.items():
        values = values[::step, ::step]
        tiles[name] = (
            style.colorize(values)
            if name in CLASS_MAPS
            else colorize_map(name, values)
        )
    return tiles
