"""File access for mesh readers, confined to one directory or zip archive."""

import posixpath
import unicodedata
import zipfile
from functools import cached_property
from pathlib import Path

from mmsynssl.utils.file_index import scan_directory

MAX_FILE_BYTES = 64_000_000


def _normalize_name(name: str) -> str:
    return unicodedata.normalize('NFC', name).casefold()


def decode_text(data: bytes) -> str:
    """Decode a text file as UTF-8, or else as Windows-1252."""
    try:
        return data.decode('utf-8-sig')
    except UnicodeDecodeError:
        return data.decode('cp1252', 'replace')


class AssetArchive:
    """The files of a directory or a zip archive, by relative POSIX path.

    Args:
        path: The directory or the archive.

    Attributes:
        warnings: One message for each problem that a reader worked around.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: set[str] = set()

    @cached_property
    def _zip_file(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.path)

    @cached_property
    def names(self) -> list[str]:
        """The sorted relative paths of all files."""
        if self.path.is_dir():
            return scan_directory(self.path, None).files
        return sorted(self._zip_file.namelist())

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self.names:
            index.setdefault(_normalize_name(name), []).append(name)
        return index

    def find_file(self, reference: str, *referrers: str) -> str:
        """Resolve a file reference, never to a file outside the archive.

        References written on Windows use backslashes and any letter case.
        They are often absolute paths on the author's machine, so leading
        directories are removed one by one until a file matches.

        Args:
            reference: The path as it is written in a mesh or material file.
            *referrers: Files whose directories are searched, in order.

        Returns:
            An element of ``names``.

        Raises:
            FileNotFoundError: If no file matches.
        """
        components = reference.strip().replace('\\', '/').split('/')
        for start in range(len(components)):
            for directory in map(posixpath.dirname, referrers):
                name = posixpath.join(directory, *components[start:])
                name = posixpath.normpath(name)
                if matches := self._index.get(_normalize_name(name)):
                    return name if name in matches else matches[0]
        raise FileNotFoundError(f'the referenced file {reference} is missing')

    def read_file(self, name: str) -> bytes:
        """Read a file.

        Args:
            name: An element of ``names``.

        Returns:
            Its content.

        Raises:
            FileNotFoundError: If it is a broken symbolic link.
            ValueError: If it is larger than ``MAX_FILE_BYTES``.
        """
        if not self.path.is_dir():
            _check_file_size(name, self._zip_file.getinfo(name).file_size)
            return self._zip_file.read(name)
        path = self.path / name
        if path.is_symlink() and not path.exists():
            raise FileNotFoundError(
                f'{name} links to {path.readlink()}, which is missing'
            )
        _check_file_size(name, path.stat().st_size)
        return path.read_bytes()

    def add_warning(self, name: str, message: object) -> None:
        """Record a ``message`` about the file ``name``."""
        self.warnings.add(f'{self.path / name}: {message}')


def _check_file_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f'{name} has {size / 1e6:,.0f} MB, and the limit is '
            f'{MAX_FILE_BYTES / 1e6:.0f} MB'
        )
