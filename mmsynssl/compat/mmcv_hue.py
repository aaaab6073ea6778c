"""``mmcv.adjust_hue`` casts a negative shift to uint8; NumPy 2 raises."""

import functools
import sys
from typing import Any

import cv2
import numpy as np


def patch_adjust_hue(module: Any) -> None:
    """Make negative shifts wrap around the hue circle, as on NumPy 1."""
    upstream_adjust_hue = module.adjust_hue

    @functools.wraps(upstream_adjust_hue)
    def adjust_hue(
        img: np.ndarray, hue_factor: float, backend: str | None = None
    ) -> np.ndarray:
        if not -0.5 <= hue_factor < 0:
            return upstream_adjust_hue(img, hue_factor, backend)
        hsv = cv2.cvtColor(img.astype(np.uint8), cv2.COLOR_BGR2HSV_FULL)
        hsv[..., 0] += np.uint8(int(hue_factor * 255) % 256)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL).astype(img.dtype)

    for name in module.__name__, 'mmcv.image', 'mmcv':
        namespace = getattr(sys.modules.get(name), '__dict__', {})
        if namespace.get('adjust_hue') is upstream_adjust_hue:
            namespace['adjust_hue'] = adjust_hue
