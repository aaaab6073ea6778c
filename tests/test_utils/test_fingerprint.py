import hashlib
import os
import shutil

import numpy as np
import pytest

from mmsynssl.utils import fingerprint
from mmsynssl.utils.fingerprint import (
    fingerprint_directory,
    fingerprint_files,
    hash_files,
)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr(fingerprint, '_MIN_MEMOIZED_BYTES', 0)
    monkeypatch.setattr(fingerprint, '_MIN_AGE_SECONDS', -1)
    monkeypatch.setattr(fingerprint, '_CHUNK_SIZE', 4)
    rng = np.random.default_rng(0)
    paths = [tmp_path / f'data/{i % 3}/{i}.bin' for i in range(10)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.bytes(100))
    return paths


@pytest.fixture
def read_paths(monkeypatch):
    """Record the files whose content is read."""
    recorded, hash_file = [], fingerprint.hash_file

    def record_read(path):
        recorded.append(path)
        return hash_file(path)

    monkeypatch.setattr(fingerprint, 'hash_file', record_read)
    return recorded


def test_digests_equal_sha256_and_are_read_once(paths, read_paths):
    expected = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
    assert list(map(bytes, hash_files(paths[:6]))) == expected[:6]
    assert list(map(bytes, hash_files(paths))) == expected
    assert list(map(bytes, hash_files(paths[::-1]))) == expected[::-1]
    assert sorted(read_paths) == sorted(paths)


def test_same_size_edit_with_restored_mtime_is_detected(paths):
    before, status = fingerprint_files(paths), paths[3].stat()
    while paths[3].stat().st_ctime_ns == status.st_ctime_ns:
        paths[3].write_bytes(bytes(100))
        os.utime(paths[3], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint_files(paths) != before


def test_recently_modified_files_are_not_memoized(
    paths, read_paths, monkeypatch
):
    monkeypatch.setattr(fingerprint, '_MIN_AGE_SECONDS', 60)
    assert fingerprint_files(paths) == fingerprint_files(paths)
    assert len(read_paths) == 2 * len(paths)


def test_directory_fingerprint_survives_move_and_copy(
    paths, read_paths, tmp_path
):
    expected = fingerprint_directory(tmp_path / 'data')
    moved = (tmp_path / 'data').rename(tmp_path / 'moved')
    assert fingerprint_directory(moved) == expected
    assert len(read_paths) == len(paths)
    copied = shutil.copytree(moved, tmp_path / 'copied')
    (copied / '.DS_Store').write_text('ignored')
    (copied / 'Thumbs.db').write_text('ignored')
    assert fingerprint_directory(copied) == expected


def test_directory_fingerprint_covers_names_and_suffixes(paths, tmp_path):
    root = tmp_path / 'data'
    expected = fingerprint_directory(root)
    (root / 'notes.txt').write_text('new')
    assert fingerprint_directory(root) != expected
    assert fingerprint_directory(root, {'.bin'}) == expected
    paths[0].rename(paths[0].with_name('00.bin'))
    assert fingerprint_directory(root, {'.bin'}) != expected


def test_missing_file_has_zero_digest(paths):
    paths[1].unlink()
    assert hash_files(paths[:3]).any(1).tolist() == [True, False, True]
    assert hash_files([]).shape == (0, 32)


def test_unusable_memo_does_not_change_fingerprint(
    paths, tmp_path, monkeypatch
):
    expected = fingerprint_files(paths)
    next((tmp_path / 'cache').glob('*/memo.npy')).write_bytes(b'truncated')
    assert fingerprint_files(paths) == expected
    monkeypatch.setenv('MMSYNSSL_CACHE', str(paths[0] / 'not_a_directory'))
    assert fingerprint_files(paths) == expected
