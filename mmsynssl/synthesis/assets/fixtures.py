"""Model builders for bathroom and heating fixtures.

The ``build_*`` functions implement ``catalog.ModelBuilder``.
"""

from dataclasses import replace

from mmsynssl.synthesis.assets.deformables import make_hanging_cloth
from mmsynssl.synthesis.assets.furniture_parts import (
    CabinetFronts,
    make_arch,
    make_faucet,
    make_frame,
    make_knobs,
)
from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_quad,
    make_rounded_box,
    make_tube,
    revolve_profile,
    smooth_polyline,
    sweep_superellipse,
)
from mmsynssl.synthesis.assets.shape import Shape, get_centered_indices
from mmsynssl.synthesis.assets.style import (
    BLACK,
    CHROME,
    DARK_GLASS,
    PORCELAIN,
    Style,
    make_solid_material,
)


def _make_basin(
    width: float, height: float, depth: float, exponent: float, taper: float
) -> Shape:
    """Create a hollow basin whose base is inset by ``taper`` meters."""
    rim_width = min(0.06, depth / 12)
    outside = [
        (taper, 0),
        (taper / 3, height / 2),
        (0, height - rim_width),
        (0, height),
    ]
    floor_inset = taper + 2 * rim_width
    inside = [
        (rim_width, height),
        (1.3 * rim_width, height - rim_width),
        (floor_inset - rim_width / 2, height / 3),
        (floor_inset, height / 5),
        (floor_inset + rim_width / 4, height / 5),
        (width, height / 5),
    ]
    return sweep_superellipse(width, depth, outside + inside, exponent)


def build_washing_machine(style: Style) -> Model:
    """Build a front-loading washing machine."""
    model = Model(support_surfaces=[SupportSurface(0.85, 0.56, 0.52)])
    model.add_shapes(
        style.sample_casing(), make_rounded_box(0.6, 0.85, 0.56, 0.015)
    )
    radius = style.sample_uniform(0.18, 0.23)
    ring = revolve_profile(
        [(radius, 0), (radius - 0.01, 0.035), (radius - 0.05, 0.02)], 18
    )
    glass = revolve_profile(
        [(radius - 0.05, 0.02), (radius / 2, 0.04), (0, 0.045)], 18
    )
    model.add_shapes(
        style.sample_metal(), ring.rotate_y_to_z().translate(0, 0.42, 0.28)
    )
    model.add_shapes(
        DARK_GLASS, glass.rotate_y_to_z().translate(0, 0.42, 0.28)
    )
    model.add_shapes(BLACK, make_quad(0.16, 0.05).translate(0.17, 0.75, 0.282))
    return model.add_shapes(
        CHROME, make_knobs(2, 0.06).translate(-0.05, 0.77, 0.28)
    )


def build_toilet(style: Style) -> Model:
    """Build a toilet with a tank and an open or closed lid."""
    tank_height = style.sample_uniform(0.32, 0.42)
    bowl = _make_basin(0.37, 0.4, 0.5, style.sample_uniform(2, 3), 0.08)
    model = Model(
        support_surfaces=[
            SupportSurface(0.4 + tank_height, 0.34, 0.14, z=-0.25)
        ]
    )
    model.add_shapes(
        PORCELAIN,
        bowl.translate(z=0.09),
        make_rounded_box(0.22, 0.4, 0.3, 0.05).translate(z=-0.18),
        make_rounded_box(0.4, tank_height, 0.18, 0.03).translate(
            0, 0.4, -0.25
        ),
    )
    lid = make_cylinder(0.19, 0.025, 16).scale(z=1.25).translate(z=0.24)
    lid = lid.rotate_x(style.sample_choice(0, -1.5)).translate(0, 0.405, -0.14)
    return model.add_shapes(
        style.sample_choice(PORCELAIN, PORCELAIN, style.sample_board()), lid
    )


def build_washbasin(style: Style) -> Model:
    """Build a washbasin on a pedestal or on a cabinet."""
    bowl = _make_basin(
        style.sample_uniform(0.44, 0.56),
        0.15,
        0.4,
        style.sample_choice(2, 3, 6),
        0.08,
    )
    model = Model().add_shapes(PORCELAIN, bowl.translate(0, 0.74, 0.03))
    model.add_shapes(CHROME, make_faucet(style, 0.24).translate(0, 0.76, -0.2))
    if style.sample_bool(0.3):
        pedestal_profile = smooth_polyline(
            [(0.14, 0), (0.07, 0.2), (0.08, 0.6), (0.15, 0.76)]
        )
        ledge = make_rounded_box(0.4, 0.08, 0.14, 0.02).translate(
            0, 0.72, -0.17
        )
        return model.add_shapes(
            PORCELAIN, revolve_profile(pedestal_profile), ledge
        )
    width = style.sample_uniform(0.8, 1.3)
    material = style.sample_board()
    model.add_shapes(material, make_box(width, 0.72, 0.46))
    top_material = style.sample_tiled('stone', 0.7, gloss_probability=1)
    model.add_shapes(
        top_material,
        make_box(width + 0.03, 0.04, 0.5).translate(0, 0.72, 0.01),
    )
    CabinetFronts(style, material).add_doors(
        model, (0, 0.08, 0.23), width, 0.63, 0.75
    )
    surface = SupportSurface(
        0.76, width / 2 - 0.27, 0.44, width / 4 + 0.145, clearance=0.28
    )
    model.support_surfaces += [surface, replace(surface, x=-surface.x)]
    return model


def build_bathtub(style: Style) -> Model:
    """Build a built-in or freestanding bathtub, sometimes with a curtain."""
    width = style.sample_uniform(1.45, 1.75)
    depth = style.sample_uniform(0.7, 0.8)
    model = Model()
    if style.sample_bool(0.65):
        model.add_shapes(PORCELAIN, _make_basin(width, 0.55, depth, 9, 0.01))
    else:
        model.add_shapes(
            PORCELAIN,
            _make_basin(width, 0.48, depth, 3, 0.13).translate(y=0.1),
        )
        foot = revolve_profile([(0.04, 0), (0.025, 0.06), (0.06, 0.2)], 6)
        model.add_shapes(
            style.sample_metal(),
            foot.translate(width / 3.5, 0, depth / 5).add_mirror_xz(),
        )
    model.add_shapes(
        CHROME, make_faucet(style, 0.16).translate(0, 0.54, 0.03 - depth / 2)
    )
    if style.sample_bool(0.5):
        rail = (
            make_arch(width - 0.04, depth, 0.012)
            .rotate_y_to_z()
            .translate(0, 2, -depth / 2)
        )
        curtain_width = style.sample_uniform(0.4, 0.9)
        curtain = make_hanging_cloth(style, curtain_width, 1.45, 0.09)
        x = style.sample_choice(-1, 1) * (width - curtain_width - 0.2) / 2
        model.add_shapes(CHROME, rail)
        model.add_shapes(
            style.sample_fabric(0.7),
            curtain.translate(x, 0.55, depth / 2 - 0.02),
        )
    return model


def build_shower(style: Style) -> Model:
    """Build a shower tray with a shower head and a tiled back wall."""
    width = style.sample_uniform(0.8, 1)
    tiles = style.sample_textured(
        'tile', style.sample_uniform(0.6, 1.4), gloss_probability=0.8
    )
    model = Model().add_shapes(
        PORCELAIN, _make_basin(width, 0.1, width, 10, 0.005)
    )
    model.add_shapes(
        tiles, make_box(width, 2.1, 0.02).translate(z=0.01 - width / 2)
    )
    pipe = smooth_polyline(
        [(0, 1, 0), (0, 1.9, 0), (0, 2.05, 0), (0, 2, 0.3)], 2
    )
    head = revolve_profile([(0, 0), (0.1, 0), (0.015, 0.05)]).translate(
        0, 1.96, 0.3
    )
    for shape in (
        make_tube(pipe, 0.012),
        head,
        make_knobs(2, 0.08).translate(y=1),
    ):
        model.add_shapes(CHROME, shape.translate(z=0.04 - width / 2))
    door_frame = make_frame(width, 1.9, 0.03, 0.03).translate(
        0, 0.1, width / 2 - 0.04
    )
    curtain = make_hanging_cloth(style, width / 2, 1.8, 0.08).translate(
        width / 5, 0.17, width / 2 - 0.06
    )
    model.add_shapes(style.sample_metal(), door_frame)
    return model.add_shapes(style.sample_fabric(0.6), curtain)


def build_radiator(style: Style) -> Model:
    """Build a column radiator."""
    height = style.sample_uniform(0.45, 0.62)
    column_count = style.sample_integer(7, 16)
    profile = [(0, 0), (0.024, 0.03), (0.024, height - 0.03), (0, height)]
    column = revolve_profile(profile, 5).scale(z=1.8)
    x_offsets = get_centered_indices(column_count) * 0.062
    pipe = make_tube([(x_offsets[0], 0, 0), (x_offsets[-1], 0, 0)], 0.016, 5)
    pipes = pipe.repeat_linear(1, (0.06, height - 0.06))
    return Model().add_shapes(
        make_solid_material(0.88, 0.04, 0.3),
        column.repeat_linear(0, x_offsets),
        pipes,
    )


def build_fireplace(style: Style) -> Model:
    """Build a fireplace with logs and a mantel."""
    width = style.sample_uniform(1.1, 1.5)
    height = style.sample_uniform(1, 1.2)
    masonry = style.sample_textured(style.sample_choice('brick', 'stone'), 1.3)
    model = Model(
        support_surfaces=[SupportSurface(height + 0.05, width, 0.36)]
    )
    model.add_shapes(
        masonry,
        make_frame(width, height + 0.001, 0.26, 0.34).translate(z=-0.17),
    )
    model.add_shapes(
        BLACK, make_quad(width - 0.5, height - 0.5).translate(0, 0.25, -0.15)
    )
    model.add_shapes(
        style.sample_board(),
        make_box(width + 0.12, 0.05, 0.4).translate(0, height, 0.03),
    )
    bark = style.sample_wood()
    for i in range(3):
        log = (
            make_cylinder(0.045, 0.4, 7)
            .translate(y=-0.2)
            .rotate_z(1.4 + 0.17 * i)
        )
        model.add_shapes(
            bark, log.translate(0, 0.31 + 0.06 * (i % 2), 0.07 * i - 0.06)
        )
    return model
