"""User-supplied meshes, textures and layouts, loaded on demand."""

import logging
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.random import Generator
from PIL import Image

from mmsynssl.synthesis.assets.catalog import CATEGORIES
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.importers.archive import MAX_FILE_BYTES, AssetArchive
from mmsynssl.synthesis.importers.asset_directory import (
    METADATA_FILE,
    list_directory_assets,
    list_mesh_names,
    scan_meshes,
)
from mmsynssl.synthesis.importers.assets import Asset, LoadedAsset, load_asset
from mmsynssl.synthesis.importers.layouts import Layout, load_layout
from mmsynssl.synthesis.importers.mesh_reader import (
    MESH_SUFFIXES,
    get_suffix,
    read_mesh,
)
from mmsynssl.synthesis.importers.name_parsing import find_keywords
from mmsynssl.synthesis.importers.submesh import MAX_TEXTURE_SIZE
from mmsynssl.synthesis.importers.sweet_home_3d import list_catalog_assets
from mmsynssl.synthesis.sampling import sample_choice
from mmsynssl.utils import UserError, hash_settings, track_progress
from mmsynssl.utils.file_index import (
    FileListing,
    format_examples,
    report_skipped_files,
    scan_directory,
)
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.fingerprint import fingerprint_files
from mmsynssl.utils.images import IMAGE_SUFFIXES, find_images, read_image

MESH_CACHE_BYTES = 250_000_000
_TEXTURE_CACHE_SIZE, _LAYOUT_CACHE_SIZE = 400, 16
_MAX_REPORTED_MESSAGES = 20
_INPUT_SUFFIXES = (
    MESH_SUFFIXES | IMAGE_SUFFIXES | {'.bin', '.mtl', '.sh3f', '.tga'}
)
# Manifests store a listing hash that does not cover these.
_HEIF_SUFFIXES = {'.heic', '.heif', '.hif'}

# The built-in texture types that the images of a subdirectory replace.
_TEXTURE_TYPES_BY_KEYWORD = {
    'brick': ('brick',),
    'carpet': ('carpet', 'rug'),
    'fabric': ('pattern', 'weave'),
    'floor': ('planks',),
    'picture': ('picture', 'label'),
    'stone': ('stone',),
    'tile': ('tile',),
    'view': ('outdoors',),
    'wall': ('wallpaper',),
    'wallpaper': ('wallpaper',),
    'wood': ('wood',),
}
_REPLACEABLE_TEXTURE_TYPES = set().union(*_TEXTURE_TYPES_BY_KEYWORD.values())


def _list_textures(root: Path) -> dict[tuple[str, ...], list[Path]]:
    """Group images by the texture types of their nearest named directory."""
    groups = defaultdict(list)
    names = scan_directory(root, IMAGE_SUFFIXES, exclude_outputs=True).files
    # find_images raises the error for a directory without images.
    for name in names or find_images(root):
        directory = str(PurePosixPath(name).parent)
        keywords = find_keywords(directory, _TEXTURE_TYPES_BY_KEYWORD)
        types = _TEXTURE_TYPES_BY_KEYWORD[keywords[-1]] if keywords else ()
        groups[types].append(root / name)
    return groups


def _read_texture(path: Path) -> np.ndarray:
    image = Image.fromarray(read_image(path, keep_contrast=False))
    image.thumbnail((MAX_TEXTURE_SIZE,) * 2)
    return np.array(image)


def build_no_mesh_error(
    path: Path, expected: str, listing: FileListing
) -> UserError:
    """Build the error for a ``path`` that lacks the ``expected`` files."""
    state = 'holds no usable meshes' if path.exists() else 'does not exist'
    message = (
        f'{path} {state}. Give a directory with {expected} at any depth '
        f'({", ".join(sorted(MESH_SUFFIXES))}).'
    )
    if listing.skipped:
        message += f' Skipped:\n{listing.format_skipped()}'
    return UserError(message)


def _list_assets(path: Path, listing: FileListing) -> list[Asset]:
    """List all assets, and add skipped catalog entries to ``listing``."""
    assets, files = [], [path] if path.is_file() else []
    if path.is_dir():
        assets = list_directory_assets(AssetArchive(path))
        files = [path / name for name in listing.files]
    for file in files:
        if get_suffix(file.name) == '.sh3f':
            assets += list_catalog_assets(file, listing)
    if not assets:
        expected = 'meshes or Sweet Home 3D libraries (.sh3f)'
        raise build_no_mesh_error(path, expected, listing)
    return assets


def _list_layouts(
    path: Path, listing: FileListing
) -> list[tuple[AssetArchive, str]]:
    archive = AssetArchive(path)
    if not path.is_dir() or not (names := list_mesh_names(archive)):
        raise build_no_mesh_error(path, 'room layouts', listing)
    return [(archive, name) for name in names]


def _is_too_large(path: Path) -> bool:
    is_single_file = path.is_file() and get_suffix(path.name) != '.sh3f'
    return is_single_file and path.stat().st_size > MAX_FILE_BYTES


def _join_messages(messages: list[str]) -> str:
    lines = messages[:_MAX_REPORTED_MESSAGES]
    if omitted_count := len(messages) - len(lines):
        lines.append(f'And {omitted_count:,} more.')
    return '\n'.join(lines)


def run_readers(
    readers: list[Callable[[], object]], archives: Iterable[AssetArchive]
) -> None:
    """Call functions that read files, and log the warnings of the meshes.

    Args:
        readers: Functions that raise ``UserError`` for an unreadable file.
        archives: The archives from which they read meshes.

    Raises:
        UserError: If any reader fails. The message has all their errors.
    """
    errors = []
    for read in track_progress(readers, 'Checking assets', 'file'):
        try:
            read()
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError(_join_messages(errors))
    if warnings := sorted(x for a in archives for x in a.warnings):
        logging.getLogger(__name__).warning(
            'Problems with the materials of meshes (%d):\n%s',
            len(warnings),
            _join_messages(warnings),
        )


class Library:
    """User-supplied content that replaces built-in content in scenes.

    Without arguments the library is empty, and scenes are fully procedural.

    Args:
        assets: A directory of meshes and Sweet Home 3D libraries, or one such
            library.
        textures: A directory of images.
        layouts: A directory of room shells, such as SceneNet's.

    Raises:
        UserError: If a directory does not exist or has no usable file.
    """

    def __init__(
        self,
        assets: PathLike | None = None,
        textures: PathLike | None = None,
        layouts: PathLike | None = None,
    ) -> None:
        self._roots = [
            None if path is None else Path(path).expanduser()
            for path in (assets, textures, layouts)
        ]
        asset_root, texture_root, layout_root = self._roots
        self._listings = {
            root: scan_meshes(root)
            for root in (asset_root, layout_root)
            if root
        }
        self._assets, self._textures, self._layouts = [], {}, []
        if asset_root:
            self._assets = _list_assets(asset_root, self._listings[asset_root])
        if texture_root:
            self._textures = _list_textures(texture_root)
        if layout_root:
            listing = self._listings[layout_root]
            self._layouts = _list_layouts(layout_root, listing)

        self._mesh_cache: OrderedDict[Asset, LoadedAsset] = OrderedDict()
        self._mesh_cache_bytes = 0
        self._get_candidates = cache(self._find_candidates)
        self._load_texture = lru_cache(_TEXTURE_CACHE_SIZE)(_read_texture)
        self._load_layout = lru_cache(_LAYOUT_CACHE_SIZE)(load_layout)

    @property
    def is_empty(self) -> bool:
        """Whether the library has no user-supplied content."""
        return not any(self._roots)

    def fingerprint_listing(self) -> str:
        """Return a hash of the relative file names, sizes and metadata."""
        listings: list[object] = []
        for root in self._roots:
            if root is None or root.is_file():
                listings.append(root and root.stat().st_size)
                continue
            names = scan_directory(root, None).files
            suffixes = _INPUT_SUFFIXES - _HEIF_SUFFIXES
            sizes = {
                name: (root / name).stat().st_size
                for name in names
                if get_suffix(name) in suffixes and (root / name).is_file()
            }
            metadata = {
                name: (root / name).read_bytes().split()
                for name in names
                if PurePosixPath(name).name == METADATA_FILE
            }
            listings.append([sizes, metadata])
        return hash_settings(listings)

    def fingerprint_content(self) -> str:
        """Return a hash of the content of all meshes, materials and images."""
        paths = []
        for root in filter(None, self._roots):
            names = scan_directory(root, _INPUT_SUFFIXES).files
            files = [root] if root.is_file() else [root / x for x in names]
            # Mesh readers reject these unread, and hashing would delay that.
            is_limited = root != self._roots[1]
            paths += [
                x for x in files if not (is_limited and _is_too_large(x))
            ]
        return fingerprint_files(paths)

    def format_classes(self) -> str:
        """Return the class names of the assets, with their mesh counts."""
        counts = Counter(asset.class_name for asset in self._assets)
        classes = [f'{name} ({count})' for name, count in counts.items()]
        return format_examples(classes, _MAX_REPORTED_MESSAGES)

    def check_files(self) -> None:
        """Read every file once, and report skipped files and warnings.

        Raises:
            UserError: If any file is unreadable. The message names them.
        """
        for root, listing in self._listings.items():
            report_skipped_files(root, listing)
        readers: list[Callable[[], object]] = [
            *(partial(read_mesh, x.archive, x.name) for x in self._assets),
            *(partial(load_layout, *layout) for layout in self._layouts),
        ]
        if texture_root := self._roots[1]:
            names = find_images(texture_root)
            readers += [partial(read_image, texture_root / x) for x in names]
        run_readers(readers, {asset.archive for asset in self._assets})

    def _load_asset(self, asset: Asset) -> LoadedAsset:
        """Load an asset through an LRU cache of ``MESH_CACHE_BYTES``."""
        if asset not in self._mesh_cache:
            self._mesh_cache[asset] = load_asset(asset)
            self._mesh_cache_bytes += self._mesh_cache[asset].nbytes
        self._mesh_cache.move_to_end(asset)
        loaded = self._mesh_cache[asset]
        while self._mesh_cache_bytes > MESH_CACHE_BYTES:
            _, evicted = self._mesh_cache.popitem(last=False)
            self._mesh_cache_bytes -= evicted.nbytes
        return loaded

    def _find_candidates(self, role: str, room_type: str) -> list[Asset]:
        """Return the assets for ``role``, a category or a placement."""
        if role in CATEGORIES:
            return [
                asset
                for asset in self._assets
                if asset.category == role
                and (
                    asset.room_type not in ('bathroom', 'kitchen')
                    or asset.room_type == room_type
                )
            ]
        return [
            asset
            for asset in self._assets
            if asset.category is None
            and asset.room_type in (None, room_type)
            and (asset.size is None or asset.get_placement(asset.size) == role)
        ]

    def sample_category_model(
        self, style: Style, category: str, room_type: str
    ) -> Model | None:
        """Sample a mesh that replaces a built-in category.

        Args:
            style: The random generator and materials of the room.
            category: A key of ``CATEGORIES``.
            room_type: Type of the room.

        Returns:
            A model, or None if the library has no such mesh.
        """
        if not (candidates := self._get_candidates(category, room_type)):
            return None
        loaded = self._load_asset(sample_choice(style.rng, candidates))
        return loaded.build_model(style)

    def sample_uncategorized_model(
        self, style: Style, placement: str, room_type: str
    ) -> Model | None:
        """Sample a mesh that has no built-in category.

        The probability of a result grows with the number of candidates, so
        that a single mesh does not fill the room.

        Args:
            style: The random generator and materials of the room.
            placement: 'floor', 'wall' or 'shelf'.
            room_type: Type of the room.

        Returns:
            A model, or None if the caller should use a built-in one.
        """
        candidates = self._get_candidates(placement, room_type)
        probability = min(0.5, 0.15 + len(candidates) / 40)
        if not candidates or not style.sample_bool(probability):
            return None
        room_specific = [asset for asset in candidates if asset.room_type]
        if room_specific and style.sample_bool(0.6):
            candidates = room_specific
        loaded = self._load_asset(sample_choice(style.rng, candidates))
        if loaded.asset.get_placement(loaded.size) != placement:
            return None
        return loaded.build_model(style)

    def sample_texture(
        self, rng: Generator, texture_type: str
    ) -> np.ndarray | None:
        """Sample an image that replaces a built-in texture.

        Images in the directory of a type always replace it. Other images
        replace any replaceable type with probability 0.5.

        Args:
            rng: Random number generator.
            texture_type: Type of the built-in texture, such as 'wood'.

        Returns:
            An H x W x 3 uint8 image, or None.
        """
        groups = [
            paths
            for types, paths in self._textures.items()
            if texture_type in types
        ]
        untyped = self._textures.get(())
        is_replaceable = texture_type in _REPLACEABLE_TEXTURE_TYPES
        if untyped and is_replaceable and rng.random() < 0.5:
            groups = [untyped]
        if not groups:
            return None
        paths = sample_choice(rng, groups)
        return self._load_texture(sample_choice(rng, paths))

    def sample_layout(self, rng: Generator) -> Layout | None:
        """Sample a layout with ``rng``, or return None if there are none."""
        if not self._layouts:
            return None
        return self._load_layout(*sample_choice(rng, self._layouts))
