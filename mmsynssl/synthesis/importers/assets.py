"""User-supplied objects: their metadata, orientation, scale and loading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmsynssl.synthesis.assets.catalog import CATEGORIES
from mmsynssl.synthesis.assets.model import (
    MaterialBinding,
    Model,
    SupportSurface,
)
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.mesh_processing import (
    build_shape,
    find_support_surfaces,
    remove_redundant_triangles,
)
from mmsynssl.synthesis.importers.mesh_reader import get_suffix, read_mesh
from mmsynssl.synthesis.importers.simplification import simplify_mesh
from mmsynssl.synthesis.importers.submesh import Submesh
from mmsynssl.synthesis.scene import Cutout, Instance, Material

UNITS = {'m': 1, 'cm': 0.01, 'mm': 0.001, 'in': 0.0254}
# The rotation that maps each up axis to +y. With z up, the front is -y.
UP_ROTATIONS = {
    'y': np.eye(3),
    'z': np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)]),
}
# Sizes are the longest edge of a bounding box, in meters.
MAX_OBJECT_SIZE = 2.6
_MIN_OBJECT_SIZE, _DEFAULT_OBJECT_SIZE = 0.05, 0.35
_MAX_SHELF_OBJECT_SIZE = 0.5
_MIN_SUPPORT_WIDTH = 0.25
_SEAT_CLASSES = 'chair', 'sofa'


@dataclass(frozen=True, eq=False)
class Asset:
    """A mesh file and the metadata that is known without reading it.

    Args:
        archive: The archive that contains the file.
        name: Relative path of the file.
        class_name: Name of its instances in rendered shards.
        category: The built-in category that it replaces in rooms.
        room_type: The only type of room that it belongs in.
        rotation: 3 x 3 rotation after which its top is +y and its front +z.
        unit: Meters per unit of the file.
        size: Width, height and depth in meters, after the rotation.
        elevation: Height of its bottom in meters, if it is wall-mounted.
    """

    archive: AssetArchive
    name: str
    class_name: str
    category: str | None = None
    room_type: str | None = None
    rotation: np.ndarray | None = None
    unit: float | None = None
    size: np.ndarray | None = None
    elevation: float | None = None

    @property
    def semantic(self) -> str:
        """The name of its class in ``CLASSES``."""
        category = self.category
        return CATEGORIES[category].semantic if category else 'objects'

    def get_placement(self, size: np.ndarray) -> str:
        """Return 'wall', 'floor' or 'shelf', given its ``size`` in meters."""
        if self.elevation is not None:
            return 'wall'
        return 'floor' if size.max() > _MAX_SHELF_OBJECT_SIZE else 'shelf'


def find_up_axis(name: str, points: np.ndarray) -> str | None:
    """Infer the up axis from the format, or from the plane of the bottom.

    Args:
        name: Name of the mesh file.
        points: N x 3 vertices in the frame of the file.

    Returns:
        'y' or 'z', or None if neither gives the axis.
    """
    if get_suffix(name) in ('.glb', '.gltf'):
        return 'y'
    _, on_y, on_z = np.abs(points.min(0)) < 0.005 * np.ptp(points, axis=0)
    return None if on_y == on_z else 'y' if on_y else 'z'


def _infer_scale(asset: Asset, length: float) -> float:
    """Return the first unit in which ``length`` is a plausible size.

    If there is none, return the scale that gives the typical size.
    """
    if asset.category:
        typical = CATEGORIES[asset.category].size
        low, high = 0.7 * typical, min(1.4 * typical, MAX_OBJECT_SIZE)
    else:
        typical = _DEFAULT_OBJECT_SIZE
        low, high = _MIN_OBJECT_SIZE, MAX_OBJECT_SIZE
    # STL files for 3D printers are in millimeters.
    for unit in ('mm', *UNITS) if get_suffix(asset.name) == '.stl' else UNITS:
        if low <= length * UNITS[unit] <= high:
            return UNITS[unit]
    return typical / length


@dataclass(frozen=True, eq=False)
class LoadedSubmesh:
    """A ``Submesh`` with indexed vertices and normals."""

    shape: Shape
    material: Material | None
    colors: np.ndarray | None
    cutout: Cutout | None


def index_submeshes(submeshes: list[Submesh]) -> list[LoadedSubmesh]:
    """Clean ``submeshes``, which are in meters, and compute their normals."""
    return [
        LoadedSubmesh(
            build_shape(x.triangles, x.uv), x.material, x.colors, x.cutout
        )
        for x in remove_redundant_triangles(submeshes)
    ]


@dataclass(eq=False)
class ImportedModel(Model):
    """A model with a class name, vertex colors and cut-outs of its own.

    Its ``name`` is a built-in category, by which rooms place it, or empty.

    Args:
        class_name: Name of its instances.
        sources: The loaded submesh of each material, in order.
    """

    class_name: str = ''
    sources: Sequence[LoadedSubmesh] = ()

    def create_instance(
        self, rotation: np.ndarray, position: np.ndarray
    ) -> Instance:
        instance = super().create_instance(rotation, position)
        meshes = tuple(
            replace(mesh, colors=source.colors, cutout=source.cutout)
            for mesh, source in zip(instance.meshes, self.sources, strict=True)
        )
        return replace(instance, name=self.class_name, meshes=meshes)


@dataclass(frozen=True, eq=False)
class LoadedAsset:
    """An asset in meters that stands on the origin.

    Args:
        asset: Its metadata.
        size: Width, height and depth.
        submeshes: Its geometry and materials.
        support_surfaces: Surfaces on which other objects can be placed.
    """

    asset: Asset
    size: np.ndarray
    submeshes: list[LoadedSubmesh]
    support_surfaces: list[SupportSurface]

    @property
    def nbytes(self) -> int:
        """The size of its arrays in bytes."""
        arrays = {
            id(value): value.nbytes
            for x in self.submeshes
            for owner in filter(None, (x, x.shape, x.material, x.cutout))
            for value in vars(owner).values()
            if isinstance(value, np.ndarray)
        }
        return sum(arrays.values())

    def build_model(self, style: Style) -> ImportedModel:
        """Build a model to place in a room.

        Args:
            style: Samples the material of each submesh that has none.

        Returns:
            A new model that shares the arrays of this asset.
        """
        asset = self.asset
        model = ImportedModel(
            asset.category or '',
            asset.semantic,
            support_surfaces=self.support_surfaces,
            elevation=asset.elevation,
            class_name=asset.class_name,
            sources=self.submeshes,
        )
        samplers = {
            'bed': style.sample_fabric,
            'furniture': style.sample_board,
            'sofa': style.sample_upholstery,
            'table': style.sample_board,
        }
        for submesh in self.submeshes:
            default_sampler = style.sample_choice(
                style.sample_ceramic, style.sample_plastic, style.sample_wood
            )
            if submesh.material:
                binding = MaterialBinding(submesh.material)
            else:
                # Submeshes with the same binding object would be merged.
                sampler = samplers.get(asset.semantic, default_sampler)
                binding = replace(sampler())
            model.add_shapes(binding, submesh.shape)
        return model


def load_asset(asset: Asset) -> LoadedAsset:
    """Read, rotate, scale and clean a mesh, and find its top surface.

    Args:
        asset: The mesh file and its metadata.

    Returns:
        The loaded asset.

    Raises:
        UserError: If the file is invalid or exceeds a limit.
    """
    submeshes = simplify_mesh(read_mesh(asset.archive, asset.name))
    points = np.concatenate([x.triangles.reshape(-1, 3) for x in submeshes])
    rotation = asset.rotation
    if rotation is None:
        default = 'z' if get_suffix(asset.name) == '.stl' else 'y'
        rotation = UP_ROTATIONS[find_up_axis(asset.name, points) or default]
    points = points @ rotation.T
    low, extent = points.min(0), np.ptp(points, axis=0)
    if asset.size is not None:
        scale = asset.size / np.maximum(extent, 1e-6 * extent.max())
    else:
        scale = np.full(3, asset.unit or _infer_scale(asset, extent.max()))
        scale *= min(1, MAX_OBJECT_SIZE / (extent * scale).max())
    origin, size = low + extent * (0.5, 0, 0.5), extent * scale
    submeshes = [
        replace(x, triangles=(x.triangles @ rotation.T - origin) * scale)
        for x in submeshes
    ]
    loaded = index_submeshes(submeshes)
    opaque_shapes = [x.shape for x in loaded if not x.cutout]
    surfaces = []
    is_wide = min(size[0], size[2]) > _MIN_SUPPORT_WIDTH
    if opaque_shapes and is_wide and asset.semantic not in _SEAT_CLASSES:
        surfaces = find_support_surfaces(opaque_shapes, size)
    return LoadedAsset(asset, size, loaded, surfaces)
