"""A surface cache that needs no UV unwrapping, winding or clean topology.

A surface point is projected onto a square grid along the world axis nearest to
its normal, and interpolates the four surrounding nodes. The key of a node
consists of its mesh, its quantized normal, its grid coordinates and its layer
along the axis. A node is baked when a point first needs it, so the cost does
not depend on hidden surfaces or on triangle sizes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmsynssl.synthesis.rendering.hash_table import (
    Int64HashTable,
    find_slot,
    reserve_rows,
)
from mmsynssl.synthesis.rendering.sample_patterns import compute_dither_shifts
from mmsynssl.synthesis.rendering.tracer import RayHits, Tracer
from mmsynssl.synthesis.rendering.vectors import (
    ONE,
    Vector,
    fract,
    inline,
    kernel,
    load_vector,
    scale,
)

# Maps N x 3 positions, N x 3 normals and N x 2 sample shifts to N x C values.
BakeFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_COORDINATE_BITS = 14
# Keeps walls at round coordinates away from the cell boundaries.
_GRID_OFFSET = np.float32(0.37)
# Slopes are quantized to three bins, with boundaries at plus and minus this.
_SLOPE_THRESHOLD = np.float32(0.41)
# Height above the surface at which a node is baked, in cells.
_BAKE_HEIGHT = 0.08
# Free space that a node needs above it to move from its seed point, in cells.
_MIN_CLEARANCE = 0.7
_BATCH_SIZE = 2048


@inline
def find_major_axis(normal: Vector) -> int:
    """Return the axis nearest to ``normal``, with no tie at 45 degrees."""
    x, y, z = abs(normal[0]), abs(normal[1]) * 1.04, abs(normal[2]) * 1.02
    return 0 if x > y and x > z else 1 if y > z else 2


@inline
def pack_key(group: int, a: Any, b: Any, c: Any) -> int:
    """Return the key of the cell of ``group`` that contains (a, b, c)."""
    key = (group << _COORDINATE_BITS) + int(np.floor(a + _GRID_OFFSET))
    key = (key << _COORDINATE_BITS) + int(np.floor(b + _GRID_OFFSET))
    return (key << _COORDINATE_BITS) + int(np.floor(c + _GRID_OFFSET))


@inline
def _roll_axes(a: Vector, axis: int) -> Vector:
    if axis == 0:
        return a
    return (a[1], a[2], a[0]) if axis == 1 else (a[2], a[0], a[1])


@inline
def _project_point(mesh: int, point: Vector, normal: Vector) -> Any:
    """Return the group, tangent plane and offsets of a point in its cell.

    The plane is (height, u, v, slope_u, slope_v) at the first node of the
    cell, where the height is measured along the major axis.
    """
    axis = find_major_axis(normal)
    height, u, v = _roll_axes(point, axis)
    normal_w, normal_u, normal_v = _roll_axes(normal, axis)
    slope_u, slope_v = -normal_u / normal_w, -normal_v / normal_w
    limit = _SLOPE_THRESHOLD
    group = mesh * 6 + 2 * axis + (normal_w > 0)
    group = group * 3 + (slope_u > -limit) + (slope_u > limit)
    group = group * 3 + (slope_v > -limit) + (slope_v > limit)
    du, dv = fract(u), fract(v)
    height -= slope_u * du + slope_v * dv
    return group, (height, u - du, v - dv, slope_u, slope_v), du, dv


@inline
def _get_node_position(plane: Any, step_u: int, step_v: int) -> Vector:
    height, u, v, slope_u, slope_v = plane
    du, dv = np.float32(step_u), np.float32(step_v)
    return height + slope_u * du + slope_v * dv, u + du, v + dv


@inline
def _get_node_key(group: int, plane: Any, step_u: int, step_v: int) -> int:
    layer = _get_node_position(plane, step_u, step_v)[0]
    key = pack_key(group, layer, plane[1], plane[2])
    return key + (step_u << _COORDINATE_BITS) + step_v


@kernel
def _compute_corner_keys(
    meshes: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    densities: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
) -> None:
    for point in range(len(meshes)):
        group, plane, du, dv = _project_point(
            meshes[point],
            scale(load_vector(positions, point), densities[meshes[point]]),
            load_vector(normals, point),
        )
        keys[point, 0] = _get_node_key(group, plane, 0, 0)
        keys[point, 1] = _get_node_key(group, plane, 1, 0)
        keys[point, 2] = _get_node_key(group, plane, 0, 1)
        keys[point, 3] = _get_node_key(group, plane, 1, 1)
        weights[point, 0] = (ONE - du) * (ONE - dv)
        weights[point, 1] = du * (ONE - dv)
        weights[point, 2] = (ONE - du) * dv
        weights[point, 3] = du * dv


@kernel
def _select_seeds(
    nodes: np.ndarray, weights: np.ndarray, old_count: int, seeds: np.ndarray
) -> None:
    """For each new node, select the occurrence with the largest weight."""
    for index in range(len(nodes)):
        new = nodes[index] - old_count
        if new >= 0 and weights[index] > weights[seeds[new]]:
            seeds[new] = index


@kernel
def _locate_new_nodes(
    meshes: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    corners: np.ndarray,
    densities: np.ndarray,
    slots: np.ndarray,
    node_positions: np.ndarray,
    coordinates: np.ndarray,
    neighbors: np.ndarray,
) -> None:
    """Find the position and the 3 x 3 neighborhood of each new node."""
    for new in range(len(meshes)):
        normal, density = load_vector(normals, new), densities[meshes[new]]
        group, plane, _, _ = _project_point(
            meshes[new], scale(load_vector(positions, new), density), normal
        )
        step_u, step_v = corners[new] & 1, corners[new] >> 1
        height, u, v = _get_node_position(plane, step_u, step_v)
        coordinates[new, 0], coordinates[new, 1] = u, v
        axis = find_major_axis(normal)
        node_positions[new, axis] = height / density
        node_positions[new, (axis + 1) % 3] = u / density
        node_positions[new, (axis + 2) % 3] = v / density
        for index in range(9):
            key = _get_node_key(
                group, plane, step_u + index % 3 - 1, step_v + index // 3 - 1
            )
            neighbors[new, index] = slots[find_slot(slots, key), 1]


@kernel
def _blur_new_nodes(
    neighbors: np.ndarray,
    stencil: np.ndarray,
    old_count: int,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    for new in range(len(neighbors)):
        node = old_count + new
        for index in range(9):
            # Rounding can make the lookup of a node's own key fail.
            other = node if index == 4 else neighbors[new, index]
            if other < 0:
                continue
            for channel in range(values.shape[1]):
                sums[node, channel] += stencil[index] * values[other, channel]
            if other < old_count:
                for channel in range(values.shape[1]):
                    sums[other, channel] += (
                        stencil[index] * values[node, channel]
                    )


class SpatialHashGrid:
    """Caches C values at the nodes of a grid on every surface.

    Args:
        tracer: The tracer of the scene.
        spacing: Distance between nodes in meters, before it is multiplied by
            the ``spacing_factor`` of each instance.
        channels: The number of values C.
        blur: Weight of an adjacent node relative to the node itself.

    Attributes:
        sums: For each node, C weighted sums and then the sum of the weights.
    """

    def __init__(
        self, tracer: Tracer, spacing: float, channels: int, blur: float
    ) -> None:
        self._tracer = tracer
        self._spacings = spacing * tracer.mesh_spacing
        self._densities = (1 / self._spacings).astype(np.float32)
        self._table = Int64HashTable()
        weights = np.array([blur, 1, blur], np.float32)
        self._stencil = np.outer(weights, weights).ravel()
        self._values, self.sums = np.zeros((2, 0, channels + 1), np.float32)

    def find_nodes(
        self, hits: RayHits, bake: BakeFunction
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the four nodes around each point, and bake the new ones.

        Args:
            hits: N surface points.
            bake: Computes the values of new nodes.

        Returns:
            N x 4 row indices in ``sums``, and N x 4 bilinear weights.
        """
        keys = np.empty((len(hits.mesh), 4), np.int64)
        weights = np.empty(keys.shape, np.float32)
        _compute_corner_keys(
            *(hits.mesh, hits.position, hits.normal),
            *(self._densities, keys, weights),
        )
        old_count = self._table.count
        nodes, seeds = self._table.add_keys(keys.ravel())
        if len(seeds):
            _select_seeds(nodes, weights.ravel(), old_count, seeds)
            self._bake_nodes(
                hits.select_rays(seeds // 4), seeds % 4, old_count, bake
            )
        return nodes.reshape(-1, 4), weights

    def _bake_nodes(
        self,
        seeds: RayHits,
        corners: np.ndarray,
        old_count: int,
        bake: BakeFunction,
    ) -> None:
        """Bake the nodes at the given ``corners`` of the cells of seeds."""
        targets = np.empty_like(seeds.position)
        coordinates = np.empty((len(corners), 2), np.float32)
        neighbors = np.empty((len(corners), 9), np.int32)
        _locate_new_nodes(
            *(seeds.mesh, seeds.position, seeds.normal, corners),
            *(self._densities, self._table.slots),
            *(targets, coordinates, neighbors),
        )
        # A node behind a wall or inside an object would leak shadow. Its seed
        # is visible, so the sample moves from there up to the first obstacle.
        spacing = self._spacings.take(seeds.mesh)[:, None]
        lift = (_BAKE_HEIGHT * spacing).astype(np.float32) * seeds.normal
        position = self._move_points(seeds.position, lift)
        moved = self._move_points(position, targets - seeds.position)
        # The sample must not enter a narrow gap either, as under a rug.
        clearance = (_MIN_CLEARANCE * spacing).astype('f4') * seeds.normal
        has_clearance = self._tracer.is_unoccluded(moved, clearance)
        position = np.where(has_clearance[:, None], moved, position)
        shifts = compute_dither_shifts(*coordinates.T)

        self._values = reserve_rows(self._values, self._table.count)
        self.sums = reserve_rows(self.sums, self._table.count)
        values = self._values[old_count : self._table.count]
        values[:, -1] = 1
        for start in range(0, len(values), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            values[rows, :-1] = bake(
                position[rows], seeds.normal[rows], shifts[rows]
            )
        _blur_new_nodes(
            neighbors, self._stencil, old_count, self._values, self.sums
        )

    def _move_points(
        self, start: np.ndarray, offset: np.ndarray
    ) -> np.ndarray:
        """Move by ``offset``, or by 80% of the distance to an obstacle."""
        distance = self._tracer.find_distances(start, offset, limit=1.25)
        return start + offset * (0.8 * distance[:, None])
