"""The field of view of an image whose camera was not calibrated."""

import math
from collections.abc import Sequence
from contextlib import suppress

from PIL import ExifTags, Image

from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import DECODING_ERRORS

# The diagonal of a 36 x 24 mm frame, to which equivalent focal lengths refer.
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)


def read_exif_fov(path: PathLike, size: Sequence[int]) -> float | None:
    """Compute the horizontal degrees from a 35 mm equivalent focal length.

    Args:
        path: An image file.
        size: The (height, width) of the upright image.

    Returns:
        The angle, or ``None`` if the file's EXIF data lacks that length.
    """
    with suppress(*DECODING_ERRORS, TypeError), Image.open(path) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        focal_length = float(tags.get(ExifTags.Base.FocalLengthIn35mmFilm, 0))
        if focal_length > 0:
            width_mm = _FULL_FRAME_DIAGONAL_MM * size[1] / math.hypot(*size)
            return math.degrees(2 * math.atan(width_mm / 2 / focal_length))
    return None
