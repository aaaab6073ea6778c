"""The viewing rays of a network's input.

A frustum is the left, top, right and bottom edge of an image on the plane
z = 1 of the camera frame. Unlike intrinsics, a resize does not change it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mmsynssl.geometry import compute_frustum, compute_intrinsics
from mmsynssl.geometry.cameras import compute_horizontal_fov
from mmsynssl.tasks.normals.transforms import FULL_WINDOW


def get_input_frustum(
    metainfo: Mapping[str, Any], input_size: Sequence[int], default_fov: float
) -> list[float]:
    """Return the frustum of one image of a batch, with its padding.

    Args:
        metainfo: The sample's ``ori_shape`` and ``img_shape``; optionally its
            camera as ``frustum`` or as a horizontal ``fov`` in degrees, and
            the ``window`` that crops and flips have left of it.
        input_size: The (height, width) of the batch.
        default_fov: The degrees along the longer edge of an image whose camera
            is unknown.
    """
    frustum = metainfo.get('frustum')
    if frustum is None:
        height, width = metainfo['ori_shape'][:2]
        size = width, height
        fov = metainfo.get('fov') or compute_horizontal_fov(size, default_fov)
        frustum = compute_frustum(compute_intrinsics(size, fov), size)
    window = metainfo.get('window', FULL_WINDOW)
    edges = [0.0] * 4
    for axis in 0, 1:
        low, high = frustum[axis], frustum[axis + 2]
        start, stop = (low + (high - low) * x for x in window[axis::2])
        if start > stop:  # the scene is mirrored with the image
            start, stop = -start, -stop
        padded_ratio = input_size[1 - axis] / metainfo['img_shape'][1 - axis]
        edges[axis::2] = start, start + (stop - start) * padded_ratio
    return edges


def compute_ray_maps(frustums: Tensor, size: Sequence[int]) -> Tensor:
    """Return the N x 2 x H x W ray (x, y) at z = 1 of each pixel's center.

    Args:
        frustums: N x 4 frustums.
        size: The (H, W) of the maps.
    """
    left, top, right, bottom = frustums[:, :, None, None].unbind(1)
    y, x = ((torch.arange(n, device=left.device) + 0.5) / n for n in size)
    rays = left + (right - left) * x, top + (bottom - top) * y[:, None]
    return torch.stack(torch.broadcast_tensors(*rays), 1)
