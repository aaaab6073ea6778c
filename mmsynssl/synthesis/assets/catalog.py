"""The built-in object categories, to which user meshes are also assigned."""

from collections.abc import Callable
from typing import NamedTuple

from mmsynssl.synthesis.assets import (
    appliances,
    beds,
    decor,
    fixtures,
    furniture,
    kitchen,
    lamps,
    plants,
    props,
    seating,
    tableware,
    textiles,
    toys,
)
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.style import Style

# Samples the dimensions and materials of one object from the style of a room.
# The model is in meters, stands on y = 0 around the origin and faces +z.
ModelBuilder = Callable[[Style], Model]


class Category(NamedTuple):
    """An object category and its procedural generator.

    Args:
        build: Function that builds a random model of the category.
        size: Longest bounding box edge of a typical model, in meters.
        semantic: Name of the semantic class in ``CLASSES``.
        aliases: Space-separated synonyms, which identify user meshes.
    """

    build: ModelBuilder
    size: float
    semantic: str = 'objects'
    aliases: str = ''


# The keys are stored in rendered shards and must not change.
CATEGORIES = {
    'armchair': Category(
        seating.build_armchair, 0.95, 'chair', 'recliner lounge_chair'
    ),
    'bed': Category(beds.build_bed, 2.1, 'bed'),
    'chair': Category(seating.build_chair, 0.9, 'chair', 'seat'),
    'office_chair': Category(
        seating.build_office_chair, 1.05, 'chair', 'swivel_chair desk_chair'
    ),
    'ottoman': Category(
        seating.build_ottoman, 0.7, 'furniture', 'pouf pouffe bench footstool'
    ),
    'sofa': Category(seating.build_sofa, 2.0, 'sofa', 'couch settee loveseat'),
    'stool': Category(seating.build_stool, 0.65, 'chair', 'barstool'),
    'bookcase': Category(
        furniture.build_bookcase, 1.8, 'furniture', 'bookshelf shelf'
    ),
    'coffee_table': Category(furniture.build_coffee_table, 1.0, 'table'),
    'desk': Category(furniture.build_desk, 1.4, 'table'),
    'dining_table': Category(
        furniture.build_dining_table, 1.4, 'table', 'table'
    ),
    'dresser': Category(
        furniture.build_dresser, 1.1, 'furniture', 'chest drawer commode'
    ),
    'nightstand': Category(
        furniture.build_nightstand, 0.55, 'furniture', 'bedside_table'
    ),
    'side_table': Category(
        furniture.build_side_table, 0.65, 'table', 'end_table'
    ),
    'sideboard': Category(
        furniture.build_sideboard, 1.4, 'furniture', 'cabinet tv_stand buffet'
    ),
    'wall_shelf': Category(furniture.build_wall_shelf, 0.9, 'furniture'),
    'wardrobe': Category(
        furniture.build_wardrobe, 2.0, 'furniture', 'closet cupboard armoire'
    ),
    'bathtub': Category(fixtures.build_bathtub, 1.7, aliases='bath tub'),
    'cooker_hood': Category(kitchen.build_cooker_hood, 0.7, aliases='hood'),
    'fireplace': Category(fixtures.build_fireplace, 1.3, 'furniture'),
    'fridge': Category(kitchen.build_fridge, 1.7, 'furniture', 'refrigerator'),
    'radiator': Category(fixtures.build_radiator, 0.8),
    'shower': Category(fixtures.build_shower, 2.1),
    'stove': Category(kitchen.build_stove, 0.9, aliases='cooker oven'),
    'toilet': Category(fixtures.build_toilet, 0.78, aliases='wc toilets_unit'),
    'washbasin': Category(
        fixtures.build_washbasin, 0.95, aliases='sink basin vanity'
    ),
    'washing_machine': Category(
        fixtures.build_washing_machine, 0.85, aliases='washer dryer dishwasher'
    ),
    'clock': Category(decor.build_clock, 0.35),
    'coat_rack': Category(textiles.build_coat_rack, 1.0),
    'desk_lamp': Category(lamps.build_desk_lamp, 0.42),
    'fan': Category(appliances.build_fan, 1.15),
    'floor_lamp': Category(lamps.build_floor_lamp, 1.6),
    'guitar': Category(props.build_guitar, 1.0),
    'mirror': Category(decor.build_mirror, 0.75),
    'monitor': Category(
        appliances.build_monitor, 0.52, 'tv', 'display screen'
    ),
    'noticeboard': Category(
        decor.build_noticeboard, 1.0, 'picture', 'whiteboard'
    ),
    'photo_frame': Category(decor.build_photo_frame, 0.2, 'picture'),
    'picture': Category(
        decor.build_picture, 0.7, 'picture', 'painting poster'
    ),
    'suitcase': Category(props.build_suitcase, 0.5, aliases='bag backpack'),
    'switch': Category(decor.build_switch, 0.09, aliases='plug socket'),
    'table_lamp': Category(lamps.build_table_lamp, 0.5, aliases='lamp'),
    'television': Category(appliances.build_television, 0.95, 'tv', 'tv'),
    'towel_rail': Category(textiles.build_towel_rail, 0.7),
    'book_pile': Category(props.build_book_pile, 0.26, 'books', 'book'),
    'book_row': Category(props.build_book_row, 0.3, 'books'),
    'coffee_maker': Category(
        appliances.build_coffee_maker, 0.32, aliases='coffee_machine'
    ),
    'crate': Category(props.build_crate, 0.4, aliases='box'),
    'keyboard': Category(appliances.build_keyboard, 0.42),
    'laptop': Category(appliances.build_laptop, 0.34),
    'loudspeaker': Category(
        appliances.build_loudspeaker, 0.3, aliases='speaker'
    ),
    'microwave': Category(appliances.build_microwave, 0.48),
    'package': Category(props.build_package, 0.2),
    'papers': Category(props.build_papers, 0.3),
    'printer': Category(appliances.build_printer, 0.42),
    'telephone': Category(appliances.build_telephone, 0.2, aliases='phone'),
    'toaster': Category(appliances.build_toaster, 0.28),
    'animal': Category(toys.build_animal, 0.3),
    'ball': Category(toys.build_ball, 0.18),
    'bird': Category(toys.build_bird, 0.2),
    'cushion': Category(textiles.build_cushion, 0.4, aliases='pillow'),
    'floor_plant': Category(plants.build_floor_plant, 1.2, aliases='plant'),
    'flowers': Category(plants.build_flowers, 0.42, aliases='flower'),
    'fruit': Category(plants.build_fruit, 0.1, aliases='apple banana pear'),
    'fruit_bowl': Category(plants.build_fruit_bowl, 0.3),
    'laundry': Category(textiles.build_laundry, 0.45),
    'pot_plant': Category(plants.build_pot_plant, 0.35, aliases='flowerpot'),
    'shoe': Category(textiles.build_shoe, 0.28, aliases='boot'),
    'teddy': Category(toys.build_teddy, 0.32, aliases='toy'),
    'towels': Category(textiles.build_towels, 0.28),
    'toy_car': Category(toys.build_toy_car, 0.25),
    'toy_plane': Category(toys.build_toy_plane, 0.3),
    'basket': Category(
        tableware.build_basket, 0.42, aliases='bin trash_can bucket'
    ),
    'bottle': Category(tableware.build_bottle, 0.26),
    'bowl': Category(tableware.build_bowl, 0.2),
    'candlestick': Category(
        tableware.build_candlestick, 0.26, aliases='candle'
    ),
    'goblet': Category(tableware.build_goblet, 0.18, aliases='glass'),
    'jar': Category(tableware.build_jar, 0.15, aliases='can tin'),
    'mug': Category(tableware.build_mug, 0.12, aliases='cup'),
    'pen_pot': Category(tableware.build_pen_pot, 0.2),
    'plates': Category(tableware.build_plates, 0.24, aliases='dish'),
    'saucepan': Category(tableware.build_saucepan, 0.32, aliases='pan pot'),
    'teapot': Category(tableware.build_teapot, 0.26, aliases='kettle'),
    'toilet_roll': Category(tableware.build_toilet_roll, 0.12),
    'vase': Category(tableware.build_vase, 0.28),
}


def build_model(style: Style, category: str) -> Model:
    """Build a random model of a built-in category.

    Args:
        style: Sampler of dimensions and materials.
        category: Key of ``CATEGORIES``.

    Returns:
        A model whose ``name`` and ``semantic`` are those of the category.
    """
    model = CATEGORIES[category].build(style)
    model.name = category
    model.semantic = CATEGORIES[category].semantic
    return model
