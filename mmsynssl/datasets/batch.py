"""Nested dicts of tensors, and moving them with as few copies as possible."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

Batch = Mapping[str, Any]


def iterate_tensors(batch: Batch) -> Iterator[Tensor]:
    """Yield the tensors of a nested dict, depth first."""
    for value in batch.values():
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Mapping):
            yield from iterate_tensors(value)


def map_tensors(
    batch: Batch, function: Callable[[Tensor], Tensor]
) -> dict[str, Any]:
    """Return a nested dict with ``function`` applied to each tensor."""
    result = dict(batch)
    for key, value in batch.items():
        if isinstance(value, Tensor):
            result[key] = function(value)
        elif isinstance(value, Mapping):
            result[key] = map_tensors(value, function)
    return result


def transfer_tensors(
    batch: Batch, transfer: Callable[[Tensor], Tensor]
) -> dict[str, Any]:
    """Copy the tensors of a batch, in one call if they share one storage.

    Args:
        batch: A nested dict of tensors on the CPU.
        transfer: Copies a tensor, to a device or to pinned memory.

    Returns:
        A nested dict of the copies.
    """
    first, *others = (x.untyped_storage() for x in iterate_tensors(batch))
    if any(storage.data_ptr() != first.data_ptr() for storage in others):
        return map_tensors(batch, transfer)
    buffer = transfer(torch.empty(0, dtype=torch.uint8).set_(first))
    dtypes = {tensor.dtype for tensor in iterate_tensors(batch)}
    typed_buffers = {dtype: buffer.view(dtype) for dtype in dtypes}
    return map_tensors(
        batch,
        lambda x: typed_buffers[x.dtype].as_strided(
            x.shape, x.stride(), x.storage_offset()
        ),
    )


def exclude_patches(batch: Batch) -> dict[str, Any]:
    """Return ``batch`` without ``patches``, which is a batch of its own."""
    return {key: value for key, value in batch.items() if key != 'patches'}


class ViewBatch(dict[str, Any]):
    """A collated batch, which keeps its single storage when it is pinned."""

    def pin_memory(self) -> 'ViewBatch':
        """Return a copy in pinned memory. ``DataLoader`` calls this."""
        batch = transfer_tensors(exclude_patches(self), Tensor.pin_memory)
        if 'patches' in self:
            batch['patches'] = self['patches'].pin_memory()
        return ViewBatch(batch)
