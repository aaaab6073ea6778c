"""Placement of rows of kitchen cabinets and appliances."""

from mmsynssl.synthesis.assets.kitchen import KitchenUnitBuilder
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.rooms.floor_plan import Wall
from mmsynssl.synthesis.rooms.placement import place_on_top
from mmsynssl.synthesis.rooms.room import (
    OccupiedVolume,
    PlacedObject,
    Room,
    get_clearance_volume,
)


def _place_unit_row(
    room: Room, builder: KitchenUnitBuilder, wall: Wall, pending: list[str]
) -> None:
    """Fill a wall with units, and remove the placed ones from ``pending``."""
    style = room.style
    x = 0.01 - wall.length / 2
    end = wall.length / 2 - 0.01
    upper_y = style.sample_uniform(1.4, 1.46)
    upper_height = style.sample_uniform(0.6, 0.85)
    allow_pending = True
    while end - x > 0.4:
        unit_type = pending[0] if pending and allow_pending else 'cabinet'
        width = min(style.sample_uniform(0.8, 1.2), end - x)
        if unit_type in ('stove', 'fridge'):
            model = room.sample_model(unit_type)
        else:
            footprint = wall.pose.transform_rectangle(x, x + width, 0.002, 0.1)
            has_backsplash = room.is_free(
                OccupiedVolume(
                    footprint, 1, 1.4, PlacedObject(Model(), wall.pose)
                )
            )
            model = builder.build_base_unit(
                width, unit_type == 'sink' and width > 0.7, has_backsplash
            )
        width = model.size[0]
        pose = room.get_wall_pose(model, wall, x + width / 2)
        unit = room.try_place(model, pose) if x + width < end + 0.005 else None
        if not unit:
            # If a pending unit does not fit, a cabinet is tried in its
            # position. If that does not fit either, the position advances.
            x += 0.2 if unit_type == 'cabinet' else 0
            allow_pending = unit_type == 'cabinet'
            continue
        if unit_type != 'cabinet':
            pending.pop(0)
        if unit_type != 'fridge' and style.sample_bool(0.85):
            upper = (
                room.sample_model('cooker_hood')
                if unit_type == 'stove'
                else builder.build_wall_unit(width, upper_height)
            )
            y = upper_y + (0.12 if unit_type == 'stove' else 0)
            room.try_place(
                upper, room.get_wall_pose(upper, wall, x + width / 2, y)
            )
        if unit_type == 'cabinet' and style.sample_bool(0.3):
            place_on_top(
                room, unit, 'microwave', style.sample_choice(-0.9, 0.9), -0.7
            )
        x += width
        allow_pending = unit_type != 'stove'


def place_kitchen_group(room: Room) -> None:
    """Place cabinets, a fridge, a sink and a stove along two walls.

    Args:
        room: The room to modify. All objects that already stand on its floor
            also get a clearance volume, so this group is placed first.
    """
    builder = KitchenUnitBuilder(room.style)
    pending = ['fridge', 'sink', 'stove']
    walls = sorted(room.walls, key=lambda wall: -wall.length)
    for wall in room.style.sample_permutation(walls[:3])[:2]:
        _place_unit_row(room, builder, wall, pending)
    for unit in room.objects:
        if unit.pose.y == 0:
            room.volumes.append(get_clearance_volume(unit, 0.6))
