"""Loading, augmentation and packing of images with depth and normals."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Resize

from mmsynssl.datasets.sources.directories import read_depth
from mmsynssl.geometry import compute_frustum
from mmsynssl.registry import TRANSFORMS
from mmsynssl.tasks.dense_files import adopt_label_size
from mmsynssl.tasks.image_defects import add_random_noise, compress_randomly
from mmsynssl.tasks.normals.transforms import DEPTH_KEY, PackNormalInputs

_CAMERA_KEYS = 'frustum', 'fov', 'window'


@TRANSFORMS.register_module()
class LoadDepth(BaseTransform):
    """Load the depth of an ``RGBDDataset`` sample.

    It adds ``gt_depth_map``: H x W float32 z in meters, 0 where invalid, and
    the camera's ``frustum``. After the resize of a test pipeline, the map may
    have another resolution than the image, and predictions are then scored at
    that of the map.
    """

    def transform(self, results: dict) -> dict:
        path, camera = results['depth_path'], results['camera']
        values = read_depth(path, allow_8_bits=results.get('relative', False))
        results[DEPTH_KEY] = camera.convert_depth(values)
        size = results['ori_shape'][::-1]
        results['frustum'] = compute_frustum(camera.get_intrinsics(size), size)
        adopt_label_size(results[DEPTH_KEY], path, results)
        results.setdefault('seg_fields', []).append(DEPTH_KEY)
        return results


@TRANSFORMS.register_module()
class ResizeImage(Resize):
    """A ``Resize`` that leaves labels at their size, for scoring.

    The arguments are those of ``mmcv.transforms.Resize``.
    """

    def _resize_seg(self, results: dict) -> None:
        pass


@TRANSFORMS.register_module()
class RandomCameraArtifacts(BaseTransform):
    """Gives an 8-bit image the defects of a real camera.

    The saturation always changes. Blur, sharpening, noise and JPEG compression
    each apply with the probability ``prob``.

    Args:
        prob: The probability of each defect.
        saturation: The range of the factor of saturation.
        max_sigma: The largest standard deviation of the blur, in pixels.
        max_noise: The largest standard deviation of the noise, of 255.
        min_quality: The lowest JPEG quality.
    """

    def __init__(
        self,
        prob: float = 0.3,
        saturation: tuple[float, float] = (0.4, 1.4),
        max_sigma: float = 1.0,
        max_noise: float = 8.0,
        min_quality: int = 40,
    ) -> None:
        self.prob, self.saturation = prob, saturation
        self.max_sigma, self.max_noise = max_sigma, max_noise
        self.min_quality = min_quality

    def transform(self, results: dict) -> dict:
        factor = np.random.uniform(*self.saturation)
        mixing = factor * np.eye(3) + (1 - factor) / 3
        img: Any = cv2.transform(np.ascontiguousarray(results['img']), mixing)
        blurs, sharpens, adds_noise, compresses = np.random.rand(4) < self.prob
        if blurs:
            sigma = np.random.uniform(0.3, self.max_sigma)
            img = cv2.GaussianBlur(img, (0, 0), sigma)
        if sharpens:
            amount, smooth = np.random.rand(), cv2.blur(img, (3, 3))
            img = cv2.addWeighted(img, 1 + amount, smooth, -amount, 0)
        if adds_noise:
            img = add_random_noise(img, self.max_noise)
        if compresses:
            img = compress_randomly(img, self.min_quality, 95)
        results['img'] = img
        return results


@TRANSFORMS.register_module()
class PackGeometryInputs(PackNormalInputs):
    """A ``PackNormalInputs`` that also keeps the camera of the sample.

    Args:
        meta_keys: Further keys of the sample to keep.
    """

    def __init__(self, meta_keys: Sequence[str] = ()) -> None:
        super().__init__()
        self.meta_keys: Any = (*self.meta_keys, *_CAMERA_KEYS, *meta_keys)

    def transform(self, results: dict) -> dict:
        if DEPTH_KEY in results:  # torch rejects the strides of a flip
            results[DEPTH_KEY] = np.ascontiguousarray(results[DEPTH_KEY])
        return super().transform(results)
