import pickle
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from mmsynssl import datasets
from mmsynssl.datasets import PhotoDataset, SyntheticViewDataset, collate_views
from mmsynssl.utils import UserError

PIPELINE = [datasets.RandomResizedCropViews(40), datasets.PackViews()]


@pytest.fixture(autouse=True)
def fixed_memory(monkeypatch):
    monkeypatch.setattr(
        'mmsynssl.datasets.view_cache.get_rank_memory', lambda: 3 * 2**30
    )


@pytest.fixture
def data_root(pretraining_data, tmp_path):
    return shutil.copytree(pretraining_data, tmp_path / 'data')


def read_items(dataset):
    np.random.seed(0)
    return [dataset[index] for index in range(len(dataset))]


@pytest.mark.parametrize('pipeline', [[], PIPELINE])
@pytest.mark.parametrize(
    'cls, name',
    [(SyntheticViewDataset, 'scenenet'), (PhotoDataset, 'places365')],
)
def test_cached_items_equal_decoded_items(data_root, cls, name, pipeline):
    expected = read_items(cls(data_root / name, pipeline, cache=False))
    dataset = cls(data_root / name, pipeline)
    for item in read_items(dataset):
        item['img'][:] = 0  # An item does not alias the cache.
    shutil.rmtree(data_root)
    np.testing.assert_equal(read_items(dataset), expected)


def test_changing_targets_reads_the_new_maps(data_root):
    dataset = SyntheticViewDataset(data_root / 'scenenet', targets=['contour'])
    read_items(dataset)
    dataset.targets = ('depth',)
    expected = SyntheticViewDataset(
        data_root / 'scenenet', targets=['depth'], cache=False
    )
    np.testing.assert_equal(read_items(dataset), read_items(expected))


def test_workers_share_one_cache_and_one_storage_per_batch(data_root):
    pipeline = [datasets.ResizeViews(50), datasets.PackViews()]
    dataset = PhotoDataset(data_root / 'places365', pipeline)
    (batch,) = DataLoader(dataset, 7, collate_fn=collate_views, num_workers=1)
    shutil.rmtree(data_root)
    expected = collate_views(read_items(dataset))
    tensors = batch['img'], batch['homography'], batch.pop('channel')
    assert len({x.untyped_storage().data_ptr() for x in tensors}) == 1
    del expected['channel']
    torch.testing.assert_close(batch, expected, atol=0, rtol=0)


@pytest.mark.parametrize('reason', ['disabled', 'too large', 'spawned'])
def test_uncached_dataset_reads_its_files(data_root, monkeypatch, reason):
    if reason == 'too large':  # 7 images of 12 kB
        monkeypatch.setattr(
            'mmsynssl.datasets.view_cache.get_rank_memory',
            lambda: 2 * 2**30 + 4 * 80_000,
        )
    dataset = PhotoDataset(data_root / 'places365', cache=reason != 'disabled')
    if reason == 'spawned':
        dataset = pickle.loads(pickle.dumps(dataset))
    assert dataset[0]['img'].shape == (1, 64, 64, 3)
    dataset.get_path(0).unlink()
    with pytest.raises(UserError, match='00000000.jpg'):
        dataset[0]
