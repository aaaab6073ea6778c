"""The packed store: Arrow files, written atomically and memory-mapped."""

from mmsynssl.store.shards import FORMAT_VERSION, ShardStore
from mmsynssl.store.views import decode_view, encode_view

__all__ = ['FORMAT_VERSION', 'ShardStore', 'decode_view', 'encode_view']
