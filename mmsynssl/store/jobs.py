"""Shared code of the long-running jobs that write a store."""

import contextlib
import fcntl
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from mmsynssl.store.shards import ShardStore
from mmsynssl.utils import track_progress
from mmsynssl.utils.files import remove_partial_files


def _remove_partial_files_if_alone(store: ShardStore, lock_file: IO) -> None:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_partial_files(store.root / 'shards')


@contextlib.contextmanager
def register_writer(store: ShardStore) -> Iterator[None]:
    """Mark this process as a writer of ``store`` for the duration of a block.

    On entry and on exit, the temporary files of killed writers are deleted,
    unless another writer is active.
    """
    with open(store.root / '.writers', 'a+') as lock_file:
        _remove_partial_files_if_alone(store, lock_file)
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        try:
            yield
        finally:
            _remove_partial_files_if_alone(store, lock_file)


def show_progress(
    sizes: Iterator[int], scene_count: int, output_directory: Path
) -> None:
    """Consume a job's results, showing the remaining time and disk usage.

    Args:
        sizes: Yields the size in bytes of each scene as it is finished.
        scene_count: The number of scenes that ``sizes`` will yield.
        output_directory: The store, whose free disk space is checked.
    """
    written_bytes = 0
    # The bar is always shown, but only from the first finished scene.
    options = dict(delay=1e-6, mininterval=0)
    with track_progress(
        None, str(output_directory), 'scene', scene_count, **options
    ) as bar:
        for finished_count, size in enumerate(sizes, 1):
            written_bytes += size
            expected_bytes = written_bytes / finished_count * scene_count
            free_bytes = shutil.disk_usage(output_directory).free
            written, expected, free = (
                bar.format_sizeof(byte_count, 'B')
                for byte_count in (written_bytes, expected_bytes, free_bytes)
            )
            status = f'{written} of about {expected}'
            if expected_bytes - written_bytes > free_bytes:
                status += f', BUT ONLY {free} IS FREE'
            bar.set_postfix_str(status, refresh=False)
            bar.update()
