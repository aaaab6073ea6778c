"""Random defects of 8-bit images, drawn from NumPy's global random state."""

import cv2
import numpy as np


def add_random_noise(image: np.ndarray, max_std: float) -> np.ndarray:
    """Return ``image`` with Gaussian noise of a std up to ``max_std``."""
    generator = np.random.default_rng(np.random.randint(2**31))
    noise = generator.standard_normal(image.shape, np.float32)
    noise *= generator.uniform(0, max_std)
    return cv2.add(image, noise, dtype=cv2.CV_8U)


def compress_randomly(
    image: np.ndarray, min_quality: int, max_quality: int = 100
) -> np.ndarray:
    """Return a BGR image after JPEG compression at a quality in a range."""
    quality = np.random.randint(min_quality, max_quality + 1)
    _, data = cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
