"""Loading and resizing of segmentation masks."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Resize

from mmsynssl.registry import TRANSFORMS
from mmsynssl.tasks.dense_files import require_same_size


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """Load the mask of a ``MaskDataset`` sample as class indices.

    It replaces mmseg's ``LoadAnnotations``, and adds ``gt_seg_map`` (H x W
    uint8, 255 where ignored). It rejects a mask whose size is not that of the
    image, or that holds a value which is neither a class nor ignored.
    """

    def transform(self, results: dict) -> dict:
        path, encoding = results['seg_map_path'], results['mask_encoding']
        values = encoding.read_values(path)
        require_same_size(values, path, results)
        shape = results.get('reduced_shape')
        # After a resize, the mask is loaded for scoring at its full size.
        if shape is not None and shape == results['img'].shape[:2]:
            rows, columns = (
                ((np.arange(new) + 0.5) * old / new).astype(np.intp)
                for old, new in zip(values.shape, shape)
            )
            values = values[np.ix_(rows, columns)]
        results['gt_seg_map'] = encoding.decode_labels(values, path)
        results.setdefault('seg_fields', []).append('gt_seg_map')
        return results


@TRANSFORMS.register_module()
class ResizeWithLabels(Resize):
    """A ``Resize`` that samples each label at the center of its pixel.

    The upstream class shifts labels by up to one pixel relative to the image.
    The arguments are those of ``mmcv.transforms.Resize``.
    """

    def _resize_seg(self, results: dict) -> None:
        size = results['img'].shape[1::-1]
        for key in results.get('seg_fields', []):
            results[key] = self._resize_map(key, results[key], size)

    def _resize_map(
        self, key: str, values: np.ndarray, size: Any
    ) -> np.ndarray:
        return cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)
