"""Converting any source of synthetic views to a packed store."""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch.utils.data import DataLoader, Dataset

from mmsynssl.datasets.sources import (
    FileSource,
    PackedSource,
    SceneNetSource,
    open_source,
)
from mmsynssl.datasets.validation import diagnose_source
from mmsynssl.geometry import resize_view
from mmsynssl.geometry.cameras import Size
from mmsynssl.store import ShardStore, encode_view
from mmsynssl.store.jobs import register_writer, show_progress
from mmsynssl.synthesis.scene import CLASSES
from mmsynssl.utils import UserError, write_json
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.fingerprint import hash_files
from mmsynssl.utils.locks import LOCK_FILE_NAME
from mmsynssl.utils.resources import get_cpu_count

# Files are hashed in groups, because all paths of SceneNet RGB-D would take
# several GB of memory, and each call of `hash_files` rewrites its memo.
_FILES_PER_GROUP = 1_000_000

# The metadata of shards, by their number and row count.
_ShardMetadata = dict[tuple[int, int], dict[str, Any]]


def _group_scene_files(source: FileSource) -> Iterator[dict[int, list[Path]]]:
    """Yield the files of consecutive scenes, by the index of the scene."""
    group, file_count = {}, 0
    for scene in range(len(source.counts)):
        group[scene] = source.list_scene_files(scene)
        file_count += len(group[scene])
        if file_count >= _FILES_PER_GROUP or scene == len(source.counts) - 1:
            yield group
            group, file_count = {}, 0


def _fingerprint_scenes(source: FileSource) -> list[str]:
    """Hash the file names, file contents and poses of each scene."""
    fingerprints = []
    for group in _group_scene_files(source):
        hashes = hash_files([p for paths in group.values() for p in paths])
        for scene, paths in group.items():
            digest = hashlib.sha256(hashes[: len(paths)].tobytes())
            hashes = hashes[len(paths) :]
            digest.update(json.dumps([path.name for path in paths]).encode())
            if isinstance(source, SceneNetSource):
                digest.update(source.get_frame_table(scene).tobytes())
            fingerprints.append(digest.hexdigest())
    return fingerprints


def _read_shard_metadata(store: ShardStore) -> _ShardMetadata:
    shards = zip(*(column.tolist() for column in store.list_shards()))
    return {shard: store.read_metadata(*shard) for shard in shards}


def _open_store(
    root: Path,
    output_directory: Path,
    size: Size | None,
    fingerprints: list[str],
) -> tuple[ShardStore, _ShardMetadata]:
    """Create the output store, or reopen one that has the same source."""
    settings = dict(
        paired=False,
        classes=CLASSES,
        source=str(root.resolve()),
        size=size,
        holdout='name',
    )
    shards: _ShardMetadata = {}
    if ShardStore.exists(output_directory):
        store = ShardStore(output_directory)
        shards = _read_shard_metadata(store)
        if 'holdout' not in store.settings:  # A store keeps its split.
            del settings['holdout']
        # A scene in common identifies a source that was moved or copied.
        if {m.get('fingerprint') for m in shards.values()} & set(fingerprints):
            settings['source'] = store.settings['source']
    return ShardStore.create(output_directory, 'views', settings), shards


def _assign_shard_numbers(source: FileSource, store: ShardStore) -> list[int]:
    """Return each scene's shard number, which it keeps as scenes are added."""
    if isinstance(source, SceneNetSource):
        return source.scene_ids.tolist()
    path = store.root / 'scenes.json'
    with FileLock(store.root / LOCK_FILE_NAME):
        numbers = json.loads(path.read_text()) if path.exists() else {}
        for name in source.names:
            numbers.setdefault(name, len(numbers))
        write_json(path, numbers)
    return [numbers[name] for name in source.names]


class _ShardWriter(Dataset):
    """Item i writes the shard of job i and returns its size in bytes.

    Args:
        source: The source.
        store: The output store.
        size: The width and height to resize the views to, if any.
        jobs: The scene index, shard number and metadata of each shard.
    """

    def __init__(
        self,
        source: FileSource,
        store: ShardStore,
        size: Size | None,
        jobs: list[tuple[int, int, dict[str, Any]]],
    ) -> None:
        self.source, self.store, self.size, self.jobs = (
            source,
            store,
            size,
            jobs,
        )

    def __len__(self) -> int:
        return len(self.jobs)

    def _encode_frame(self, scene: int, frame: int) -> dict[str, Any]:
        view, jpeg = self.source.read(scene, frame), None
        if self.size is not None and self.size != view.size:
            view = resize_view(view, self.size)
        elif isinstance(self.source, SceneNetSource):
            # Its JPEG is copied, because encoding it again would lose detail.
            jpeg = self.source.get_file(scene, frame, 'photo').read_bytes()
        return encode_view(view, jpeg)

    def __getitem__(self, index: int) -> int:
        scene, number, metadata = self.jobs[index]
        frames = range(self.source.counts[scene])
        rows = [self._encode_frame(scene, frame) for frame in frames]
        # With another frame count, the scene's old shard has another name.
        path = self.store.get_shard_path(number, len(rows))
        for old_path in set(path.parent.glob(f'{number:08d}-*.arrow')) - {
            path
        }:
            old_path.unlink(missing_ok=True)
        self.store.write(number, rows, metadata)
        return path.stat().st_size


def _handle_orphan_shards(
    store: ShardStore, orphans: _ShardMetadata, fingerprints: list[str]
) -> None:
    """Delete the shards of renamed scenes, and report those of removed ones.

    A removed scene is kept, because its shard may be the only copy of it.
    """
    current_fingerprints, kept = set(fingerprints), []
    for shard, metadata in orphans.items():
        path = store.get_shard_path(*shard)
        if metadata.get('fingerprint') in current_fingerprints:
            path.unlink(missing_ok=True)
        else:
            kept.append(f'{metadata.get("scene")} (shards/{path.name})')
    if kept:
        print(
            f'{store.root} keeps {len(kept):,} scene(s) that its source no '
            f'longer has: {format_examples(kept)}. To drop them, delete their '
            'shards or pack into a new directory.',
            file=sys.stderr,
        )


def pack_source(
    root: Path,
    output_directory: Path,
    size: Size | None = None,
    worker_count: int | None = None,
    check: bool = True,
) -> None:
    """Pack the scenes of a source that a store lacks or that have changed.

    Args:
        root: The directory of one source.
        output_directory: A new directory, or a store to resume or extend.
        size: The width and height to resize every view to, if any.
        worker_count: The number of processes; by default one for each CPU.
        check: Whether to reject a source that fails ``diagnose_source``.

    Raises:
        UserError: If the source is rejected, or the store has other settings.
    """
    source = open_source(root)
    if isinstance(source, PackedSource):
        raise UserError(f'{root} is a packed store already.')
    if check and (problems := diagnose_source(source)[1]):
        advice = 'Nothing was packed. If the data is right, pass --no-check.'
        raise UserError('\n'.join([f'In {root}:', *problems, advice]))

    fingerprints = _fingerprint_scenes(source)
    store, shards = _open_store(root, output_directory, size, fingerprints)
    with register_writer(store):
        numbers, jobs = _assign_shard_numbers(source, store), []
        for scene, number in enumerate(numbers):
            metadata = dict(
                scene=source.names[scene],
                key=source.scene_keys[scene],
                fingerprint=fingerprints[scene],
            )
            if shards.get((number, source.counts.item(scene))) != metadata:
                jobs.append((scene, number, metadata))
        loader = DataLoader(
            _ShardWriter(source, store, size, jobs),
            batch_size=None,
            num_workers=min(worker_count or get_cpu_count(), len(jobs)),
            in_order=False,
        )
        show_progress(iter(loader), len(jobs), output_directory)
        used_numbers = set(numbers)
        orphans = {k: v for k, v in shards.items() if k[0] not in used_numbers}
        _handle_orphan_shards(store, orphans, fingerprints)
