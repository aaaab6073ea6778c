"""Locks that keep jobs from writing to one directory at the same time.

They are kernel locks, so they are released however their process ends.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import (
    PathLike,
    get_cache_path,
    make_directory,
    remove_partial_files,
)

LOCK_FILE_NAME = '.lock'


@contextmanager
def lock_directory(directory: PathLike) -> Iterator[None]:
    """Create a directory and lock it for the duration of a block.

    Calls within one process may nest.

    Args:
        directory: The directory. Killed writers' temporary files are deleted.

    Raises:
        UserError: If another process holds the lock.
    """
    directory = make_directory(directory).resolve()
    lock = FileLock(
        directory / LOCK_FILE_NAME, blocking=False, is_singleton=True
    )
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f'Another job is working in {directory}. Wait for it, or choose '
            'another directory.'
        ) from error
    try:
        remove_partial_files(directory)
        yield
    finally:
        lock.release()


def get_or_create_cache_directory(
    prefix: str, settings: Any, fill_directory: Callable[[Path], None]
) -> Path:
    """Return a cache directory, which one process fills while others wait.

    Args:
        prefix: The start of the directory's name.
        settings: The JSON-like values that determine its content.
        fill_directory: Writes the content into the given directory, which may
            hold the output of an interrupted call.

    Returns:
        The complete directory.
    """
    directory = get_cache_path(prefix, settings)
    marker_path = directory / '.finished'
    if not marker_path.exists():
        with FileLock(make_directory(directory) / LOCK_FILE_NAME):
            if not marker_path.exists():
                remove_partial_files(directory)
                fill_directory(directory)
                marker_path.touch()
    return directory
