import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.packing import pack_source
from mmsynssl.datasets.splits import hold_out_scenes, require_disjoint_splits
from mmsynssl.utils import UserError
from tests.helpers.view_stores import write_plain_scenes, write_rendered_store


def hold_out_names(names, interval):
    splits = hold_out_scenes(SimpleNamespace(names=names), interval)
    return [{names[i] for i in splits[s].scenes} for s in ('train', 'val')]


def list_scenes(root, split, **options):
    dataset = SyntheticViewDataset(root, split=split, **options)
    return [dataset.source.names[scene] for scene in dataset.scenes]


@given(
    st.lists(st.text('abc12', min_size=1), min_size=2, unique=True),
    st.sampled_from([2, 5, 50]),
)
def test_added_scenes_move_no_training_scene_to_validation(names, interval):
    old_train, _ = hold_out_names(names[: len(names) // 2], interval)
    train, val = hold_out_names(sorted(names), interval)
    assert val and not val & (old_train | train)
    assert train | val == set(names)


def test_one_room_in_50_is_held_out_with_all_its_trajectories():
    names = [f'room{i}/seq-0{j}' for i in range(2500) for j in (1, 2)]
    names += [f'scene{i:04d}_0{j}' for i in range(2500) for j in (0, 1)]
    train, val = hold_out_names(names, 50)
    assert len(val) == pytest.approx(200, abs=60)
    assert not {name[:-2] for name in train} & {name[:-2] for name in val}


def test_trajectories_below_one_directory_are_separate_scenes():
    train, val = hold_out_names([f'all/seq-{i}' for i in range(5)], 50)
    assert (len(train), len(val)) == (4, 1)


def test_missing_shard_does_not_move_rendered_holdout(tmp_path):
    write_rendered_store(tmp_path, 7)
    (tmp_path / 'shards/00000001-2.arrow').unlink()
    names = list_scenes(tmp_path, 'val', holdout_every=3)
    assert names == ['scene 0', 'scene 3', 'scene 6']


@pytest.mark.slow
def test_packed_copy_has_the_split_of_its_source(tmp_path):
    root = write_plain_scenes(tmp_path / 'in', 'bcdefgh')
    pack_source(root, tmp_path / 'out', worker_count=1, check=False)
    write_plain_scenes(root, 'a')
    pack_source(root, tmp_path / 'out', worker_count=1, check=False)
    expected = list_scenes(root, 'val', holdout_every=3)
    assert (
        sorted(list_scenes(tmp_path / 'out', 'val', holdout_every=3))
        == expected
    )

    train = SyntheticViewDataset(tmp_path / 'out', split='train')
    with pytest.raises(UserError, match='same rooms'):
        val = SyntheticViewDataset(root, split='val', holdout_every=2)
        require_disjoint_splits(train.split, val.split)

    # A store without the setting is split by number, also once it is extended.
    manifest = json.loads((tmp_path / 'out/store.json').read_text())
    del manifest['settings']['holdout']
    (tmp_path / 'out/store.json').write_text(json.dumps(manifest))
    pack_source(root, tmp_path / 'out', worker_count=1, check=False)
    assert list_scenes(tmp_path / 'out', 'val', holdout_every=3) == list('beh')


@pytest.mark.parametrize('split', ['train', 'val'])
def test_stores_with_one_seed_are_rejected(tmp_path, split):
    write_rendered_store(tmp_path / 'train', 3)
    write_rendered_store(tmp_path / 'val', 2)
    with pytest.raises(UserError, match='2 of the 3 training.*another --seed'):
        SyntheticViewDataset(tmp_path, split=split)
    shutil.rmtree(tmp_path / 'val')
    write_rendered_store(tmp_path / 'val', 2, seed=1)
    assert len(list_scenes(tmp_path, split)) == dict(train=3, val=2)[split]


def test_copies_of_validation_scenes_are_left_out_of_training(tmp_path):
    write_plain_scenes(tmp_path / 'train', 'abc')
    write_plain_scenes(tmp_path / 'val', 'd')
    shutil.copytree(tmp_path / 'train/b', tmp_path / 'val/renamed')
    assert list_scenes(tmp_path, 'train') == ['a', 'c']
    assert list_scenes(tmp_path, 'val') == ['d', 'renamed']


def test_copies_of_held_out_scenes_are_left_out_of_training(tmp_path):
    write_plain_scenes(tmp_path, 'abc')
    train_names = list_scenes(tmp_path, 'train')
    (val_name,) = list_scenes(tmp_path, 'val')
    shutil.copytree(tmp_path / val_name, tmp_path / f'{val_name} copy')
    assert np.array_equal(list_scenes(tmp_path, 'train'), train_names)
