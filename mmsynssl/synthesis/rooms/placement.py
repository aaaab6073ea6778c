"""Placement of objects relative to an object that is already in the room.

Lengths are in meters. An object that does not fit is omitted.
"""

import math

from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.room import PlacedObject, Room


def place_anchor(
    room: Room, category: str, clearance: float, margin: float
) -> PlacedObject | None:
    """Place the main object of a group at a wall.

    If it does not fit, ``clearance`` and ``margin`` are halved, then dropped.

    Args:
        room: The room to modify.
        category: Category of the object.
        clearance: Preferred distance to keep empty in front of the object.
        margin: Preferred distance from the ends of the wall.

    Returns:
        The placed object, or None if it does not fit.
    """
    for scale in (1, 1, 0.5, 0.5, 0, 0):
        model = room.sample_model(category)
        if placed := room.place_at_wall(
            model, scale * clearance, 0, scale * margin
        ):
            return placed
    return None


def place_on_top(
    room: Room,
    host: PlacedObject | None,
    category: str,
    x: float = 0,
    z: float = 0,
) -> None:
    """Place an object on the highest support surface of another.

    Args:
        room: The room to modify.
        host: The supporting object. If None, nothing is placed.
        category: Category of the object.
        x: Position on the surface, from -1 (left) to 1 (right).
        z: Position on the surface, from -1 (back) to 1 (front).
    """
    if not host or not host.model.support_surfaces:
        return
    model = room.sample_model(category)
    surface = max(host.model.support_surfaces, key=lambda surface: surface.y)
    width, _, depth = model.size
    if width < surface.width + 0.05 and depth < surface.depth + 0.05:
        (left, _, back), (right, _, front) = model.bounds
        pose = host.pose.compose(
            surface.x + (x * (surface.width - width) - left - right) / 2,
            surface.y,
            surface.z + (z * (surface.depth - depth) - back - front) / 2,
        )
        room.try_place(model, pose, ignored=host)


def place_beside(
    room: Room, host: PlacedObject, model: Model, x_sign: int
) -> PlacedObject | None:
    """Place a model next to an object, with their backs aligned.

    Args:
        room: The room to modify.
        host: The neighboring object.
        model: The model to place.
        x_sign: -1 for the left side of ``host`` or 1 for its right side.

    Returns:
        The placed object, or None if it does not fit.
    """
    x = x_sign * ((host.model.size[0] + model.size[0]) / 2 + 0.04)
    z = host.model.bounds[0][2] - model.bounds[0][2]
    return room.try_place(model, host.pose.compose(x, 0, z + 0.01))


def place_above(
    room: Room, host: PlacedObject, category: str, gap: float
) -> None:
    """Mount an object on the wall above another.

    Args:
        room: The room to modify.
        host: An object that stands against a wall.
        category: Category of the mounted object.
        gap: Vertical distance between the two objects.
    """
    model = room.sample_model(category)
    y = host.model.bounds[1][1] + gap
    z = host.model.bounds[0][2] - model.bounds[0][2]
    room.try_place(model, host.pose.compose(0, y, z))


def place_chair(
    room: Room, table: PlacedObject, chair: Model, edge: Pose
) -> None:
    """Place a chair that faces the edge of a table.

    Args:
        room: The room to modify.
        table: The table, which the bounding box of the chair may intersect.
        chair: The model to place.
        edge: Pose on the floor below the edge, with +z away from the table.
    """
    sample_uniform = room.style.sample_uniform
    distance = chair.bounds[1][2] + sample_uniform(-0.08, 0.12)
    pose = edge.compose(0, 0, distance, math.pi + sample_uniform(-0.3, 0.3))
    room.try_place(chair, pose, ignored=table)
