"""timm's pretrained models, by name or in a local directory.

timm and the Hugging Face client are imported on first use, as that takes
seconds.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from mmsynssl.utils import UserError, format_suggestion
from mmsynssl.utils.files import PathLike

WEIGHTS_FILE = 'model.safetensors'
# The documented layout of the Hugging Face cache.
_CACHE_DIRECTORY = re.compile(r'.*/models--timm--([^/]+)/snapshots/[^/]+')


def is_timm_name(source: PathLike) -> bool:
    """Return whether ``source`` is ``timm/NAME`` and not an existing path."""
    match = re.fullmatch(r'timm/[^/]+', os.fspath(source))
    return match is not None and not os.path.exists(source)


def _get_registered_config(source: PathLike) -> dict[str, Any]:
    """Return the equivalent of ``config.json`` from timm's own registry."""
    import timm

    name = os.fspath(source).removeprefix('timm/')
    if not timm.is_model_pretrained(name):
        hint = format_suggestion(name, timm.list_pretrained())
        raise UserError(
            f'{source} is neither a file nor a pretrained model of timm '
            f'{timm.__version__}.{hint}'
        )
    config: Any = timm.get_pretrained_cfg(name)
    architecture = name.partition('.')[0]
    return dict(architecture=architecture, pretrained_cfg=config.to_dict())


def fetch_timm_weights(source: PathLike) -> Path:
    """Return the weights of ``timm/NAME``, downloading them if necessary.

    No request is made if the Hugging Face cache has the file.

    Args:
        source: ``timm/ARCHITECTURE.TAG``. Without a tag, timm's default for
            the architecture is used.

    Returns:
        The path of ``model.safetensors`` in the cache.

    Raises:
        UserError: The name is unknown, or the download fails.
    """
    import huggingface_hub

    config = _get_registered_config(source)
    parts = config['architecture'], config['pretrained_cfg']['tag']
    repository = f'timm/{".".join(filter(None, parts))}'
    cached = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # the types vary with the client's version
        raise UserError(
            f'{repository} is not in the Hugging Face cache, and downloading '
            f'it failed ({type(error).__name__}). Check the connection, or '
            f'copy its {WEIGHTS_FILE} and config.json to a directory and give '
            'that directory.'
        ) from error


def read_timm_config(source: PathLike) -> dict[str, Any] | None:
    """Read the description of a timm model, without any download.

    Args:
        source: ``timm/NAME``, or a model's directory or weights file.

    Returns:
        The content of its ``config.json``, with ``architecture``,
        ``pretrained_cfg`` and optionally ``model_args``; ``None`` if
        ``source`` is not a timm model.

    Raises:
        UserError: The name is unknown, or ``config.json`` is invalid.
    """
    if is_timm_name(source):
        return _get_registered_config(source)
    directory = Path(source).expanduser().absolute()
    if directory.name in (WEIGHTS_FILE, 'pytorch_model.bin'):
        directory = directory.parent
    elif not (directory / WEIGHTS_FILE).is_file():
        return None
    path = directory / 'config.json'
    if not path.is_file():  # timm itself downloads only the weights
        match = _CACHE_DIRECTORY.fullmatch(str(directory))
        return _get_registered_config(f'timm/{match[1]}') if match else None
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f'{path} is not JSON: {error}.') from error
    match config:
        case {'architecture': str(), 'pretrained_cfg': {'mean': _, 'std': _}}:
            return config
        case {'pretrained_cfg': _}:
            raise UserError(
                f'{path} needs `architecture`, and `mean` and `std` in '
                "`pretrained_cfg`. Copy it again from the model's repository."
            )
    return None
