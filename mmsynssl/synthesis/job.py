"""Resumable rendering of a dataset on many processes and machines."""

import contextlib
import os
import sys
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import TYPE_CHECKING, Any

import loky
import numpy as np

from mmsynssl.store import ShardStore
from mmsynssl.store.jobs import register_writer, show_progress
from mmsynssl.synthesis.scene import CLASSES
from mmsynssl.synthesis.settings import (
    DIRECTORY_FIELDS,
    ENGINE_VERSION,
    IMPORTER_VERSION,
    OBJECT_ENGINE_VERSION,
    ObjectSettings,
    RenderSettings,
    Settings,
    check_range,
)
from mmsynssl.synthesis.worker import initialize_worker, write_scene
from mmsynssl.utils.errors import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.resources import get_cpu_count

if TYPE_CHECKING:
    from mmsynssl.synthesis.library import Library
    from mmsynssl.synthesis.objects.library import ObjectLibrary

__all__ = [
    'ENGINE_VERSION',
    'ObjectSettings',
    'RenderSettings',
    'render_dataset',
]

MAX_SCENES = 10_000_000
MAX_WORKERS = 1024
BACKGROUND_CLASS = 'background'
_WORKER_ENVIRONMENT = dict(
    OMP_NUM_THREADS='1',
    OPENBLAS_NUM_THREADS='1',
    MKL_NUM_THREADS='1',
    VECLIB_MAXIMUM_THREADS='1',
    OPENCV_FOR_THREADS_NUM='1',
    PYTHONSAFEPATH='1',  # files in the working directory must not be imported
)


def _render_scenes(
    settings: Settings, out: PathLike, indices: np.ndarray, workers: int
) -> Generator[int, None, None]:
    """Render scenes in worker processes, and yield the size of each shard."""
    # Unlike multiprocessing, loky neither forks the caller with the libraries
    # that it has loaded nor imports its main script again.
    executor = loky.ProcessPoolExecutor(
        workers,
        initializer=initialize_worker,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT,
    )
    remaining = map(int, indices)
    pending: set[Future[int]] = set()
    try:
        while True:
            # A future for each of millions of scenes would exhaust the memory.
            pending |= {
                executor.submit(write_scene, settings, os.fspath(out), index)
                for index in islice(remaining, 2 * workers - len(pending))
            }
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    except loky.BrokenProcessPool as error:
        raise UserError(
            'A render worker was terminated. If memory ran out, use fewer '
            'workers. The same command resumes the job.'
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _build_store_settings(
    out: PathLike, settings: Settings, library: 'Library'
) -> dict[str, Any]:
    """Return the settings that the manifest of the store ``out`` must have."""
    fields = settings.to_dict()
    # Directories are identified by their content, so that they can be moved.
    store_settings = {
        **{k: v for k, v in fields.items() if k not in DIRECTORY_FIELDS},
        'paired': True,
        'classes': CLASSES,
        'engine_version': ENGINE_VERSION,
        'library': library.fingerprint_listing(),
    }
    # The manifests of importer version 1 have neither of the following keys.
    if not library.is_empty and (
        not ShardStore.exists(out)
        or 'library_content' in ShardStore(out).settings
    ):
        store_settings['library_content'] = library.fingerprint_content()
        if settings.assets is not None:
            store_settings['importer_version'] = IMPORTER_VERSION
    return store_settings


def _build_object_store_settings(objects: 'ObjectLibrary') -> dict[str, Any]:
    """Return the settings in which a store of objects differs from rooms."""
    return dict(
        objects=objects.fingerprint_content(),
        paired=False,
        classes=[BACKGROUND_CLASS, *objects.classes],
        importer_version=IMPORTER_VERSION,
        object_engine_version=OBJECT_ENGINE_VERSION,
    )


def render_dataset(
    out: PathLike,
    scenes: int,
    settings: Settings,
    workers: int | None = None,
    rank: int = 0,
    world_size: int = 1,
) -> None:
    """Render the scenes that are missing from a store.

    A scene depends only on ``settings`` and its index, so a job can be killed,
    repeated, extended or split in any way.

    Args:
        out: Directory of the store, which is created if necessary.
        scenes: Total number of scenes. Their indices start at 0.
        settings: ``RenderSettings`` for rooms, or ``ObjectSettings`` for views
            of your meshes.
        workers: Number of worker processes; by default one for each CPU.
        rank: This job renders the scenes whose index modulo ``world_size`` is
            ``rank``.
        world_size: Number of jobs that share the dataset.

    Raises:
        UserError: If an argument or an input file is invalid, or if the store
            was rendered with other settings or input files.
    """
    check_range('scenes', scenes, 1, MAX_SCENES)
    check_range('world_size', world_size, 1, MAX_SCENES)
    check_range('rank', rank, 0, world_size - 1)
    workers = min(get_cpu_count(), MAX_WORKERS) if workers is None else workers
    check_range('workers', workers, 1, MAX_WORKERS)

    # This imports all asset builders, which readers of a store do not need.
    from mmsynssl.synthesis.library import Library
    from mmsynssl.synthesis.objects.library import ObjectLibrary

    library = Library(settings.assets, settings.textures, settings.layouts)
    store_settings = _build_store_settings(out, settings, library)
    objects = None
    if isinstance(settings, ObjectSettings):
        objects = ObjectLibrary(settings.objects)
        store_settings |= _build_object_store_settings(objects)
    missing = np.arange(rank, scenes, world_size)
    if ShardStore.exists(out):
        existing, _ = ShardStore.create(
            out, 'views', store_settings
        ).list_shards()
        missing = np.setdiff1d(missing, existing)
    if not len(missing):
        return
    if (
        settings.assets is not None
        and 'importer_version' not in store_settings
    ):
        raise UserError(
            f'{out} was rendered by an earlier release, which gave the meshes '
            f'in {settings.assets} other class names and colors. It can be '
            'read but not extended. Render into a new directory.'
        )
    # Repairing a file changes the fingerprint, so the store is created later.
    library.check_files()
    if objects:
        sizes = objects.check_files()
        print(f'Objects (longest side): {sizes}', file=sys.stderr)
    store = ShardStore.create(out, 'views', store_settings)

    workers = min(workers, len(missing))
    if classes := library.format_classes():
        print(f'Classes (number of meshes): {classes}', file=sys.stderr)
    print(
        f'Rendering {len(missing):,} of {scenes:,} scenes into {out}; '
        f'workers: {workers}',
        file=sys.stderr,
        flush=True,
    )
    shard_sizes = _render_scenes(settings, out, missing, workers)
    with register_writer(store), contextlib.closing(shard_sizes):
        show_progress(shard_sizes, len(missing), store.root)
