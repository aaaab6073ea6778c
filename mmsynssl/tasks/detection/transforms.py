"""Augmentation for detectors that are trained on rendered images."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import RandomCrop
from mmdet.structures.bbox import autocast_box_type

from mmsynssl.registry import TRANSFORMS
from mmsynssl.tasks.image_defects import add_random_noise, compress_randomly

_BGR_LUMA = np.array([0.114, 0.587, 0.299])
_LEVELS = np.linspace(0, 1, 256)[:, None]


def _sample_factor(limit: float, count: int = 1) -> np.ndarray:
    """Sample log-uniform factors between ``1 / limit`` and ``limit``."""
    return limit ** np.random.uniform(-1, 1, count)


def _blur_along_line(image: np.ndarray, length: float) -> np.ndarray:
    """Apply motion blur of ``length`` pixels in a random direction."""
    radius = int(np.ceil(length / 2))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    offsets = (x + 1j * y) * np.exp(1j * np.random.uniform(0, np.pi))
    kernel = (1 - abs(offsets.imag)).clip(0, 1)
    kernel *= (length / 2 + 0.5 - abs(offsets.real)).clip(0, 1)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


@TRANSFORMS.register_module()
class RandomCameraEffects(BaseTransform):
    """Randomize the color response, sharpness, noise and compression.

    It modifies ``img``, an H x W x 3 uint8 BGR image, and moves no edge, so
    boxes and masks stay valid. Unlike ``PhotoMetricDistortion``, it never
    swaps channels, because color may be what identifies an object.

    A factor is sampled log-uniformly between its limit and the reciprocal.

    Args:
        exposure: Limit of the factor on all channels.
        white_balance: Limit of a separate factor on each channel.
        gamma: Limit of the exponent of the values in [0, 1].
        contrast: Limit of the factor on the difference from the mean value.
        saturation: Limit of the factor on the difference from gray.
        hue: Maximum rotation of colors about the gray axis, in degrees.
        blur: Maximum standard deviation of Gaussian blur, in pixels. Motion
            blur is up to four times as long, and sharpening has this radius.
        noise: Maximum standard deviation of Gaussian noise, in gray levels.
        jpeg_quality: Minimum quality of JPEG compression, up to 100.
        prob: Probability of each of filtering, noise and compression. The
            color response is always randomized.
    """

    def __init__(
        self,
        exposure: float = 1.5,
        white_balance: float = 1.12,
        gamma: float = 1.5,
        contrast: float = 1.4,
        saturation: float = 1.6,
        hue: float = 12,
        blur: float = 1.2,
        noise: float = 8,
        jpeg_quality: int = 40,
        prob: float = 0.5,
    ) -> None:
        self.exposure, self.white_balance = exposure, white_balance
        self.gamma, self.contrast = gamma, contrast
        self.saturation, self.hue = saturation, hue
        self.blur, self.noise = blur, noise
        self.jpeg_quality, self.prob = jpeg_quality, prob

    def _change_colors(self, image: np.ndarray) -> np.ndarray:
        angle = np.radians(np.random.uniform(-self.hue, self.hue))
        rotation = cv2.Rodrigues(np.full(3, angle / np.sqrt(3)))[0]
        saturation = _sample_factor(self.saturation)
        matrix = saturation * rotation + (1 - saturation) * _BGR_LUMA
        mean = np.mean(cv2.mean(image)[:3]) / 255
        table = mean + (_LEVELS - mean) * _sample_factor(self.contrast)
        table = table.clip(0) ** _sample_factor(self.gamma)
        table = table * _sample_factor(self.white_balance, 3)
        table *= 255 * _sample_factor(self.exposure)
        table = table.round().clip(0, 255).astype(np.uint8)
        return cv2.LUT(cv2.transform(image, matrix), table[None])

    def _filter_image(self, image: np.ndarray) -> np.ndarray:
        sigma = self.blur * np.random.uniform(0.3, 1)
        choice = np.random.randint(3)
        if choice == 0:
            return _blur_along_line(image, 4 * sigma)
        blurred = cv2.GaussianBlur(image, (0, 0), sigma)
        if choice == 1:
            return blurred
        amount = np.random.uniform(0, 2)
        return cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)

    def transform(self, results: dict) -> dict:
        image = self._change_colors(results['img'])
        if self.blur > 0 and np.random.rand() < self.prob:
            image = self._filter_image(image)
        if self.noise > 0 and np.random.rand() < self.prob:
            image = add_random_noise(image, self.noise)
        if self.jpeg_quality < 100 and np.random.rand() < self.prob:
            image = compress_randomly(image, self.jpeg_quality)
        results['img'] = image
        return results


@TRANSFORMS.register_module()
class RandomObjectCrop(RandomCrop):
    """A random crop that usually contains an object.

    A small crop costs a fraction of the image, and most uniformly sampled
    ones would show only background. Crops without a box are kept.

    Args:
        crop_size: The (width, height) of the crop in pixels.
        prob: The probability that the crop contains a random point of a random
            box, at least an eighth of ``crop_size`` from its edges if the
            image allows. Otherwise its position is uniformly distributed.
        **kwargs: Further arguments of mmdet's ``RandomCrop``.
    """

    def __init__(
        self, crop_size: tuple[int, int], prob: float = 0.8, **kwargs: Any
    ) -> None:
        super().__init__(crop_size, allow_negative_crop=True, **kwargs)
        self.prob = prob
        self._point: np.ndarray | None = None

    def _rand_offset(self, margin: tuple[int, int]) -> tuple[int, int]:
        if self._point is None:
            return super()._rand_offset(margin)
        position = np.random.uniform(1 / 8, 7 / 8, 2) * self.crop_size
        x, y = (self._point - position).round().clip(0, margin[::-1])
        return int(y), int(x)

    @autocast_box_type()
    def transform(self, results: dict) -> dict | None:
        boxes, self._point = results.get('gt_bboxes', ()), None
        if len(boxes) and np.random.rand() < self.prob:
            box = boxes.tensor[np.random.randint(len(boxes))].numpy()
            self._point = np.random.uniform(box[:2], box[2:])
        return super().transform(results)
