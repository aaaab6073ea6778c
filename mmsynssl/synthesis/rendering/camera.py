"""A camera model with automatic exposure, white balance and noise."""

import functools

import numpy as np

from mmsynssl.synthesis.rendering.vectors import ONE, ZERO, kernel

CAMERA_PARAMETER_COUNT = 8

_LUMA_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])
# The response curve is tabulated over the square root of the exposure.
_MAX_EXPOSURE = 4.0
_LEVEL_COUNT = 1024


@functools.lru_cache(maxsize=1)
def _get_noise_table(count: int) -> np.ndarray:
    """Return standard normal values; each image uses a random slice."""
    return np.random.default_rng(0).standard_normal(2 * count, np.float32)


@kernel
def _expose_image(
    radiance: np.ndarray,
    gains: np.ndarray,
    vignette: np.float32,
    noise: np.ndarray,
    noise_std: np.float32,
    response: np.ndarray,
    img: np.ndarray,
) -> None:
    height, width, _ = radiance.shape
    falloff = vignette * np.float32(4 / (width**2 + height**2))
    max_level = np.float32(_LEVEL_COUNT - 1)
    for row in range(height):
        for column in range(width):
            x = np.float32(column - (width - 1) / 2)
            y = np.float32(row - (height - 1) / 2)
            attenuation = ONE - falloff * (x * x + y * y)
            pixel = row * width + column
            for channel in range(3):
                signal = radiance[row, column, channel] * gains[channel]
                # Shot noise has a constant std on the square root of a signal.
                level = np.sqrt(max(signal * attenuation, ZERO))
                level += noise_std * noise[pixel * 3 + channel]
                index = int(min(max(level * max_level, ZERO), max_level))
                img[row, column, channel] = response[index]


def _build_response_curve(contrast: float, shoulder: float) -> np.ndarray:
    """Return the 8-bit value of each level: a power law with a soft clip."""
    levels = (np.arange(_LEVEL_COUNT) + 0.5) / _LEVEL_COUNT
    signal = 0.18 * (_MAX_EXPOSURE * levels**2 / 0.18) ** contrast
    signal /= (1 + signal**shoulder) ** (1 / shoulder)
    return np.rint(255 * (signal / signal[-1]) ** (1 / 2.2)).astype(np.uint8)


def apply_camera_response(
    radiance: np.ndarray, parameters: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Convert radiance to the image that an automatic camera would record.

    Args:
        radiance: H x W x 3 linear RGB at any scale.
        parameters: ``CAMERA_PARAMETER_COUNT`` numbers in [0, 1) that select
            the exposure, white balance, response curve, vignetting and noise
            level.
        rng: Generator of the noise, and of a small jitter of the exposure and
            the white balance.

    Returns:
        An H x W x 3 uint8 RGB image.
    """
    exposure, white_balance, temperature, tint = parameters[:4]
    contrast, shoulder, vignette, noise_level = parameters[4:]
    step = max(1, radiance.shape[1] // 32)
    metered = radiance[step // 2 :: step, step // 2 :: step].reshape(-1, 3)
    # Averaging square roots keeps a window from dominating the exposure.
    means = np.maximum(np.sqrt(np.maximum(metered, 0)).mean(0) ** 2, 1e-12)
    luma = means @ _LUMA_WEIGHTS
    gains = np.clip(luma / means, 0.5, 2) ** (0.2 + 0.5 * white_balance)
    color_cast = (
        0.12 * (temperature - 0.5),
        0.04 * (tint - 0.5),
        0.12 * (0.5 - temperature),
    )
    gains *= np.exp(color_cast + rng.normal(0, 0.01, 3))
    stops = 1.1 * (exposure - 0.5) + rng.normal(0, 0.08)
    gains *= 0.24 * 2**stops / (gains * means @ _LUMA_WEIGHTS) / _MAX_EXPOSURE

    img = np.empty(radiance.shape, np.uint8)
    noise_start = rng.integers(radiance.size)
    _expose_image(
        radiance,
        gains.astype(np.float32),
        np.float32(0.3 * vignette),
        _get_noise_table(radiance.size)[noise_start:],
        np.float32(0.0008 * 5**noise_level),
        _build_response_curve(1 + 0.3 * contrast, 1.5 + 1.5 * shoulder),
        img,
    )
    return img
