"""Invalidation and write order of the kernel cache."""

import os
from unittest import mock

from mmsynssl.compat import numba_cache


def test_kernel_is_recompiled_when_its_helper_changes(tmp_path):
    import numba

    (file := tmp_path / 'kernel.py').write_text('def one(): return helper()')
    for value in 1, 2:
        (tmp_path / 'helper.py').write_text(
            text := f'helper = lambda: {value}'
        )
        numba_cache._hash_sources.cache_clear()  # as in a new process
        namespace = dict(__name__=numba_cache.__name__)
        exec(text, namespace)
        namespace['helper'] = numba.njit(namespace['helper'])
        exec(compile(file.read_text(), file, 'exec'), namespace)
        assert numba.njit(cache=True)(namespace['one'])() == value


def test_index_never_points_to_stale_code(tmp_path):
    from numba.core.caching import FunctionCache

    def open_cache_file(version):
        cache_file = FunctionCache(numba_cache.patch_cache)._cache_file
        cache_file._cache_path = str(tmp_path)
        cache_file._index_path = str(tmp_path / 'kernel.nbi')
        cache_file._source_stamp = version
        return cache_file

    def replace_and_load(source, target, replace=os.replace):
        replace(source, target)
        if str(target).startswith(str(tmp_path)):
            loaded.append(open_cache_file('new').load('float32'))

    open_cache_file('old').save('float32', 'old code')
    loaded = []
    with mock.patch('os.replace', replace_and_load):
        open_cache_file('new').save('float32', 'new code')
    assert loaded == [None, 'new code']


def test_other_packages_keep_the_upstream_cache():
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    cache_file = FunctionCache(
        test_index_never_points_to_stale_code
    )._cache_file
    assert cache_file.save.__func__ is IndexDataCacheFile.save
