"""Amortized constant-time appends for MMEngine's ``HistoryBuffer``.

Upstream copies a scalar's entire history to append one value. At iteration
400,000 that costs milliseconds per logged scalar and iteration.
"""

from typing import Any

import numpy as np


def patch_update(module: Any) -> None:
    """Make ``HistoryBuffer.update`` append into a preallocated array."""

    def update(self: Any, log_val: float, count: int = 1) -> None:
        if not all(isinstance(x, int | float) for x in (log_val, count)):
            raise TypeError(f'Cannot log {log_val!r} with count {count!r}.')
        length = len(self._log_history)
        storage = getattr(self, '_storage', None)
        stop = getattr(self, '_stop', 0)
        if (
            storage is None
            or self._log_history.base is not storage
            or stop == storage.shape[1]
        ):
            storage, stop = np.zeros((2, 2 * length + 16)), length
            storage[:, :stop] = self._log_history, self._count_history
        storage[:, stop] = log_val, count
        self._storage, self._stop = storage, stop + 1
        start = stop + 1 - min(length + 1, self.max_length)
        self._log_history, self._count_history = storage[:, start : stop + 1]

    module.HistoryBuffer.update = update
