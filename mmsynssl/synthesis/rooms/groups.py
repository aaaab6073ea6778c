"""Groups of related furniture, such as a table and its chairs.

Each function in ``GROUPS`` takes the room and modifies it in place. Objects
that do not fit are omitted.
"""

import math
from collections.abc import Callable

from mmsynssl.synthesis.rooms.kitchen_units import place_kitchen_group
from mmsynssl.synthesis.rooms.placement import (
    place_above,
    place_anchor,
    place_beside,
    place_chair,
    place_on_top,
)
from mmsynssl.synthesis.rooms.room import (
    PlacedObject,
    Room,
    get_bounding_volume,
)
from mmsynssl.synthesis.rooms.rugs import place_large_rug, place_mat, place_rug


def place_bed_group(room: Room) -> None:
    """Place a bed between two nightstands with lamps."""
    if not (bed := place_anchor(room, 'bed', clearance=0.5, margin=0.55)):
        return
    nightstand = room.sample_model('nightstand')
    has_lamps = room.style.sample_bool(0.8)
    for x_sign in (-1, 1):
        host = place_beside(room, bed, nightstand, x_sign)
        if has_lamps:
            place_on_top(room, host, 'table_lamp', 0.5 * x_sign, -0.3)
    if room.style.sample_bool(0.7):
        place_above(room, bed, 'picture', gap=0.2)


def _equip_desk(room: Room, desk: PlacedObject) -> None:
    """Place a computer, a chair and accessories on and around ``desk``."""
    style = room.style
    x_sign = style.sample_choice(-1, 1)
    if style.sample_bool(0.7):
        place_on_top(
            room, desk, 'monitor', style.sample_uniform(-0.3, 0.3), -0.8
        )
        place_on_top(
            room, desk, 'keyboard', style.sample_uniform(-0.2, 0.2), 0.8
        )
    else:
        place_on_top(
            room, desk, 'laptop', style.sample_uniform(-0.3, 0.3), 0.4
        )
    if style.sample_bool(0.6):
        place_on_top(room, desk, 'desk_lamp', 0.9 * x_sign, -0.7)
    chair = room.sample_model(
        'office_chair' if style.sample_bool(0.75) else 'chair'
    )
    front = desk.model.bounds[1][2] + 0.08
    yaw = style.sample_uniform(-0.3, 0.3)
    place_chair(room, desk, chair, desk.pose.compose(0, 0, front, yaw))
    if style.sample_bool(0.4):
        place_beside(room, desk, room.sample_model('basket'), x_sign)


def place_desk_group(room: Room) -> None:
    """Place a desk with a computer and a chair against a wall."""
    if desk := room.place_at_wall(room.sample_model('desk'), 0.8):
        room.remove_clearance(desk)
        _equip_desk(room, desk)


def place_dining_group(room: Room, chair_category: str = 'chair') -> None:
    """Place a table that is surrounded by identical chairs.

    Args:
        room: The room to modify.
        chair_category: Category of the chairs.
    """
    model = room.sample_model('dining_table')
    table = room.place_freestanding(model, 0.6) or room.place_at_wall(model)
    if not table:
        return
    chair = room.sample_model(chair_category)
    width, _, depth = model.size
    x_offsets = (-0.33, 0.33) if width > 1.3 else (0,)
    edges = [
        table.pose.compose(yaw=yaw).compose(x, 0, depth / 2)
        for yaw in (0, math.pi)
        for x in x_offsets
    ]
    edges += [
        table.pose.compose(yaw=yaw).compose(z=width / 2)
        for yaw in (math.pi / 2, -math.pi / 2)
    ]
    for edge in edges:
        if room.style.sample_bool(0.8):
            place_chair(room, table, chair, edge)


def place_meeting_group(room: Room) -> None:
    """Place a meeting table or a freestanding desk."""
    if room.style.sample_bool(0.5):
        place_dining_group(
            room, room.style.sample_choice('chair', 'office_chair')
        )
    elif desk := room.place_freestanding(room.sample_model('desk'), 0.7):
        _equip_desk(room, desk)


def _place_television(room: Room, sofa: PlacedObject) -> None:
    """Place a television on a cabinet at the wall opposite ``sofa``."""
    stand = room.sample_model('sideboard')
    for wall in sorted(
        room.walls, key=lambda wall: math.cos(wall.pose.yaw - sofa.pose.yaw)
    ):
        offset = (sofa.pose.position - wall.pose.position) @ wall.pose.rotation
        for shift in (0, -0.5, 0.5, -1, 1, -1.5, 1.5):
            x = offset[0] + shift
            pose = room.get_wall_pose(stand, wall, x)
            volume = get_bounding_volume(PlacedObject(stand, pose))
            # The volume is extended upward to include the television.
            if room.is_free(volume._replace(top=1.5)):
                place_on_top(room, room.try_place(stand, pose), 'television')
                return


def place_sofa_group(room: Room) -> None:
    """Place a sofa, armchairs, a coffee table and a television."""
    style = room.style
    if not (sofa := place_anchor(room, 'sofa', clearance=1.2, margin=0.5)):
        return
    room.remove_clearance(sofa)
    table = room.sample_model('coffee_table')
    table_z = sofa.model.bounds[1][2] + 0.4 + table.size[2] / 2
    center = sofa.pose.compose(style.sample_uniform(-0.15, 0.15), 0, table_z)
    room.try_place(table, center)
    if style.sample_bool(0.75):
        place_rug(
            room,
            center,
            style.sample_uniform(1.8, 2.7),
            style.sample_uniform(1.4, 2),
        )
    if style.sample_bool(0.85):
        _place_television(room, sofa)
    armchair = room.sample_model('armchair')
    for x_sign in (-1, 1):
        if style.sample_bool(0.65):
            direction = center.compose(
                yaw=x_sign * style.sample_uniform(1, 1.55)
            )
            distance = table.size[0] / 2 + 0.85
            room.try_place(
                armchair, direction.compose(0, 0, distance, math.pi)
            )
        category = style.sample_choice(
            'side_table', 'side_table', 'floor_lamp', 'floor_plant'
        )
        host = place_beside(room, sofa, room.sample_model(category), x_sign)
        place_on_top(room, host, 'table_lamp')
    if style.sample_bool(0.8):
        place_above(room, sofa, 'picture', gap=0.3)


def place_fireplace_group(room: Room) -> None:
    """Place a fireplace below a mirror or a picture."""
    model = room.sample_model('fireplace')
    if fireplace := room.place_at_wall(model, clearance=0.6, margin=0.2):
        category = room.style.sample_choice('mirror', 'picture')
        place_above(room, fireplace, category, gap=0.3)


def place_bath_group(room: Room) -> None:
    """Place a bathtub or a shower."""
    category = room.style.sample_choice('bathtub', 'bathtub', 'shower')
    place_anchor(room, category, clearance=0.5, margin=0)


def place_washbasin_group(room: Room) -> None:
    """Place a washbasin below a mirror."""
    if basin := place_anchor(room, 'washbasin', clearance=0.5, margin=0.05):
        place_above(room, basin, 'mirror', gap=0.1)


def place_toilet_group(room: Room) -> None:
    """Place a toilet with clearance in front of it."""
    place_anchor(room, 'toilet', clearance=0.5, margin=0.2)


GROUPS: dict[str, Callable[[Room], None]] = {
    'bath': place_bath_group,
    'bed': place_bed_group,
    'desk': place_desk_group,
    'dining': place_dining_group,
    'fireplace': place_fireplace_group,
    'kitchen': place_kitchen_group,
    'mat': place_mat,
    'meeting': place_meeting_group,
    'rug': place_large_rug,
    'sofa': place_sofa_group,
    'toilet': place_toilet_group,
    'washbasin': place_washbasin_group,
}
