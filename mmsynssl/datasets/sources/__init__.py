"""Readers of the formats in which synthetic views are stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmsynssl.datasets.sources import (
    blenderproc,
    directories,
    hypersim,
    scenenet,
)
from mmsynssl.datasets.sources.base import FileSource, ViewSource
from mmsynssl.datasets.sources.camera_file import find_camera_file
from mmsynssl.datasets.sources.packed import PackedSource, render_on_demand
from mmsynssl.datasets.sources.scenenet import SceneNetSource
from mmsynssl.datasets.sources.scenenet_poses import find_protobufs
from mmsynssl.store import ShardStore
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

__all__ = [
    'FileSource',
    'PackedSource',
    'SceneNetSource',
    'ViewSource',
    'list_external_files',
    'open_source',
    'render_on_demand',
]

_FRAME_SOURCES: tuple[tuple[Callable[[Path], Any], Any], ...] = (
    (hypersim.find_frames, hypersim.HypersimSource),
    (blenderproc.find_frames, blenderproc.BlenderProcSource),
    (directories.find_frames, directories.DirectorySource),
)


def list_external_files(root: PathLike) -> list[Path]:
    """Return the pose and camera files that apply to ``root`` from outside."""
    root = Path(root).absolute()
    if ShardStore.exists(root):
        return []
    paths = [*find_protobufs(root), find_camera_file(root)]
    return [path for path in paths if path and not path.is_relative_to(root)]


def open_source(root: PathLike) -> PackedSource | FileSource:
    """Open a directory of views, detecting the format from its layout.

    Args:
        root: A store, a split of SceneNet RGB-D, Hypersim, BlenderProc's
            output, or plain directories.

    Returns:
        The source.

    Raises:
        UserError: If ``root`` has none of these layouts.
    """
    root = Path(root)
    if ShardStore.exists(root):
        return PackedSource(root)
    if scenenet.is_scenenet(root):
        return SceneNetSource(root)
    for find_frames, source_class in _FRAME_SOURCES:
        if frames := find_frames(root):
            return source_class(root, frames)
    state = 'holds no synthetic views' if root.exists() else 'does not exist'
    raise UserError(
        f'{root.absolute()} {state}. Expected one of\n'
        f'  SceneNet RGB-D: {scenenet.LAYOUT}\n'
        '    from https://robotvault.bitbucket.io/scenenet-rgbd.html\n'
        '  a packed store: store.json and shards/\n'
        f'    from `mmsynssl render {root} --scenes 1000`\n'
        f'  Hypersim: {hypersim.LAYOUT}\n'
        f'  BlenderProc: {blenderproc.LAYOUT}\n'
        f'  plain directories: {directories.LAYOUT}\n'
        'Shipped configs look below MMSYNSSL_DATA (default: data).'
    )
