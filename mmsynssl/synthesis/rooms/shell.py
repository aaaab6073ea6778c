"""The shell of a generated room: its floor, ceiling and walls."""

import math

import numpy as np

from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_quad,
    triangulate_polygon,
)
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import WHITE, Style
from mmsynssl.synthesis.rooms.floor_plan import Pose, Wall
from mmsynssl.synthesis.rooms.openings import Opening, add_doors, add_windows
from mmsynssl.synthesis.rooms.room import Room
from mmsynssl.synthesis.rooms.room_types import RoomSpec
from mmsynssl.synthesis.textures.colors import sample_pale_color

# Tile size in meters and probability of a glossy coat, by texture type.
_SURFACE_PARAMETERS = {
    'brick': (1.4, 0),
    'carpet': (0.9, 0),
    'ceiling_tile': (2.4, 0),
    'planks': (2.2, 0.5),
    'plaster': (2, 0),
    'stone': (1.3, 0.6),
    'tile': (1.5, 0.6),
    'wallpaper': (0.65, 0),
}


def sample_surface_material(
    style: Style, texture_type: str
) -> MaterialBinding:
    """Sample a material for a floor or a wall.

    Args:
        style: Sampler of materials.
        texture_type: Texture type of a building material, such as 'planks'.

    Returns:
        A material with a realistic tile size.
    """
    tint: float | np.ndarray = 1
    if texture_type == 'plaster':
        tint = sample_pale_color(style.rng)
    if texture_type == 'carpet' or (
        texture_type == 'plaster' and style.sample_bool(0.22)
    ):
        tint = 0.2 + 0.7 * style.sample_color()
    tile_size, gloss_probability = _SURFACE_PARAMETERS[texture_type]
    return style.sample_textured(
        texture_type,
        tile_size * style.sample_uniform(0.75, 1.3),
        tint,
        gloss_probability,
    )


def _make_wall_patch(
    left: float, right: float, bottom: float, top: float
) -> Shape:
    """Create a wall rectangle whose texture continues across patches."""
    patch = make_quad(right - left, top - bottom).translate(
        (left + right) / 2, bottom
    )
    return patch.replace_uv(patch.vertices[:, :2] * (1, -1))


def _build_wall(
    wall: Wall,
    openings: list[Opening],
    bands: list[tuple[float, float, MaterialBinding]],
    moldings: list[tuple[float, float, float]],
    trim: MaterialBinding,
) -> Model:
    """Build a wall with holes, in the frame of ``wall.pose``.

    Args:
        wall: The wall to build.
        openings: The holes, which must not overlap along x.
        bands: Bottom, top and material of each horizontal band of the wall.
        moldings: Bottom, height and depth of each horizontal molding.
        trim: Material of the moldings.

    Returns:
        A model of the category 'wall'.
    """
    model = Model('wall', 'wall')
    left = -wall.length / 2
    # (left, right, bottom, top) of the rectangles between the openings.
    strips = []
    for opening in sorted(openings):
        start = opening.x - opening.width / 2
        end = opening.x + opening.width / 2
        strips += [
            (left, start, 0.0, math.inf),
            (start, end, 0, opening.bottom),
            (start, end, opening.top, math.inf),
        ]
        left = end
    strips.append((left, wall.length / 2, 0, math.inf))
    for left, right, low, high in strips:
        for bottom, top, material in bands:
            bottom = max(bottom, low)
            top = min(top, high)
            if bottom < top:
                model.add_shapes(
                    material, _make_wall_patch(left, right, bottom, top)
                )
        for y, height, depth in moldings:
            if low <= y and y + height < high:
                strip = make_box(right - left, height, depth)
                model.add_shapes(
                    trim, strip.translate((left + right) / 2, y, depth / 2)
                )
    return model


def add_shell(room: Room, spec: RoomSpec, is_daytime: bool) -> None:
    """Add the floor, ceiling, walls, doors and windows of a room.

    Args:
        room: An empty room, which is modified in place.
        spec: Parameters of the room type.
        is_daytime: Whether it is bright outside.
    """
    style = room.style
    height = room.plan.height
    trim = style.sample_choice(
        WHITE, WHITE, style.sample_paint(), style.sample_wood()
    )
    openings: dict[Wall, list[Opening]] = {wall: [] for wall in room.walls}
    add_doors(room, openings, trim)
    if style.sample_bool(0.92):
        add_windows(room, openings, spec, trim, is_daytime)

    floor_shape = triangulate_polygon(room.plan.floor)
    floor_material = sample_surface_material(
        style, style.sample_weighted(spec.floor_textures)
    )
    uv = floor_shape.uv[:, :: style.sample_choice(-1, 1)]
    floor = Model('floor', 'floor').add_shapes(
        floor_material, floor_shape.replace_uv(uv)
    )
    room.add_static_model(floor, Pose())
    ceiling_texture = style.sample_weighted(spec.ceiling_textures)
    material = style.sample_textured(
        ceiling_texture, _SURFACE_PARAMETERS[ceiling_texture][0]
    )
    ceiling = Model('ceiling', 'ceiling').add_shapes(
        material, floor_shape.scale(y=-1)
    )
    room.add_static_model(ceiling, Pose(y=height))

    main_material, accent_material, lower_material = (
        sample_surface_material(
            style, style.sample_weighted(spec.wall_textures)
        )
        for _ in range(3)
    )
    rail_height = (
        style.sample_uniform(0.85, 1.3) if style.sample_bool(0.25) else 0
    )
    moldings = [(0.0, style.sample_uniform(0.06, 0.16), 0.014)]
    if rail_height:
        moldings.append((rail_height - 0.02, 0.04, 0.012))
    if style.sample_bool(0.35):
        moldings.append((height - 0.08, 0.08, 0.04))
    for wall, wall_openings in openings.items():
        upper_material = (
            accent_material
            if wall.length > 2 and style.sample_bool(0.15)
            else main_material
        )
        bands = [
            (0, rail_height, lower_material),
            (rail_height, height, upper_material),
        ]
        room.add_static_model(
            _build_wall(wall, wall_openings, bands, moldings, trim), wall.pose
        )
