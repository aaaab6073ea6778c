"""Checkpoints that are always loaded with ``weights_only=True``.

MMEngine pickles its log history, which refers to ``getattr``, so torch 2.6
and later reject its own files (mmengine issue 1655).
"""

import os
import pickle
import struct
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from mmsynssl.compat.base_weights import BASE_WEIGHTS_KEY, select_base_weights
from mmsynssl.compat.timm_hub import (
    WEIGHTS_FILE,
    fetch_timm_weights,
    is_timm_name,
)
from mmsynssl.utils import UserError, hash_file
from mmsynssl.utils.files import PathLike

CHECKPOINT_VERSION = 1
LAST_CHECKPOINT = 'last_checkpoint'
# The checkpoints in the package, by the names that stand for them.
SHIPPED_CHECKPOINTS = {
    'geometry-small': Path(__file__).parents[1] / 'weights/geometry_small.pth'
}
# What torch raises for bytes that are not a complete checkpoint.
_CORRUPT_FILE_ERRORS = (
    *(EOFError, LookupError, OSError, RuntimeError, ValueError),
    *(pickle.UnpicklingError, struct.error, SafetensorError),
)


class _PickleStub:
    """Replaces a pickled object, and discards its arguments and state."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


# The globals that upstream checkpoints contain besides tensors and builtins.
_STUBBED_GLOBALS = (
    'builtins.getattr',
    'mmengine.config.config.ConfigDict',
    'mmengine.logging.history_buffer.HistoryBuffer',
    *(
        f'mmengine.logging.history_buffer.{name}'
        for name in ('current', 'max', 'mean', 'min')
    ),
    'numpy.dtype',
    'numpy.ndarray',
    *(
        f'numpy.{core}.multiarray.{name}'
        for core in ('core', '_core')
        for name in ('_reconstruct', 'scalar')
    ),
)


def find_latest_checkpoint(work_dir: PathLike) -> Path | None:
    """Return the newest checkpoint of a work directory, if it records one.

    Args:
        work_dir: The directory, which may have been moved since training.
    """
    pointer = Path(work_dir, LAST_CHECKPOINT)
    if not pointer.is_file():
        return None
    path = Path(os.fsdecode(pointer.read_bytes()).strip())
    local_path = Path(work_dir, path.name)
    return local_path if local_path.is_file() else path


def find_checkpoint(path: PathLike) -> Path:
    """Return the path of an existing checkpoint file.

    Args:
        path: The file, a work directory for its newest checkpoint, a directory
            with ``model.safetensors``, ``timm/NAME``, which is downloaded
            unless it is in the Hugging Face cache, or ``geometry-small``.

    Raises:
        UserError: There is no such file.
    """
    if is_timm_name(path):
        return fetch_timm_weights(path)
    path = Path(path).expanduser()
    if not path.exists():
        path = SHIPPED_CHECKPOINTS.get(str(path), path)
    file = find_latest_checkpoint(path) if path.is_dir() else path
    if file is None and (path / WEIGHTS_FILE).is_file():
        return path / WEIGHTS_FILE
    if file is None or not file.is_file():
        raise UserError(
            f'There is no checkpoint at {file or path}. Give a .pth file, a '
            f'work directory that holds a {LAST_CHECKPOINT} file, or for a '
            f'backbone timm/NAME or a directory with {WEIGHTS_FILE}.'
        )
    return file


def format_path_with_hash(source: str) -> str:
    """Return a checkpoint's path and hash, formatted for the log.

    Args:
        source: An argument of ``find_checkpoint``, or a URL, which is returned
            unchanged.
    """
    if not (is_timm_name(source) or Path(source).expanduser().exists()):
        return source
    file = find_checkpoint(source)
    return f'{file} (SHA-256 {hash_file(file)[:12]})'


def read_checkpoint(
    path: PathLike, map_location: Any = 'cpu'
) -> dict[str, Any]:
    """Load a checkpoint without executing any code from it.

    Args:
        path: An argument of ``find_checkpoint``.
        map_location: The argument of ``torch.load``. A safetensors file is
            always loaded on the CPU.

    Returns:
        The checkpoint, with stubs in place of MMEngine's log history. A
        compact one gets the tensors that it omits from its timm model.

    Raises:
        UserError: The file is missing or corrupt, contains arbitrary objects,
            or has a format version above ``CHECKPOINT_VERSION``.
    """
    file = find_checkpoint(path)
    try:
        if file.suffix.lower() == '.safetensors':
            return load_file(file)
        with torch.serialization.safe_globals(
            [(_PickleStub, name) for name in _STUBBED_GLOBALS]
        ):
            checkpoint = torch.load(file, map_location, weights_only=True)
    except _CORRUPT_FILE_ERRORS as error:
        if 'GLOBAL' in str(error):  # torch's term for a pickled name
            raise UserError(
                f'{file} contains objects other than tensors and builtin '
                'types, and loading it could run code. Ask its author for the '
                'state dict alone.'
            ) from error
        if isinstance(error, PermissionError | torch.OutOfMemoryError):
            raise
        raise UserError(
            f'{file} is truncated or is not a checkpoint. Copy it again, or '
            'use an earlier one.'
        ) from error
    if not isinstance(checkpoint, dict):
        raise UserError(f'{file} is not a checkpoint: it holds no state dict.')
    meta = checkpoint.get('meta', {})
    meta.pop('config', None)  # MMEngine would execute this text on resuming
    if meta.get('format_version', 0) > CHECKPOINT_VERSION:
        raise UserError(
            f'{file} has format version {meta["format_version"]}, and this '
            f'release reads up to {CHECKPOINT_VERSION}. Upgrade mmsynssl.'
        )
    if map_location != 'meta' and BASE_WEIGHTS_KEY in meta:
        description = meta.pop(BASE_WEIGHTS_KEY)
        base = load_file(fetch_timm_weights(description['source']))
        checkpoint['state_dict'] |= select_base_weights(description, base)
    return checkpoint


def _read_checkpoint_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
) -> dict[str, Any]:
    directory = Path(model_dir or Path(torch.hub.get_dir(), 'checkpoints'))
    file = directory / Path(urlparse(url).path).name
    if not file.exists():
        directory.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file), progress=progress)
    return read_checkpoint(file, map_location)


def patch_checkpoint_loader(module: Any) -> None:
    """Make MMEngine load local files and URLs with ``read_checkpoint``."""

    # MMEngine logs the end of this name as the backend.
    @module.CheckpointLoader.register_scheme('', force=True)
    def load_from_local(filename: str, map_location: Any) -> dict[str, Any]:
        return read_checkpoint(filename, map_location)

    module.load_url = _read_checkpoint_from_url
