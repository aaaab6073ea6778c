"""The files of an export: which paths are safe, and how they are replaced."""

import glob
import re
from contextlib import suppress
from pathlib import Path

from mmsynssl.compat.checkpoints import LAST_CHECKPOINT, read_checkpoint
from mmsynssl.export import templates
from mmsynssl.utils import UserError, atomic_write

_LIBRARIES_WITH_LOADER = 'openmmlab', 'timm', 'torchvision'


def get_loader_path(weights_path: Path, library: str) -> Path | None:
    """Return the path of the Python file that loads exported weights.

    Args:
        weights_path: The path of the weights.
        library: The target library. ONNX has no loader, so it gives ``None``.
    """
    if library not in _LIBRARIES_WITH_LOADER:
        return None
    return weights_path.parent / f'{weights_path.stem}_{library}.py'


def _read_generated_loader(path: Path) -> str | None:
    """Return the text of ``path`` if an export wrote it, else ``None``."""
    text = path.read_text('utf-8', 'replace') if path.is_file() else ''
    return text if templates.SIGNATURE in text else None


def _is_loader_of(loader_path: Path, weights_path: Path) -> bool:
    name = re.escape(repr(weights_path.name)[1:-1])
    pattern = rf"""(with_name\(|checkpoint=)['"](.*/)?{name}['"]"""
    text = _read_generated_loader(loader_path) or ''
    return re.search(pattern, text) is not None


def _is_training_checkpoint(path: Path) -> bool:
    with suppress(UserError):
        return 'iter' in read_checkpoint(path, 'meta').get('meta', {})
    return False


def _describe_conflict(source: Path, weights_path: Path) -> str | None:
    """Return why the existing ``weights_path`` must be kept, if it must."""
    if weights_path.is_dir():
        return 'a directory'
    if weights_path.samefile(source):
        return 'the checkpoint itself'
    timm_config = source.with_name('config.json')
    if weights_path.name == LAST_CHECKPOINT or (
        timm_config.exists() and weights_path.samefile(timm_config)
    ):
        return "a checkpoint's metadata"
    if _is_training_checkpoint(weights_path):
        return 'the checkpoint of a training run'
    return None


def check_output_paths(source: Path, weights_path: Path, library: str) -> None:
    """Raise a ``UserError`` if an export would overwrite what it must keep.

    Args:
        source: The checkpoint file that is exported.
        weights_path: The requested output path.
        library: The target library.
    """
    if weights_path.exists() and (
        conflict := _describe_conflict(source, weights_path)
    ):
        raise UserError(
            f'{weights_path} is {conflict}. Name a new file with --out.'
        )
    if weights_path.suffix.lower() == '.safetensors':
        raise UserError(
            f'{weights_path} would not be in safetensors format. Use the '
            'suffix .pth for --out.'
        )
    loader_path = get_loader_path(weights_path, library)
    if loader_path is None or not loader_path.exists():
        return
    siblings = weights_path.parent.glob(f'{glob.escape(weights_path.stem)}*')
    if _read_generated_loader(loader_path) is None or any(
        path != weights_path and _is_loader_of(loader_path, path)
        for path in siblings
    ):
        raise UserError(
            f'{loader_path} would be overwritten, and it is not the loader of '
            f'{weights_path.name}. Use another name for --out.'
        )


def publish_outputs(directory: Path, weights_path: Path) -> list[Path]:
    """Replace an earlier export by the files in a temporary directory.

    Earlier loaders are deleted first and the new one is written last, so that
    a loader never applies its preprocessing to other weights.

    Args:
        directory: The temporary directory, with the files' final names.
        weights_path: The output path of the weights.

    Returns:
        The loaders that were deleted and not replaced.
    """
    loader_paths = [
        path
        for library in _LIBRARIES_WITH_LOADER
        if (path := get_loader_path(weights_path, library))
    ]
    stale_paths = [p for p in loader_paths if _is_loader_of(p, weights_path)]
    with atomic_write(weights_path) as temporary_path:
        temporary_path.write_bytes(
            (directory / weights_path.name).read_bytes()
        )
        for path in stale_paths:
            path.unlink()
    for path in loader_paths:
        if (directory / path.name).exists():
            with atomic_write(path) as temporary_path:
                temporary_path.write_bytes(
                    (directory / path.name).read_bytes()
                )
    return [path for path in stale_paths if not path.exists()]
