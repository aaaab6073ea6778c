"""A directory of numbered shards, each an Arrow IPC file of rows."""

import functools
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock

from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import (
    PathLike,
    atomic_write,
    is_ignored_file,
    make_directory,
    write_json,
)
from mmsynssl.utils.locks import LOCK_FILE_NAME

FORMAT_VERSION = 1
_MANIFEST_NAME = 'store.json'

# The name holds the row count, so the directory listing is the index. There is
# no index file that could go stale or that writers would have to coordinate.
_SHARD_NAME = re.compile(r'(\d{8,})-(\d+)\.arrow')


@functools.lru_cache(maxsize=1024)
def _map_table(path: Path, mtime_ns: int) -> pa.Table:
    """Memory-map a shard. ``mtime_ns`` is only part of the cache key."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


class ShardStore:
    """An existing store. Use ``ShardStore.create`` to open one for writing.

    Args:
        root: The directory of the store.

    Attributes:
        kind: The type of its rows, such as ``'views'``.
        settings: The JSON values that determine the content of its shards.

    Raises:
        UserError: If the manifest is unreadable or has a newer format.
    """

    def __init__(self, root: PathLike) -> None:
        self.root = Path(root)
        path = self.root / _MANIFEST_NAME
        try:
            manifest = json.loads(path.read_text(encoding='utf-8-sig'))
            if manifest['format_version'] > FORMAT_VERSION:
                raise UserError(
                    f'{root} has format version {manifest["format_version"]}'
                    f', and this release reads up to {FORMAT_VERSION}. '
                    'Upgrade mmsynssl.'
                )
            self.kind: str = manifest['kind']
            self.settings: dict[str, Any] = manifest['settings']
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f'Cannot read the manifest {path}: {error!r}. Copy the '
                'store again, or create one with `mmsynssl render`.'
            ) from error

    @staticmethod
    def exists(root: PathLike) -> bool:
        """Return whether ``root`` is a store."""
        return Path(root, _MANIFEST_NAME).is_file()

    @classmethod
    def _write_manifest(cls, root: Path, kind: str, settings: Any) -> None:
        if cls.exists(root):  # Another job created it first.
            return
        if not all(map(is_ignored_file, os.listdir(root))):
            raise UserError(
                f'{root} holds other files. Choose a new or empty directory.'
            )
        manifest = dict(
            format_version=FORMAT_VERSION, kind=kind, settings=settings
        )
        write_json(root / _MANIFEST_NAME, manifest)

    @classmethod
    def create(
        cls, root: PathLike, kind: str, settings: Mapping[str, Any]
    ) -> 'ShardStore':
        """Create a store, or reopen one that has the same settings.

        Args:
            root: A new or empty directory, or an existing store.
            kind: The type of the rows.
            settings: The JSON values that determine the content of a shard.

        Returns:
            The store.

        Raises:
            UserError: If ``root`` has other files, or other settings.
        """
        root = make_directory(root)
        settings = json.loads(json.dumps(settings))
        if not cls.exists(root):  # An existing store may be read-only.
            with FileLock(root / LOCK_FILE_NAME):
                cls._write_manifest(root, kind, settings)
        store = cls(root)
        old, new = (
            {'kind': store.kind, **store.settings},
            {'kind': kind, **settings},
        )
        if changes := [
            f'{key} was {old.get(key)!r} and is now {new.get(key)!r}'
            for key in sorted(old | new)
            if old.get(key) != new.get(key)
        ]:
            raise UserError(
                f'{root} was made with other settings: {"; ".join(changes)}. '
                'Use the same settings to extend it, or another directory.'
            )
        return store

    def list_shards(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted numbers of the shards, and their row counts."""
        directory = self.root / 'shards'
        names = os.listdir(directory) if directory.is_dir() else []
        shards = sorted(
            (int(match[1]), int(match[2]))
            for match in map(_SHARD_NAME.fullmatch, names)
            if match
        )
        numbers, counts = np.array(shards, np.int64).reshape(-1, 2).T
        return numbers, counts

    def get_shard_path(self, number: int, count: int) -> Path:
        """Return the file of the shard with this number and row count."""
        return self.root / 'shards' / f'{number:08d}-{count}.arrow'

    def write(
        self,
        number: int,
        rows: Sequence[Mapping[str, Any]],
        metadata: Mapping[str, Any] | None = None,
    ) -> Path:
        """Write one shard atomically.

        Args:
            number: The number of the shard.
            rows: Its rows, which all have the same keys.
            metadata: JSON values to store beside the rows.

        Returns:
            The file of the shard.
        """
        table = pa.Table.from_pylist(
            rows, metadata={'mmsynssl': json.dumps(metadata or {})}
        )
        path = self.get_shard_path(number, len(rows))
        with (
            atomic_write(path) as temporary_path,
            pa.ipc.new_file(str(temporary_path), table.schema) as writer,
        ):
            writer.write_table(table)
        return path

    def _get_table(self, number: int, count: int) -> pa.Table:
        path = self.get_shard_path(number, count)
        try:
            return _map_table(path, path.stat().st_mtime_ns)
        except (OSError, pa.ArrowException) as error:
            raise UserError(
                f'The shard {path} is truncated or damaged ({error}). Delete '
                'it and repeat the command that created the store.'
            ) from error

    def read(self, number: int, count: int, row: int) -> dict[str, Any]:
        """Read one row of a shard.

        Args:
            number: The number of the shard.
            count: Its row count.
            row: The index of the row.

        Returns:
            The values of the row by column.
        """
        return self._get_table(number, count).slice(row, 1).to_pylist()[0]

    def read_shard(self, number: int, count: int) -> list[dict[str, Any]]:
        """Read all rows of the shard with this number and row count."""
        return self._get_table(number, count).to_pylist()

    def read_metadata(self, number: int, count: int) -> dict[str, Any]:
        """Read the metadata of the shard with this number and row count."""
        schema = self._get_table(number, count).schema
        return json.loads(schema.metadata[b'mmsynssl'])
