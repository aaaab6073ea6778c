"""Selection of unlabeled images, and its cache."""

import os
import shutil

import pytest

from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain import unlabeled_images
from mmsynssl.workflows.selftrain.unlabeled_images import (
    build_unlabeled_image_set,
    list_images,
)
from tests.helpers.dense_data import generate_image, write_image


def write_seeded_image(path, seed):
    """Write an uncompressed image, whose size does not depend on ``seed``."""
    write_image(path, generate_image(seed, (40, 32)))


def select_images(root):
    paths, skipped = list_images([root / 'photos'] * 2)
    return build_unlabeled_image_set(
        paths, [str(root / 'test.bmp')], skipped=skipped
    )


@pytest.fixture
def root(tmp_path):
    root = tmp_path / 'data'
    write_seeded_image(root / 'test.bmp', 0)
    for seed in range(4):
        write_seeded_image(root / f'photos/{seed}.bmp', seed)
    (root / 'photos/empty.png').touch()
    return root


def test_excluded_files_are_counted_and_named(root):
    (root / 'photos/link.png').symlink_to('nowhere')
    (root / 'photos/raw.cr2').touch()
    images = select_images(root)
    assert images.kept == [str(root / f'photos/{i}.bmp') for i in (1, 2, 3)]
    assert images.evaluation == {
        str(root / 'photos/0.bmp'): str(root / 'test.bmp')
    }
    names = sorted(map(os.path.basename, images.unreadable))
    assert names == ['empty.png', 'link.png', 'raw.cr2']
    summary = images.format_summary()
    assert 'unreadable: 3' in summary
    assert all(name in summary for name in [*names, '0.bmp'])


def test_moved_images_are_not_decoded_again(root, monkeypatch):
    expected = select_images(root).fingerprint
    moved = shutil.copytree(root, root.with_name('moved'))
    monkeypatch.setattr(unlabeled_images, 'read_image', None)
    images = select_images(moved)
    assert images.fingerprint == expected
    path = str(moved / 'photos/empty.png')
    assert path in images.unreadable[path]


@pytest.mark.parametrize(
    'name, seed, expected',
    [('photos/1.bmp', 0, ['0.bmp', '1.bmp']), ('test.bmp', 2, ['2.bmp'])],
)
def test_edits_that_keep_size_and_mtime_are_seen(name, seed, expected, root):
    fingerprint, status = select_images(root).fingerprint, os.stat(root / name)
    write_seeded_image(root / name, seed)
    os.utime(root / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    images = select_images(root)
    assert list(map(os.path.basename, images.evaluation)) == expected
    assert images.fingerprint != fingerprint


def test_an_excluded_file_does_not_change_the_fingerprint(root):
    expected = select_images(root).fingerprint
    write_seeded_image(root / 'photos/copy.png', 0)
    assert select_images(root).fingerprint == expected


def test_unusable_inputs_raise(root):
    copy, empty = str(root / 'photos/0.bmp'), str(root / 'photos/empty.png')
    with pytest.raises(UserError, match='No unlabeled image is usable'):
        build_unlabeled_image_set([copy], [str(root / 'test.bmp')])
    with pytest.raises(UserError, match='evaluation image.*empty.png'):
        build_unlabeled_image_set([copy], [empty])


def test_a_larger_count_extends_the_subset(root):
    small, large = (list_images([root / 'photos'], n)[0] for n in (2, 4))
    assert (len(small), len(large)) == (2, 4) and set(small) < set(large)
