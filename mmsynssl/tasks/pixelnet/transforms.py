"""Cheap loading and augmentation for dense tasks."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Compose

from mmsynssl.registry import TRANSFORMS
from mmsynssl.tasks.normals.transforms import FULL_WINDOW


@TRANSFORMS.register_module()
class KeepInMemory(BaseTransform):
    """Runs loading transforms once for each image of a small dataset.

    Args:
        transforms: The deterministic transforms whose results are cached.
        max_bytes: The size of the cache in each process. Samples that do not
            fit are loaded again each time.
    """

    def __init__(
        self, transforms: Sequence[Any], max_bytes: int = 2**30
    ) -> None:
        self.transforms = Compose(transforms)
        self.free_bytes = max_bytes
        self.cache: dict[str, dict] = {}

    def transform(self, results: dict) -> dict:
        path = results['img_path']
        if path not in self.cache:
            loaded = self.transforms(dict(results))
            size = sum(getattr(v, 'nbytes', 0) for v in loaded.values())
            if size > self.free_bytes:
                return loaded
            self.free_bytes -= size
            self.cache[path] = loaded
        return {
            key: value.copy()
            if isinstance(value, np.ndarray | list)
            else value
            for key, value in self.cache[path].items()
        }


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """Crops a random window of the image and its labels, and resizes it.

    It updates the sample's ``window``, from which a ``GeometryEstimator``
    derives the viewing rays.

    Args:
        scale: The width and height of the result.
        sides: The range of the window's width, as a fraction of the image's.
        stretch: The maximum factor between the window's relative height and
            its relative width.
    """

    def __init__(
        self,
        scale: tuple[int, int],
        sides: tuple[float, float] = (0.75, 1),
        stretch: float = 1.1,
    ) -> None:
        self.scale, self.sides, self.stretch = tuple(scale), sides, stretch

    @property
    def min_input_size(self) -> float:
        """The shorter image size below which a window would be upsampled."""
        return max(self.scale) * self.stretch / min(self.sides)

    def transform(self, results: dict) -> dict:
        width_fraction = np.random.uniform(*self.sides)
        height_fraction = min(
            1, width_fraction * self.stretch ** np.random.uniform(-1, 1)
        )
        slices, edges = [], list(results.get('window', FULL_WINDOW))
        for axis, size, fraction in zip(
            (1, 0), results['img'].shape, (height_fraction, width_fraction)
        ):
            length = max(1, round(size * fraction))
            start = np.random.randint(size - length + 1)
            slices.append(slice(start, start + length))
            edges[axis::2] = np.interp(
                [start, start + length], [0, size], edges[axis::2]
            ).tolist()
        results['window'] = tuple(edges)
        window = tuple(slices)
        results['img'] = cv2.resize(results['img'][window], self.scale)
        results['img_shape'] = self.scale[::-1]
        for key in results.get('seg_fields', []):
            results[key] = cv2.resize(
                results[key][window],
                self.scale,
                interpolation=cv2.INTER_NEAREST_EXACT,
            )
        return results


@TRANSFORMS.register_module()
class RandomGain(BaseTransform):
    """Scales each color channel of an 8-bit image independently.

    Args:
        gains: The range of each channel's factor.
        tone: The maximum factor by which the gamma and the brightness of all
            channels change; 1 leaves them unchanged.
    """

    def __init__(
        self, gains: tuple[float, float] = (0.8, 1.3), tone: float = 1
    ) -> None:
        self.gains, self.tone = gains, tone

    def transform(self, results: dict) -> dict:
        gamma, brightness = self.tone ** np.random.uniform(-1, 1, 2)
        gains = 255 * brightness * np.random.uniform(*self.gains, 3)
        curves = (np.arange(256) / 255)[None, :, None] ** gamma * gains
        table = np.rint(curves).clip(0, 255).astype(np.uint8)
        results['img'] = cv2.LUT(np.ascontiguousarray(results['img']), table)
        return results
