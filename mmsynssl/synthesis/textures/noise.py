"""Scalar fields from which textures are generated."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import fft

# Default width and height of a texture, in pixels.
TEXTURE_SIZE = 128


@cache
def _get_amplitude_spectrum(
    size: int, slope: float, stretch: float
) -> np.ndarray:
    v = fft.fftfreq(size, 1 / size)[:, None]
    u = fft.rfftfreq(size, 1 / size) * stretch
    # The spectrum is flat below two cycles per tile, because strong low
    # frequencies would make the repetition of the tile visible.
    amplitude = (u * u + v * v + 4) ** (-slope / 2)
    amplitude[0, 0] = 0
    return amplitude.astype(np.float32)


def sample_noise(
    rng: Generator,
    slope: float = 1,
    stretch: float = 1,
    size: int = TEXTURE_SIZE,
) -> np.ndarray:
    """Sample tileable Gaussian noise with a power-law spectrum.

    Args:
        rng: Random number generator.
        slope: The amplitude at frequency f is proportional to ``f**-slope``.
            Natural images have a slope near 1.
        stretch: Factor by which features are elongated along x.
        size: Width and height in pixels.

    Returns:
        Noise of shape (size, size), with zero mean and unit variance.
    """
    amplitude = _get_amplitude_spectrum(size, slope, stretch)
    white_noise = rng.standard_normal((*amplitude.shape, 2), np.float32)
    field = fft.irfft2(white_noise.view(np.complex64)[..., 0] * amplitude)
    return field / field.std()


def get_uv_grid(size: int = TEXTURE_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """Return the texture coordinates of the pixel centers.

    Args:
        size: Width and height in pixels.

    Returns:
        u of shape (1, size) and v of shape (size, 1), both in (0, 1).
    """
    centers = (np.arange(size, dtype=np.float32) + 0.5) / size
    return centers[None], centers[:, None]
