"""The five room types and the frequencies of their contents."""

from dataclasses import dataclass, field

# Relative sampling weights, by category or texture type.
Weights = dict[str, float]


@dataclass(frozen=True)
class RoomSpec:
    """The distribution from which the rooms of one type are sampled.

    Args:
        area_range: Minimum and maximum area of the rectangle from which the
            floor plan is derived, in square meters.
        floor_textures: Texture types of the floor.
        wall_textures: Texture types of the walls.
        groups: Keys of ``groups.GROUPS`` with their probabilities, in
            placement order.
        furniture: Categories that are placed along the walls after the groups.
        wall_objects: Categories that are mounted on the walls.
        surface_clutter: Categories that are dropped onto furniture.
        floor_clutter: Categories that are dropped onto the floor.
        sill_height_range: Minimum and maximum height of the window sills, in
            meters.
        ceiling_textures: Texture types of the ceiling.
        window_coverings: Weights of 'curtains', 'blind' and 'none'.
    """

    area_range: tuple[float, float]
    floor_textures: Weights
    wall_textures: Weights
    groups: tuple[tuple[str, float], ...]
    furniture: Weights
    wall_objects: Weights
    surface_clutter: Weights
    floor_clutter: Weights
    sill_height_range: tuple[float, float] = (0.6, 1)
    ceiling_textures: Weights = field(default_factory=lambda: dict(plaster=1))
    window_coverings: Weights = field(
        default_factory=lambda: dict(curtains=6, blind=2, none=1)
    )


# fmt: off
ROOM_SPECS = {
    'bathroom': RoomSpec(
        area_range=(6.5, 12),
        sill_height_range=(1.1, 1.35),
        window_coverings=dict(blind=1, none=1),
        floor_textures=dict(tile=6, stone=2, planks=1),
        wall_textures=dict(tile=6, plaster=3, stone=1, wallpaper=1),
        groups=(('bath', 1), ('washbasin', 1), ('toilet', 1), ('mat', 0.8)),
        furniture=dict(
            basket=3, washing_machine=2, dresser=2, stool=1, bookcase=2,
            radiator=1, floor_plant=1, side_table=1),
        wall_objects=dict(
            towel_rail=5, wall_shelf=4, picture=2, coat_rack=1, switch=1,
            mirror=1),
        surface_clutter=dict(
            bottle=7, jar=3, towels=4, toilet_roll=2, pen_pot=2, pot_plant=2,
            package=2, candlestick=1, bird=1, vase=1, bowl=1, flowers=1),
        floor_clutter=dict(
            laundry=4, toilet_roll=1, bottle=1, shoe=1, towels=1),
    ),
    'bedroom': RoomSpec(
        area_range=(11, 22),
        floor_textures=dict(planks=5, carpet=4, tile=0.5),
        wall_textures=dict(plaster=6, wallpaper=4, brick=0.5, planks=0.5),
        groups=(('bed', 1), ('desk', 0.45), ('rug', 0.7)),
        furniture=dict(
            wardrobe=4, dresser=4, bookcase=3, chair=2, armchair=2, ottoman=1,
            floor_lamp=1.5, floor_plant=2, basket=1, guitar=1, suitcase=1,
            radiator=1, fan=0.7),
        wall_objects=dict(
            picture=8, wall_shelf=3, mirror=1, clock=1, coat_rack=1.5,
            switch=1),
        surface_clutter=dict(
            book_pile=3, photo_frame=2, teddy=3, animal=3, bird=1, vase=1,
            pot_plant=2, flowers=1, bottle=1, mug=1, towels=1, toy_car=1.5,
            toy_plane=1, package=1, crate=1, candlestick=1, loudspeaker=0.5),
        floor_clutter=dict(
            shoe=4, laundry=3, teddy=2, animal=2, ball=2, cushion=1,
            toy_car=1, book_pile=1, crate=1),
    ),
    'kitchen': RoomSpec(
        area_range=(10, 24),
        sill_height_range=(1, 1.15),
        window_coverings=dict(blind=3, none=2),
        floor_textures=dict(tile=5, planks=3, stone=1),
        wall_textures=dict(plaster=6, tile=1, wallpaper=1.5, brick=1),
        groups=(('kitchen', 1), ('dining', 0.9), ('mat', 0.3)),
        furniture=dict(
            sideboard=2, bookcase=2, basket=2, stool=2, chair=1,
            floor_plant=1.5, washing_machine=1, radiator=0.5),
        wall_objects=dict(
            wall_shelf=5, picture=4, clock=2, noticeboard=1, towel_rail=1,
            switch=1),
        surface_clutter=dict(
            bottle=5, jar=4, mug=3, bowl=2, plates=2, teapot=2, saucepan=2,
            package=3, fruit=2, fruit_bowl=1.5, toaster=1, coffee_maker=1,
            pen_pot=1, goblet=1, pot_plant=1.5, flowers=1, toilet_roll=0.5),
        floor_clutter=dict(crate=3, bottle=1, package=1, bowl=1, shoe=1),
    ),
    'living_room': RoomSpec(
        area_range=(14, 31),
        floor_textures=dict(planks=6, carpet=3, tile=1, stone=0.5),
        wall_textures=dict(plaster=6, wallpaper=3, brick=1, planks=0.5),
        groups=(
            ('sofa', 1), ('fireplace', 0.3), ('dining', 0.4), ('rug', 0.3)),
        furniture=dict(
            bookcase=4, sideboard=2, armchair=2, floor_plant=4, floor_lamp=2,
            side_table=2, sofa=1, dresser=1, ottoman=1, chair=1, guitar=0.7,
            radiator=1, basket=0.5, fan=0.4),
        wall_objects=dict(
            picture=10, wall_shelf=2, mirror=1, clock=1, switch=1),
        surface_clutter=dict(
            vase=3, book_pile=3, photo_frame=2, pot_plant=3, flowers=2,
            animal=2, bird=1.5, candlestick=1.5, bowl=1, fruit_bowl=1, mug=1,
            teapot=1, goblet=1, bottle=1, loudspeaker=1, toy_plane=0.7,
            toy_car=0.7, teddy=0.7, telephone=0.3),
        floor_clutter=dict(
            cushion=2, book_pile=2, ball=1, shoe=2, animal=2, toy_car=1,
            teddy=1, vase=1, crate=1),
    ),
    'office': RoomSpec(
        area_range=(11, 27),
        window_coverings=dict(blind=5, curtains=1, none=2),
        ceiling_textures=dict(plaster=1, ceiling_tile=1),
        floor_textures=dict(carpet=5, planks=3, tile=1, stone=0.5),
        wall_textures=dict(plaster=8, brick=1.5, wallpaper=1, planks=0.5),
        groups=(
            ('desk', 1), ('desk', 0.7), ('meeting', 0.6),
            ('desk', 0.4)),
        furniture=dict(
            bookcase=6, dresser=3, sideboard=2, floor_plant=3, chair=2,
            basket=2, wardrobe=1, sofa=1, armchair=1, floor_lamp=1, fan=1,
            suitcase=1, radiator=1),
        wall_objects=dict(
            noticeboard=4, picture=5, wall_shelf=3, clock=1.5, coat_rack=1,
            switch=1),
        surface_clutter=dict(
            papers=3, book_pile=4, mug=2, pen_pot=2, telephone=1.5, laptop=1,
            printer=1, pot_plant=2, photo_frame=1, package=1, crate=1.5,
            bottle=1, goblet=0.5, toy_plane=0.5, toy_car=0.5, animal=0.7,
            loudspeaker=0.5, fruit=0.5, book_row=1),
        floor_clutter=dict(crate=4, book_pile=2, papers=1, shoe=0.5),
    ),
}

# Replaces `surface_clutter` on furniture of these categories.
CLUTTER_BY_HOST: dict[str, Weights] = {
    'armchair': dict(book_pile=1, teddy=1),
    'bed': dict(
        teddy=3, laundry=3, cushion=2, book_pile=1, towels=1, laptop=0.5,
        animal=1),
    'ottoman': dict(towels=1, cushion=1, book_pile=1),
    'sofa': dict(book_pile=2, teddy=2, laundry=1, animal=1, papers=1),
    'stove': dict(saucepan=3, teapot=1),
}
# fmt: on

# Furniture that is placed away from the walls if it fits at none of them.
FREESTANDING_CATEGORIES = frozenset(
    {'armchair', 'basket', 'chair', 'fan', 'ottoman', 'stool', 'suitcase'}
)
# Clutter that may be dropped with a random tilt instead of upright.
TUMBLING_CATEGORIES = frozenset({'ball', 'cushion', 'fruit', 'shoe', 'teddy'})
