"""Doors, windows and window coverings.

Lengths are in meters.
"""

import math
from typing import NamedTuple

import numpy as np

from mmsynssl.synthesis.assets.deformables import make_hanging_cloth
from mmsynssl.synthesis.assets.furniture_parts import make_frame
from mmsynssl.synthesis.assets.image_planes import make_image_quad
from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import make_box, make_quad, make_tube
from mmsynssl.synthesis.assets.shape import Shape, merge_shapes
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.rooms.floor_plan import Pose, Wall
from mmsynssl.synthesis.rooms.room import OccupiedVolume, Room
from mmsynssl.synthesis.rooms.room_types import RoomSpec
from mmsynssl.synthesis.scene import AreaLight


class Opening(NamedTuple):
    """A rectangular hole in a wall.

    Args:
        x: Offset of the center from the center of the wall.
        width: Size along the wall.
        bottom: Height of the bottom edge.
        top: Height of the top edge.
        depth: Distance from the wall surface to the door or the glass.
    """

    x: float
    width: float
    bottom: float
    top: float
    depth: float


def create_window_light(pose: Pose, width: float, height: float) -> AreaLight:
    """Create a vertical area light of unit radiance.

    Args:
        pose: Pose of the center of the light, which emits toward its +z axis.
        width: Size along the local x axis.
        height: Size along the y axis.

    Returns:
        The light in the world frame.
    """
    right, up, _ = pose.rotation.T
    return AreaLight(pose.position, right * width, up * height, (1, 1, 1))


def sample_outdoor_material(style: Style, is_daytime: bool) -> MaterialBinding:
    """Sample the emissive material that is seen through a window.

    Args:
        style: Sampler of materials.
        is_daytime: Whether the outdoor image is bright.

    Returns:
        A material with an outdoor image as its texture.
    """
    brightness = style.sample_uniform(1.5, 5) if is_daytime else 0.15
    # A low albedo with a high emission makes reflected room light negligible.
    return style.sample_textured(
        'outdoors', tint=0.35, emission=10 * brightness
    )


def _place_opening(
    room: Room, openings: dict[Wall, list[Opening]], opening: Opening
) -> Pose | None:
    """Add ``opening`` at a random free position to ``openings``.

    Returns:
        The pose of the center of its bottom edge, or None if no sampled
        position is free.
    """
    slack = room.get_wall_slack(opening.width + 0.5)
    for _ in range(10 if slack else 0):
        wall = room.style.sample_weighted(slack)
        x = slack[wall] * room.style.sample_uniform(-0.5, 0.5)
        if all(
            abs(x - other.x) > (opening.width + other.width) / 2 + 0.6
            for other in openings[wall]
        ):
            openings[wall].append(opening._replace(x=x))
            return wall.pose.compose(x, opening.bottom)
    return None


def _make_reveal(width: float, height: float, depth: float) -> Shape:
    """Create the four inner faces of an opening."""
    side = (
        make_quad(depth, height)
        .rotate_y(-math.pi / 2)
        .translate(width / 2, 0, -depth / 2)
    )
    sill = make_quad(width, depth).rotate_x(-math.pi / 2)
    return merge_shapes(
        [side.add_mirror_x(), sill, sill.scale(y=-1).translate(y=height)]
    )


def _add_door(
    room: Room, pose: Pose, opening: Opening, trim: MaterialBinding
) -> None:
    """Add a closed door and the clearance volume in front of it."""
    style = room.style
    width = opening.width
    height = opening.top
    depth = opening.depth
    door_material = style.sample_choice(trim, style.sample_wood())
    model = Model('door', 'wall').add_shapes(
        door_material, make_quad(width, height).translate(z=-depth)
    )
    jambs = (
        make_box(0.08, height, 0.025)
        .translate(width / 2 + 0.041, 0, 0.0125)
        .add_mirror_x()
    )
    lintel = make_box(width + 0.16, 0.08, 0.025).translate(
        0, height + 0.001, 0.0125
    )
    model.add_shapes(trim, _make_reveal(width, height, depth), jambs, lintel)
    row_count = style.sample_integer(0, 3)
    column_count = style.sample_integer(1, 2)
    for row in range(row_count):
        row_height = (height - 0.2) / row_count
        column_width = (width - 0.14) / column_count
        molding = make_frame(
            column_width - 0.1, row_height - 0.12, 0.03, 0.015
        )
        if column_count == 2:
            molding = molding.translate(column_width / 2).add_mirror_x()
        model.add_shapes(
            door_material, molding.translate(0, 0.2 + row * row_height, -depth)
        )
    lever = make_tube([(0, 0, 0), (0, 0, 0.05), (-0.12, 0, 0.055)], 0.011, 5)
    handle = merge_shapes(
        [lever, make_box(0.045, 0.16, 0.012).translate(y=-0.1)]
    )
    handle = handle.translate(width / 2 - 0.07, 1.02, -depth).scale(
        style.sample_choice(-1, 1)
    )
    room.add_static_model(model.add_shapes(style.sample_metal(), handle), pose)
    footprint = pose.transform_rectangle(
        -width / 2 - 0.1, width / 2 + 0.1, 0, 0.7
    )
    room.volumes.append(OccupiedVolume(footprint, 0, height + 0.1))


def _add_window(
    room: Room,
    pose: Pose,
    opening: Opening,
    trim: MaterialBinding,
    outdoor_material: MaterialBinding,
) -> None:
    """Add a window, its light and the clearance volumes in front of it."""
    style = room.style
    width = opening.width
    depth = opening.depth
    height = opening.top - opening.bottom
    outside = (
        make_image_quad(width, height)
        .translate(z=-depth)
        .scale(style.sample_choice(-1, 1))
    )
    model = Model('window', 'window').add_shapes(outdoor_material, outside)
    column_count = max(1, round(width / style.sample_uniform(0.35, 1)))
    row_count = style.sample_integer(1, 3)
    x_offsets = (np.arange(1, column_count) / column_count - 0.5) * width
    bars = [make_box(0.045, height, 0.04).translate(x) for x in x_offsets]
    bars += [
        make_box(width, 0.03, 0.03).translate(y=height * i / row_count)
        for i in range(1, row_count)
    ]
    model.add_shapes(trim, *(bar.translate(z=0.021 - depth) for bar in bars))
    model.add_shapes(
        trim,
        make_frame(width, height, 0.055, 0.05).translate(z=-depth),
        _make_reveal(width, height, depth),
    )
    model.add_shapes(
        trim, make_box(width + 0.1, 0.035, 0.045).translate(0, -0.036, 0.023)
    )
    room.add_static_model(model, pose)
    light = create_window_light(
        pose.compose(0, height / 2, -0.005), width - 0.1, height - 0.1
    )
    room.window_lights.append(light)
    footprint = pose.transform_rectangle(
        -width / 2 - 0.05, width / 2 + 0.05, 0, 0.5
    )
    room.volumes.append(
        OccupiedVolume(footprint, opening.bottom + 0.12, opening.top)
    )
    footprint = pose.transform_rectangle(
        -width / 2 - 0.05, width / 2 + 0.05, 0, 0.003
    )
    room.volumes.append(
        OccupiedVolume(footprint, opening.bottom - 0.04, opening.top)
    )


def _build_blind(style: Style, width: float, height: float) -> Model:
    """Build a partly lowered, emissive slat blind or roller blind."""
    drop = height * style.sample_uniform(0.25, 1)
    emission = style.sample_uniform(0.2, 0.8)
    if style.sample_bool(0.55):
        slat = make_quad(width - 0.02, 0.05).rotate_x(
            style.sample_uniform(0.4, 1)
        )
        shape = slat.repeat_linear(
            1, np.arange(height - drop, height - 0.05, 0.065)
        )
        material = style.sample_textured('plaster', emission=emission)
    else:
        shape = make_quad(width - 0.02, drop).translate(y=height - drop)
        material = style.sample_textured('wallpaper', 0.6, emission=emission)
    return Model('blind', 'window').add_shapes(
        material, shape.translate(z=-0.06)
    )


def _add_curtains(
    room: Room, pose: Pose, opening: Opening, fabric: MaterialBinding
) -> None:
    style = room.style
    width = opening.width
    bottom = style.sample_choice(0.04, 0.04, max(0.04, opening.bottom - 0.2))
    top = opening.top + 0.1
    curtain_width = width * style.sample_uniform(0.12, 0.25) + 0.2
    curtains = make_hanging_cloth(style, curtain_width, top - bottom, 0.08)
    curtains = curtains.translate(
        width / 2 + 0.2 - curtain_width / 2, bottom, 0.09
    ).add_mirror_x()
    rail = make_tube(
        [(-width / 2 - 0.23, top, 0.09), (width / 2 + 0.23, top, 0.09)], 0.014
    )
    model = Model('curtains', 'window').add_shapes(fabric, curtains)
    pose = pose._replace(y=0)
    room.add_static_model(model.add_shapes(style.sample_metal(), rail), pose)
    footprint = pose.transform_rectangle(
        -width / 2 - 0.23, width / 2 + 0.23, 0, 0.135
    )
    room.volumes.append(OccupiedVolume(footprint, bottom, top))


def add_doors(
    room: Room, openings: dict[Wall, list[Opening]], trim: MaterialBinding
) -> None:
    """Add one door, or sometimes two in a large room.

    Args:
        room: The room to modify.
        openings: The openings of each wall. The doors are appended.
        trim: Material of the door frames.
    """
    style = room.style
    has_two_doors = room.plan.floor.area > 16 and style.sample_bool(0.4)
    for _ in range(2 if has_two_doors else 1):
        opening = Opening(0, style.sample_uniform(0.75, 0.92), 0, 2.03, 0.07)
        if pose := _place_opening(room, openings, opening):
            _add_door(room, pose, opening, trim)


def add_windows(
    room: Room,
    openings: dict[Wall, list[Opening]],
    spec: RoomSpec,
    trim: MaterialBinding,
    is_daytime: bool,
) -> None:
    """Add windows that share one height and one type of covering.

    Args:
        room: The room to modify.
        openings: The openings of each wall. The windows are appended.
        spec: Parameters of the room type.
        trim: Material of the window frames.
        is_daytime: Whether it is bright outside.
    """
    style = room.style
    bottom = style.sample_uniform(*spec.sill_height_range)
    top = min(style.sample_uniform(2, 2.4), room.plan.height - 0.22)
    covering = style.sample_weighted(spec.window_coverings)
    fabric = style.sample_fabric(0.5)
    floor_area = room.plan.floor.area
    for _ in range(style.sample_integer(1, 1 + int(floor_area / 11))):
        width = style.sample_uniform(0.7, min(2.2, 0.6 + floor_area / 12))
        depth = style.sample_uniform(0.13, 0.25)
        opening = Opening(0, width, bottom, top, depth)
        if pose := _place_opening(room, openings, opening):
            outdoor_material = sample_outdoor_material(style, is_daytime)
            _add_window(room, pose, opening, trim, outdoor_material)
            if covering == 'curtains':
                _add_curtains(room, pose, opening, fabric)
            elif covering == 'blind':
                blind = _build_blind(style, width, top - bottom)
                room.add_static_model(blind, pose)
