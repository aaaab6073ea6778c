"""The layout of stores that hold one row for each image of a list."""

from typing import Any

from mmsynssl.store import ShardStore

SHARD_ROWS = 256


def locate_row(index: int, image_count: int) -> tuple[int, int, int]:
    """Return the shard number, its row count and the row of an image."""
    number, row = divmod(index, SHARD_ROWS)
    return number, min(SHARD_ROWS, image_count - number * SHARD_ROWS), row


def read_row(store: ShardStore, index: int, image_count: int) -> Any:
    """Return the row of one of a store's ``image_count`` images."""
    return store.read(*locate_row(index, image_count))
