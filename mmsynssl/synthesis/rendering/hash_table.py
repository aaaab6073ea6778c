"""A hash table that assigns consecutive IDs to int64 keys."""

import numpy as np

from mmsynssl.synthesis.rendering.vectors import inline, kernel

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@inline
def find_slot(slots: np.ndarray, key: int) -> int:
    """Find a key by linear probing.

    Args:
        slots: ``Int64HashTable.slots``.
        key: The key to find.

    Returns:
        The row that holds ``key``, or the empty row in which to insert it.
    """
    mask = len(slots) - 1
    slot = np.int64(np.uint64(key) * _HASH_MULTIPLIER >> np.uint64(36)) & mask
    while slots[slot, 1] >= 0 and slots[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@kernel
def _insert_keys(
    slots: np.ndarray,
    count: int,
    keys: np.ndarray,
    start: int,
    ids: np.ndarray,
    first_indices: np.ndarray,
    old_count: int,
) -> tuple[int, int]:
    """Insert ``keys[start:]`` until the table is half full.

    Returns the number of keys in the table and the index of the next key.
    """
    for index in range(start, len(keys)):
        # Consecutive pixels often have the same four grid nodes.
        if index >= 4 and keys[index] == keys[index - 4]:
            ids[index] = ids[index - 4]
            continue
        slot = find_slot(slots, keys[index])
        if slots[slot, 1] < 0:
            if 2 * count >= len(slots):
                return count, index
            slots[slot, 0], slots[slot, 1] = keys[index], count
            first_indices[count - old_count] = index
            count += 1
        ids[index] = slots[slot, 1]
    return count, len(keys)


@kernel
def _rehash_slots(old: np.ndarray, new: np.ndarray) -> None:
    for row in range(len(old)):
        if old[row, 1] >= 0:
            slot = find_slot(new, old[row, 0])
            new[slot, 0], new[slot, 1] = old[row, 0], old[row, 1]


class Int64HashTable:
    """Maps int64 keys to IDs that count up from 0 in order of insertion.

    Attributes:
        slots: One (key, ID) row for each slot. Empty slots have ID -1.
        count: Number of keys.
    """

    def __init__(self) -> None:
        self.slots = np.full((1 << 12, 2), -1, np.int64)
        self.count = 0

    def add_keys(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Look up keys, and insert those that are new.

        Args:
            keys: N int64 keys.

        Returns:
            The N IDs, and for each new ID the index of its first occurrence
            in ``keys``.
        """
        ids, first_indices = np.empty((2, len(keys)), np.int32)
        old_count, start = self.count, 0
        while True:
            self.count, start = _insert_keys(
                *(self.slots, self.count, keys, start),
                *(ids, first_indices, old_count),
            )
            if start == len(keys):
                return ids, first_indices[: self.count - old_count]
            old_slots = self.slots
            self.slots = np.full((2 * len(old_slots), 2), -1, np.int64)
            _rehash_slots(old_slots, self.slots)


def reserve_rows(array: np.ndarray, row_count: int) -> np.ndarray:
    """Grow an array geometrically.

    Args:
        array: The array to grow.
        row_count: Minimum number of rows.

    Returns:
        ``array`` if it has enough rows, or else a copy padded with zeros.
    """
    if row_count <= len(array):
        return array
    capacity = row_count + row_count // 2
    grown = np.zeros((capacity, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
