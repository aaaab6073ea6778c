"""Decoding and listing of images and label maps, shared by all commands."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.file_index import (
    FileListing,
    report_skipped_files,
    scan_directory,
)
from mmsynssl.utils.files import PathLike

IMAGE_SUFFIXES = frozenset(
    [
        *('.avif', '.bmp', '.gif', '.jfif', '.jpeg', '.jpg'),
        *('.pgm', '.png', '.ppm', '.tif', '.tiff', '.webp'),
    ]
)
UNSUPPORTED_IMAGE_SUFFIXES = dict.fromkeys(
    [
        *('.3fr', '.arw', '.cr2', '.cr3', '.crw', '.dng', '.nef', '.nrw'),
        *('.orf', '.pef', '.raf', '.raw', '.rw2', '.srw', '.x3f'),
        *('.apng', '.czi', '.dcm', '.dds', '.dib', '.exr', '.fits', '.hdr'),
        *('.j2k', '.jif', '.jp2', '.jpe', '.jxl', '.jxr', '.mpo', '.nd2'),
        *('.pam', '.pbm', '.pcx', '.pfm', '.pnm', '.psd', '.qoi', '.svg'),
        *('.tga', '.xcf'),
    ],
    'unsupported image format (convert it to JPEG or PNG)',
)
_HEIF_SUFFIXES = '.heic', '.heif', '.hif'
# An optional dependency, because its wheels bundle x265 under the GPL.
if importlib.util.find_spec('pillow_heif'):
    importlib.import_module('pillow_heif').register_heif_opener()
    IMAGE_SUFFIXES = IMAGE_SUFFIXES.union(_HEIF_SUFFIXES)
else:
    UNSUPPORTED_IMAGE_SUFFIXES |= dict.fromkeys(
        _HEIF_SUFFIXES, 'HEIC image (run `pip install pillow-heif` to read it)'
    )

MAX_PIXELS = 80_000_000
# Pillow raises SyntaxError for a corrupt PNG, and libheif RuntimeError.
DECODING_ERRORS = OSError, EOFError, SyntaxError, ValueError, RuntimeError
# Smaller images decode quickly enough at their full size.
_MIN_REDUCED_PIXELS = 1_000_000
# Hot and dead sensor pixels must not determine the range of a 16-bit image.
_RANGE_PERCENTILES = 0.1, 99.9
_MIN_GRAY_LEVEL_COUNT = 64
_ORIENTATION = ExifTags.Base.Orientation
# The EXIF orientations that swap width and height.
_TRANSPOSING = 5, 6, 7, 8
_TOO_LARGE = f'it has over {MAX_PIXELS:,} pixels'
_REASONS: dict[type, str] = {
    Image.DecompressionBombError: _TOO_LARGE,
    Image.UnidentifiedImageError: 'its format is not known',
}


@contextmanager
def _report_decoding_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (*DECODING_ERRORS, Image.DecompressionBombError) as error:
        reason = _REASONS.get(type(error), error)
        if Path(path).is_symlink() and not Path(path).exists():
            reason = f'it links to {Path(path).readlink()}, which is missing'
        unsupported = UNSUPPORTED_IMAGE_SUFFIXES.get(Path(path).suffix.lower())
        raise UserError(
            f'Cannot read the image {path}: {unsupported or reason}. Replace '
            'or remove it.'
        ) from error


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)


@contextmanager
def _open_image(path: PathLike) -> Iterator[ImageFile.ImageFile]:
    """Parse the header and check the size, without decoding any pixel."""
    # Given a path, Pillow memory-maps a raw TIFF and corrupts a rotated one.
    with _report_decoding_errors(path), open(path, 'rb') as file:
        image = Image.open(file)
        _check_size(image)
        yield image


def _load_upright(image: Image.Image) -> Image.Image:
    image.load()
    image.getexif()
    # Pillow would serialize the parsed tags again after rotating the image,
    # and fail on the ill-typed ones that some cameras write.
    image.info.pop('exif', None)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _has_16_bit_channels(image: ImageFile.ImageFile) -> bool:
    """Detect multi-channel 16-bit files, which Pillow truncates to 8 bits."""
    return (
        image.format in ('PNG', 'PPM', 'TIFF')
        and image.mode in ('RGB', 'RGBA')
        and bool(re.search(r";16|', 65535", str(image.tile[0][3])))
    )


def _decode_16_bit_channels(path: PathLike) -> np.ndarray:
    """Return upright H x W x 3 uint16 RGB."""
    import cv2

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if bgr is None:
        raise ValueError('its pixel data is corrupt')
    return bgr[..., ::-1]


def _convert_to_uint16(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if image.mode == 'F' or values.min() < 0 or values.max() >= 2**16:
        raise ValueError('its pixels are not integers of 8 or 16 bits')
    return values.astype(np.uint16)


def scale_to_uint8(values: np.ndarray) -> np.ndarray:
    """Convert 16-bit samples to 8 bits without losing their contrast.

    The bit depth is the smallest of 8, 10, 12, 14 and 16 that holds the
    99.9th percentile, and its 8 high bits are kept. If that leaves under 64
    levels between the 0.1th and 99.9th percentiles, as in thermal images,
    this interval is stretched to 0..255 instead, with a gain of at most 1.

    Args:
        values: A uint16 array of any shape.

    Returns:
        A uint8 array of the same shape.
    """
    percentiles = np.percentile(values, _RANGE_PERCENTILES, method='nearest')
    low, high = map(int, percentiles)
    shift = next(s for s in range(0, 9, 2) if high >> s < 256)
    levels = np.arange(2**16)
    if shift and 0 < high - low < _MIN_GRAY_LEVEL_COUNT << shift:
        gain = 255 / max(high - low, 255)
        table = np.rint((levels - (low + high) / 2) * gain + 127.5)
    else:
        table = levels >> shift
    return table.clip(0, 255).astype(np.uint8)[values]


def convert_to_rgb(image: Image.Image) -> Image.Image:
    """Convert an image of any mode to 8-bit RGB.

    Args:
        image: The image. Alpha is dropped, and 16-bit samples are assumed to
            use their full range.

    Returns:
        An RGB image, which is ``image`` itself if that is already RGB.
    """
    _check_size(image)
    if image.mode.startswith(('I', 'F')):  # convert() would clip these
        high_bytes = _convert_to_uint16(image) >> 8
        image = Image.fromarray(high_bytes.astype(np.uint8))
    return image if image.mode == 'RGB' else image.convert('RGB')


def read_image(
    path: PathLike, min_size: int | None = None, keep_contrast: bool = True
) -> np.ndarray:
    """Decode an image to RGB, with its EXIF orientation applied.

    Args:
        path: The image file. Its format is detected from its content.
        min_size: If given, an image of over one megapixel is reduced by an
            integer factor that keeps its width and height at least this
            large. A JPEG is decoded directly at the reduced size.
        keep_contrast: Whether 16-bit samples pass through ``scale_to_uint8``.
            Otherwise their high byte is kept, which suits calibrated values
            such as textures and normals.

    Returns:
        An H x W x 3 uint8 array.

    Raises:
        UserError: If the file is missing, corrupt or too large.
    """
    return read_image_and_shape(path, min_size, keep_contrast)[0]


def read_image_and_shape(
    path: PathLike, min_size: int | None = None, keep_contrast: bool = True
) -> tuple[np.ndarray, tuple[int, int]]:
    """Call ``read_image``, and also return the unreduced (height, width)."""
    with _open_image(path) as file:
        width, height = file.size
        if width * height <= _MIN_REDUCED_PIXELS:
            min_size = None
        if min_size:
            file.draft(None, (min_size, min_size))
        is_drafted = file.size != (width, height)
        if is_drafted and file.getexif().get(_ORIENTATION) in _TRANSPOSING:
            width, height = height, width
        if keep_contrast and _has_16_bit_channels(file):
            values = _decode_16_bit_channels(path)
            image = Image.fromarray(scale_to_uint8(values))
        elif keep_contrast and file.mode.startswith('I'):
            values = _convert_to_uint16(_load_upright(file))
            image = Image.fromarray(scale_to_uint8(values))
        else:
            image = _load_upright(file)
        image = convert_to_rgb(image)
        shape = (height, width) if is_drafted else image.size[::-1]
        if min_size and (factor := min(image.size) // min_size) > 1:
            image = image.reduce(factor)
        return np.array(image), shape


def read_map(path: PathLike) -> np.ndarray:
    """Read the values of a depth, normal or label map.

    A palette whose entries are all gray is a lossless encoding of a grayscale
    image, so it gives the gray values; likewise a 1-bit image gives 0 and
    255. Any other palette gives its indices, as in PASCAL VOC.

    Args:
        path: An image or ``.npy`` file.

    Returns:
        An H x W or H x W x C array. A multi-channel image is uint8.

    Raises:
        UserError: If the file is missing, corrupt or too large.
    """
    if Path(path).suffix.lower() == '.npy':
        with _report_decoding_errors(path):
            return np.load(path)
    with _open_image(path) as file:
        image = _load_upright(file)
        if image.mode == '1':
            return np.array(image.convert('L'))
        if image.mode not in ('P', 'PA'):
            return np.array(image)
        palette = np.reshape(image.getpalette('RGB') or [], (-1, 3))
        indices = np.array(image.getchannel(0))
        if indices.max() < len(palette) and (palette == palette[:, :1]).all():
            return palette[:, 0].astype(np.uint8)[indices]
        return indices


def read_label_map(path: PathLike) -> np.ndarray:
    """Read a map that is expected to hold one value a pixel.

    This is ``read_map``, except that grayscale saved with alpha or as three
    equal channels gives one channel, at its full bit depth.

    Args:
        path: An image or ``.npy`` file.

    Returns:
        An H x W array, or H x W x 3 if the channels differ.

    Raises:
        UserError: If the file is unreadable, or only its alpha varies.
    """
    values = read_map(path)
    if values.ndim != 3 or values.shape[2] > 4:
        return values
    alpha = values[..., -1] if values.shape[2] in (2, 4) else np.zeros(1)
    colors = values[..., : 3 if values.shape[2] > 2 else 1]
    if Path(path).suffix.lower() != '.npy':
        with _open_image(path) as file:
            if _has_16_bit_channels(file):
                colors = _decode_16_bit_channels(path)
    if alpha.min() != alpha.max() and (colors == colors[0, 0]).all():
        raise UserError(
            f'Only the alpha channel of {path} varies, and alpha is ignored. '
            'Save the labels as a grayscale image.'
        )
    return colors[..., 0] if (colors == colors[..., :1]).all() else colors


def scan_images(root: PathLike) -> FileListing:
    """List the input images below a directory and report the skipped files.

    Images that this package generated are not inputs.

    Args:
        root: The directory, which is searched at any depth.

    Returns:
        The listing, which holds at least one image.

    Raises:
        UserError: If there is no image.
    """
    listing = scan_directory(
        root, IMAGE_SUFFIXES, UNSUPPORTED_IMAGE_SUFFIXES, exclude_outputs=True
    )
    if not listing.files:
        exists = Path(root).is_dir()
        message = (
            f'{root} {"holds no images" if exists else "is not a directory"}. '
            'Give a directory with images at any depth '
            f'({", ".join(sorted(IMAGE_SUFFIXES))}).'
        )
        if listing.skipped:
            message += f' Skipped:\n{listing.format_skipped()}'
        raise UserError(message)
    report_skipped_files(root, listing)
    return listing


def find_images(root: PathLike) -> list[str]:
    """Return the sorted paths of ``scan_images``, relative to ``root``."""
    return scan_images(root).files


def get_sample_image_paths() -> list[Path]:
    """Return the paths of ten real images that ship with scikit-image."""
    import skimage.data

    names = (
        'motorcycle_left.png coffee.png brick.png astronaut.png coins.png '
        'camera.png grass.png chelsea.png gravel.png rocket.jpg'
    )
    return [Path(skimage.data.data_dir, name) for name in names.split()]
