"""Image loading, and the random crops of VOC classification."""

import zlib
from pathlib import Path

import numpy as np
from mmcv.transforms import BaseTransform
from PIL import Image

from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils.images import read_image_and_shape


@TRANSFORMS.register_module()
class LoadPhoto(BaseTransform):
    """Load ``img_path`` as RGB, with EXIF rotation.

    It decodes with ``read_image``, as every command does, and adds ``img``
    (H x W x 3 uint8), ``img_shape`` and ``ori_shape``.

    Attributes:
        min_size: See ``read_image``. ``enable_reduced_decoding`` sets it.
    """

    min_size: int | None = None

    def transform(self, results: dict) -> dict:
        image, shape = read_image_and_shape(results['img_path'], self.min_size)
        return dict(
            results, img=image, img_shape=image.shape[:2], ori_shape=shape
        )


@TRANSFORMS.register_module()
class RandomWindows(BaseTransform):
    """Crop random squares, resize them, and flip each with probability 0.5.

    Args:
        size: The width and height of the output.
        sides: The range of the crop size in input pixels. It is limited to
            the shorter edge of the image.
        count: For testing, the number of crops, which are stacked as count x
            3 x size x size. They are seeded by the file's stem, so scores are
            reproducible. By default there is one size x size x 3 crop.
    """

    def __init__(
        self, size: int, sides: tuple[float, float], count: int | None = None
    ) -> None:
        self.size, self.sides, self.count = size, sides, count

    def _crop_image(
        self, image: Image.Image, random_params: np.ndarray
    ) -> np.ndarray:
        """Crop by four uniform numbers: size, x, y and flip."""
        crop_size = float(np.interp(random_params[0], (0, 1), self.sides))
        crop_size = min(crop_size, *image.size)
        x, y = random_params[1:3] * np.subtract(image.size, crop_size)
        crop = image.resize(
            (self.size, self.size),
            Image.Resampling.BILINEAR,
            (x, y, x + crop_size, y + crop_size),
        )
        return np.array(crop)[:, :: -1 if random_params[3] < 0.5 else 1].copy()

    def transform(self, results: dict) -> dict:
        image = Image.fromarray(results['img'])
        if self.count is None:
            output = self._crop_image(image, np.random.random(4))
        else:
            seed = zlib.crc32(Path(results['img_path']).stem.encode())
            random_params = np.random.default_rng(seed).random((self.count, 4))
            crops = [self._crop_image(image, row) for row in random_params]
            output = np.stack(crops).transpose(0, 3, 1, 2)
        return dict(results, img=output, img_shape=(self.size, self.size))
