"""Lists the meshes in a directory, with classes from its subdirectories."""

import json
import unicodedata
from functools import cache
from pathlib import Path, PurePosixPath

from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.assets import UNITS, UP_ROTATIONS, Asset
from mmsynssl.synthesis.importers.mesh_reader import MESH_SUFFIXES, get_suffix
from mmsynssl.synthesis.importers.name_parsing import (
    infer_category,
    infer_room_type,
    is_room_type,
)
from mmsynssl.utils import UserError
from mmsynssl.utils.file_index import FileListing, scan_directory

METADATA_FILE = 'assets.json'
_METADATA_CHOICES = {'up': tuple(UP_ROTATIONS), 'unit': tuple(UNITS)}
_UNSUPPORTED_SUFFIXES = dict.fromkeys(
    [
        *('.3dm', '.3ds', '.3dxml', '.3mf', '.abc', '.amf', '.blend', '.brep'),
        *('.c4d', '.catpart', '.dae', '.drc', '.dwg', '.dxf', '.f3d', '.fbx'),
        *('.fcstd', '.iam', '.ifc', '.iges', '.igs', '.ipt', '.jt', '.lwo'),
        *('.ma', '.max', '.mb', '.msh', '.off', '.pcd', '.prt', '.sat'),
        *('.scad', '.sh3d', '.skp', '.sldasm', '.sldprt', '.step', '.stp'),
        *('.usd', '.usda', '.usdc', '.usdz', '.vox', '.vrm', '.vrml', '.vtk'),
        *('.vtp', '.wrl', '.x', '.x3d', '.x_b', '.x_t', '.xyz'),
    ],
    'unsupported mesh format (convert it to GLB, OBJ, PLY or STL)',
) | dict.fromkeys(
    ['.7z', '.bz2', '.gz', '.kmz', '.rar', '.tar', '.tgz', '.xz', '.zip'],
    'archive (extract it)',
)


def scan_meshes(root: Path) -> FileListing:
    """List the meshes and Sweet Home 3D libraries below a directory.

    Args:
        root: The directory.

    Returns:
        The files, and the skipped files and links.
    """
    suffixes = MESH_SUFFIXES | {'.sh3f'}
    return scan_directory(root, suffixes, _UNSUPPORTED_SUFFIXES)


def list_mesh_names(archive: AssetArchive) -> list[str]:
    """Return the relative paths of the mesh files in ``archive``."""
    return [x for x in archive.names if get_suffix(x) in MESH_SUFFIXES]


def _read_metadata(path: Path) -> dict[str, str]:
    try:
        metadata = json.loads(path.read_text(encoding='utf-8-sig'))
    except (OSError, ValueError) as error:
        raise UserError(f'Cannot read {path} as JSON: {error}') from error
    if not isinstance(metadata, dict) or any(
        str(value).lower() not in _METADATA_CHOICES.get(key, ())
        for key, value in metadata.items()
    ):
        raise UserError(
            f'{path} contains {metadata!r}. Expected an object such as '
            f'{{"up": "z", "unit": "mm"}}, where "up" is '
            f'{" or ".join(UP_ROTATIONS)} and "unit" is one of '
            f'{", ".join(UNITS)}.'
        )
    return {key: value.lower() for key, value in metadata.items()}


def get_class_name(path: PurePosixPath) -> str:
    """Return the class name of a mesh, which is a directory name, verbatim.

    It is the outermost directory that names a built-in category, or else the
    outermost directory that is not a room type. Without such a directory it is
    the stem of the file name.

    Args:
        path: Path of the mesh, relative to the asset directory.

    Returns:
        The name in Unicode NFC, so that it is equal on all file systems.
    """
    directories = [x for x in path.parent.parts if not is_room_type(x)]
    candidates = [*filter(infer_category, directories), *directories]
    return unicodedata.normalize('NFC', [*candidates, path.stem][0])


def list_directory_assets(archive: AssetArchive) -> list[Asset]:
    """List the meshes of a directory, at any depth.

    Args:
        archive: The directory.

    Returns:
        One asset for each mesh file.

    Raises:
        UserError: If an ``assets.json`` is invalid.
    """

    @cache
    def get_metadata(directory: PurePosixPath) -> dict[str, str]:
        inherited = get_metadata(directory.parent) if directory.name else {}
        path = archive.path / directory / METADATA_FILE
        return inherited | (_read_metadata(path) if path.is_file() else {})

    assets = []
    for name in list_mesh_names(archive):
        path = PurePosixPath(name)
        candidates = [*reversed(path.parent.parts), path.stem]
        metadata = get_metadata(path.parent)
        asset = Asset(
            archive,
            name,
            class_name=get_class_name(path),
            category=next(filter(None, map(infer_category, candidates)), None),
            room_type=infer_room_type(str(path.parent)),
            rotation=UP_ROTATIONS.get(metadata.get('up', '')),
            unit=UNITS.get(metadata.get('unit', '')),
        )
        assets.append(asset)
    return assets
