"""Model builders for lamps.

The public functions that take only a style implement ``catalog.ModelBuilder``.
"""

from mmsynssl.synthesis.assets.furniture_parts import make_spindle
from mmsynssl.synthesis.assets.model import LightEmitter, Model
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.style import (
    BLACK,
    WHITE,
    Style,
    make_solid_material,
)
from mmsynssl.synthesis.textures.colors import sample_pale_color


def _add_shade(style: Style, model: Model, top: float, radius: float) -> Model:
    """Add a lampshade and an upward emitter, and return ``model``."""
    height = radius * style.sample_uniform(1, 1.5)
    top_ratio = style.sample_uniform(0.5, 1)
    material = style.sample_tiled('weave', 0.3, sample_pale_color(style.rng))
    profile = [(radius, top - height), (radius * top_ratio, top)]
    size = 1.4 * radius * top_ratio
    model.emitter = LightEmitter(top + 0.01, size, size, True, material)
    return model.add_shapes(material, revolve_profile(profile, 16))


def build_table_lamp(style: Style) -> Model:
    """Build a table lamp with a wood-turned base."""
    height = style.sample_uniform(0.4, 0.62)
    radius = style.sample_uniform(0.11, 0.16)
    material = style.sample_choice(
        style.sample_ceramic, style.sample_metal, style.sample_wood
    )()
    stem = make_spindle(
        style, style.sample_uniform(0.04, 0.09), height - radius, 10
    )
    model = Model().add_shapes(material, stem, make_cylinder(0.07, 0.02))
    return _add_shade(style, model, height, radius)


def build_floor_lamp(style: Style) -> Model:
    """Build a floor lamp on a pole or a tripod."""
    height = style.sample_uniform(1.4, 1.75)
    model = Model()
    if style.sample_bool(0.3):
        leg = make_tube([(0, 0, 0.26), (0, height - 0.15, 0)], 0.014, 5)
        model.add_shapes(style.sample_wood(), leg.repeat_radial(3))
    else:
        profile = [
            (0.15, 0),
            (0.14, 0.02),
            (0.014, 0.05),
            (0.012, height - 0.1),
        ]
        model.add_shapes(style.sample_metal(), revolve_profile(profile, 10))
    return _add_shade(style, model, height, style.sample_uniform(0.16, 0.24))


def build_desk_lamp(style: Style) -> Model:
    """Build a desk lamp with a bent arm and no emitter."""
    height = style.sample_uniform(0.32, 0.46)
    path = [(0, 0.02, 0), (0, 0.6 * height, -0.1), (0, height, 0.06)]
    arm = make_tube(smooth_polyline(path, style.sample_choice(0, 2)), 0.008, 5)
    hood = revolve_profile(
        [(0.07, -0.1), (0.055, -0.04), (0.025, 0), (0, 0.02)], 10
    )
    hood = hood.rotate_x(-0.5).translate(0, height, 0.06)
    material = style.sample_choice(style.sample_metal, style.sample_plastic)()
    return Model().add_shapes(material, make_cylinder(0.08, 0.02), arm, hood)


def build_ceiling_lamp(style: Style, drop: float) -> Model:
    """Build a pendant lamp, a dome light or a light panel.

    Args:
        style: Sampler of dimensions and materials.
        drop: Distance in meters from the ceiling to the bottom of a pendant
            lamp. If 0, a dome or a panel is built.

    Returns:
        A model that hangs below y = 0, unlike all other models.
    """
    shade_material = make_solid_material(sample_pale_color(style.rng))
    radius = style.sample_uniform(0.15, 0.27)
    model = Model('ceiling_lamp')
    width = 1.4 * radius
    depth = 1.4 * radius
    if drop:
        waist_ratio = style.sample_uniform(0.3, 1.1)
        bell_profile = smooth_polyline(
            [
                (radius, 0),
                (radius * waist_ratio, 0.8 * radius),
                (0.02, radius),
            ],
            2,
        )
        model.add_shapes(
            BLACK, make_tube([(0, radius - drop, 0), (0, 0, 0)], 0.007, 4)
        )
        model.add_shapes(
            style.sample_metal(),
            make_cylinder(0.05, 0.025, 8).translate(y=-0.025),
        )
        outer_material = style.sample_choice(
            shade_material, style.sample_metal(), style.sample_plastic()
        )
        model.add_shapes(
            outer_material,
            revolve_profile(bell_profile, 16).translate(y=-drop),
        )
        model.add_shapes(
            shade_material,
            revolve_profile([(0, 0), (radius, 0)], 16).translate(y=-drop),
        )
    elif style.sample_bool(0.55):
        drop = 0.11
        dome_profile = smooth_polyline(
            [(0, -drop), (radius, -drop), (radius, -0.02)], 2
        )
        model.add_shapes(shade_material, revolve_profile(dome_profile, 16))
        model.add_shapes(
            style.sample_metal(),
            make_cylinder(radius + 0.015, 0.025, 16).translate(y=-0.026),
        )
    else:
        width, depth = style.sample_choice(
            (0.55, 0.55), (1.15, 0.25), (1.1, 0.5)
        )
        drop = 0.055
        model.add_shapes(
            shade_material, make_box(width, 0.015, depth).translate(y=-drop)
        )
        model.add_shapes(
            WHITE,
            make_box(width + 0.05, 0.04, depth + 0.05).translate(y=-0.041),
        )
    model.emitter = LightEmitter(
        -drop - 0.01, width, depth, False, shade_material
    )
    return model
