from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset

from mmsynssl.datasets import MixedBatchSampler, SceneSampler
from mmsynssl.utils import UserError


def build_sampler(sizes, batch_size, rank=0, world_size=1):
    dataset = mock.Mock(scene_sizes=np.array(sizes))
    target = 'mmsynssl.datasets.samplers.get_dist_info'
    with mock.patch(target, return_value=(rank, world_size)):
        return SceneSampler(dataset, batch_size, seed=1)


@given(
    st.lists(st.integers(1, 9), min_size=12, max_size=30),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 10**6),
)
def test_global_batch_has_distinct_scenes(
    sizes, batch_size, world_size, epoch
):
    def sample_batches(*arguments):
        sampler = build_sampler(sizes, *arguments)
        sampler.set_epoch(epoch)
        return np.reshape(list(sampler), (-1, arguments[0]))

    global_batches = np.hstack(
        [sample_batches(batch_size, r, world_size) for r in range(world_size)]
    )
    scene_indices = np.repeat(range(len(sizes)), sizes)
    assert all(
        len(set(row)) == len(row) for row in scene_indices[global_batches]
    )
    assert (
        np.sort(global_batches)
        == np.sort(sample_batches(batch_size * world_size))
    ).all()


def test_epochs_visit_every_pair_equally():
    sampler, index_counts = build_sampler([6] * 4, 2), Counter()
    for epoch in range(6):
        sampler.set_epoch(epoch)
        index_counts.update(sampler)
    assert index_counts == Counter(range(24))


def test_too_few_scenes_are_rejected():
    with pytest.raises(UserError, match='batch of 8 pairs.*has 7'):
        build_sampler([100] * 7, 4, world_size=2)


def sample_mixed_batches(sizes, ratio, batch_size, rank=0, world_size=1):
    dataset = ConcatDataset([range(size) for size in sizes])
    target = 'mmsynssl.datasets.samplers.get_dist_info'
    with mock.patch(target, return_value=(rank, world_size)):
        sampler = MixedBatchSampler(dataset, batch_size, ratio, seed=1)
    return np.reshape(list(sampler), (-1, batch_size))


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 4, 8]))
def test_mixed_batches_keep_their_ratio_on_any_ranks(first, second, ranks):
    sizes = first, second
    batches = sample_mixed_batches(sizes, [3, 1], 8)
    assert ((batches < first).sum(1) == 6).all()
    assert set(batches.flat) == set(range(first + second))
    assert np.ptp(np.bincount(batches.flat)[first:]) <= 1
    for rank in range(ranks):
        actual = sample_mixed_batches(sizes, [3, 1], 8 // ranks, rank, ranks)
        assert (actual == batches[:, rank::ranks]).all()


@pytest.mark.parametrize(
    ('ratio', 'batch_size', 'message'),
    [
        ([1], 4, 'source_ratio'),
        ([1, 0], 4, 'source_ratio'),
        (None, 1, 'global batch of 1'),
    ],
)
def test_mixed_batches_reject_invalid_settings(ratio, batch_size, message):
    with pytest.raises(UserError, match=message):
        sample_mixed_batches([5, 5], ratio, batch_size)
