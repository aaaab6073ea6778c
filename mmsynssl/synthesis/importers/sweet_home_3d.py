"""Lists the assets of a Sweet Home 3D furniture library (.sh3f)."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from mmsynssl.synthesis.assets.catalog import CATEGORIES
from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.assets import MAX_OBJECT_SIZE, Asset
from mmsynssl.synthesis.importers.mesh_reader import MESH_SUFFIXES, get_suffix
from mmsynssl.synthesis.importers.name_parsing import (
    infer_category,
    infer_room_type,
    split_words,
)
from mmsynssl.utils import UserError
from mmsynssl.utils.file_index import FileListing

_CATALOG_FILE = 'PluginFurnitureCatalog.properties'
_PROPERTY = re.compile(r'^[ \t]*(\w+)\\?#(\d+)[ \t]*[=:](.*)$', re.MULTILINE)
_EXCLUDED_SECTIONS = 'Characters', 'Exterior', 'Staircases', 'Vehicles'
_MIN_OBJECT_SIZE = 0.06
# An object that reaches higher hangs from the ceiling, or would touch it.
_MAX_TOP_HEIGHT = 2.3
_WALL_CATEGORIES = frozenset(
    ['clock', 'cooker_hood', 'mirror', 'picture', 'switch', 'towel_rail']
)
# For an ambiguous name: the range of heights that means another category.
_CATEGORY_BY_HEIGHT = {
    'dining_table': (0, 0.6, 'coffee_table'),
    'floor_plant': (0, 0.7, 'pot_plant'),
    'noticeboard': (1.3, np.inf, None),
    'sideboard': (1.5, np.inf, 'wardrobe'),
    'stove': (0, 0.7, None),
    'table_lamp': (1.1, np.inf, 'floor_lamp'),
}


def _parse_catalog(text: str) -> list[dict[str, str]]:
    """Group Java properties such as 'name#3=Bed' by their number."""
    entries: dict[int, dict[str, str]] = defaultdict(dict)
    for key, number, value in _PROPERTY.findall(text):
        entries[int(number)][key] = re.sub(
            r'\\u([0-9a-fA-F]{4})|\\(.)',
            lambda escape: escape[2] or chr(int(escape[1], 16)),
            value.strip(),
        )
    return [entries[number] for number in sorted(entries)]


def _select_category(name: str, size: np.ndarray, on_wall: bool) -> str | None:
    """Return the category of ``name``, if the size and mounting fit it."""
    category = infer_category(name)
    if category in _CATEGORY_BY_HEIGHT:
        low, high, alternative = _CATEGORY_BY_HEIGHT[category]
        category = alternative if low < size[1] < high else category
    if category is None or (on_wall and category not in _WALL_CATEGORIES):
        return None
    relative_size = size.max() / CATEGORIES[category].size
    return category if 0.55 < relative_size < 1.7 else None


def _parse_dimensions(entry: dict[str, str]) -> tuple[np.ndarray, float]:
    """Return the size and the elevation of an entry in meters."""
    values = [entry[key] for key in ('width', 'height', 'depth')]
    size = np.array(values, float) / 100
    if not (size > 0).all():
        raise ValueError(f'{entry["name"]} has the size {values}')
    return size, float(entry.get('elevation', 0)) / 100


def _find_skip_reason(entry: dict[str, str]) -> str | None:
    size, elevation = _parse_dimensions(entry)
    if entry.get('doorOrWindow', '').lower() == 'true':
        return 'door or window'
    if entry.get('category') in _EXCLUDED_SECTIONS:
        return 'not indoor furniture'
    if get_suffix(entry['model']) not in MESH_SUFFIXES:
        return 'unsupported mesh format'
    if not _MIN_OBJECT_SIZE <= size.max() <= MAX_OBJECT_SIZE:
        return f'size outside {_MIN_OBJECT_SIZE} to {MAX_OBJECT_SIZE} m'
    if elevation + size[1] > _MAX_TOP_HEIGHT:
        return f'top above {_MAX_TOP_HEIGHT} m'
    return None


def _build_asset(archive: AssetArchive, entry: dict[str, str]) -> Asset:
    size, elevation = _parse_dimensions(entry)
    on_wall = elevation > 0.1
    category = _select_category(entry['name'], size, on_wall)
    class_name = category or '_'.join(split_words(entry['name'])) or 'object'
    rotation = entry.get('modelRotation', '1 0 0 0 1 0 0 0 1').split()
    return Asset(
        archive,
        entry['model'].lstrip('/'),
        class_name,
        category,
        room_type=infer_room_type(entry.get('category', '')),
        rotation=np.array(rotation, float).reshape(3, 3),
        size=size,
        elevation=elevation if on_wall else None,
    )


def list_catalog_assets(path: Path, listing: FileListing) -> list[Asset]:
    """List the entries of a furniture library that can furnish a room.

    Args:
        path: The ``.sh3f`` file.
        listing: Receives the names of the skipped entries.

    Returns:
        Assets with the sizes, rotations and elevations of the catalog.

    Raises:
        UserError: If the library is invalid.
    """
    archive, assets = AssetArchive(path), []
    try:
        text = archive.read_file(_CATALOG_FILE).decode('latin-1')
        for entry in _parse_catalog(text):
            if reason := _find_skip_reason(entry):
                listing.add_skipped(reason, f'{entry["name"]} ({path.name})')
            else:
                assets.append(_build_asset(archive, entry))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        cause = f'it lacks {error}' if isinstance(error, KeyError) else error
        raise UserError(
            f'Cannot read the Sweet Home 3D library {path}: {cause}. Replace '
            'or remove it.'
        ) from error
    return assets
