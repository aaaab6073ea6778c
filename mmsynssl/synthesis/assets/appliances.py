"""Model builders for electronic devices and small appliances.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.furniture_parts import make_arch, make_oval_slab
from mmsynssl.synthesis.assets.image_planes import (
    make_horizontal_image_quad,
    make_image_quad,
)
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_ellipsoid,
    make_rounded_box,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.style import (
    BLACK,
    CHROME,
    DARK_GLASS,
    WHITE,
    Style,
)


def _build_display(style: Style, width: float, stand_height: float) -> Model:
    """Build a flat screen whose bottom edge is at ``stand_height``."""
    height = width * style.sample_choice(0.57, 0.57, 0.7)
    bezel = style.sample_uniform(0.01, 0.03)
    material = style.sample_choice(BLACK, BLACK, style.sample_casing())
    model = Model().add_shapes(
        material, make_box(width, height, 0.035).translate(y=stand_height)
    )
    model.add_shapes(
        material,
        make_box(0.07, stand_height + height / 2, 0.03).translate(z=-0.03),
    )
    model.add_shapes(
        material,
        make_oval_slab(0.42 * width, 0.19, 0.015, style.sample_choice(2, 6)),
    )
    image = make_image_quad(width - 2 * bezel, height - 2 * bezel)
    return model.add_shapes(
        style.sample_screen(), image.translate(0, stand_height + bezel, 0.019)
    )


def build_television(style: Style) -> Model:
    """Build a flat television on a stand."""
    return _build_display(style, style.sample_uniform(0.7, 1.1), 0.06)


def build_monitor(style: Style) -> Model:
    """Build a computer monitor."""
    return _build_display(
        style,
        style.sample_uniform(0.42, 0.62),
        style.sample_uniform(0.1, 0.16),
    )


def build_fan(style: Style) -> Model:
    """Build an electric fan on a pole."""
    height = style.sample_uniform(0.8, 1.15)
    radius = style.sample_uniform(0.17, 0.22)
    pole = revolve_profile(
        [(0.19, 0), (0.17, 0.03), (0.02, 0.06), (0.016, height)]
    )
    motor = make_ellipsoid(0.06, 0.06, 0.1).translate(y=height)
    blade = (
        make_ellipsoid(0.055, 0.004, radius / 2.2, 6)
        .rotate_z(0.4)
        .translate(z=radius / 2)
    )
    wire = make_tube(
        smooth_polyline([(0, 0.07, 0), (0, 0.07, radius), (0, 0, radius)]),
        0.003,
        3,
    )
    hoop = revolve_profile(
        [(radius, -0.008), (radius + 0.006, 0), (radius, 0.008)], 18
    )
    model = Model().add_shapes(style.sample_casing(), pole, motor)
    model.add_shapes(
        style.sample_plastic(),
        blade.repeat_radial(4).rotate_y_to_z().translate(0, height, 0.1),
    )
    cage = [
        shape.rotate_y_to_z().translate(0, height, 0.1)
        for shape in (wire.repeat_radial(12), hoop)
    ]
    return model.add_shapes(style.sample_metal(), *cage)


def build_laptop(style: Style) -> Model:
    """Build an open laptop."""
    width = style.sample_uniform(0.3, 0.37)
    depth = 0.23
    lid_angle = -style.sample_uniform(0.15, 0.45)
    lid = (
        make_box(width, depth, 0.008)
        .rotate_x(lid_angle)
        .translate(0, 0.015, -depth / 2)
    )
    image = (
        make_image_quad(width - 0.02, depth - 0.025)
        .translate(0, 0.015, 0.005)
        .rotate_x(lid_angle)
    )
    keys = make_horizontal_image_quad(width - 0.03, 0.11).translate(
        0, 0.017, -0.035
    )
    model = Model().add_shapes(
        style.sample_casing(), make_box(width, 0.016, depth), lid
    )
    model.add_shapes(style.sample_textured('keys'), keys)
    return model.add_shapes(
        style.sample_screen(), image.translate(0, 0.015, -depth / 2)
    )


def build_keyboard(style: Style) -> Model:
    """Build a computer keyboard."""
    width = style.sample_uniform(0.3, 0.45)
    keys = make_horizontal_image_quad(width - 0.01, 0.13).translate(y=0.021)
    model = Model().add_shapes(
        style.sample_casing(), make_box(width, 0.02, 0.14)
    )
    return model.add_shapes(style.sample_textured('keys'), keys)


def build_telephone(style: Style) -> Model:
    """Build a desk telephone."""
    handset = (
        make_arch(0.16, 0.035, 0.018)
        .rotate_y(np.pi / 2)
        .translate(-0.055, 0.045)
    )
    model = Model().add_shapes(
        style.sample_casing(),
        make_rounded_box(0.18, 0.05, 0.2, 0.015),
        handset,
    )
    keys = make_horizontal_image_quad(0.08, 0.12).translate(0.03, 0.052)
    return model.add_shapes(style.sample_textured('keys', 3), keys)


def build_microwave(style: Style) -> Model:
    """Build a microwave oven."""
    width = style.sample_uniform(0.44, 0.52)
    height = style.sample_uniform(0.26, 0.3)
    depth = 0.33
    model = Model().add_shapes(
        style.sample_casing(), make_box(width, height, depth)
    )
    model.add_shapes(
        DARK_GLASS,
        make_box(0.66 * width, height - 0.07, 0.01).translate(
            -width / 8, 0.035, depth / 2
        ),
    )
    keys = make_image_quad(0.08, height - 0.08).translate(
        0.38 * width, 0.04, depth / 2 + 0.002
    )
    return model.add_shapes(style.sample_textured('keys', 3), keys)


def build_toaster(style: Style) -> Model:
    """Build a toaster with two slots."""
    height = style.sample_uniform(0.16, 0.2)
    body = make_rounded_box(
        0.27, height, 0.16, style.sample_uniform(0.02, 0.05)
    )
    slots = (
        make_box(0.16, 0.004, 0.025)
        .translate(y=height - 0.002)
        .repeat_linear(2, (-0.025, 0.025))
    )
    lever = make_box(0.03, 0.015, 0.04).translate(0.145, 0.6 * height)
    material = style.sample_choice(CHROME, style.sample_plastic())
    return Model().add_shapes(material, body).add_shapes(BLACK, slots, lever)


def build_coffee_maker(style: Style) -> Model:
    """Build a filter coffee machine with a jug."""
    height = style.sample_uniform(0.28, 0.35)
    jug = revolve_profile(
        [(0.06, 0.03), (0.075, 0.08), (0.05, 0.17), (0, 0.17)]
    )
    model = Model().add_shapes(DARK_GLASS, jug.translate(z=0.03))
    return model.add_shapes(
        style.sample_casing(),
        make_box(0.18, 0.03, 0.24),
        make_box(0.17, height - 0.02, 0.07).translate(z=-0.08),
        make_cylinder(0.09, height - 0.19).translate(0, 0.19, 0.02),
    )


def build_printer(style: Style) -> Model:
    """Build a printer with paper in its feeder."""
    width = style.sample_uniform(0.36, 0.45)
    height = style.sample_uniform(0.15, 0.26)
    model = Model().add_shapes(
        style.sample_casing(), make_rounded_box(width, height, 0.32, 0.02)
    )
    model.add_shapes(
        BLACK, make_box(0.26, 0.05, 0.06).translate(0, 0.04, 0.15)
    )
    paper = (
        make_box(0.21, 0.18, 0.005)
        .rotate_x(-0.3)
        .translate(0, height - 0.02, -0.1)
    )
    return model.add_shapes(WHITE, paper)


def build_loudspeaker(style: Style) -> Model:
    """Build a loudspeaker cabinet with two cones."""
    width = style.sample_uniform(0.12, 0.2)
    profile = (
        np.array([(0.4, 0), (0.37, 0.08), (0.12, 0.02), (0, 0.06)]) * width
    )
    cones = (
        revolve_profile(profile * scale)
        .rotate_y_to_z()
        .translate(0, y * width, width / 2)
        for scale, y in ((1, 0.55), (0.5, 1.35))
    )
    model = Model().add_shapes(
        style.sample_board(), make_box(width, 1.75 * width, width)
    )
    return model.add_shapes(
        style.sample_choice(BLACK, style.sample_metal()), *cones
    )
