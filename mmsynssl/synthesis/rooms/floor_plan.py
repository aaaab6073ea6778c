"""Floor plans, and poses within them.

Lengths are in meters and angles are in radians. The world frame has +y up,
with the floor at y = 0.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from mmsynssl.synthesis.assets.shape import build_rotation_matrix
from mmsynssl.synthesis.assets.style import Style


class Pose(NamedTuple):
    """A local frame whose y axis is parallel to that of the world.

    Args:
        x: World x coordinate of the origin.
        y: World y coordinate of the origin.
        z: World z coordinate of the origin.
        yaw: Rotation about the y axis, from +z toward +x.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def compose(
        self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0
    ) -> 'Pose':
        """Compose this pose with a pose that is relative to it.

        Args:
            x: Offset along the local x axis.
            y: Offset along the local y axis.
            z: Offset along the local z axis.
            yaw: Additional rotation about the y axis.

        Returns:
            The resulting pose in the world frame.
        """
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        return Pose(
            self.x + cos * x + sin * z,
            self.y + y,
            self.z - sin * x + cos * z,
            self.yaw + yaw,
        )

    @property
    def rotation(self) -> np.ndarray:
        """Local-to-world rotation of shape (3, 3)."""
        return build_rotation_matrix(1, self.yaw)

    @property
    def position(self) -> np.ndarray:
        """World position of the origin, of shape (3,)."""
        return np.array(self[:3], float)

    def transform_rectangle(
        self, left: float, right: float, back: float, front: float
    ) -> shapely.Polygon:
        """Transform a horizontal rectangle into the world frame.

        Args:
            left: Minimum local x coordinate.
            right: Maximum local x coordinate.
            back: Minimum local z coordinate.
            front: Maximum local z coordinate.

        Returns:
            The rectangle in world (x, z) coordinates.
        """
        corners = (left, back), (right, back), (right, front), (left, front)
        return shapely.polygons(
            [self.compose(x, 0, z)[:3:2] for x, z in corners]
        )


class Wall(NamedTuple):
    """A straight wall.

    Args:
        pose: Frame at the center of the bottom edge, with +z into the room.
        length: Size along the local x axis.
    """

    pose: Pose
    length: float


@dataclass(frozen=True)
class FloorPlan:
    """The interior volume of a room.

    Args:
        floor: Floor polygon in world (x, z) coordinates.
        height: Height of the ceiling.
    """

    floor: shapely.Polygon
    height: float

    @property
    def outline(self) -> np.ndarray:
        """Counterclockwise (x, z) vertices of the floor, of shape (N, 2)."""
        ring = shapely.orient_polygons(self.floor).exterior
        return shapely.get_coordinates(ring)[:-1]

    def get_walls(self) -> list[Wall]:
        """Return one wall for each edge of the outline, in order."""
        starts = self.outline
        edges = np.roll(starts, -1, axis=0) - starts
        return [
            Wall(Pose(x, 0, z, math.atan2(-dz, dx)), math.hypot(dx, dz))
            for (x, z), (dx, dz) in zip(
                (starts + edges / 2).tolist(), edges.tolist()
            )
        ]


def sample_floor_plan(style: Style, area: float) -> FloorPlan:
    """Sample a rectangular plan, usually with a cut corner or a recess.

    Args:
        style: Source of random numbers.
        area: Area of the unmodified rectangle, in square meters.

    Returns:
        A floor plan whose unmodified rectangle is centered on the origin.
    """
    aspect_ratio = style.sample_uniform(1, 1.6)
    width, depth = style.sample_permutation(
        [math.sqrt(area * aspect_ratio), math.sqrt(area / aspect_ratio)]
    )
    floor = shapely.box(0, 0, width, depth)
    corner_variant = style.sample_choice(
        'square', 'square', 'L', 'L', 'cut', 'slant', 'pillar'
    )
    x = width * style.sample_uniform(0.2, 0.45)
    z = depth * style.sample_uniform(0.2, 0.45)
    if corner_variant == 'L':
        floor -= shapely.box(0, 0, x, z)
    elif corner_variant == 'cut':
        floor -= shapely.Polygon([(0, 0), (x, 0), (0, z)])
    elif corner_variant == 'slant':
        floor -= shapely.Polygon([(0, 0), (x / 2, 0), (0, depth)])
    elif corner_variant == 'pillar':
        floor -= shapely.box(0, 0, 0.4, 0.35)
    wall_variant = style.sample_choice(
        'flat', 'flat', 'alcove', 'bay', 'chimney'
    )
    half_width = width * style.sample_uniform(0.18, 0.3)
    left = width / 2 - half_width
    right = width / 2 + half_width
    outer_z = depth + style.sample_uniform(0.5, 1)
    if wall_variant == 'alcove':
        floor |= shapely.box(left, depth, right, outer_z)
    elif wall_variant == 'bay':
        front = [
            (right - half_width / 3, outer_z),
            (left + half_width / 3, outer_z),
        ]
        floor |= shapely.Polygon([(left, depth), (right, depth), *front])
    elif wall_variant == 'chimney' and area > 12:
        floor -= shapely.box(left, depth - 0.35, right, depth)
    floor = shapely.transform(
        floor, lambda points: points - (width / 2, depth / 2)
    )
    return FloorPlan(
        floor.simplify(1e-6), style.sample_uniform(2.4, 2.75 + area / 70)
    )
