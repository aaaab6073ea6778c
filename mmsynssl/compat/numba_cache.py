"""A disk cache for this package's numba kernels that never loads stale code.

numba checks only a kernel's own source file, although functions from other
files are compiled into it, so an upgrade leaves their old code in use.

It also writes the index entry for a numbered data file before the file itself.
A process that starts in between loads the previous file with that number: the
code of an earlier release, or of other argument types.
"""

import functools
import hashlib
from pathlib import Path
from typing import Any

from mmsynssl.utils import hash_file, hash_settings


@functools.cache
def _hash_sources(directory: Path) -> str:
    paths = sorted(directory.glob('*.py'))
    return hash_settings([hash_file(path) for path in paths])


def _save_under_unique_name(cache_file: Any, key: Any, data: Any) -> None:
    """Write ``data`` to a file named by its key, and then update the index."""
    digest = hashlib.sha256(repr((cache_file._source_stamp, key)).encode())
    name = cache_file._data_name(int(digest.hexdigest()[:15], 16))
    cache_file._save_data(name, data)
    # A concurrent writer's entry may be lost here, and is compiled again.
    cache_file._save_index({**cache_file._load_index(), key: name})


def patch_cache(module: Any) -> None:
    """Fix both problems for kernels in ``mmsynssl``, and for no others."""
    upstream_init = module.Cache.__init__

    def initialize_cache(cache: Any, function: Any) -> None:
        upstream_init(cache, function)
        if str(function.__module__).startswith('mmsynssl.'):
            directory = Path(function.__code__.co_filename).parent
            cache_file = cache._cache_file
            cache_file._source_stamp = _hash_sources(directory)
            cache_file.save = functools.partial(
                _save_under_unique_name, cache_file
            )

    module.Cache.__init__ = initialize_cache
