"""Model builders for books, papers, boxes and bags.

The ``build_*`` functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.furniture_parts import make_arch
from mmsynssl.synthesis.assets.image_planes import (
    make_horizontal_image_quad,
    make_image_disk,
    make_image_quad,
)
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.primitives import (
    extrude_polygon,
    make_box,
    make_rounded_box,
    make_tube,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape, merge_shapes
from mmsynssl.synthesis.assets.style import BLACK, WHITE, Style
from mmsynssl.synthesis.textures.decals import SPINE_COUNT


def _make_book(
    thickness: float, height: float, depth: float, spine_index: int
) -> Shape:
    """Create an upright book that is textured with one spine, facing +z."""
    shape = make_box(thickness, height, depth)
    x, y, _ = shape.vertices.T
    u = np.where(shape.normals[:, 2] > 0.5, 0.5 + 0.9 * x / thickness, 0.15)
    uv = np.stack(
        [(spine_index + u) / SPINE_COUNT, 0.99 - 0.98 * y / height], 1
    )
    return shape.replace_uv(uv)


def build_book_row(
    style: Style, max_length: float = 0.3, max_height: float = 0.3
) -> Model:
    """Build a row of upright books.

    Args:
        style: Sampler of dimensions and materials.
        max_length: Maximum size of the row along x, in meters. The row always
            has at least one book.
        max_height: Maximum height of a book in meters.

    Returns:
        A model of the category 'book_row'.
    """
    books: list[Shape] = []
    x = 0.0
    first_spine = style.sample_integer(0, SPINE_COUNT)
    base_height = style.sample_uniform(0.7, 1) * max_height
    max_thickness = style.sample_uniform(0.03, 0.06)
    while x < max_length - max_thickness or not books:
        thickness = max_thickness * style.sample_uniform(0.5, 1)
        height = base_height * style.sample_uniform(0.75, 1)
        book = _make_book(
            thickness - 0.002, height, 0.16, first_spine + len(books)
        )
        books.append(
            book.translate(
                x + thickness / 2, 0, style.sample_uniform(-0.01, 0.01)
            )
        )
        x += thickness
    row = merge_shapes(books).translate(-x / 2)
    return Model('book_row', 'books').add_shapes(
        style.sample_textured('spines'), row
    )


def build_book_pile(style: Style) -> Model:
    """Build a stack of one to five books."""
    model = Model()
    spines = style.sample_textured('spines')
    y = 0.0
    height = style.sample_uniform(0.22, 0.29)
    for _ in range(style.sample_choice(1, 1, 2, 3, 5)):
        thickness = style.sample_uniform(0.012, 0.04)
        yaw = style.sample_uniform(-0.25, 0.25)
        height *= style.sample_uniform(0.9, 1)
        book = _make_book(
            thickness,
            height,
            0.7 * height,
            style.sample_integer(0, SPINE_COUNT),
        )
        book = book.translate(thickness / 2, -height / 2).rotate_z(np.pi / 2)
        model.add_shapes(spines, book.rotate_y(yaw).translate(y=y))
        y += thickness
    cover = (
        make_horizontal_image_quad(0.7 * height, height)
        .rotate_y(yaw + np.pi / 2)
        .translate(y=y + 0.001)
    )
    return model.add_shapes(
        style.sample_textured('label', gloss_probability=0.5), cover
    )


def build_papers(style: Style) -> Model:
    """Build loose sheets of paper on a pad."""
    model = Model().add_shapes(WHITE, make_box(0.2, 0.008, 0.28))
    for i in range(style.sample_integer(1, 3)):
        page = make_horizontal_image_quad(0.21, 0.297).rotate_y(
            style.sample_uniform(-0.3, 0.3)
        )
        texture_type = style.sample_choice('document', 'document', 'label')
        model.add_shapes(
            style.sample_textured(texture_type),
            page.translate(y=0.009 + 0.001 * i),
        )
    return model


def build_package(style: Style) -> Model:
    """Build a printed carton, such as a cereal or tissue box."""
    width, height, depth = style.rng.uniform(
        (0.08, 0.08, 0.05), (0.22, 0.3, 0.12)
    )
    front = (
        make_image_quad(width, height).translate(z=depth / 2).repeat_radial(2)
    )
    side = (
        make_image_quad(depth, height)
        .translate(z=width / 2)
        .repeat_radial(2)
        .rotate_y(np.pi / 2)
    )
    ends = (
        make_horizontal_image_quad(width, depth).translate(y=height),
        make_horizontal_image_quad(width, depth).rotate_z(np.pi),
    )
    return Model().add_shapes(
        style.sample_textured('label', gloss_probability=0.4),
        front,
        side,
        *ends,
    )


def build_crate(style: Style) -> Model:
    """Build a taped cardboard box, or a storage box with a lid."""
    width, height, depth = style.rng.uniform(
        (0.25, 0.16, 0.2), (0.5, 0.38, 0.36)
    )
    label = make_image_quad(0.1, 0.08).translate(
        0, height / 3, depth / 2 + 0.002
    )
    model = Model().add_shapes(style.sample_textured('document'), label)
    if style.sample_bool(0.5):
        cardboard = style.sample_tiled('plaster', 0.5, (0.7, 0.55, 0.38))
        tape = make_box(width + 0.004, 0.06, 0.05).translate(y=height - 0.058)
        model.add_shapes(cardboard, make_box(width, height, depth))
        return model.add_shapes(style.sample_plastic(), tape)
    lid = make_box(width + 0.015, 0.04, depth + 0.015).translate(
        y=height - 0.03
    )
    wicker = style.sample_textured('wicker', 0.3)
    return model.add_shapes(
        style.sample_choice(wicker, style.sample_fabric()),
        make_box(width, height, depth),
        lid,
    )


def build_suitcase(style: Style) -> Model:
    """Build a suitcase or a bag with a handle."""
    width = style.sample_uniform(0.3, 0.55)
    height = style.sample_uniform(0.28, 0.6)
    depth = style.sample_uniform(0.14, 0.25)
    material = style.sample_upholstery()
    body = make_rounded_box(
        width, height, depth, style.sample_uniform(0.03, 0.1)
    )
    pocket = make_rounded_box(0.7 * width, 0.5 * height, 0.06, 0.03).translate(
        0, 0.12 * height, depth / 2
    )
    handle = make_arch(
        0.4 * width, style.sample_uniform(0.06, 0.2), 0.011
    ).translate(y=height - 0.02)
    return Model().add_shapes(material, body, pocket).add_shapes(BLACK, handle)


def build_guitar(style: Style) -> Model:
    """Build a guitar that leans on a stand."""
    waist = style.sample_uniform(0.07, 0.11)
    control_points = [
        (0, 0),
        (0.2, 0),
        (0.21, 0.2),
        (waist, 0.29),
        (0.17, 0.42),
    ]
    half_outline = smooth_polyline([*control_points, (0.1, 0.5), (0, 0.5)], 2)
    outline = np.concatenate([half_outline, half_outline[-2:0:-1] * (-1, 1)])
    body = extrude_polygon(outline, 0.09).rotate_x(-np.pi / 2)
    components = (
        (style.sample_choice(style.sample_wood, style.sample_plastic)(), body),
        (BLACK, make_box(0.05, 0.5, 0.025).translate(y=0.4)),
        (BLACK, make_image_disk(0.045).translate(0, 0.33, 0.002)),
        (BLACK, make_box(0.14, 0.025, 0.015).translate(y=0.15)),
        (style.sample_wood(), make_box(0.075, 0.14, 0.02).translate(y=0.89)),
    )
    model = Model()
    for material, shape in components:
        model.add_shapes(
            material, shape.rotate_x(-0.2).translate(0, 0.06, 0.14)
        )
    stand_leg = make_tube([(0, 0.45, -0.05), (0, 0.01, 0.22)], 0.01, 4)
    return model.add_shapes(
        BLACK, stand_leg.repeat_radial(3).translate(z=-0.03)
    )
