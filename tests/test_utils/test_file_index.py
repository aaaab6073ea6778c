import errno
import os
import time
from unittest import mock

import pytest

from mmsynssl.utils import UserError, file_index, find_files
from mmsynssl.utils.class_directories import (
    find_labeled_images,
    list_class_names,
)
from mmsynssl.utils.file_index import record_output_file
from mmsynssl.utils.images import find_images


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.fixture
def cached_root(tmp_path, monkeypatch):
    """A directory whose listing is in the cache."""
    monkeypatch.setattr(file_index, '_MIN_CACHED_FILE_COUNT', 1)
    monkeypatch.setattr(file_index, '_MIN_DIRECTORY_AGE_SECONDS', 0)
    root = tmp_path / 'images'
    create_files(root, 'a/b/1.jpg', 'a/caf\udce9\n.JPG', 'empty/notes.txt')
    (root / 'disk').symlink_to(tmp_path / 'unmounted')
    time.sleep(0.02)  # one tick of the file system's clock
    assert len(find_files(root, {'.jpg'})) == 2
    return root


def test_unchanged_directory_is_read_from_cache(cached_root):
    with mock.patch('os.scandir', side_effect=AssertionError):
        listing = file_index.scan_directory(cached_root, {'.jpg'})
    assert listing.files == ['a/b/1.jpg', 'a/caf\udce9\n.JPG']
    assert listing.skipped == {file_index.BROKEN_LINK: ['disk']}


@pytest.mark.parametrize(
    'modify, added, removed',
    [
        (lambda root: create_files(root, 'a/b/2.jpg'), ['a/b/2.jpg'], []),
        (lambda root: create_files(root, 'empty/2.jpg'), ['empty/2.jpg'], []),
        (lambda root: (root / 'a/b/1.jpg').unlink(), [], ['a/b/1.jpg']),
        (
            lambda root: (root / 'a/b').rename(root / 'a/c'),
            ['a/c/1.jpg'],
            ['a/b/1.jpg'],
        ),
        (
            lambda root: create_files(root.parent, 'unmounted/2.jpg'),
            ['disk/2.jpg'],
            [],
        ),
    ],
)
def test_modification_invalidates_cache(cached_root, modify, added, removed):
    expected = set(find_files(cached_root, {'.jpg'})).union(added)
    statuses = {p: p.stat() for p in cached_root.glob('**/') if p.exists()}
    modify(cached_root)
    for path, status in statuses.items():  # rsync and tar restore the mtimes
        if path.exists():
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert set(find_files(cached_root, {'.jpg'})) == expected - set(removed)


def test_recently_modified_directory_is_not_cached(cached_root, monkeypatch):
    monkeypatch.setattr(file_index, '_MIN_DIRECTORY_AGE_SECONDS', 60)
    create_files(cached_root, '2.jpg')
    find_files(cached_root, {'.jpg'})
    with mock.patch('os.scandir', side_effect=os.scandir) as scandir:
        assert len(find_files(cached_root, {'.jpg'})) == 3
    assert scandir.called


def test_metadata_files_and_link_cycles_are_ignored(tmp_path):
    metadata = '._a.png', '__MACOSX/a.png', 'Thumbs.db', '@eaDir/a.png/s.jpg'
    create_files(tmp_path, 'b/1.JPEG', 'a.png', 'README', *metadata)
    (tmp_path / 'b/loop').symlink_to(tmp_path)
    assert find_images(tmp_path) == ['a.png', 'b/1.JPEG']
    assert find_files(tmp_path, None) == ['README', 'a.png', 'b/1.JPEG']


def test_unreadable_directory_is_an_error(tmp_path):
    error = PermissionError(errno.EACCES, 'Permission denied', 'cats')
    with (
        mock.patch('os.scandir', side_effect=error),
        pytest.raises(UserError, match='cats: Permission denied'),
    ):
        find_images(tmp_path)


def test_skipped_files_are_counted_and_named_once(tmp_path, capsys):
    create_files(tmp_path, 'a.jpg', 'b.CR2', 'c/d.jxl', 'notes.txt')
    (tmp_path / 'cats').symlink_to('missing')
    assert find_images(tmp_path) == find_images(tmp_path) == ['a.jpg']
    _, link_line, format_line = capsys.readouterr().err.splitlines()
    assert link_line == f'  1 x {file_index.BROKEN_LINK}: cats'
    assert format_line.startswith('  2 x unsupported image format')
    assert format_line.endswith(': b.CR2, c/d.jxl')
    (tmp_path / 'a.jpg').unlink()
    with pytest.raises(UserError, match='(?s)holds no images.*b.CR2'):
        find_images(tmp_path)


def test_generated_images_are_not_inputs(tmp_path, monkeypatch):
    root = tmp_path / 'images'
    monkeypatch.setenv('MMSYNSSL_CACHE', str(root / 'cache'))
    record_output_file(root / 'a/sheet.png')
    outputs = 'a/sheet.png', 'a/1.prediction.png', 'run/vis_data/1.png'
    create_files(root, 'a/1.jpg', 'sheet.png', 'cache/nyuv2/1.png', *outputs)
    assert find_images(root) == ['a/1.jpg', 'sheet.png']
    assert find_images(root / 'cache/nyuv2') == ['1.png']
    assert find_images((root / 'a').rename(tmp_path / 'moved')) == ['1.jpg']


def test_class_index_is_shared_between_splits(tmp_path):
    create_files(tmp_path / 'train', 'Zebra/1.jpg', 'ant/1.jpg', 'café/1.jpg')
    create_files(tmp_path / 'val', 'CAFE\u0301/x/1.jpg', 'zebra/1.jpg')
    class_names = list_class_names(tmp_path / 'train')
    assert class_names == ['Zebra', 'ant', 'café']
    assert find_labeled_images(tmp_path / 'val', class_names)[1] == [2, 0]
    create_files(tmp_path / 'val', 'ants/1.jpg')
    with pytest.raises(UserError, match="val/ants.*Did you mean 'ant'"):
        find_labeled_images(tmp_path / 'val', class_names)


def test_classes_that_differ_only_in_case_stay_distinct(tmp_path):
    create_files(tmp_path, 'A/1.jpg', 'a/1.jpg')
    assert find_labeled_images(tmp_path, ['A', 'a'])[1] == [0, 1]


def test_broken_or_duplicate_class_link_is_an_error(tmp_path):
    create_files(tmp_path, 'ant/1.jpg')
    (tmp_path / 'bee').symlink_to('missing')
    with pytest.raises(UserError, match='broken symbolic link.*bee'):
        list_class_names(tmp_path)
    with pytest.raises(UserError, match='broken symbolic link.*bee'):
        find_labeled_images(tmp_path, ['ant', 'bee'])
    (tmp_path / 'bee').unlink()
    (tmp_path / 'bee').symlink_to('ant')
    with pytest.raises(UserError, match='bee resolves to the same'):
        find_labeled_images(tmp_path, ['ant', 'bee'])
