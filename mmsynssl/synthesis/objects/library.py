"""The meshes that a detector is to find: their classes, units and frames."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePosixPath

import numpy as np

from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.asset_directory import (
    list_directory_assets,
    scan_meshes,
)
from mmsynssl.synthesis.importers.assets import (
    UNITS,
    UP_ROTATIONS,
    Asset,
    LoadedSubmesh,
    find_up_axis,
    index_submeshes,
)
from mmsynssl.synthesis.importers.mesh_reader import get_suffix, read_mesh
from mmsynssl.synthesis.importers.simplification import simplify_mesh
from mmsynssl.synthesis.importers.submesh import MAX_MESH_TRIANGLES, Submesh
from mmsynssl.synthesis.library import (
    Library,
    build_no_mesh_error,
    run_readers,
)
from mmsynssl.synthesis.textures.colors import srgb_to_linear
from mmsynssl.utils import UserError
from mmsynssl.utils.file_index import format_examples, report_skipped_files
from mmsynssl.utils.files import PathLike

# Semantic maps have 8 bits, with 0 for the background and 255 for ignored.
MAX_CLASS_COUNT = 254
# The loaded meshes that a worker keeps take about 200 MB.
_CACHED_TRIANGLES = 3_000_000
_MAX_LISTED_CLASSES = 20
# A mesh without a declared unit that is longer than this is in millimeters.
# glTF specifies meters, but some CAD exporters write millimeters.
_MAX_METERS, _MAX_GLTF_METERS = 3, 10
# Simplification distorts texture mappings more than vertex colors.
_TEXTURED_TRIANGLE_FACTOR = 4


def _get_class_name(name: str) -> str:
    path = PurePosixPath(name)
    class_name = path.parts[0] if path.parent.parts else path.stem
    return unicodedata.normalize('NFC', class_name)


def _get_unit(asset: Asset, submeshes: list[Submesh]) -> tuple[float, float]:
    """Return the meters per file unit, and the longest side in file units."""
    points = np.concatenate([x.triangles.reshape(-1, 3) for x in submeshes])
    length = float(np.ptp(points, axis=0).max())
    is_gltf = get_suffix(asset.name) in ('.glb', '.gltf')
    limit = _MAX_GLTF_METERS if is_gltf else _MAX_METERS
    return asset.unit or UNITS['m' if length <= limit else 'mm'], length


@dataclass(frozen=True, eq=False)
class TargetMesh:
    """A labeled mesh in its model frame.

    In that frame it stands on the origin and its longest side is 1.

    Args:
        name: Path of the file, relative to the directory of the objects.
        class_name: Its class.
        size: Its longest side in meters.
        rotation: 3 x 3 rotation from the frame of the file to the model frame.
        file_origin: The origin of the file, in the model frame.
        has_up_axis: Whether its up axis is known. If not, that is y or z.
        submeshes: Its geometry and materials.
    """

    name: str
    class_name: str
    size: float
    rotation: np.ndarray
    file_origin: np.ndarray
    has_up_axis: bool
    submeshes: list[LoadedSubmesh]

    @cached_property
    def vertices(self) -> np.ndarray:
        """The V x 3 vertices of all submeshes."""
        return np.concatenate([x.shape.vertices for x in self.submeshes])

    def sample_color(self, rng: np.random.Generator) -> np.ndarray | None:
        """Sample a linear color of its surface, or None if it has none."""
        counts = np.array([len(x.shape.faces) for x in self.submeshes])
        index = rng.choice(len(counts), p=counts / counts.sum())
        submesh, face = self.submeshes[index], rng.integers(counts[index])
        if (material := submesh.material) is None:
            return None
        color = np.array(material.color)
        if submesh.colors is not None:
            color *= submesh.colors[face, 0]
        if material.texture is not None:
            size = material.texture.shape[1::-1]
            uv = submesh.shape.uv[submesh.shape.faces[face]].mean(0)
            x, y = np.floor(uv * size).astype(int) % size
            color *= srgb_to_linear(material.texture[y, x] / 255)
        return color


class ObjectLibrary:
    """The meshes in ``root/<class>/``, or in ``root`` with a class each.

    Args:
        root: The directory.
        max_triangles: Meshes with more triangles are simplified.

    Attributes:
        classes: The sorted class names.
        assets: The mesh files of each class.

    Raises:
        UserError: If the directory has no mesh, or too many classes.
    """

    def __init__(
        self, root: PathLike, max_triangles: int = MAX_MESH_TRIANGLES
    ) -> None:
        self._archive = AssetArchive(path := Path(root).expanduser())
        self._listing = scan_meshes(path)
        self._max_triangles = max_triangles
        self.assets: dict[str, list[Asset]] = defaultdict(list)
        if path.is_dir():
            for asset in list_directory_assets(self._archive):
                self.assets[_get_class_name(asset.name)].append(asset)
        if not self.assets:
            raise build_no_mesh_error(path, 'meshes', self._listing)
        self.classes = sorted(self.assets)
        if len(self.classes) > MAX_CLASS_COUNT:
            raise UserError(
                f'{path} has {len(self.classes):,} classes, and the limit is '
                f'{MAX_CLASS_COUNT}. Put the meshes of each class into one '
                'subdirectory.'
            )
        cache_size = _CACHED_TRIANGLES // min(
            max_triangles, MAX_MESH_TRIANGLES
        )
        self.load_mesh = lru_cache(cache_size)(self._load_mesh)

    def fingerprint_content(self) -> list[str]:
        """Return hashes of the names, metadata and content of the files."""
        library = Library(self._archive.path)
        return [library.fingerprint_listing(), library.fingerprint_content()]

    def check_files(self) -> str:
        """Read every mesh once, and report skipped files and warnings.

        Returns:
            The class names with the sizes of their meshes, for the user.

        Raises:
            UserError: If any file is unreadable. The message names them.
        """
        report_skipped_files(self._archive.path, self._listing)
        sizes: dict[Asset, float] = {}

        def measure_mesh(asset: Asset) -> None:
            submeshes = read_mesh(asset.archive, asset.name)
            unit, length = _get_unit(asset, submeshes)
            sizes[asset] = unit * length

        assets = [x for name in self.classes for x in self.assets[name]]
        run_readers(
            [partial(measure_mesh, x) for x in assets], [self._archive]
        )
        entries = []
        for name in self.classes:
            lengths = [1000 * sizes[asset] for asset in self.assets[name]]
            limits = (f'{round(x, 1):g}' for x in (min(lengths), max(lengths)))
            entries.append(f'{name} ({" to ".join(dict.fromkeys(limits))} mm)')
        return format_examples(entries, _MAX_LISTED_CLASSES)

    def _load_mesh(self, asset: Asset) -> TargetMesh:
        submeshes = read_mesh(asset.archive, asset.name)
        unit, length = _get_unit(asset, submeshes)
        points = np.concatenate(
            [x.triangles.reshape(-1, 3) for x in submeshes]
        )
        up_axis, rotation = find_up_axis(asset.name, points), asset.rotation
        if rotation is None:
            rotation = UP_ROTATIONS[up_axis or 'y']
        transform = rotation.T / length
        points = points @ transform
        origin = -points.min(0) - np.ptp(points, axis=0) * (0.5, 0, 0.5)
        submeshes = [
            replace(x, triangles=x.triangles @ transform + origin)
            for x in submeshes
        ]
        limit = self._max_triangles
        if any(x.uv is not None for x in submeshes):
            limit *= _TEXTURED_TRIANGLE_FACTOR
        submeshes = simplify_mesh(submeshes, min(limit, MAX_MESH_TRIANGLES))
        return TargetMesh(
            name=asset.name,
            class_name=_get_class_name(asset.name),
            size=unit * length,
            rotation=rotation,
            file_origin=origin,
            has_up_axis=asset.rotation is not None or up_axis is not None,
            submeshes=index_submeshes(submeshes),
        )


def list_object_classes(root: PathLike) -> list[str]:
    """Return the sorted class names of the meshes below ``root``."""
    return ObjectLibrary(root).classes
