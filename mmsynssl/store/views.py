"""The encoding of a labeled view as one row of a store of kind ``'views'``.

A shard is a scene. If the store's ``paired`` setting is true, rows 2k and
2k + 1 share a camera position; otherwise rows are frames of a trajectory.
"""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from mmsynssl.geometry import ABSENT, MAP_NAMES, View, normalize_vectors

JPEG_QUALITY = 80
_COMPRESSION_LEVEL = 9
# No unit vector has this code.
_INVALID_NORMAL_CODE = -128
# Added to differences of depth, so that small negative ones fit in a byte.
_DEPTH_BIAS = np.uint16(128)


@dataclass(frozen=True)
class QuantizedView(View):
    """A view whose depth and normals are H x W uint16, as they are stored.

    They take a quarter of the bytes of floats, so batches hold this form.

    Attributes:
        depth: Multiples of ``depth_unit``.
        normal: Row indices into ``get_normal_table()``.
        depth_unit: Meters for each unit of ``depth``.
    """

    depth_unit: float


def _compress_map(values: np.ndarray, level: int) -> bytes:
    """Compress the low bytes of all values, followed by any high bytes."""
    planes = np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8).T
    return pa.Codec('zstd', level).compress(planes.tobytes(), asbytes=True)


def _decompress_map(
    data: bytes, shape: tuple[int, ...], dtype: str
) -> np.ndarray:
    item_size = np.dtype(dtype).itemsize
    raw = pa.Codec('zstd').decompress(data, math.prod(shape) * item_size)
    planes = np.frombuffer(raw, np.uint8).reshape(item_size, -1)
    values = planes[0] if item_size == 1 else cv2.merge(list(planes))
    return values.ravel().view(dtype).reshape(shape)


def _subtract_rows(values: np.ndarray) -> np.ndarray:
    """Subtract from each row the one above it, with integer wraparound."""
    return np.diff(values, axis=0, prepend=np.zeros_like(values[:1]))


def _accumulate_rows(differences: np.ndarray) -> np.ndarray:
    """Invert ``_subtract_rows``, overwriting ``differences``.

    This parallel prefix sum is vectorized over whole rows, and is three times
    as fast as NumPy's ``cumsum``.
    """
    sums, scratch, stride = differences, np.empty_like(differences), 1
    while stride < len(sums):
        scratch[:stride] = sums[:stride]
        np.add(sums[stride:], sums[:-stride], scratch[stride:])
        sums, scratch, stride = scratch, sums, 2 * stride
    return sums


def _encode_octahedral(normal: np.ndarray) -> np.ndarray:
    """Convert H x W x 3 normals to H x W x 2 int8 octahedral coordinates."""
    x, y, z = np.moveaxis(normal, 2, 0)
    length = np.abs(x) + np.abs(y) + np.abs(z)
    scale = 127 / np.maximum(length, 1e-6)
    backward = np.maximum(z, 0)
    codes = np.dstack(
        [np.rint((a + np.copysign(backward, a)) * scale) for a in (x, y)]
    )
    codes[~(length > 1e-6)] = _INVALID_NORMAL_CODE
    return codes.astype('i1')


@functools.cache
def get_normal_table() -> np.ndarray:
    """Return 65,536 x 3 normals, indexed by two octahedral bytes as uint16."""
    codes = np.arange(1 << 16, dtype='<u2').view('i1').reshape(-1, 2)
    xy = codes / np.float32(127)
    z = np.abs(xy).sum(1, keepdims=True) - 1
    normal = normalize_vectors(
        np.hstack([xy - np.sign(xy) * np.maximum(z, 0), z])
    )
    normal[codes[:, 0] == _INVALID_NORMAL_CODE] = 0
    return normal


def quantize_view(
    view: View, maps: Collection[str] = MAP_NAMES
) -> QuantizedView:
    """Round a view to the precision of a store.

    Depth has steps of 1 mm if its maximum is at most 65.535 m, and otherwise
    of 1/65,535 of its maximum. The error of a normal is 0.3 degrees on average
    and at most 1 degree.

    Args:
        view: The view. Its depth must be finite, with 0 where it is invalid.
        maps: The names of the maps to keep. The others become ``ABSENT``.

    Returns:
        The quantized view.
    """
    fields = vars(view) | {
        name: ABSENT for name in MAP_NAMES if name not in maps
    }
    unit = max(0.001, float(fields['depth'].max(initial=0)) / 65535)
    if 'depth' in maps:
        fields['depth'] = np.rint(view.depth / unit).astype('<u2')
    if 'normal' in maps:
        fields['normal'] = _encode_octahedral(view.normal).view('<u2')[..., 0]
    return QuantizedView(**fields, depth_unit=unit)


def dequantize_view(view: QuantizedView) -> View:
    """Return ``view`` with depth in meters and normals as unit vectors."""
    fields = vars(view).copy()
    unit = np.float32(fields.pop('depth_unit'))
    if view.depth.size:
        fields['depth'] = view.depth * unit
    if view.normal.size:
        fields['normal'] = get_normal_table().take(view.normal, axis=0)
    return View(**fields)


def encode_view(
    view: View,
    jpeg: bytes | None = None,
    compression_level: int = _COMPRESSION_LEVEL,
) -> dict[str, Any]:
    """Encode a view as a row of a store.

    Args:
        view: The view, with all its maps.
        jpeg: Its image as a JPEG, if that exists already.
        compression_level: The Zstandard level of the maps.

    Returns:
        The values of the row by column.
    """
    if jpeg is None:
        options = [
            *(cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY),
            *(cv2.IMWRITE_JPEG_OPTIMIZE, 1),
        ]
        bgr = cv2.cvtColor(view.img, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode('.jpg', bgr, options)[1].tobytes()
    quantized = quantize_view(view)
    compress = functools.partial(_compress_map, level=compression_level)
    return dict(
        img=jpeg,
        depth=compress(_subtract_rows(quantized.depth) + _DEPTH_BIAS),
        depth_unit=quantized.depth_unit,
        octahedral=compress(_subtract_rows(quantized.normal.view('i1'))),
        instance=compress(view.instance.astype('<u2')),
        semantic=compress(view.semantic.astype('u1')),
        intrinsics=view.intrinsics.astype(float).ravel().tolist(),
        pose=view.pose.astype(float).ravel().tolist(),
    )


def decompress_view(
    row: Mapping[str, Any], maps: Collection[str] = MAP_NAMES
) -> QuantizedView:
    """Decode a row of a store, leaving its maps quantized.

    Args:
        row: The output of ``encode_view``.
        maps: The names of the maps to decode. The others are ``ABSENT``.

    Returns:
        The quantized view.
    """
    img = cv2.imdecode(
        np.frombuffer(row['img'], np.uint8),
        cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION,
    )
    if img is None:
        raise ValueError('its image is not a JPEG')
    height, width = shape = img.shape[:2]
    depth = normal = instance = semantic = ABSENT
    if 'depth' in maps:
        differences = _decompress_map(row['depth'], shape, '<u2')
        differences -= _DEPTH_BIAS
        depth = _accumulate_rows(differences)
    if 'normal' in maps:
        differences = _decompress_map(
            row['octahedral'], (height, 2 * width), 'i1'
        )
        normal = _accumulate_rows(differences).view('<u2')
    if 'instance' in maps:
        instance = _decompress_map(row['instance'], shape, '<u2')
    if 'semantic' in maps:
        semantic = _decompress_map(row['semantic'], shape, 'u1')
    return QuantizedView(
        *(img, depth, normal, instance, semantic),
        np.array(row['intrinsics']).reshape(3, 3),
        np.array(row['pose']).reshape(4, 4),
        row['depth_unit'],
    )


def decode_view(
    row: Mapping[str, Any], maps: Collection[str] = MAP_NAMES
) -> View:
    """Decode a row like ``decompress_view``, and dequantize the result."""
    return dequantize_view(decompress_view(row, maps))
