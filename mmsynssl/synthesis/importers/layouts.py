"""User-supplied room shells, such as SceneNet's, and their free floor area."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from mmsynssl.synthesis.assets.shape import Shape, to_unit_vectors
from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.mesh_processing import (
    build_shape,
    compute_face_normals,
    remove_redundant_triangles,
)
from mmsynssl.synthesis.importers.mesh_reader import read_mesh
from mmsynssl.synthesis.importers.name_parsing import (
    find_keywords,
    infer_room_type,
)
from mmsynssl.synthesis.importers.submesh import Submesh
from mmsynssl.utils import UserError

MAX_LAYOUT_TRIANGLES = 60_000
FLOOR_AREA_RANGE = 3, 150  # square meters
_HEIGHT_RANGE, _DEFAULT_HEIGHT = (2.2, 8), 2.7
# Triangles of a window with a larger inradius are glass, the others frame.
_MIN_GLASS_INRADIUS = 0.08

# The role of an object by a word in its name. The default is 'furniture'.
_ROLE_BY_KEYWORD = {
    'blind': 'curtains',
    'ceiling': 'ceiling',
    'curtain': 'curtains',
    'door': 'door',
    'floor': 'floor',
    'glass': 'window',
    'painting': 'picture',
    'pane': 'window',
    'picture': 'picture',
    'wall': 'wall',
    'window': 'window',
}


@dataclass(frozen=True, eq=False)
class Layout:
    """A room shell in meters, with its floor at y = 0 and without glass.

    Args:
        room_type: The room type in its path, if there is one.
        floor: The largest free region of the floor, in (x, z).
        height: Height of the ceiling.
        components: The role and the shape of each object.
    """

    room_type: str | None
    floor: shapely.Polygon
    height: float
    components: list[tuple[str, Shape]]


def _get_role(submesh: Submesh) -> str:
    """Use the last keyword, so that 'wall_picture' is a picture."""
    keywords = find_keywords(submesh.name, _ROLE_BY_KEYWORD)
    return _ROLE_BY_KEYWORD[keywords[-1]] if keywords else 'furniture'


def _gather_triangles(submeshes: list[Submesh], role: str) -> np.ndarray:
    selected = [x.triangles for x in submeshes if _get_role(x) == role]
    return np.concatenate([np.empty((0, 3, 3)), *selected])


def _find_plane_heights(triangles: np.ndarray) -> np.ndarray:
    """Return the heights of the large horizontal planes among triangles."""
    normals = compute_face_normals(triangles)
    is_horizontal = np.abs(to_unit_vectors(normals)[:, 1]) > 0.99
    heights = triangles[is_horizontal, :, 1].mean(1)
    extent = np.ptp(triangles.reshape(-1, 3), axis=0).max()
    bins = np.round(heights / (max(extent, 1e-9) / 2000))
    _, first, labels = np.unique(bins, return_index=True, return_inverse=True)
    areas = np.bincount(labels, np.abs(normals[is_horizontal, 1]))
    return heights[first][areas > 0.4 * areas.max(initial=0)]


def _compute_footprint(triangles: np.ndarray) -> shapely.Geometry:
    """Project triangles onto the floor, with a margin of 5 mm."""
    hulls = shapely.convex_hull(shapely.multipoints(triangles[..., ::2]))
    dilated = shapely.buffer(
        hulls, 0.005, cap_style='square', join_style='bevel'
    )
    return shapely.union_all(dilated)


def _find_free_floor(submeshes: list[Submesh]) -> shapely.Polygon:
    triangles = np.concatenate([x.triangles for x in submeshes])
    heights = triangles[..., 1]
    obstacles = triangles[(heights.max(1) > 0.1) & (heights.min(1) < 1.9)]
    free = _compute_footprint(_gather_triangles(submeshes, 'floor'))
    free -= _compute_footprint(obstacles)
    # Erosion separates rooms at their doorways; dilation restores the corners.
    rooms = shapely.get_parts(free.buffer(-0.45, join_style='mitre'))
    largest = max(rooms, key=lambda polygon: polygon.area)
    return largest.simplify(0.02).buffer(0.44, join_style='mitre')


def _remove_glass(submesh: Submesh) -> np.ndarray:
    triangles = submesh.triangles
    if _get_role(submesh) != 'window':
        return triangles
    edges = np.linalg.norm(triangles - triangles[:, (1, 2, 0)], axis=2)
    double_areas = np.linalg.norm(compute_face_normals(triangles), axis=1)
    return triangles[double_areas / edges.sum(1) < _MIN_GLASS_INRADIUS]


def _build_layout(submeshes: list[Submesh], name: str) -> Layout:
    count = sum(len(x.triangles) for x in submeshes)
    if count > MAX_LAYOUT_TRIANGLES:
        raise ValueError(
            f'it has {count:,} triangles, and the limit is '
            f'{MAX_LAYOUT_TRIANGLES:,}'
        )
    floors = _gather_triangles(submeshes, 'floor')
    if not len(floors) or not len(heights := _find_plane_heights(floors)):
        raise ValueError("it has no horizontal object named 'floor'")
    bottom = heights.max()
    top = max(x.triangles[..., 1].max() for x in submeshes)
    if len(ceilings := _gather_triangles(submeshes, 'ceiling')):
        top = _find_plane_heights(ceilings).min(initial=top)
    if (height := top - bottom) <= 0:
        raise ValueError('it has no object above the floor')
    is_metric = _HEIGHT_RANGE[0] <= height <= _HEIGHT_RANGE[1]
    scale = 1 if is_metric else _DEFAULT_HEIGHT / height
    origin = floors.mean((0, 1))
    origin[1] = bottom
    submeshes = [
        replace(x, triangles=(x.triangles - origin) * scale) for x in submeshes
    ]
    floor = _find_free_floor(submeshes)
    min_area, max_area = FLOOR_AREA_RANGE
    if not min_area <= floor.area <= max_area:
        raise ValueError(
            f'its largest room has {floor.area:,.0f} square meters, and the '
            f'supported range is {min_area} to {max_area}'
        )
    components = [
        (_get_role(submesh), build_shape(triangles))
        for submesh in remove_redundant_triangles(submeshes)
        if len(triangles := _remove_glass(submesh))
    ]
    room_type = infer_room_type(name)
    return Layout(room_type, floor, float(height * scale), components)


def load_layout(archive: AssetArchive, name: str) -> Layout:
    """Read a room shell whose objects are named after their roles.

    Args:
        archive: The archive that contains the file.
        name: Relative path of the file.

    Returns:
        The layout.

    Raises:
        UserError: If the file is invalid, has no floor or exceeds a limit.
    """
    submeshes = read_mesh(archive, name, split_objects=True)
    try:
        return _build_layout(submeshes, name)
    except ValueError as error:
        raise UserError(
            f'Cannot use the layout {archive.path / name}: {error}. A layout '
            "has +y up and objects named 'floor', 'wall' and 'ceiling'."
        ) from error
