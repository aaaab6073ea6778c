"""A dataset of unlabeled real images."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from torch.utils.data import Dataset

from mmsynssl.datasets.pipeline import ViewCompose
from mmsynssl.datasets.view_cache import ViewCache, get_cache_capacity
from mmsynssl.geometry import ABSENT, View, VirtualCamera
from mmsynssl.registry import DATASETS
from mmsynssl.store.views import QuantizedView, quantize_view
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import (
    find_images,
    get_sample_image_paths,
    read_image,
)

#: Where Places365's archives and torchvision put the training images.
PLACES_TRAIN = (
    'data_256',
    'data_256_standard',
    'data_large',
    'data_large_standard',
)
#: The easy-format archive unpacks to this directory, with train/ and val/.
PLACES_EASY_FORMAT = 'places365_standard'
# A class that identifies that archive after its directory was renamed.
_PLACES_CLASS = 'airplane_cabin'


def load_image_view(path: PathLike, min_size: int | None = None) -> View:
    """Read an image as a view that has no labels and an identity camera.

    Args:
        path: The image file.
        min_size: The size to which a large image may be reduced; see
            ``read_image``.

    Returns:
        The view.
    """
    image = read_image(path, min_size)
    return View(image, ABSENT, ABSENT, ABSENT, ABSENT, np.eye(3), np.eye(4))


def _find_training_directory(root: Path) -> Path:
    """Return the training images if ``root`` is Places365, else ``root``."""
    for directory in root / PLACES_EASY_FORMAT, root:
        candidates = list(PLACES_TRAIN)
        # The name may be that of a link, or that of the link's target.
        names = f'{directory.name}/{directory.resolve().name}'.lower()
        if 'places' in names or (directory / 'train' / _PLACES_CLASS).is_dir():
            candidates.append('train')
        for name in candidates:
            if (directory / name).is_dir():
                return directory / name
    return root


@DATASETS.register_module()
class PhotoDataset(Dataset):
    """The unlabeled images below a directory, with one item for each image.

    An image of over one megapixel is decoded at a reduced size if the first
    geometric transform of ``pipeline`` resizes it anyway.

    Args:
        data_root: Any directory; it is searched at any depth. Of Places365,
            only the training images are used. By default, ten sample images
            of scikit-image are used.
        pipeline: The view transforms, as for ``SyntheticViewDataset``.
        views: The number of independently augmented views of the image in an
            item. With 2, ``MultiTaskSSL`` can contrast them.
        cache: Whether to keep the decoded images in memory, if they fit in a
            quarter of what remains of the rank's memory after 2 GiB.
    """

    def __init__(
        self,
        data_root: PathLike | None = None,
        pipeline: Sequence[Mapping | Callable] = (),
        views: int = 1,
        cache: bool = True,
    ) -> None:
        self.pipeline = ViewCompose(pipeline)
        self.view_count = views
        if data_root is None:
            paths = get_sample_image_paths()
            self.root, names = paths[0].parent, [path.name for path in paths]
        elif Path(data_root).is_dir():
            self.root = _find_training_directory(Path(data_root))
            names = find_images(self.root)
        else:
            raise UserError(
                f'There is no directory of real images at '
                f'{Path(data_root).absolute()}. Expected images at any depth, '
                'such as Places365 (data_256/<letter>/<scene>/*.jpg, from '
                'http://places2.csail.mit.edu). Any images will do; shipped '
                'configs look below MMSYNSSL_DATA (default: data).'
            )
        # Forked workers would gradually copy a list of Python strings.
        self._names = pa.array(map(os.fsencode, names), pa.large_binary())
        self._cache = ViewCache(
            len(names), get_cache_capacity() if cache else 0
        )

    def __len__(self) -> int:
        return len(self._names)

    def get_path(self, index: int) -> Path:
        """Return the image file of an item."""
        return self.root / os.fsdecode(self._names[index].as_py())

    def _load_view(self, index: int) -> QuantizedView:
        view = load_image_view(
            self.get_path(index), self.pipeline.min_source_size
        )
        return quantize_view(view, ())

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        view = self._cache.get_or_load(index, lambda: self._load_view(index))
        return self.pipeline(
            [VirtualCamera.from_view(view)] * self.view_count, ()
        )
