"""References from the pixels of a student's input to the teacher's pixels.

A reference is one int64 that holds the index of an unlabeled image, the
row-major index of a pixel in the teacher's input for that image, and whether
the student sees the image mirrored. References are stored as ``gt_sem_seg``,
so they follow the padding and any mixing of samples within a batch. A value
below ``MIN_REFERENCE``, such as a padding value, refers to nothing.
"""

import torch
from torch import Tensor

_MIRROR_SHIFT, _IMAGE_SHIFT = 32, 34
MIN_REFERENCE = 1 << _IMAGE_SHIFT


def encode_references(
    image_index: int, pixels: Tensor, mirror_x: bool, mirror_y: bool
) -> Tensor:
    """Return the references to int64 ``pixels`` of one image."""
    mirror_bits = (mirror_x + 2 * mirror_y) << _MIRROR_SHIFT
    return pixels + ((image_index + 1) * MIN_REFERENCE + mirror_bits)


def decode_references(references: Tensor) -> tuple[Tensor, Tensor]:
    """Return the image index and the pixel index of each reference."""
    pixels = references & ((1 << _MIRROR_SHIFT) - 1)
    return (references >> _IMAGE_SHIFT) - 1, pixels


def get_axis_signs(references: Tensor) -> Tensor:
    """Return the ... x 3 signs that mirroring gives a camera-frame vector."""
    x, y = ((references >> (_MIRROR_SHIFT + axis)) & 1 for axis in (0, 1))
    return 1 - 2 * torch.stack([x, y, torch.zeros_like(x)], -1)
