"""Selective search proposals, read from published files or from OpenCV.

Boxes are N x 4 arrays of (x1, y1, x2, y2), zero-based and inclusive, like
those of mmdet's VOC dataset.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from mmsynssl.compat.opencv import HEADLESS_COMMAND
from mmsynssl.tasks.dense_files import read_mat
from mmsynssl.utils import (
    UserError,
    atomic_write,
    get_cache_path,
    track_progress,
)
from mmsynssl.utils.files import make_directory
from mmsynssl.utils.fingerprint import hash_files
from mmsynssl.utils.images import read_image
from mmsynssl.utils.locks import LOCK_FILE_NAME
from mmsynssl.utils.resources import get_cpu_count

VOC_LONG_EDGE = 500
# A smaller box covers about one cell of conv5.
_MIN_BOX_SIZE = 20


def read_published_proposals(
    path: str, image_sizes: Sequence[tuple[int, int]]
) -> list[np.ndarray]:
    """Read the proposals that Fast R-CNN distributes as a ``.mat`` file.

    Args:
        path: The file.
        image_sizes: The (width, height) of each image, in the file's order.

    Returns:
        An N x 4 uint16 array for each image.

    Raises:
        UserError: If the file does not match the images.
    """
    cells = read_mat(path, 'boxes')
    if cells.dtype != object or cells.size != len(image_sizes):
        cell_count = cells.size if cells.dtype == object else 1
        raise UserError(
            f'{path} holds boxes for {cell_count} images, but ann_file lists '
            f'{len(image_sizes)}. Give the proposal_file of that list.'
        )
    proposals = []
    for index, (cell, size) in enumerate(zip(cells.ravel(), image_sizes)):
        # The file stores one-based (y1, x1, y2, x2).
        boxes = np.rint(cell.reshape(-1, 4)[:, [1, 0, 3, 2]]).astype(int) - 1
        # The tolerance admits rounding, but not swapped axes or images.
        max_corner = np.multiply(size, 1.02)
        if (boxes < -1).any() or (boxes[:, 2:] > max_corner).any():
            raise UserError(
                f'The boxes of image {index + 1} in {path} exceed that image. '
                'They must follow the order of ann_file, as (y1, x1, y2, x2).'
            )
        proposals.append(boxes.clip(0, np.tile(size, 2) - 1).astype(np.uint16))
    return proposals


def run_selective_search(rgb: np.ndarray, long_edge: int) -> np.ndarray:
    """Compute proposals with the fast mode of OpenCV's selective search.

    Args:
        rgb: An H x W x 3 uint8 image.
        long_edge: The length to which its longer edge is resized first.

    Returns:
        Sorted N x 4 uint16 boxes in the pixels of ``rgb``.
    """
    size = np.array(rgb.shape[1::-1])
    search_size = np.rint(size * long_edge / size.max()).clip(1).astype(int)
    bgr = cv2.resize(
        rgb[..., ::-1], search_size.tolist(), interpolation=cv2.INTER_AREA
    )
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(bgr)
    # OpenCV's defaults suit VOC's resolution. A smaller image needs a smaller
    # k and sigma to give as many regions.
    scale = long_edge / VOC_LONG_EDGE
    k = max(1, round(150 * scale))
    search.switchToSelectiveSearchFast(k, k, 0.8 * scale**0.5)
    origins, extents = np.split(np.reshape(search.process(), (-1, 4)), 2, 1)
    corners = np.hstack([origins, origins + extents])
    corners = corners * np.tile(size / search_size, 2)
    boxes = np.rint(corners).astype(int) - [0, 0, 1, 1]
    is_large = (boxes[:, 2:] - boxes[:, :2] + 1 >= _MIN_BOX_SIZE).all(1)
    # OpenCV shuffles the boxes, so sorting makes the result deterministic.
    return np.unique(boxes[is_large], axis=0).astype(np.uint16)


def get_or_compute_proposals(
    image_paths: Sequence[str],
    side: int = VOC_LONG_EDGE,
    workers: int | None = None,
) -> list[np.ndarray]:
    """Load each image's proposals from the cache, computing missing ones.

    The cache is keyed by the content of the image. One process computes while
    the others wait.

    Args:
        image_paths: The images.
        side: The ``long_edge`` of ``run_selective_search``.
        workers: The number of threads; by default, one for each CPU.

    Returns:
        An N x 4 uint16 array for each image.

    Raises:
        UserError: If proposals are missing and OpenCV cannot compute them.
    """
    settings = dict(long_edge=side, min_box_size=_MIN_BOX_SIZE)
    directory = get_cache_path('proposals', settings)
    cache_paths = [
        directory / f'{digest.tobytes().hex()}.npy'
        for digest in hash_files(image_paths)
    ]

    def find_missing_entries() -> dict[Path, str]:
        pairs = zip(cache_paths, image_paths)
        return {path: image for path, image in pairs if not path.exists()}

    def write_entry(cache_path: Path, image_path: str) -> None:
        boxes = run_selective_search(read_image(image_path), side)
        with atomic_write(cache_path) as temporary_path:
            np.save(temporary_path, boxes)

    if find_missing_entries():
        if not hasattr(getattr(cv2, 'ximgproc', None), 'segmentation'):
            raise UserError(
                'This OpenCV build has no selective search. Use the published '
                'proposals, or install the contrib build:\n  '
                + HEADLESS_COMMAND
            )
        with (
            FileLock(make_directory(directory) / LOCK_FILE_NAME),
            ThreadPoolExecutor(workers or get_cpu_count()) as executor,
        ):
            missing = find_missing_entries()
            results = executor.map(write_entry, missing, missing.values())
            title = 'Selective search'
            list(track_progress(results, title, 'image', len(missing)))
    return [np.load(path) for path in cache_paths]
