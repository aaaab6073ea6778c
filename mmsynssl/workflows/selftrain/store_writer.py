"""Resumable, distributed writing of stores with one row for each image."""

from collections.abc import Callable
from typing import Any

from mmengine.dist import barrier, get_dist_info
from torch.utils.data import DataLoader, Dataset

from mmsynssl.store import ShardStore
from mmsynssl.store.jobs import register_writer
from mmsynssl.tasks.selftrain import shards
from mmsynssl.utils import track_progress


class _IndexedDataset(Dataset):
    def __init__(self, load_item: Callable[[int], Any]) -> None:
        self.load_item = load_item

    def __getitem__(self, index: int) -> tuple[int, Any]:
        return index, self.load_item(index)


def fill_store(
    store: ShardStore,
    image_count: int,
    load_item: Callable[[int], Any],
    compute_rows: Callable[[list[int], list], list[dict]],
    title: str,
    num_workers: int = 0,
    batch_size: int = 8,
) -> None:
    """Write this rank's share of the missing shards, then wait for all ranks.

    Args:
        store: The store to complete.
        image_count: The number of rows of the complete store.
        load_item: Loads the input for an image index, in a worker process.
        compute_rows: Converts a batch of indices and their inputs to rows.
        title: The title of the progress bar.
        num_workers: The number of worker processes.
        batch_size: The batch size; it must divide ``SHARD_ROWS``.
    """
    rank, world_size = get_dist_info()
    finished = set(store.list_shards()[0].tolist())
    pending = [
        index
        for index in range(image_count)
        if (number := index // shards.SHARD_ROWS) % world_size == rank
        and number not in finished
    ]
    loader = DataLoader(
        _IndexedDataset(load_item),
        batch_size,
        sampler=pending,
        num_workers=num_workers if pending else 0,
        collate_fn=list,
    )
    rows: list[dict] = []
    with (
        register_writer(store),
        track_progress(
            None, title, 'image', len(pending), disable=rank > 0
        ) as progress_bar,
    ):
        for batch in loader:
            indices, items = map(list, zip(*batch))
            rows += compute_rows(indices, items)
            progress_bar.update(len(batch))
            number, row_count, _ = shards.locate_row(indices[-1], image_count)
            if len(rows) == row_count:
                store.write(number, rows)
                rows = []
    barrier()
