"""Content fingerprints of files and directories.

A fingerprint depends on content alone, so it survives moving or copying the
data. Each file's SHA-256 is memoized in ``MMSYNSSL_CACHE`` under its stat
signature, so a repeated check costs one ``stat`` call per file.
"""

import hashlib
import os
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.file_index import scan_directory
from mmsynssl.utils.files import (
    PathLike,
    atomic_write,
    get_cache_path,
    hash_file,
    make_directory,
)
from mmsynssl.utils.progress import track_progress

# A file modified this recently can be modified again within the resolution of
# its timestamps, which would leave its signature unchanged.
_MIN_AGE_SECONDS = 3
# Below this many bytes, hashing again is cheaper than rewriting the memo.
_MIN_MEMOIZED_BYTES = 32 * 2**20
# The cost of opening a file, expressed in bytes hashed.
_FILE_OVERHEAD_BYTES = 32 * 2**10
# At 40 bytes an entry, this bounds the memo to 1 GB.
_MAX_MEMO_ENTRIES = 25_000_000
_SAVE_INTERVAL_SECONDS = 120
_CHUNK_SIZE, _THREAD_COUNT = 256, 8


def _get_memo_path() -> Path:
    return get_cache_path('file_hashes', 'sha256') / 'memo.npy'


def _load_memo() -> np.ndarray:
    """Return a (5, N) uint64 array: sorted signatures, then digest words."""
    try:
        return np.load(_get_memo_path(), mmap_mode='r')
    except (OSError, EOFError, ValueError):
        return np.empty((5, 0), np.uint64)


def _save_memo(signatures: np.ndarray, digests: np.ndarray) -> None:
    """Add entries to the memo, unless the cache is read-only."""
    path = _get_memo_path()
    with (
        suppress(OSError, UserError),
        FileLock(make_directory(path.parent) / '.lock'),
    ):
        memo = _load_memo()
        if memo.shape[1] + len(signatures) > _MAX_MEMO_ENTRIES:
            memo = memo[:, :0]
        memo = np.hstack([memo, np.vstack([signatures, digests.T])])
        order = np.unique(memo[0], return_index=True)[1]
        with atomic_write(path) as temporary_path:
            np.save(temporary_path, memo.take(order, axis=1))


def _stat_files(paths: Sequence[PathLike]) -> np.ndarray:
    """Return a (3, N) uint64 array of signature, size and memoizability.

    The signature includes the ctime, which no tool can set back, and excludes
    the directory, so that renaming a dataset does not hash it again. The
    column of a missing file is zero.
    """
    newest_ctime = time.time_ns() - _MIN_AGE_SECONDS * 10**9

    def stat_file(path: PathLike) -> tuple[int, int, bool]:
        try:
            status = os.stat(path)
        except OSError:
            return 0, 0, False
        fields = b'%d %d %d %d %b' % (
            status.st_ino,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
            os.fsencode(path).rpartition(b'/')[2],
        )
        signature = hashlib.blake2s(fields, digest_size=8).digest()
        is_old = status.st_ctime_ns < newest_ctime
        return int.from_bytes(signature), status.st_size, is_old

    rows = map(stat_file, track_progress(paths, 'Checking inputs', 'file'))
    return np.fromiter(rows, np.dtype((np.uint64, 3))).T


def _read_digests(paths: Sequence[PathLike]) -> np.ndarray:
    """Return the SHA-256 of each file as a uint64 array of shape (N, 4)."""
    digests = np.zeros((len(paths), 4), np.uint64)
    for index, path in enumerate(paths):
        with suppress(OSError):
            digest = bytes.fromhex(hash_file(path))
            digests[index] = np.frombuffer(digest, np.uint64)
    return digests


def hash_files(paths: Sequence[PathLike]) -> np.ndarray:
    """Compute the SHA-256 of each file, reading only new or modified files.

    Args:
        paths: The files to hash.

    Returns:
        A uint8 array of shape (N, 32). The row of a missing or unreadable
        file is zero; reporting such a file is left to its reader.
    """
    signatures, sizes, memoizable = _stat_files(paths)
    digests = np.zeros((len(paths), 4), np.uint64)
    memo = _load_memo()
    if memo.size:
        indices = memo[0].searchsorted(signatures).clip(max=memo.shape[1] - 1)
        hits = memo[0, indices] == signatures
        digests[hits] = memo[1:, indices[hits]].T
    misses = np.flatnonzero(~digests.any(1) & (signatures != 0))
    costs = (sizes + _FILE_OVERHEAD_BYTES) * memoizable
    should_save = costs[misses].sum() >= _MIN_MEMOIZED_BYTES

    save_time = time.monotonic() + _SAVE_INTERVAL_SECONDS
    with (
        ThreadPoolExecutor(_THREAD_COUNT) as executor,
        track_progress(None, 'Hashing inputs', 'file', len(misses)) as bar,
    ):
        for start in range(0, len(misses), _CHUNK_SIZE):
            chunk = misses[start : start + _CHUNK_SIZE]
            tasks = np.array_split(chunk, _THREAD_COUNT)
            task_paths = ([paths[index] for index in task] for task in tasks)
            results = executor.map(_read_digests, task_paths)
            digests[chunk] = np.concatenate(list(results))
            bar.update(len(chunk))
            is_last = start + _CHUNK_SIZE >= len(misses)
            if should_save and (is_last or time.monotonic() > save_time):
                complete = digests.any(1) & (memoizable != 0)
                _save_memo(signatures[complete], digests[complete])
                save_time = time.monotonic() + _SAVE_INTERVAL_SECONDS
    return digests.view(np.uint8)


def fingerprint_files(paths: Sequence[PathLike]) -> str:
    """Fingerprint the content and order of files, but not their names.

    Args:
        paths: The files.

    Returns:
        A hexadecimal SHA-256.
    """
    return hashlib.sha256(hash_files(paths).tobytes()).hexdigest()


def fingerprint_directory(
    root: PathLike, suffixes: Collection[str] | None = None
) -> str:
    """Fingerprint the relative names and content of the files below ``root``.

    Hidden files, operating system metadata and our own outputs are ignored.

    Args:
        root: The directory.
        suffixes: Lower-case suffixes, such as ``'.png'``, of the files to
            include. By default all files are included.

    Returns:
        A hexadecimal SHA-256.
    """
    names = scan_directory(root, suffixes, exclude_outputs=True).files
    digest = hashlib.sha256(os.fsencode('\0'.join(names)))
    digest.update(hash_files([f'{root}/{name}' for name in names]).tobytes())
    return digest.hexdigest()
