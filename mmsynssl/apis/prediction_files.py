"""The files that ``mmsynssl predict`` writes for one prediction."""

import io
import json

import numpy as np
from PIL import Image

from mmsynssl.apis.prediction_store import FileContents
from mmsynssl.apis.predictors.base import Prediction
from mmsynssl.geometry import compute_intrinsics
from mmsynssl.geometry.point_clouds import build_point_cloud, encode_ply
from mmsynssl.visualization import draw_contact_sheet
from mmsynssl.visualization.predictions import (
    CLASS_MAPS,
    ClassStyle,
    build_mask_image,
    draw_overlay,
    draw_tiles,
)

OVERLAY_SUFFIX = '.overlay.jpg'

_MAX_SHEET_COLUMN_WIDTH = 512


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=90)
    return buffer.getvalue()


def _encode_masks(masks: np.ndarray) -> list[dict]:
    """Convert (K, H, W) boolean masks to COCO's compressed RLE."""
    from pycocotools.mask import encode

    runs = (encode(np.asfortranarray(mask.view(np.uint8))) for mask in masks)
    return [dict(run, counts=run['counts'].decode()) for run in runs]


def encode_prediction(
    image: np.ndarray, prediction: Prediction, style: ClassStyle
) -> FileContents:
    """Return the maps, masks, JSON document and overlay of a prediction.

    Args:
        image: An (H, W, 3) RGB uint8 array.
        prediction: The result of ``Inferencer`` for ``image``.
        style: The names and colors of the classes.
    """
    files: FileContents = {}
    if 'scores' in prediction:
        document = dict(
            width=image.shape[1],
            height=image.shape[0],
            **{
                name: _encode_masks(values)
                if name == 'masks'
                else values.tolist()
                for name, values in prediction.items()
            },
            names=[style.get_name(label) for label in prediction['labels']],
        )
        name = 'detections' if 'boxes' in prediction else 'classification'
        files[f'.{name}.json'] = f'{json.dumps(document)}\n'.encode()
    else:
        for name, values in prediction.items():
            files[f'.{name}.npy'] = values
            if name in CLASS_MAPS:
                mask = build_mask_image(values, style)
                files[f'.{name}.png'] = _encode_image(mask, 'PNG')
    if (overlay := draw_overlay(image, prediction, style)) is not None:
        files[OVERLAY_SUFFIX] = _encode_image(Image.fromarray(overlay), 'JPEG')
    return files


def draw_sheet(
    image: np.ndarray, prediction: Prediction, style: ClassStyle
) -> Image.Image:
    """Draw ``<stem>.prediction.png``; see ``encode_prediction``."""
    tiles = draw_tiles(image, prediction, style)
    if 'image' not in tiles:
        return Image.fromarray(tiles['prediction'])
    column_width = min(image.shape[1], _MAX_SHEET_COLUMN_WIDTH)
    return draw_contact_sheet([tiles], column_width)


def encode_point_cloud(
    image: np.ndarray, prediction: Prediction, fov: float
) -> bytes:
    """Return a PLY file of predicted depth, for a horizontal ``fov``."""
    intrinsics = compute_intrinsics((image.shape[1], image.shape[0]), fov)
    points = build_point_cloud(
        prediction['depth'], intrinsics, image, prediction.get('normal')
    )
    return encode_ply(points)
