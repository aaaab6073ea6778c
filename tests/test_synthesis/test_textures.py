import numpy as np
import pytest

from mmsynssl.synthesis.textures import TEXTURE_TYPES, get_texture
from mmsynssl.synthesis.textures.colors import srgb_to_linear
from mmsynssl.synthesis.textures.noise import sample_noise


@pytest.mark.parametrize('texture_type', TEXTURE_TYPES)
def test_texture_depends_only_on_type_and_index(texture_type):
    image = get_texture(texture_type, 0)
    assert image.dtype == np.uint8
    assert image.shape in [(128, 128, 3), (256, 256, 3)]
    assert image.std((0, 1)).min() > 0
    assert not np.array_equal(image, get_texture(texture_type, 1))
    np.testing.assert_array_equal(
        image, get_texture.__wrapped__(texture_type, 0)
    )


def compute_spectral_slope(image):
    """Fit the exponent of a power law to the amplitude spectrum."""
    amplitude = np.abs(np.fft.fft2(image))
    axis_frequencies = np.fft.fftfreq(len(image), 1 / len(image))
    frequency = np.hypot(axis_frequencies, axis_frequencies[:, None])
    band = (frequency > 6) & (frequency < 40)
    return np.polyfit(np.log(frequency[band]), np.log(amplitude[band]), 1)[0]


@pytest.mark.parametrize('slope', [0.5, 1, 2])
def test_noise_has_requested_spectral_slope(slope):
    field = sample_noise(np.random.default_rng(0), slope)
    assert compute_spectral_slope(field) == pytest.approx(-slope, abs=0.12)


def test_picture_textures_have_natural_image_statistics():
    gray_images = [
        get_texture('picture', index).mean(2) for index in range(16)
    ]
    assert (
        -1.6
        < np.mean([compute_spectral_slope(image) for image in gray_images])
        < -0.9
    )
    assert np.mean([image.std() for image in gray_images]) > 30


@pytest.mark.parametrize(
    'texture_type', ['carpet', 'pattern', 'stone', 'wood']
)
def test_tileable_textures_have_no_seam(texture_type):
    images = np.array(
        [get_texture(texture_type, index) for index in range(12)], float
    )
    for axis in (1, 2):
        differences = np.abs(images - np.roll(images, 1, axis))
        assert differences.take(0, axis).mean() < 1.6 * differences.mean()


def test_srgb_to_linear_matches_reference_values():
    decoded = srgb_to_linear([0, 0.5, 1])
    np.testing.assert_allclose(decoded, [0, 0.21404, 1], atol=1e-5)
