"""Collision-free placement of objects in a room.

Lengths are in meters and angles are in radians.
"""

from dataclasses import dataclass
from typing import NamedTuple

import shapely

from mmsynssl.synthesis.assets.catalog import build_model
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.rooms.floor_plan import FloorPlan, Pose, Wall
from mmsynssl.synthesis.scene import AreaLight, Instance

# Triangle count from which built-in models are used instead of user meshes.
FULL_DETAIL_TRIANGLES = 300_000
# Objects that would exceed this triangle count are not placed.
MAX_TRIANGLES = 500_000
# Distance between a wall and the objects that are placed at it.
_WALL_GAP = 0.004
# Overlaps below this distance count as contact, not as a collision.
_CONTACT_TOLERANCE = 0.002


@dataclass(eq=False)
class PlacedObject:
    """An upright model at a pose in the room.

    Args:
        model: The model, which several objects may share.
        pose: Model-to-world pose.
    """

    model: Model
    pose: Pose


class OccupiedVolume(NamedTuple):
    """A vertical prism that an object fills or that must stay empty.

    Args:
        footprint: Cross section in world (x, z) coordinates.
        bottom: Minimum world y coordinate.
        top: Maximum world y coordinate.
        owner: The object that fills the volume. If None, this is a clearance
            volume, which must stay empty.
        clearance_for: The object to which a clearance volume gives access.
    """

    footprint: shapely.Polygon
    bottom: float
    top: float
    owner: PlacedObject | None = None
    clearance_for: PlacedObject | None = None


def get_bounding_volume(placed: PlacedObject) -> OccupiedVolume:
    """Return the volume that the bounding box of an object occupies.

    Args:
        placed: The object.

    Returns:
        The box, shrunk horizontally so that adjacent objects can touch.
    """
    (left, bottom, back), (right, top, front) = placed.model.bounds
    footprint = placed.pose.transform_rectangle(
        left + _CONTACT_TOLERANCE,
        right - _CONTACT_TOLERANCE,
        back + _CONTACT_TOLERANCE,
        front - _CONTACT_TOLERANCE,
    )
    return OccupiedVolume(
        footprint, placed.pose.y + bottom, placed.pose.y + top, placed
    )


def get_clearance_volume(placed: PlacedObject, depth: float) -> OccupiedVolume:
    """Return the volume that must stay empty in front of an object.

    Args:
        placed: The object.
        depth: Size of the volume along the z axis of the object.

    Returns:
        A clearance volume with the height and 80% of the width of the object.
    """
    (left, bottom, _), (right, top, front) = placed.model.bounds
    footprint = placed.pose.transform_rectangle(
        0.8 * left, 0.8 * right, front, front + depth
    )
    y = placed.pose.y
    return OccupiedVolume(footprint, y + bottom, y + top, clearance_for=placed)


class Room:
    """A room that is being furnished, and its occupied volumes.

    Args:
        room_type: Key of ``ROOM_SPECS``.
        plan: Floor plan of the room.
        style: Sampler of dimensions and materials.
        library: User meshes that replace built-in models.

    Attributes:
        walls: The walls of ``plan``.
        objects: Upright objects, which later steps can still modify.
        instances: Final instances: the shell, rugs and simulated clutter.
        window_lights: One light of unit radiance for each window.
        volumes: Volumes that constrain the placement of further objects.
        triangle_count: Number of triangles reserved by placed objects.
    """

    def __init__(
        self, room_type: str, plan: FloorPlan, style: Style, library: Library
    ) -> None:
        self.room_type = room_type
        self.plan = plan
        self.style = style
        self.library = library
        self.walls = plan.get_walls()
        self.objects: list[PlacedObject] = []
        self.instances: list[Instance] = []
        self.window_lights: list[AreaLight] = []
        self.volumes: list[OccupiedVolume] = []
        self.triangle_count = 0
        shapely.prepare(plan.floor)

    def sample_model(self, category: str) -> Model:
        """Sample a model of a category.

        Args:
            category: Key of ``CATEGORIES``.

        Returns:
            A user mesh if the library has one and the room has fewer than
            ``FULL_DETAIL_TRIANGLES`` triangles, and otherwise a built-in
            model.
        """
        model = None
        if self.triangle_count < FULL_DETAIL_TRIANGLES:
            model = self.library.sample_category_model(
                self.style, category, self.room_type
            )
        return model or build_model(self.style, category)

    def sample_uncategorized_model(self, placement: str) -> Model | None:
        """Optionally sample a user mesh that has no built-in category.

        Args:
            placement: 'floor', 'wall' or 'shelf'.

        Returns:
            A model, or None if the caller should sample a category instead.
        """
        if self.triangle_count >= FULL_DETAIL_TRIANGLES:
            return None
        return self.library.sample_uncategorized_model(
            self.style, placement, self.room_type
        )

    def add_static_model(self, model: Model, pose: Pose) -> None:
        """Add a model without a collision check or an occupied volume.

        Args:
            model: A component of the room, such as a wall or a window.
            pose: Model-to-world pose.
        """
        self.instances.append(
            model.create_instance(pose.rotation, pose.position)
        )

    def reserve_triangles(self, model: Model) -> bool:
        """Add the triangles of a model to ``triangle_count`` if they fit.

        Args:
            model: The model that is about to be placed.

        Returns:
            False, with no change, if the count would exceed ``MAX_TRIANGLES``.
        """
        total = self.triangle_count + model.count_triangles()
        if total > MAX_TRIANGLES:
            return False
        self.triangle_count = total
        return True

    def is_free(
        self, volume: OccupiedVolume, ignored: PlacedObject | None = None
    ) -> bool:
        """Check that a volume is inside the room and free of collisions.

        Clearance volumes do not collide with each other.

        Args:
            volume: The volume to check.
            ignored: An object that ``volume`` may intersect.

        Returns:
            Whether the volume can be occupied.
        """
        if volume.top > self.plan.height + _CONTACT_TOLERANCE:
            return False
        if not self.plan.floor.contains(volume.footprint):
            return False
        obstacles = [
            other.footprint
            for other in self.volumes
            if other.bottom < volume.top - _CONTACT_TOLERANCE
            and other.top > volume.bottom + _CONTACT_TOLERANCE
            and (other.owner is not ignored if other.owner else volume.owner)
        ]
        return not shapely.intersects(obstacles, volume.footprint).any()

    def try_place(
        self,
        model: Model,
        pose: Pose,
        clearance: float = 0,
        ignored: PlacedObject | None = None,
    ) -> PlacedObject | None:
        """Place a model at a pose if it fits there.

        Args:
            model: The model to place.
            pose: Model-to-world pose.
            clearance: Distance to keep empty in front of the model.
            ignored: An object that the model may intersect, such as the
                furniture that supports it.

        Returns:
            The placed object, or None if it does not fit.
        """
        placed = PlacedObject(model, pose)
        volumes = [get_bounding_volume(placed)]
        if not self.is_free(volumes[0], ignored):
            return None
        if clearance:
            volumes.append(get_clearance_volume(placed, clearance))
            if not self.is_free(volumes[1]):
                return None
        if not self.reserve_triangles(model):
            return None
        self.volumes += volumes[1:]
        return self.add_object(placed)

    def add_object(self, placed: PlacedObject) -> PlacedObject:
        """Add the object ``placed`` without any check, and return it."""
        self.volumes.append(get_bounding_volume(placed))
        self.objects.append(placed)
        return placed

    def remove_clearance(self, placed: PlacedObject) -> None:
        """Remove the clearance volume in front of the object ``placed``."""
        self.volumes = [
            volume
            for volume in self.volumes
            if volume.clearance_for is not placed
        ]

    def get_wall_pose(
        self, model: Model, wall: Wall, x: float, y: float = 0
    ) -> Pose:
        """Compute the pose of a model with its back against a wall.

        Args:
            model: The model to position.
            wall: The wall behind the model.
            x: Offset of the bounding box center from the center of the wall.
            y: Height of the bottom of a wall-mounted model, or 0 for a model
                on the floor.

        Returns:
            Model-to-world pose.
        """
        (left, bottom, back), (right, _, _) = model.bounds
        return wall.pose.compose(
            x - (left + right) / 2, y - bottom if y else 0, _WALL_GAP - back
        )

    def get_wall_slack(self, min_length: float) -> dict[Wall, float]:
        """Return by how much each wall is longer than ``min_length``.

        Args:
            min_length: Walls that are not longer than this are omitted.

        Returns:
            The excess length of each remaining wall.
        """
        return {
            wall: wall.length - min_length
            for wall in self.walls
            if wall.length > min_length
        }

    def place_at_wall(
        self,
        model: Model,
        clearance: float = 0,
        y: float = 0,
        margin: float = 0,
    ) -> PlacedObject | None:
        """Place a model at a random position against a random wall.

        Args:
            model: The model to place.
            clearance: Distance to keep empty in front of the model.
            y: Height of the bottom of a wall-mounted model, or 0 for a model
                on the floor.
            margin: Minimum distance from the ends of the wall.

        Returns:
            The placed object, or None if no sampled position fits.
        """
        slack = self.get_wall_slack(model.size[0] + 2 * margin + 0.02)
        for _ in range(14 if slack else 0):
            wall = self.style.sample_weighted(slack)
            # Samples beyond 0.5 are clipped, which puts furniture in a corner.
            limit = 0.5 if y or margin else 0.7
            fraction = self.style.sample_uniform(-limit, limit)
            fraction = max(-0.5, min(0.5, fraction))
            pose = self.get_wall_pose(model, wall, fraction * slack[wall], y)
            if placed := self.try_place(model, pose, clearance):
                return placed
        return None

    def sample_pose(self) -> Pose:
        """Sample a pose on the floor within the bounding box of the plan."""
        left, back, right, front = self.plan.floor.bounds
        sample_uniform = self.style.sample_uniform
        return Pose(
            sample_uniform(left, right),
            0,
            sample_uniform(back, front),
            sample_uniform(0, 7),
        )

    def place_freestanding(
        self, model: Model, margin: float, max_skew: float = 0
    ) -> PlacedObject | None:
        """Place a model on the floor with empty space on all sides.

        Args:
            model: The model to place.
            margin: Distance that must be empty around the bounding box.
            max_skew: Maximum angle between the model and one of the walls.

        Returns:
            The placed object, or None if no sampled pose fits.
        """
        (left, _, back), (right, _, front) = model.bounds
        for _ in range(40):
            yaw = self.style.sample_choice(*self.walls).pose.yaw
            yaw += self.style.sample_uniform(-max_skew, max_skew)
            pose = self.sample_pose()._replace(yaw=yaw)
            footprint = pose.transform_rectangle(
                left - margin, right + margin, back - margin, front + margin
            )
            if self.is_free(OccupiedVolume(footprint, 0, 1)) and (
                placed := self.try_place(model, pose)
            ):
                return placed
        return None
