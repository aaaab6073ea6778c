"""Errors, files, locks and progress bars, which every layer uses."""

from mmsynssl.utils.errors import UserError, format_suggestion
from mmsynssl.utils.file_index import find_files
from mmsynssl.utils.files import (
    atomic_write,
    get_cache_path,
    hash_file,
    hash_settings,
    read_lines,
    read_xml,
    write_json,
)
from mmsynssl.utils.locks import get_or_create_cache_directory, lock_directory
from mmsynssl.utils.progress import track_progress

__all__ = [
    'UserError',
    'atomic_write',
    'get_cache_path',
    'lock_directory',
    'hash_file',
    'find_files',
    'get_or_create_cache_directory',
    'track_progress',
    'read_lines',
    'read_xml',
    'hash_settings',
    'format_suggestion',
    'write_json',
]
