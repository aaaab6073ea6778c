"""Stacking the items of ``PackViews`` into batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

from mmsynssl.datasets.batch import (
    Batch,
    ViewBatch,
    iterate_tensors,
    map_tensors,
)
from mmsynssl.registry import FUNCTIONS
from mmsynssl.utils import UserError

_ALIGNMENT = 64


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays, padding the end of each axis with zeros as needed."""
    if len(arrays) == 1 and arrays[0].flags.writeable:
        return arrays[0][None]
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.array(arrays)
    stacked = np.zeros((len(arrays), *map(max, *shapes)), arrays[0].dtype)
    for destination, array in zip(stacked, arrays):
        destination[tuple(map(slice, array.shape))] = array
    return stacked


def _stack_values(values: Sequence[Any]) -> Any:
    """Stack one field of every item into a tensor, or a dict of tensors."""
    if isinstance(values[0], Mapping):
        return {
            key: _stack_values([value[key] for value in values])
            for key in values[0]
        }
    if not isinstance(values[0], np.ndarray):
        return default_collate(list(values))
    if len({value.shape for value in values}) == 1:
        return torch.from_numpy(np.array(values))
    # Some items may have one source for all their views, and others not.
    count = max(map(len, values))
    sources = [value[i % len(value)] for value in values for i in range(count)]
    return torch.from_numpy(stack_padded(sources)).unflatten(0, (-1, count))


def _copy_to_shared_storage(batch: Batch) -> dict[str, Any]:
    """Copy the tensors of ``batch`` into one storage in shared memory."""
    sizes = [
        -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
        for tensor in iterate_tensors(batch)
    ]
    buffer = torch.empty(sum(sizes), dtype=torch.uint8).share_memory_()
    chunks = iter(buffer.split(sizes))

    def copy_tensor(tensor: Tensor) -> Tensor:
        chunk = next(chunks)[: tensor.nbytes]
        return chunk.view(tensor.dtype).view(tensor.shape).copy_(tensor)

    return map_tensors(batch, copy_tensor)


@FUNCTIONS.register_module()
def collate_views(items: Sequence[Batch]) -> ViewBatch:
    """Stack the items of ``PackViews`` into a batch for ``unpack_views``.

    In a dataloader worker, the tensors are views of a single storage, because
    the training process opens a connection for each storage that it receives,
    and then pins and transfers each one separately.

    Args:
        items: B items. Their source images may differ in size, and are padded.

    Returns:
        The fields of the items, each with a new leading axis of size B.
        ``patches``, if present, is a batch of the patch items of all items.

    Raises:
        UserError: If the items are not packed, or their views differ in size.
    """
    if 'sizes' not in items[0]:
        raise UserError('End the pipeline with PackViews.')
    if len(sizes := {tuple(item['sizes'][0].tolist()) for item in items}) > 1:
        raise UserError(
            f'The views of a batch have the sizes {sorted(sizes)}. Add '
            'ResizeViews to the pipeline.'
        )
    keys = [key for key in items[0] if key != 'patches']
    batch = {key: _stack_values([item[key] for item in items]) for key in keys}
    if get_worker_info() is not None:
        batch = _copy_to_shared_storage(batch)
    if patches := [x for item in items for x in item.get('patches', ())]:
        batch['patches'] = collate_views(patches)
    return ViewBatch(batch)
