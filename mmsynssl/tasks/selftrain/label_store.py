"""The rows of a label store; docs/self_training.md gives the format."""

import os
import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmsynssl.store import ShardStore
from mmsynssl.tasks.selftrain.shards import read_row

STORE_KIND = 'labels'

# The stored dtype of each encoding, and the stored value that represents 1.
_ENCODINGS: dict[str, tuple[str, int]] = {
    'normal': ('i1', 127),
    'depth': ('<f4', 1),
    'geometry': ('<f2', 1),
    'class': ('<i2', 1),
    'probability': ('u1', 255),
}


def encode_label(path: str, label: Tensor, encoding: str) -> dict[str, Any]:
    """Encode the label of an image as a row of a store.

    Args:
        path: The image file.
        label: Its H x W x C label.
        encoding: ``normal``, ``depth``, ``geometry``, ``class`` or
            ``probability``.

    Returns:
        The columns ``photo``, ``shape`` and ``data``.
    """
    dtype, scale = _ENCODINGS[encoding]
    values = label if scale == 1 else (label * scale).round()
    return dict(
        photo=os.fsencode(path),
        shape=list(label.shape),
        data=zlib.compress(values.cpu().numpy().astype(dtype).tobytes(), 1),
    )


def read_label(store: ShardStore, index: int, image_count: int) -> Tensor:
    """Read the label of one image.

    Args:
        store: A label store.
        index: The index of the image.
        image_count: The number of images in the store.

    Returns:
        An H x W x C tensor: int64 for classes, and otherwise float32.
    """
    encoding = store.settings['encoding']
    dtype, scale = _ENCODINGS[encoding]
    row = read_row(store, index, image_count)
    values = np.frombuffer(zlib.decompress(row['data']), dtype)
    values = values.reshape(row['shape'])
    if encoding == 'class':
        return torch.from_numpy(values.astype(np.int64))
    return torch.from_numpy(values.astype(np.float32) / scale)
