import pytest

from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.categories import BUILT_IN_CATEGORIES
from tests.helpers.view_stores import write_rendered_store


def open_dataset(root, split=None):
    return SyntheticViewDataset(root, split=split, families=True)


def read_categories(dataset):
    """Return the category that the labels give to each visible instance."""
    item, names = dataset[0], ['', *dataset.metainfo['families']]
    pairs = zip(item['instance'].ravel().tolist(), item['semantic'].ravel())
    return {instance: names[index] for instance, index in pairs}


def assert_labels_match(dataset, categories):
    actual = read_categories(dataset)
    assert len(actual) > 2
    assert actual == {i: categories[(i - 1) % len(categories)] for i in actual}


def test_built_in_categories_have_one_index_in_every_store(tmp_path):
    for name, categories in (
        ('a', ['wall', 'mug']),
        ('b', ['Aa', 'bed', 'wall']),
    ):
        dataset = open_dataset(
            write_rendered_store(tmp_path / name, 1, 0, categories)
        )
        assert dataset.metainfo['families'][:95] == list(BUILT_IN_CATEGORIES)
        assert_labels_match(dataset, categories)


def test_built_in_indices_equal_those_of_released_quick_start():
    """Its 250 rooms have these 95 categories, which were numbered by name."""
    assert list(BUILT_IN_CATEGORIES[:95]) == sorted(BUILT_IN_CATEGORIES[:95])
    assert BUILT_IN_CATEGORIES.index('window') == 94


@pytest.mark.slow
def test_every_catalog_category_is_built_in():
    from mmsynssl.synthesis.assets.catalog import CATEGORIES

    assert CATEGORIES.keys() <= set(BUILT_IN_CATEGORIES)


def test_validation_store_uses_classes_of_training_store(tmp_path):
    write_rendered_store(tmp_path / 'train', 1, 0, ['bolt', 'nut', 'wall'])
    write_rendered_store(tmp_path / 'val', 1, 1, ['nut', 'axle'])
    train, val = (open_dataset(tmp_path, split) for split in ('train', 'val'))
    assert val.metainfo['families'] == train.metainfo['families']
    assert_labels_match(val, ['nut', ''])


def test_many_user_categories_replace_absent_built_in_ones(tmp_path):
    categories = ['wall', *(f'part {index}' for index in range(126))]
    dataset = open_dataset(write_rendered_store(tmp_path, 1, 0, categories))
    names = dataset.metainfo['families']
    assert sorted(names) == sorted(categories)
    assert names.index('wall') == BUILT_IN_CATEGORIES.index('wall')
    assert_labels_match(dataset, categories)


def test_adopted_classes_replace_cached_labels(tmp_path):
    dataset = open_dataset(
        write_rendered_store(tmp_path, 1, 0, ['wall', 'nut'])
    )
    assert dataset[0]['semantic'].min() > 2
    dataset.set_categories(['bed', 'wall'], extend=True)
    assert dataset.metainfo['families'] == ['bed', 'wall', 'nut']
    assert_labels_match(dataset, ['wall', 'nut'])
