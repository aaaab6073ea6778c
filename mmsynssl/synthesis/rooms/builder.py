"""Generation of a complete scene: shell, furniture, lights and clutter."""

from numpy.random import Generator

from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.rooms.clutter import add_clutter
from mmsynssl.synthesis.rooms.floor_plan import FloorPlan, sample_floor_plan
from mmsynssl.synthesis.rooms.groups import GROUPS
from mmsynssl.synthesis.rooms.layout_shell import add_layout_shell
from mmsynssl.synthesis.rooms.lighting import add_lighting
from mmsynssl.synthesis.rooms.room import Room
from mmsynssl.synthesis.rooms.room_types import (
    FREESTANDING_CATEGORIES,
    ROOM_SPECS,
    RoomSpec,
)
from mmsynssl.synthesis.rooms.shell import add_shell
from mmsynssl.synthesis.scene import Scene

# Fraction of the floor above which no more furniture is added, so that space
# remains for the camera.
_MAX_FLOOR_COVERAGE = 0.45


def _compute_floor_coverage(room: Room) -> float:
    sizes = [
        placed.model.size for placed in room.objects if placed.pose.y == 0
    ]
    covered_area = sum(width * depth for width, _, depth in sizes)
    return covered_area / room.plan.floor.area


def _place_furniture(room: Room, spec: RoomSpec) -> None:
    """Place the furniture groups, then single objects along the walls."""
    style = room.style
    for group, probability in spec.groups:
        if style.sample_bool(probability):
            GROUPS[group](room)
    weights = dict(spec.furniture)
    objects_per_meter = style.sample_uniform(0.55, 0.9)
    for _ in range(int(room.plan.floor.length * objects_per_meter)):
        if _compute_floor_coverage(room) > _MAX_FLOOR_COVERAGE:
            break
        category = style.sample_weighted(weights)
        # A lower weight makes repetitions of a category less likely.
        weights[category] /= 3
        model = room.sample_uncategorized_model('floor')
        model = model or room.sample_model(category)
        clearance = 0.4 if model.size[0] > 0.6 else 0
        placed = room.place_at_wall(model, clearance)
        if not placed and model.name in FREESTANDING_CATEGORIES:
            room.place_freestanding(model, 0.4, max_skew=0.6)


def _place_wall_objects(room: Room, spec: RoomSpec) -> None:
    """Mount objects on the walls, at about eye level."""
    style = room.style
    weights = dict(spec.wall_objects)
    objects_per_meter = style.sample_uniform(0.45, 0.95)
    for _ in range(int(room.plan.floor.length * objects_per_meter)):
        category = style.sample_weighted(weights)
        weights[category] *= 0.9 if category == 'picture' else 0.4
        model = room.sample_uncategorized_model('wall')
        model = model or room.sample_model(category)
        center_y = style.sample_uniform(1.35, 1.8)
        if model.name in ('towel_rail', 'switch', 'coat_rack'):
            center_y -= 0.4
        bottom = model.elevation or max(0.2, center_y - model.size[1] / 2)
        room.place_at_wall(model, 0.3, bottom, margin=0.1)


def build_empty_room(rng: Generator, library: Library) -> tuple[Room, bool]:
    """Generate the walls, floor, ceiling, doors and windows of a room.

    Args:
        rng: Random number generator, which is advanced.
        library: User meshes, textures and layouts.

    Returns:
        The room, and whether it is daytime.
    """
    style = Style(rng, library.sample_texture)
    room_type = style.sample_choice(*ROOM_SPECS)
    is_daytime = style.sample_bool(0.85)
    if layout := library.sample_layout(rng):
        room_type = layout.room_type or room_type
    spec = ROOM_SPECS[room_type]
    if layout:
        plan = FloorPlan(layout.floor, layout.height)
        room = Room(room_type, plan, style, library)
        add_layout_shell(room, layout, spec, is_daytime)
    else:
        plan = sample_floor_plan(style, style.sample_uniform(*spec.area_range))
        room = Room(room_type, plan, style, library)
        add_shell(room, spec, is_daytime)
    return room, is_daytime


def furnish_room(
    room: Room, is_daytime: bool, has_clutter: bool = True
) -> Scene:
    """Add furniture, lights and clutter around what a room already holds.

    Args:
        room: The room, which is modified in place.
        is_daytime: Whether the windows emit light.
        has_clutter: Whether to drop small objects on furniture and the floor.

    Returns:
        The scene.
    """
    spec, plan = ROOM_SPECS[room.room_type], room.plan
    _place_furniture(room, spec)
    _place_wall_objects(room, spec)
    lights = add_lighting(room, is_daytime)
    if has_clutter:
        add_clutter(room, spec)
    object_instances = [
        placed.model.create_instance(
            placed.pose.rotation, placed.pose.position
        )
        for placed in room.objects
    ]
    instances = (*room.instances, *object_instances)
    return Scene(room.room_type, plan.outline, plan.height, instances, lights)


def build_scene(rng: Generator, library: Library) -> Scene:
    """Generate a closed, furnished and lit room.

    The result depends only on the state of ``rng`` and on ``library``.

    Args:
        rng: Random number generator, which is advanced.
        library: User meshes, textures and layouts. With ``Library()``, only
            built-in content is used.

    Returns:
        The scene in the world frame: meters, +y up and the floor at y = 0.
    """
    return furnish_room(*build_empty_room(rng, library))
