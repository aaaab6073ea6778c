"""File lookup and image loading for detection, segmentation and normals."""

import os
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from mmcv.transforms import BaseTransform

from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils import UserError, find_files, read_lines
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import find_images, read_image_and_shape

LAYOUT_HINT = (
    "The manual's page on dense tasks shows the expected layout and where to "
    'get the data.'
)


def require_path(path: PathLike, description: str) -> Path:
    """Check that a dataset file or directory exists.

    Args:
        path: The file or directory.
        description: Its expected content, for the error message.

    Returns:
        ``path`` as a ``Path``.

    Raises:
        UserError: If it does not exist.
    """
    if not os.path.exists(path):
        raise UserError(
            f'There is no {path}, which should hold {description}. Set '
            f'MMSYNSSL_DATA or data_root. {LAYOUT_HINT}'
        )
    return Path(path)


def index_files_by_name(
    directory: PathLike,
    description: str,
    suffixes: Collection[str] | None = None,
    tag: str = '',
) -> dict[str, str]:
    """Index the files below a directory by their sample names.

    A sample name is the relative path without ``tag`` and the suffix.

    Args:
        directory: The directory, which is searched at any depth.
        description: Its expected content, for error messages.
        suffixes: Lower-case suffixes to include; by default, input images.
        tag: Only files whose stem ends with this are included.

    Returns:
        The path of each sample name, in the sorted order of the paths.

    Raises:
        UserError: If no file matches, or two files have the same name.
    """
    require_path(directory, description)
    if suffixes is None:
        relative_paths = find_images(directory)
    else:
        relative_paths = find_files(directory, suffixes)
    paths: dict[str, str] = {}
    for relative_path in relative_paths:
        stem = os.path.splitext(relative_path)[0]
        if not stem.endswith(tag):
            continue
        name = stem.removesuffix(tag)
        path = os.path.join(directory, relative_path)
        if paths.setdefault(name, path) != path:
            raise UserError(
                f'{paths[name]} and {path} have the same sample name. Remove '
                'one of them.'
            )
    if not paths:
        patterns = (f'*{tag}{suffix}' for suffix in sorted(suffixes or ['.*']))
        raise UserError(
            f'{directory} lacks {description} ({", ".join(patterns)}). '
            f'{LAYOUT_HINT}'
        )
    return paths


def select_paths(
    paths: Mapping[str, str], names: Sequence[str], directory: PathLike
) -> list[str]:
    """Look up the file of every sample.

    Args:
        paths: The result of ``index_files_by_name``.
        names: The sample names.
        directory: The indexed directory, for the error message.

    Returns:
        The path of each name.

    Raises:
        UserError: If a file is missing, since scores would then change.
    """
    if missing_names := [repr(name) for name in names if name not in paths]:
        raise UserError(
            f'{directory} has no file for {len(missing_names)} of the '
            f'{len(names)} samples: {format_examples(missing_names)}. Add '
            'the files, or list only the complete samples in ann_file.'
        )
    return [paths[name] for name in names]


def read_sample_names(path: PathLike) -> list[str]:
    """Read a non-empty list file with one sample name a line."""
    names = read_lines(require_path(path, 'a list of sample names'))
    if not names:
        raise UserError(f'{path} is empty. List one sample name a line.')
    return names


def read_mat(path: PathLike, name: str) -> np.ndarray:
    """Read the variable ``name`` of a MATLAB file older than version 7.3."""
    try:
        return scipy.io.loadmat(path, variable_names=[name])[name]
    except KeyError as error:
        raise UserError(
            f'{path} has no variable {name!r}. {LAYOUT_HINT}'
        ) from error
    except (
        IndexError,
        NotImplementedError,
        OSError,
        ValueError,
        scipy.io.matlab.MatReadError,
        zlib.error,
    ) as error:
        raise UserError(f'Cannot read {path}: {error}. Replace it.') from error


def require_same_size(
    label_map: np.ndarray, path: PathLike, results: Mapping[str, Any]
) -> None:
    """Check that a label map has the size of its sample's image.

    Args:
        label_map: An H x W or H x W x C array.
        path: Its file, for the error message.
        results: The sample, with ``ori_shape`` and ``img_path``.

    Raises:
        UserError: If the sizes differ.
    """
    height, width = results['ori_shape']
    if label_map.shape[:2] != (height, width):
        raise UserError(
            f'{path} is {label_map.shape[1]} x {label_map.shape[0]}, but '
            f'{results["img_path"]} is {width} x {height} after EXIF '
            'rotation. Save both at the same size and orientation.'
        )


def adopt_label_size(
    label_map: np.ndarray, path: PathLike, results: dict[str, Any]
) -> None:
    """Call ``require_same_size``, but accept a label at another resolution.

    That applies after the resize of a test pipeline, and to a label with the
    image's aspect ratio. Its size becomes the ``ori_shape``, at which
    mmsegmentation scores the prediction.
    """
    height, width = results['ori_shape']
    expected_width = label_map.shape[0] * width / height
    if (
        'scale_factor' in results
        and abs(label_map.shape[1] - expected_width) < 1
    ):
        results['ori_shape'] = label_map.shape[:2]
    require_same_size(label_map, path, results)


@TRANSFORMS.register_module()
class LoadUprightImage(BaseTransform):
    """Load ``img_path`` like ``LoadImageFromFile``, with EXIF rotation.

    It decodes with ``read_image``, as every command does, and adds ``img``
    (H x W x 3 uint8 BGR), ``img_shape`` and ``ori_shape``. If the sample has
    an annotated ``width`` and ``height``, the image must have that size.

    Attributes:
        min_size: See ``read_image``. ``enable_reduced_decoding`` sets it. A
            reduced image adds ``reduced_shape`` and keeps its ``ori_shape``.
    """

    min_size: int | None = None

    def transform(self, results: dict) -> dict:
        rgb, shape = read_image_and_shape(results['img_path'], self.min_size)
        height, width = shape
        annotated = results.get('width', width), results.get('height', height)
        if annotated != (width, height):
            raise UserError(
                f'{results["img_path"]} is {width} x {height} after EXIF '
                f'rotation, but it was annotated at {annotated[0]} x '
                f'{annotated[1]}. Save the image at that size and '
                'orientation, or correct the annotation.'
            )
        results['img'] = np.ascontiguousarray(rgb[..., ::-1])
        results['img_shape'], results['ori_shape'] = rgb.shape[:2], shape
        if rgb.shape[:2] != shape:
            results['reduced_shape'] = rgb.shape[:2]
        return results
