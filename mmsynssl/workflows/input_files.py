"""Fingerprints of the paths and datasets that a config names."""

import copy
import hashlib
import json
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import DefaultScope
from mmengine.registry import DATASETS

from mmsynssl.compat.checkpoints import find_latest_checkpoint
from mmsynssl.compat.timm_hub import fetch_timm_weights, is_timm_name
from mmsynssl.datasets import PhotoDataset, SyntheticViewDataset
from mmsynssl.datasets.sources import list_external_files
from mmsynssl.engine.distributed import run_on_main_process
from mmsynssl.utils import hash_settings, track_progress
from mmsynssl.utils.fingerprint import fingerprint_directory, fingerprint_files
from mmsynssl.utils.images import IMAGE_SUFFIXES

# Suffixes of the config keys whose values are paths even without a separator.
_WEIGHT_KEYS = 'checkpoint', 'load_from', 'pretrained'
_IMAGE_DIRECTORY_KEYS = 'folder', 'photos'
_PATH_KEYS = (
    *_WEIGHT_KEYS,
    *_IMAGE_DIRECTORY_KEYS,
    *('root', 'dir', 'directory', 'path', 'file'),
    *('assets', 'textures', 'layouts'),
)
# Keys that name something other than an input, whatever their value.
_NON_INPUT_KEYS = (
    *('type', 'separator', 'out_dir', 'output_dir', 'save_dir', 'show_dir'),
    *('out_file_path', 'outfile_prefix'),
)


def fingerprint_path(value: str, key: str) -> str:
    """Fingerprint the file, directory or timm model that a value names.

    Args:
        value: Any string of a config.
        key: Its key. A bare word such as ``'train'`` is treated as a path
            only under keys such as ``data_root`` and ``checkpoint``.

    Returns:
        The fingerprint of the content, or ``value`` if it is not an input.
    """
    path = os.path.expanduser(value)
    is_path_key = key.endswith(_PATH_KEYS)
    if key in _NON_INPUT_KEYS:
        return value
    if key.endswith(_WEIGHT_KEYS) and is_timm_name(path):
        return fingerprint_files([fetch_timm_weights(path)])
    if os.path.isdir(path) and key.endswith(_WEIGHT_KEYS):
        path = os.fspath(find_latest_checkpoint(path) or path)
    if os.path.isfile(path) and (is_path_key or '.' in path or os.sep in path):
        paths = [Path(path)]
        if path.endswith('.safetensors'):  # timm's preprocessing
            paths.append(paths[0].with_name('config.json'))
        return fingerprint_files(paths)
    if os.path.isdir(path) and (is_path_key or os.sep in path.lstrip(os.sep)):
        only_images = key.endswith(_IMAGE_DIRECTORY_KEYS)
        suffixes = IMAGE_SUFFIXES if only_images else None
        return fingerprint_directory(path, suffixes)
    return value


def _encode_object(value: Any) -> Any:
    """Convert a value of a sample that JSON cannot represent."""
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, '__array__'):
        array = np.asarray(value)
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, range | set):
        return sorted(value)
    return hashlib.sha256(pickle.dumps(value)).hexdigest()


def _fingerprint_annotations(dataset: Any) -> str | None:
    """Fingerprint an MMEngine dataset, unless its samples name no files."""
    encode = json.JSONEncoder(default=_encode_object).encode
    classes = getattr(dataset, 'metainfo', {}).get('classes')
    digest, paths = hashlib.sha256(encode(classes).encode()), []

    def extract_paths(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(extract_paths, value))
        if not isinstance(value, str | os.PathLike):
            return value
        paths.append(value)
        return os.path.basename(value)

    for index in track_progress(range(len(dataset)), 'Listing', 'sample'):
        sample = dict(dataset.get_data_info(index))
        for key, value in sample.items():
            is_path = isinstance(value, str) and os.sep in value
            if is_path or key.endswith(('path', 'paths', 'file', 'filename')):
                sample[key] = extract_paths(value)
        digest.update(encode(sample).encode())
    if not paths:
        return None
    return hash_settings([digest.hexdigest(), fingerprint_files(paths)])


def _fingerprint_images(dataset: PhotoDataset) -> str:
    # A string takes a fraction of the memory of a Path.
    paths = [str(dataset.get_path(index)) for index in range(len(dataset))]
    return fingerprint_files(paths)


def _fingerprint_views(root: str | None) -> str | None:
    """Fingerprint all splits, as each one's scenes depend on the other's."""
    if not root or not os.path.isdir(root):
        return None
    external = fingerprint_files(list_external_files(root))
    return hash_settings([external, fingerprint_directory(root)])


def fingerprint_samples(config: Mapping[str, Any], scope: str) -> str | None:
    """Fingerprint the annotations and files of the samples of a dataset.

    Every rank must call this function; only the main process reads files.

    Args:
        config: The config of a dataset that wraps no other dataset.
        scope: The registry scope of its type.

    Returns:
        A hash, or ``None`` if the dataset does not list its files.
    """
    with DefaultScope.overwrite_default_scope(scope):
        with DATASETS.switch_scope_and_registry(scope) as registry:
            cls = registry.get(config['type'])
        if not isinstance(cls, type):
            return None
        if issubclass(cls, SyntheticViewDataset):
            root = config.get('data_root')
            return run_on_main_process(_fingerprint_views, root)
        is_annotated = hasattr(cls, 'get_data_info')
        if not (is_annotated or issubclass(cls, PhotoDataset)):
            return None
        dataset = DATASETS.build(copy.deepcopy(dict(config)))
    return run_on_main_process(
        _fingerprint_annotations if is_annotated else _fingerprint_images,
        dataset,
    )
