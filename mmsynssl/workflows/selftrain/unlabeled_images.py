"""Selection of the unlabeled images that a student may train on."""

import functools
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from mmsynssl.engine.distributed import run_on_main_process
from mmsynssl.store import ShardStore
from mmsynssl.tasks.selftrain import shards
from mmsynssl.utils import UserError, get_cache_path
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.fingerprint import hash_files
from mmsynssl.utils.images import read_image, scan_images
from mmsynssl.workflows.selftrain.duplicates import (
    THUMBNAIL_SIZE,
    DuplicateIndex,
    Thumbnails,
    create_thumbnail,
)
from mmsynssl.workflows.selftrain.store_writer import fill_store

# Part of the cache keys. Increase it when thumbnails or matching change.
_INDEX_VERSION = 2
# Stored error messages hold this in place of the path, which may change.
_PATH_PLACEHOLDER = '{path}'


@dataclass
class UnlabeledImageSet:
    """The usable unlabeled images, and why each other file is excluded.

    Attributes:
        fingerprint: The hash of the content and order of the usable images.
        kept: The paths of the usable images.
        unreadable: The reason for each file that cannot be read.
        evaluation: The evaluation image that each copy shows.
    """

    fingerprint: str = ''
    kept: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    evaluation: dict[str, str] = field(default_factory=dict)

    def format_summary(self) -> str:
        """Return the count of each group, with the first excluded paths."""
        text = f'The student trains on {len(self.kept):,} unlabeled images.'
        for reason, paths in (
            ('unreadable', list(self.unreadable)),
            ('copies of evaluation images', list(self.evaluation)),
        ):
            if paths:
                examples = format_examples(paths, 3)
                text += f' Excluded as {reason}: {len(paths):,} ({examples}).'
        return text


def list_images(
    directories: Sequence[str], count: int | None = None
) -> tuple[list[str], dict[str, str]]:
    """List the images below directories.

    Args:
        directories: The directories, which may overlap.
        count: If given, the size of a random subset, which is the same at
            every call.

    Returns:
        The absolute paths of the images, and the reason for each file that
        was skipped, such as an unsupported format.
    """
    unique_paths: dict[str, None] = {}
    skipped: dict[str, str] = {}
    for directory in directories:
        root = os.path.abspath(os.path.expanduser(directory))
        listing = scan_images(root)
        for name in listing.files:
            unique_paths[os.path.join(root, name)] = None
        for reason, names in listing.skipped.items():
            skipped |= {os.path.join(root, name): reason for name in names}
    paths = list(unique_paths)
    if count is not None and count < len(paths):
        indices = np.random.default_rng(0).permutation(len(paths))[:count]
        paths = [paths[index] for index in np.sort(indices)]
    return paths, skipped


def _hash_digests(digests: np.ndarray) -> str:
    return hashlib.sha256(digests.tobytes()).hexdigest()


def _open_cache_store(kind: str, **settings: Any) -> ShardStore:
    settings['version'] = _INDEX_VERSION
    return ShardStore.create(get_cache_path(kind, settings), kind, settings)


def _iterate_rows(store: ShardStore) -> Iterator[dict[str, Any]]:
    for number, row_count in zip(*store.list_shards()):
        yield from store.read_shard(number, row_count)


def _load_thumbnail_row(paths: Sequence[str], index: int) -> dict[str, Any]:
    try:
        image = read_image(paths[index], min_size=8 * THUMBNAIL_SIZE)
    except UserError as error:
        message = str(error).replace(paths[index], _PATH_PLACEHOLDER)
        return dict(
            error=message.encode(errors='replace').decode(),
            pixels=bytes(THUMBNAIL_SIZE**2),
            aspect_ratio=1.0,
        )
    return dict(
        error='',
        pixels=create_thumbnail(image).tobytes(),
        aspect_ratio=image.shape[1] / image.shape[0],
    )


def _write_thumbnails(
    paths: Sequence[str], digests: np.ndarray, num_workers: int
) -> ShardStore:
    """Decode every image once, into a store that its content identifies."""
    store = _open_cache_store('thumbnails', images=_hash_digests(digests))
    fill_store(
        store,
        len(paths),
        functools.partial(_load_thumbnail_row, paths),
        lambda _, rows: rows,
        'Decoding images',
        num_workers,
    )
    return store


def _stack_thumbnails(rows: Sequence[Mapping[str, Any]]) -> Thumbnails:
    buffer = bytearray(b''.join(row['pixels'] for row in rows))
    pixels = torch.frombuffer(buffer, dtype=torch.uint8).float()
    return Thumbnails(
        pixels.view(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE),
        torch.tensor([row['aspect_ratio'] for row in rows]),
    )


def _write_matches(
    images: ShardStore, image_count: int, references: ShardStore
) -> ShardStore:
    """Store each image's error and the index of its original, or -1."""
    store = _open_cache_store(
        'duplicates',
        images=images.settings['images'],
        references=references.settings['images'],
    )

    @functools.cache
    def build_index() -> DuplicateIndex | None:
        rows = list(_iterate_rows(references))
        return DuplicateIndex(_stack_thumbnails(rows)) if rows else None

    def match_rows(_: list[int], rows: list[dict]) -> list[dict]:
        originals = [-1] * len(rows)
        if (index := build_index()) is not None:
            originals = index.find_originals(_stack_thumbnails(rows)).tolist()
        return [
            dict(error=row['error'], original=original)
            for row, original in zip(rows, originals)
        ]

    fill_store(
        store,
        image_count,
        lambda index: shards.read_row(images, index, image_count),
        match_rows,
        'Comparing with evaluation images',
        batch_size=shards.SHARD_ROWS,
    )
    return store


def build_unlabeled_image_set(
    paths: Sequence[str],
    evaluation_paths: Sequence[str],
    num_workers: int = 0,
    skipped: Mapping[str, str] | None = None,
) -> UnlabeledImageSet:
    """Exclude images that are unreadable or copy an evaluation image.

    Thumbnails and matches are cached by the content of the files. Every rank
    must call this function.

    Args:
        paths: The candidate images.
        evaluation_paths: The validation and test images, if any.
        num_workers: The number of processes that decode images.
        skipped: Further unreadable files to report, with the reasons.

    Returns:
        The usable images, in the order of ``paths``, and the others.

    Raises:
        UserError: If an evaluation image is unreadable or no image is usable.
    """
    references = _write_thumbnails(
        evaluation_paths,
        run_on_main_process(hash_files, evaluation_paths),
        num_workers,
    )
    for path, row in zip(evaluation_paths, _iterate_rows(references)):
        if row['error']:
            message = row['error'].replace(_PATH_PLACEHOLDER, path)
            raise UserError(f'An evaluation image is unreadable. {message}')
    digests = run_on_main_process(hash_files, paths)
    thumbnails = _write_thumbnails(paths, digests, num_workers)
    matches = _write_matches(thumbnails, len(paths), references)

    images = UnlabeledImageSet(unreadable=dict(skipped or {}))
    is_kept = np.zeros(len(paths), bool)
    for index, (path, row) in enumerate(zip(paths, _iterate_rows(matches))):
        if error := row['error']:
            images.unreadable[path] = error.replace(_PATH_PLACEHOLDER, path)
        elif row['original'] >= 0:
            images.evaluation[path] = evaluation_paths[row['original']]
        else:
            images.kept.append(path)
            is_kept[index] = True
    if not images.kept:
        raise UserError(
            f'No unlabeled image is usable. {images.format_summary()} Give '
            'other directories of images.'
        )
    images.fingerprint = _hash_digests(digests[is_kept])
    return images
