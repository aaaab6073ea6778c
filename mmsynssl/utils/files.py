"""Hashing, reading and atomically writing files, and the cache directory."""

import codecs
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mmsynssl.utils.errors import UserError

PathLike = str | os.PathLike[str]

_PARTIAL_PREFIX = '.partial-'
_IGNORED_NAMES = frozenset(
    [
        *('__macosx', 'thumbs.db', 'desktop.ini', '$recycle.bin', '@eadir'),
        *('lost+found', 'system volume information'),
    ]
)


def hash_settings(settings: Any) -> str:
    """Return a stable 12-digit hexadecimal hash of JSON-like settings."""
    text = json.dumps(settings, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def hash_file(path: PathLike) -> str:
    """Return the hexadecimal SHA-256 of a file."""
    with open(path, 'rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


def get_file_signature(path: PathLike) -> tuple[str, int, int]:
    """Return a file's real path, size and modification time in nanoseconds."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns


def get_cache_path(prefix: str, settings: Any) -> Path:
    """Return a path in ``MMSYNSSL_CACHE``, without creating it.

    Args:
        prefix: The start of the name, which says what is cached.
        settings: The JSON-like values that determine the cached content.

    Returns:
        ``<cache>/<prefix>-<hash of settings>``.
    """
    root = Path(os.environ.get('MMSYNSSL_CACHE') or 'work_dirs/cache')
    return root / f'{prefix}-{hash_settings(settings)}'


def make_directory(path: PathLike) -> Path:
    """Create a directory and its parents if needed, and return it."""
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise UserError(
            f'Cannot create the directory {path}: {error.strerror}. Choose '
            'another.'
        ) from error
    return Path(path)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Write a file atomically, through a hidden temporary file beside it.

    Readers see the old file or the complete new one, even if the writer is
    killed.

    Args:
        path: The destination. Its directory is created if it is missing.

    Yields:
        The temporary path, which is renamed to ``path`` if the block succeeds.

    Raises:
        UserError: If writing fails with an ``OSError``.
    """
    path = Path(path)
    name = f'{_PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}{path.suffix}'
    temporary_path = make_directory(path.parent) / name
    try:
        yield temporary_path
        with open(temporary_path, 'rb+') as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise UserError(
            f'Cannot write {path}: {reason}. Earlier files are intact. Free '
            'disk space or fix the path, then resume.'
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def remove_partial_files(directory: Path) -> None:
    """Delete killed writers' temporary files from an unused directory."""
    for temporary_path in directory.glob(
        f'{_PARTIAL_PREFIX}{"[0-9a-f]" * 8}*'
    ):
        temporary_path.unlink(missing_ok=True)


def write_json(path: PathLike, value: Any) -> None:
    """Write ``value`` atomically as indented JSON."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2) + '\n')


def read_lines(path: PathLike) -> list[str]:
    """Read the stripped, non-empty lines of a UTF-8 text file."""
    try:
        text = Path(path).read_text(encoding='utf-8-sig')
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(
            f'Cannot read {path} as UTF-8 text: {error}'
        ) from error
    return [line.strip() for line in text.splitlines() if line.strip()]


def read_xml(path: PathLike) -> ElementTree.Element:
    """Return the root of an XML file, which may start with blank lines."""
    try:
        content = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        return ElementTree.fromstring(content.lstrip())
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise UserError(f'Cannot read {path} as XML: {error}.') from error


def is_ignored_file(name: str) -> bool:
    """Return whether a name is hidden, or is system or archiver metadata."""
    return name.startswith('.') or name.lower() in _IGNORED_NAMES
