import json

import pytest

from mmsynssl.store import ShardStore
from mmsynssl.utils import UserError


@pytest.fixture
def store(tmp_path):
    store = ShardStore.create(tmp_path / 'store', 'notes', dict(size=(1, 2)))
    store.write(10, [dict(text=b'a'), dict(text=b'b')], dict(room='hall'))
    store.write(9, [dict(text=b'c')])
    return store


def test_shards_are_listed_in_order_and_read_by_row(store):
    (store.root / 'shards' / '.partial-0.arrow').touch()
    reopened = ShardStore.create(store.root, 'notes', dict(size=[1, 2]))
    assert [x.tolist() for x in reopened.list_shards()] == [[9, 10], [1, 2]]
    assert reopened.read(10, 2, 1) == dict(text=b'b')
    assert reopened.read_shard(10, 2) == [dict(text=b'a'), dict(text=b'b')]
    assert reopened.read_metadata(10, 2) == dict(room='hall')


def test_other_settings_or_files_are_not_overwritten(store):
    with pytest.raises(UserError, match=r'size was \[1, 2\] and is now 3'):
        ShardStore.create(store.root, 'notes', dict(size=3))
    with pytest.raises(UserError, match='other files'):
        ShardStore.create(store.root.parent, 'notes', {})


def test_reopening_store_writes_nothing(store):
    (store.root / '.lock').unlink(missing_ok=True)
    ShardStore.create(store.root, 'notes', dict(size=(1, 2)))
    assert not (store.root / '.lock').exists()


def test_truncated_shard_is_reported(store):
    path = store.get_shard_path(10, 2)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=path.name):
        store.read(10, 2, 0)


def test_newer_format_is_rejected(store):
    (store.root / 'store.json').write_text(json.dumps(dict(format_version=99)))
    with pytest.raises(UserError, match='Upgrade'):
        ShardStore(store.root)
