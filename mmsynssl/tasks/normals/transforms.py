"""Transforms that keep surface normals consistent with the image.

The map is ``gt_normal_map``, H x W x 3. It is one of the ``seg_fields``, so
mmseg's crops apply to it.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.datasets.transforms import PackSegInputs, RandomFlip

from mmsynssl.geometry import normalize_vectors
from mmsynssl.registry import TRANSFORMS
from mmsynssl.tasks.dense_files import adopt_label_size, require_same_size
from mmsynssl.tasks.normals.formats import read_normals
from mmsynssl.tasks.segmentation.masks import read_mask
from mmsynssl.tasks.segmentation.transforms import ResizeWithLabels
from mmsynssl.utils import UserError
from mmsynssl.utils.images import read_label_map

NORMAL_KEY = 'gt_normal_map'
DEPTH_KEY = 'gt_depth_map'
GEOMETRY_KEY = 'gt_geometry_map'
# A sample's ``window`` is the left, top, right and bottom edge of its image,
# as fractions of the original image. A flip exchanges two of them.
FULL_WINDOW = 0.0, 0.0, 1.0, 1.0

# The sign of each axis after a flip.
FLIP_SIGNS = {
    'horizontal': (-1, 1, 1),
    'vertical': (1, -1, 1),
    'diagonal': (-1, -1, 1),
}
# Upstream transforms with these names move pixels but do not rotate vectors.
_ROTATING_NAME_PARTS = 'Flip', 'Rot', 'Affine', 'Mosaic', 'Shear'


@TRANSFORMS.register_module()
class LoadNormals(BaseTransform):
    """Load the normals of a sample, and its class map if it has one.

    It adds ``gt_normal_map``: H x W x 3 float32 unit vectors with x right, y
    down and z forward, which face the camera. They are zero where invalid,
    including where the sample's ``valid_path`` image is zero.
    """

    def transform(self, results: dict) -> dict:
        path = results['normal_path']
        normal = read_normals(path, results['normal_format'])
        adopt_label_size(normal, path, results)
        if path := results.get('valid_path'):
            valid = np.atleast_3d(read_label_map(path)).max(-1) > 0
            require_same_size(valid, path, results)
            normal *= valid[..., None]
        results[NORMAL_KEY] = normal
        results.setdefault('seg_fields', []).append(NORMAL_KEY)
        if path := results.get('seg_map_path'):
            results['gt_seg_map'] = read_mask(path)
            require_same_size(results['gt_seg_map'], path, results)
            results['seg_fields'].append('gt_seg_map')
        return results


@TRANSFORMS.register_module()
class ResizeWithNormals(ResizeWithLabels):
    """A ``Resize`` that interpolates and renormalizes normals.

    A pixel is invalid if the nearest input pixel is. The arguments are those
    of ``mmcv.transforms.Resize``.
    """

    def _resize_map(
        self, key: str, values: np.ndarray, size: Any
    ) -> np.ndarray:
        nearest = super()._resize_map(key, values, size)
        if key != NORMAL_KEY or values.shape == nearest.shape:
            return nearest
        valid = np.einsum('...i,...i->...', nearest, nearest) > 0
        return normalize_vectors(cv2.resize(values, size)) * valid[..., None]


@TRANSFORMS.register_module()
class RandomFlipWithNormals(RandomFlip):
    """A ``RandomFlip`` that also negates the normals' mirrored axis.

    The arguments are those of mmseg's ``RandomFlip``.
    """

    def _flip(self, results: dict) -> None:
        super()._flip(results)
        signs = FLIP_SIGNS[results['flip_direction']]
        window = list(results.get('window', FULL_WINDOW))
        for axis in 0, 1:
            window[axis::2] = window[axis::2][:: signs[axis]]
        results['window'] = tuple(window)
        if NORMAL_KEY in results:
            results[NORMAL_KEY] *= np.array(signs, np.float32)


@TRANSFORMS.register_module()
class PackNormalInputs(PackSegInputs):
    """A ``PackSegInputs`` that adds ``gt_normal_map.data``, 3 x H x W.

    The arguments are those of mmseg's ``PackSegInputs``.
    """

    def transform(self, results: dict) -> dict:
        packed = super().transform(results)
        if NORMAL_KEY in results:
            data = np.ascontiguousarray(results[NORMAL_KEY].transpose(2, 0, 1))
            packed['data_samples'].set_field(
                PixelData(data=torch.from_numpy(data)), NORMAL_KEY
            )
        return packed


def reject_rotating_transforms(transforms: Sequence[Any]) -> None:
    """Check that no transform moves normals without rotating them.

    Args:
        transforms: Built transforms. Wrappers are searched recursively.

    Raises:
        UserError: If one is an upstream flip, rotation or similar transform,
            or is a crop or pad in a pipeline that packs the viewing rays.
    """
    has_rays = any('window' in getattr(t, 'meta_keys', ()) for t in transforms)
    for transform in transforms:
        name = type(transform).__name__
        if has_rays and ('Crop' in name or name == 'Pad'):
            raise UserError(
                f'{name} would move pixels without their viewing rays. Crop '
                'with mmsynssl.RandomWindow, and leave padding to the data '
                'preprocessor.'
            )
        is_upstream = type(transform).__module__.startswith(
            ('mmcv.', 'mmseg.')
        )
        if is_upstream and any(part in name for part in _ROTATING_NAME_PARTS):
            raise UserError(
                f'{name} would move normals without rotating them. Flip with '
                'mmsynssl.RandomFlipWithNormals, and do not rotate.'
            )
        children = getattr(transform, 'transforms', [])
        reject_rotating_transforms(getattr(children, 'transforms', children))
