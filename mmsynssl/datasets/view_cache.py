"""An in-memory cache of decoded views that forked workers share."""

import mmap
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from mmsynssl.store.views import QuantizedView
from mmsynssl.utils.resources import get_rank_memory

# Memory that a rank needs for its libraries, model and batches.
_RESERVED_BYTES = 2 * 2**30
# A run has up to three datasets: training views, validation views and images.
_MEMORY_FRACTION = 0.25
_ALIGNMENT = 64


def get_cache_capacity() -> int:
    """Return the number of bytes that one dataset may keep in memory."""
    return max(
        0, int((get_rank_memory() - _RESERVED_BYTES) * _MEMORY_FRACTION)
    )


class ViewCache:
    """Keep each view in shared memory from the first time it is decoded.

    The cache is one anonymous shared mapping with a slot of equal size for
    each view. The kernel allocates only the pages that are written, and does
    not count them against the size of ``/dev/shm``. A view that is larger
    than its slot is decoded at every use, so a dataset that is too large
    takes no memory. No lock is needed: workers that fill a slot at the same
    time write the same bytes.

    Args:
        view_count: Number of views in the dataset.
        capacity: Maximum size of the cache in bytes. 0 disables it.
    """

    def __init__(self, view_count: int, capacity: int) -> None:
        self._view_count = view_count
        self._slot_size = capacity // view_count // _ALIGNMENT * _ALIGNMENT
        # Views of the shared memory, which each process builds only once.
        self._views: dict[int, QuantizedView] = {}
        try:
            self._memory = memoryview(
                mmap.mmap(-1, view_count * self._slot_size)
            )
        except OSError:  # The size is 0, or `ulimit -v` forbids it.
            self._slot_size = 0
            return
        # A slot holds its arrays, and then a pickle of their layout. This is
        # the pickle's offset in each slot, or 0 if the slot is empty.
        self._header_offsets = memoryview(mmap.mmap(-1, view_count * 8)).cast(
            'q'
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker cannot share the mapping, and a cache for each
        # worker would multiply the memory.
        return ViewCache, (self._view_count, 0)

    def get_or_load(
        self, index: int, load_view: Callable[[], QuantizedView]
    ) -> QuantizedView:
        """Return a view from the cache, or load it and try to store it.

        Args:
            index: Index of the view, below ``view_count``.
            load_view: Decodes the view. It must be deterministic.

        Returns:
            The view. Its arrays are read-only if it is cached.
        """
        if index in self._views:
            return self._views[index]
        if not self._slot_size:
            return load_view()
        if not self._header_offsets[index]:
            view = load_view()
            if not self._write_slot(index, view):
                return view
        view = self._views[index] = self._read_slot(index)
        return view

    def _get_slot(self, index: int) -> memoryview:
        start = index * self._slot_size
        return self._memory[start : start + self._slot_size]

    def _write_slot(self, index: int, view: QuantizedView) -> bool:
        """Store ``view`` if it fits in a slot, and return whether it did."""
        layouts, offset = {}, 0
        for name, value in vars(view).items():
            if isinstance(value, np.ndarray):
                layouts[name] = value.shape, value.dtype.str, offset
                offset += -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
        header = pickle.dumps((view.depth_unit, layouts))
        if offset + len(header) > self._slot_size:
            return False
        slot = self._get_slot(index)
        for name, (shape, dtype, start) in layouts.items():
            np.ndarray(shape, dtype, slot, start)[...] = getattr(view, name)
        slot[offset : offset + len(header)] = header
        self._header_offsets[index] = offset
        return True

    def _read_slot(self, index: int) -> QuantizedView:
        slot = self._get_slot(index).toreadonly()
        depth_unit, layouts = pickle.loads(slot[self._header_offsets[index] :])
        arrays: dict[str, Any] = {
            name: np.ndarray(shape, dtype, slot, start)
            for name, (shape, dtype, start) in layouts.items()
        }
        return QuantizedView(**arrays, depth_unit=depth_unit)
