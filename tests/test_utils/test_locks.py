from unittest import mock

import pytest
from filelock import FileLock, Timeout

from mmsynssl.utils import (
    UserError,
    get_or_create_cache_directory,
    lock_directory,
)


def test_lock_is_held_until_outermost_block_exits(tmp_path):
    for name in '.partial-0123abcd.pth', '.partial-notes':
        (tmp_path / name).touch()
    other_lock = FileLock(tmp_path / '.lock', blocking=False)
    with lock_directory(tmp_path):
        with lock_directory(tmp_path / '../' / tmp_path.name):
            assert [f.name for f in tmp_path.glob('.p*')] == ['.partial-notes']
        with pytest.raises(Timeout):
            other_lock.acquire()
    with (
        other_lock,
        pytest.raises(UserError, match='Another job'),
        lock_directory(tmp_path),
    ):
        pass


def test_interrupted_cache_is_filled_again():
    fill_directory = mock.Mock(side_effect=[KeyboardInterrupt, None])
    with pytest.raises(KeyboardInterrupt):
        get_or_create_cache_directory('notes', 1, fill_directory)
    assert get_or_create_cache_directory(
        'notes', 1, fill_directory
    ) == get_or_create_cache_directory('notes', 1, fill_directory)
    assert fill_directory.call_count == 2
