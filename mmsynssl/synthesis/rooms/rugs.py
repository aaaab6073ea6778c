"""Placement of rugs and mats."""

from mmsynssl.synthesis.assets.image_planes import make_horizontal_image_quad
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.primitives import make_box, make_cylinder
from mmsynssl.synthesis.rooms.floor_plan import Pose
from mmsynssl.synthesis.rooms.room import OccupiedVolume, PlacedObject, Room


def place_rug(room: Room, pose: Pose, width: float, depth: float) -> bool:
    """Place a rug, which may overlap furniture but not other rugs.

    Args:
        room: The room to modify.
        pose: Pose of the center of the rug.
        width: Size along the local x axis, in meters.
        depth: Size along the local z axis, in meters.

    Returns:
        Whether the rug was placed.
    """
    style = room.style
    footprint = pose.transform_rectangle(
        -width / 2, width / 2, -depth / 2, depth / 2
    )
    model = Model('rug', 'floor')
    # A volume below the floor collides only with the volumes of other rugs.
    volume = OccupiedVolume(footprint, -1, 0, PlacedObject(model, pose))
    if not room.is_free(volume):
        return False
    carpet = style.sample_tiled('carpet', 0.5, style.sample_color())
    if style.sample_bool(0.15):
        disk = make_cylinder(min(width, depth) / 2, 0.006, 28)
        model.add_shapes(
            style.sample_choice(carpet, style.sample_tiled('pattern', 1)), disk
        )
    elif style.sample_bool(0.7):
        face = make_horizontal_image_quad(width, depth)
        model.add_shapes(style.sample_textured('rug'), face.translate(y=0.004))
    else:
        model.add_shapes(carpet, make_box(width, 0.006, depth))
    room.volumes.append(volume)
    room.add_static_model(model, pose)
    return True


def _place_rug_randomly(room: Room, width: float, depth: float) -> None:
    for _ in range(20):
        yaw = room.style.sample_choice(*room.walls).pose.yaw
        if place_rug(room, room.sample_pose()._replace(yaw=yaw), width, depth):
            return


def place_large_rug(room: Room) -> None:
    """Place a large rug at a random position in ``room``."""
    width = room.style.sample_uniform(1.6, 2.6)
    depth = room.style.sample_uniform(1.1, 1.8)
    _place_rug_randomly(room, width, depth)


def place_mat(room: Room) -> None:
    """Place a small rug at a random position in ``room``."""
    width = room.style.sample_uniform(0.8, 1.3)
    depth = room.style.sample_uniform(0.5, 0.7)
    _place_rug_randomly(room, width, depth)
