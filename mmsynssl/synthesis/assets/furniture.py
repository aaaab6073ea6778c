"""Model builders for tables, cabinets and shelves.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.deformables import make_draped_cloth
from mmsynssl.synthesis.assets.furniture_parts import (
    CabinetFronts,
    make_arch,
    make_legs,
    make_oval_slab,
    make_spindle,
)
from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_tube,
    revolve_profile,
)
from mmsynssl.synthesis.assets.shape import get_centered_indices
from mmsynssl.synthesis.assets.style import Style


def _build_table(
    style: Style, width: float, height: float, depth: float
) -> Model:
    """Build a rectangular or oval table on legs, hoops or a pedestal."""
    material = style.sample_board()
    thickness = style.sample_uniform(0.02, 0.055)
    top_material = material
    if style.sample_bool(0.25):
        top_material = style.sample_choice(
            style.sample_paint(),
            style.sample_tiled('stone', 0.8, gloss_probability=1),
        )
    model = Model()
    leg_height = height - thickness
    if style.sample_bool(0.35):
        exponent = style.sample_choice(2, 2, 4)
        model.add_shapes(
            top_material,
            make_oval_slab(width, depth, thickness, exponent).translate(
                y=leg_height
            ),
        )
        # The support surface and the legs use the inscribed rectangle.
        width = width * 0.5 ** (1 / exponent)
        depth = depth * 0.5 ** (1 / exponent)
        model.support_surfaces.append(SupportSurface(height, width, depth))
        if width < 1.6 * depth and style.sample_bool(0.6):
            foot = revolve_profile(
                [(0.5 * depth, 0), (0.45 * depth, 0.03), (0.03, 0.09)], 14
            )
            return model.add_shapes(
                material,
                foot,
                make_spindle(style, 0.14 * depth, leg_height, 10),
            )
    else:
        model.add_shapes(
            top_material,
            make_box(width, thickness, depth).translate(y=leg_height),
        )
        model.support_surfaces.append(SupportSurface(height, width, depth))
    if style.sample_bool(0.2):
        hoop = make_arch(depth - 0.06, leg_height - 0.012, 0.016).rotate_y(
            np.pi / 2
        )
        return model.add_shapes(
            style.sample_metal(),
            hoop.translate(width / 2 - 0.06).add_mirror_x(),
        )
    leg_thickness = style.sample_uniform(0.035, 0.07)
    model.add_shapes(
        material,
        make_legs(
            style, width - 0.05, leg_height, depth - 0.05, leg_thickness
        ),
    )
    model.add_shapes(
        material,
        make_box(width - 0.1, 0.06, depth - 0.1).translate(
            y=leg_height - 0.06
        ),
    )
    if height < 0.68 and style.sample_bool(0.4):
        model.add_shapes(
            material, make_box(width - 0.1, 0.02, depth - 0.1).translate(y=0.1)
        )
        model.support_surfaces.append(
            SupportSurface(
                0.12, width - 0.3, depth - 0.1, clearance=height - 0.25
            )
        )
    return model


def build_dining_table(style: Style) -> Model:
    """Build a table for four to six people, sometimes with a tablecloth."""
    depth = style.sample_uniform(0.75, 1.05)
    height = style.sample_uniform(0.72, 0.77)
    width = depth * style.sample_choice(1, 1.4, 1.8)
    if style.sample_bool(0.8):
        return _build_table(style, width, height, depth)
    half_cloth = make_draped_cloth(style, width, depth / 2, 0.16, 0).translate(
        0, height, depth / 4
    )
    model = Model(
        support_surfaces=[SupportSurface(height + 0.006, width, depth)]
    )
    model.add_shapes(
        style.sample_fabric(0.7), half_cloth, half_cloth.scale(z=-1)
    )
    return model.add_shapes(
        style.sample_wood(),
        make_legs(style, width - 0.04, height, depth - 0.04, 0.06),
    )


def build_coffee_table(style: Style) -> Model:
    """Build a low table."""
    depth = style.sample_uniform(0.5, 0.75)
    return _build_table(
        style,
        depth * style.sample_uniform(1, 2),
        style.sample_uniform(0.36, 0.48),
        depth,
    )


def build_side_table(style: Style) -> Model:
    """Build a small table for a lamp or a plant."""
    depth = style.sample_uniform(0.38, 0.55)
    return _build_table(
        style,
        depth * style.sample_choice(1, 1, 2),
        style.sample_uniform(0.5, 0.75),
        depth,
    )


def build_desk(style: Style) -> Model:
    """Build a desk, usually with drawers on one side."""
    width = style.sample_uniform(1.1, 1.8)
    depth = style.sample_uniform(0.6, 0.8)
    height = 0.74
    material = style.sample_board()
    x_sign = style.sample_choice(-1, 1)
    model = Model(support_surfaces=[SupportSurface(height, width, depth)])
    model.add_shapes(
        material, make_box(width, 0.03, depth).translate(y=height - 0.03)
    )
    if style.sample_bool(0.35):
        leg_material = style.sample_choice(material, style.sample_metal())
        return model.add_shapes(
            leg_material,
            make_legs(style, width - 0.04, height - 0.03, depth - 0.04, 0.05),
        )
    x = x_sign * (width / 2 - 0.2)
    model.add_shapes(
        material,
        make_box(0.38, height - 0.03, depth - 0.06).translate(x),
        make_box(0.03, height - 0.03, depth - 0.04).translate(
            x_sign * (0.03 - width / 2)
        ),
        make_box(width - 0.1, 0.35, 0.02).translate(
            0, height - 0.38, 0.08 - depth / 2
        ),
    )
    origin = (x, 0.05, depth / 2 - 0.03)
    CabinetFronts(style, material).add_drawers(
        model, origin, 0.38, height - 0.09, 3
    )
    return model


def _build_cabinet(
    style: Style,
    width: float,
    height: float,
    depth: float,
    door_probability: float,
) -> Model:
    """Build a cabinet whose columns each have either doors or drawers."""
    material = style.sample_board()
    base_height = style.sample_uniform(0.05, min(0.18, height / 3))
    model = Model(
        support_surfaces=[
            SupportSurface(
                height, width, depth, clearance=min(0.8, 2.35 - height)
            )
        ]
    )
    body = make_box(width, height - base_height - 0.025, depth)
    top = make_box(width + 0.03, 0.025, depth + 0.03)
    if style.sample_bool(0.55):
        base = make_legs(style, width - 0.02, base_height, depth - 0.02, 0.05)
    else:
        base = make_box(width - 0.04, base_height, depth - 0.04)
    model.add_shapes(
        material,
        body.translate(y=base_height),
        top.translate(0, height - 0.025, 0.015),
        base,
    )
    fronts = CabinetFronts(
        style, material if style.sample_bool(0.8) else style.sample_board()
    )
    column_count = max(1, round(width / style.sample_uniform(0.5, 0.9)))
    front_height = height - base_height - 0.035
    row_count = max(1, round(front_height / style.sample_uniform(0.17, 0.28)))
    for x in get_centered_indices(column_count) * width / column_count:
        origin = (x, base_height, depth / 2)
        if style.sample_bool(door_probability):
            fronts.add_doors(
                model, origin, width / column_count, front_height, 0.55
            )
        else:
            fronts.add_drawers(
                model, origin, width / column_count, front_height, row_count
            )
    return model


def build_nightstand(style: Style) -> Model:
    """Build a bedside cabinet."""
    width = style.sample_uniform(0.38, 0.52)
    height = style.sample_uniform(0.48, 0.62)
    return _build_cabinet(
        style, width, height, style.sample_uniform(0.34, 0.42), 0.2
    )


def build_dresser(style: Style) -> Model:
    """Build a chest of drawers or a filing cabinet."""
    width = style.sample_uniform(0.45, 1.4)
    height = style.sample_uniform(0.75, 1.25)
    return _build_cabinet(
        style, width, height, style.sample_uniform(0.4, 0.5), 0
    )


def build_sideboard(style: Style) -> Model:
    """Build a long, low cabinet."""
    width = style.sample_uniform(1.1, 1.9)
    height = style.sample_uniform(0.45, 0.85)
    return _build_cabinet(
        style, width, height, style.sample_uniform(0.38, 0.48), 0.6
    )


def build_wardrobe(style: Style) -> Model:
    """Build a tall cabinet with doors."""
    width = style.sample_uniform(0.8, 1.7)
    height = style.sample_uniform(1.75, 2.1)
    return _build_cabinet(
        style, width, height, style.sample_uniform(0.5, 0.6), 1
    )


def build_bookcase(style: Style) -> Model:
    """Build open shelves between side panels or on metal posts."""
    width = style.sample_uniform(0.6, 1.4)
    depth = style.sample_uniform(0.27, 0.36)
    spacing = style.sample_uniform(0.33, 0.39)
    levels = 0.06 + spacing * np.arange(style.sample_choice(3, 4, 5, 6, 6))
    material = style.sample_board()
    height = levels[-1] + 0.025
    model = Model().add_shapes(
        material, make_box(width - 0.05, 0.025, depth).repeat_linear(1, levels)
    )
    if style.sample_bool(0.75):
        side_panels = (
            make_box(0.025, height, depth)
            .translate(width / 2 - 0.0125)
            .add_mirror_x()
        )
        model.add_shapes(
            material,
            side_panels,
            make_box(width, height, 0.01).translate(z=-depth / 2 - 0.005),
        )
    else:
        post = make_box(0.025, height, 0.025).translate(
            width / 2 - 0.0125, 0, depth / 2 - 0.0125
        )
        model.add_shapes(style.sample_metal(), post.add_mirror_xz())
    for y in levels:
        clearance = spacing - 0.03 if y < levels[-1] else min(0.6, 2.3 - y)
        model.support_surfaces.append(
            SupportSurface(y + 0.025, width - 0.06, depth, clearance=clearance)
        )
    return model


def build_wall_shelf(style: Style) -> Model:
    """Build one or two wall-mounted boards on brackets."""
    width = style.sample_uniform(0.5, 1.3)
    depth = style.sample_uniform(0.2, 0.26)
    levels = 0.12 + 0.36 * np.arange(style.sample_integer(1, 2))
    bracket = make_tube(
        [(0, -0.12, 0.01 - depth / 2), (0, 0, depth / 3)], 0.01, 4
    )
    model = Model(
        support_surfaces=[
            SupportSurface(y + 0.03, width, depth, clearance=0.3)
            for y in levels
        ]
    )
    model.add_shapes(
        style.sample_board(),
        make_box(width, 0.03, depth).repeat_linear(1, levels),
    )
    return model.add_shapes(
        style.sample_metal(),
        bracket.translate(width / 3).add_mirror_x().repeat_linear(1, levels),
    )
