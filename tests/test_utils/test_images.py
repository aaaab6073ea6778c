import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from mmsynssl.utils import UserError
from mmsynssl.utils.images import (
    find_images,
    get_sample_image_paths,
    read_image,
    read_image_and_shape,
    read_label_map,
    read_map,
    scale_to_uint8,
)

ORIENTATION_TAG = 0x0112
# Every gray level, 16 times.
GRAY_RAMP = np.tile(np.arange(256, dtype=np.uint16), (16, 1))
MASK = np.uint8([[0, 2, 255], [2, 2, 0]])


def build_exif(orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return exif


def build_palette_image(indices, colors):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(colors).tobytes())
    return image


@pytest.mark.parametrize(
    'mode, file_format',
    [
        ('RGB', 'PNG'),
        ('RGBA', 'PNG'),
        ('P', 'GIF'),
        ('CMYK', 'JPEG'),
        ('RGB', 'WEBP'),
    ],
)
def test_format_is_detected_from_content(tmp_path, mode, file_format):
    path = tmp_path / 'фото 1.JPG'
    color = 204, 102, 0
    Image.new('RGB', (6, 4), color).convert(mode).save(path, file_format)
    image = read_image(path)
    assert image.shape == (4, 6, 3)
    assert abs(image - np.array(color)).max() <= 3


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.webp', '.tif', '.avif'])
@pytest.mark.parametrize('orientation, rotations', [(3, 2), (6, -1), (8, 1)])
def test_exif_orientation_is_applied(tmp_path, suffix, orientation, rotations):
    pixels = np.zeros((32, 48), np.uint8)
    pixels[:16, :16] = 255
    path = tmp_path / f'a{suffix}'
    Image.fromarray(pixels).save(path, exif=build_exif(orientation))
    actual = read_image(path)[..., 1] > 127
    assert np.array_equal(actual, np.rot90(pixels > 0, rotations))


def test_ill_typed_exif_tag_does_not_prevent_rotation(tmp_path):
    exif = b'Exif\0\0II*\0' + struct.pack('<IH', 8, 2)
    exif += struct.pack('<HHII', ORIENTATION_TAG, 3, 1, 6)
    exif += struct.pack('<HHI4sI', 0x11A, 2, 3, b'72', 0)  # dpi as text
    Image.new('RGB', (6, 4)).save(tmp_path / 'a.jpg', exif=exif)
    assert read_image(tmp_path / 'a.jpg').shape == (6, 4, 3)


def test_heic_is_listed_and_read_upright(tmp_path):
    pytest.importorskip('pillow_heif')
    # 48 x 32 pixels with a red top left corner, and EXIF orientation 6.
    content = (Path(__file__).parents[1] / 'data/rotated.heic').read_bytes()
    (tmp_path / 'a.HEIC').write_bytes(content)
    (tmp_path / 'b.heic').write_bytes(content[:-40])
    assert find_images(tmp_path) == ['a.HEIC', 'b.heic']
    image = read_image(tmp_path / 'a.HEIC')
    assert image.shape == (48, 32, 3)
    assert abs(image[8, 24] - np.array([200, 40, 40])).max() <= 3
    with pytest.raises(UserError, match='b.heic'):
        read_image(tmp_path / 'b.heic')


def test_corrupt_file_and_broken_link_are_named(tmp_path):
    jpeg = get_sample_image_paths()[-1].read_bytes()
    (tmp_path / 'truncated.jpg').write_bytes(jpeg[:9000])
    png_path = tmp_path / 'zeroed.png'
    Image.effect_noise((400, 400), 60).save(png_path)
    png_path.write_bytes(png_path.read_bytes()[:60_000] + bytes(90_000))
    for name in 'truncated.jpg', 'zeroed.png':
        with pytest.raises(UserError, match=name):
            read_image(tmp_path / name)
    (tmp_path / 'link.jpg').symlink_to('target.jpg')
    with pytest.raises(UserError, match='link.jpg: it links to target.jpg'):
        read_image(tmp_path / 'link.jpg')


@pytest.mark.parametrize(
    'suffix, expected_shape', [('.jpg', (200, 125)), ('.png', (160, 100))]
)
def test_min_size_reduces_large_image(tmp_path, suffix, expected_shape):
    pixels = np.zeros((1000, 1600), np.uint8)
    pixels[:, :800] = 200
    path = tmp_path / f'a{suffix}'
    Image.fromarray(pixels).save(path, exif=build_exif(6))
    image, original_shape = read_image_and_shape(path, min_size=100)
    assert original_shape == (1600, 1000)
    assert image.shape[:2] == expected_shape
    assert (image[:75] == 200).all() and (image[105:] == 0).all()


def test_min_size_leaves_small_image_unchanged():
    path = get_sample_image_paths()[-1]
    assert np.array_equal(read_image(path, min_size=32), read_image(path))


@pytest.mark.parametrize('bit_depth', [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    'name', ['gray.png', 'gray.tif', 'gray.pgm', 'c.png', 'c.tif', 'c.ppm']
)
def test_16_bit_file_is_scaled_by_its_bit_depth(tmp_path, name, bit_depth):
    channels = [GRAY_RAMP] * 3
    if not name.startswith('gray'):
        channels = [GRAY_RAMP, 255 - GRAY_RAMP, GRAY_RAMP // 2]
    expected = np.dstack(channels)
    stored = GRAY_RAMP if name.startswith('gray') else expected[..., ::-1]
    cv2.imwrite(str(tmp_path / name), stored << (bit_depth - 8))
    assert np.array_equal(read_image(tmp_path / name), expected)


def test_16_bit_color_file_is_read_upright(tmp_path):
    rgb = np.dstack([GRAY_RAMP] * 3)
    tag = ORIENTATION_TAG, 'H', 1, 6, True
    tifffile.imwrite(tmp_path / 'a.tif', rgb << 4, extratags=[tag])
    assert np.array_equal(read_image(tmp_path / 'a.tif'), np.rot90(rgb, -1))


@pytest.mark.parametrize('offset', [7000, 30000])
def test_narrow_range_is_stretched_despite_outliers(offset):
    values = offset + 2 * GRAY_RAMP
    values[0, :2] = 0, 65535
    assert np.array_equal(scale_to_uint8(values)[1:], GRAY_RAMP[1:])


def test_constant_and_calibrated_images_keep_the_high_byte(tmp_path):
    assert (scale_to_uint8(np.full((2, 2), 0x8040, np.uint16)) == 0x80).all()
    Image.fromarray(GRAY_RAMP << 4).save(tmp_path / 'a.png')
    image = read_image(tmp_path / 'a.png', keep_contrast=False)
    assert np.array_equal(image[..., 0], GRAY_RAMP >> 4)


@pytest.mark.parametrize('value', [np.float32(0.5), np.int32(2**20)])
def test_pixels_of_unknown_range_are_rejected(tmp_path, value):
    Image.fromarray(np.full((2, 2), value)).save(tmp_path / 'a.tif')
    with pytest.raises(UserError, match='a.tif.*8 or 16 bits'):
        read_image(tmp_path / 'a.tif')
    assert (read_map(tmp_path / 'a.tif') == value).all()


def test_color_palette_gives_indices_even_if_used_entries_are_gray(tmp_path):
    colors = [(0, 0, 0), (128, 0, 0), (128, 128, 128)]
    build_palette_image([[0, 2]], colors).save(tmp_path / 'a.png')
    assert read_label_map(tmp_path / 'a.png').tolist() == [[0, 2]]
    assert read_image(tmp_path / 'a.png')[0, 1].tolist() == [128] * 3


@pytest.mark.parametrize('suffix', ['.png', '.gif', '.bmp', '.tif'])
def test_gray_palette_gives_gray_values(tmp_path, suffix):
    colors = [(255,) * 3, (2,) * 3, (0,) * 3]
    image = build_palette_image([[2, 1, 0], [1, 1, 2]], colors)
    image.save(tmp_path / f'a{suffix}')
    assert np.array_equal(read_map(tmp_path / f'a{suffix}'), MASK)


@pytest.mark.parametrize('mode', ['L', 'LA', 'RGB', 'RGBA'])
def test_gray_label_map_in_any_mode(tmp_path, mode):
    Image.fromarray(MASK).convert(mode).save(tmp_path / 'a.png')
    assert np.array_equal(read_label_map(tmp_path / 'a.png'), MASK)


def test_1_bit_and_16_bit_label_maps(tmp_path):
    Image.fromarray(MASK > 0).save(tmp_path / 'a.png')
    assert np.array_equal(read_label_map(tmp_path / 'a.png'), (MASK > 0) * 255)
    cv2.imwrite(str(tmp_path / 'b.png'), np.dstack([np.uint16(MASK)] * 3))
    assert np.array_equal(read_label_map(tmp_path / 'b.png'), MASK)


def test_labels_in_the_alpha_channel_are_rejected(tmp_path):
    Image.fromarray(np.dstack([0 * MASK, MASK])).save(tmp_path / 'a.png')
    with pytest.raises(UserError, match='alpha channel of .*a.png'):
        read_label_map(tmp_path / 'a.png')
