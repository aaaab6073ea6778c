"""Resizing and decoding of a network's maps, through OpenCV on the CPU.

There, OpenCV is several times as fast as torch. Decoding is part of resizing,
because intermediate arrays at an image's size cost more than the arithmetic.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# Normals are normalized in chunks that stay in the processor's cache.
_CHUNK_PIXELS = 2**14
_MIN_NORM = 1e-12


def _can_use_opencv(maps: Tensor, align_corners: bool = False) -> bool:
    return (
        maps.is_cpu
        and maps.dtype == torch.float32
        and not align_corners
        and not torch.compiler.is_exporting()
    )


def resize_maps(
    maps: Tensor, size: Sequence[int], align_corners: bool
) -> Tensor:
    """Resize (N, C, h, w) floats bilinearly to a new (N, C, *size) tensor."""
    if not _can_use_opencv(maps, align_corners):
        return F.interpolate(
            maps, tuple(size), mode='bilinear', align_corners=align_corners
        )
    resized = maps.new_empty((*maps.shape[:2], *size))
    sources = maps.contiguous().flatten(0, 1).numpy()
    for source, destination in zip(sources, resized.flatten(0, 1).numpy()):
        cv2.resize(source, (size[1], size[0]), destination)
    return resized


def move_channels_last(maps: Tensor) -> Tensor:
    """Convert (N, C, H, W) maps to a contiguous (N, H, W, C) tensor."""
    if not _can_use_opencv(maps):
        return maps.movedim(1, 3).contiguous()
    result = maps.new_empty(maps.movedim(1, 3).shape)
    for source, destination in zip(maps.contiguous().numpy(), result.numpy()):
        cv2.merge(list(source), destination)
    return result


def decode_normals(
    maps: Tensor, size: Sequence[int], align_corners: bool
) -> Tensor:
    """Resize (N, 3, h, w) vectors, and return (N, *size, 3) unit ones."""
    if not _can_use_opencv(maps, align_corners):
        resized = resize_maps(maps, size, align_corners)
        return move_channels_last(F.normalize(resized, dim=1, eps=_MIN_NORM))
    normals = maps.new_empty((len(maps), *size, 3))
    sources = move_channels_last(maps).numpy()
    for source, destination in zip(sources, normals.numpy()):
        cv2.resize(source, (size[1], size[0]), destination)
    # It sums the three squares, and keeps the sum above zero, in each channel.
    matrix = np.array([[1, 1, 1, _MIN_NORM**2]] * 3, np.float32)
    for chunk in normals.view(1, -1, 3).split(_CHUNK_PIXELS, 1):
        vectors = chunk.numpy()
        vectors /= np.sqrt(cv2.transform(vectors * vectors, matrix))
    return normals


def decode_classes(
    maps: Tensor, size: Sequence[int], align_corners: bool
) -> Tensor:
    """Resize (N, C, h, w) logits, and return their (N, *size) int32 argmax."""
    if not _can_use_opencv(maps, align_corners):
        return resize_maps(maps, size, align_corners).max(1).indices.int()
    classes = maps.new_zeros((len(maps), *size), dtype=torch.int32)
    for logits, indices in zip(maps.contiguous().numpy(), classes.numpy()):
        maximum = cv2.resize(logits[0], (size[1], size[0]))
        resized = np.empty_like(maximum)
        for index in range(1, len(logits)):
            cv2.resize(logits[index], (size[1], size[0]), resized)
            np.copyto(indices, index, where=resized > maximum)
            np.maximum(maximum, resized, out=maximum)
    return classes
