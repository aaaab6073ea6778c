"""Model builders for chairs, stools and sofas.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.deformables import make_pillow
from mmsynssl.synthesis.assets.furniture_parts import make_arch, make_legs
from mmsynssl.synthesis.assets.model import Model, SupportSurface
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_ellipsoid,
    make_rounded_box,
    make_surface,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import (
    Shape,
    get_centered_indices,
    merge_shapes,
)
from mmsynssl.synthesis.assets.style import BLACK, Style


def _make_chair_back(style: Style, width: float, height: float) -> Shape:
    """Create a ladder, slat, hoop or shell backrest on the origin."""
    variant = style.sample_choice('ladder', 'slats', 'hoop', 'shell')
    posts = (
        make_box(0.035, height, 0.03)
        .translate(width / 2 - 0.02)
        .add_mirror_x()
    )
    if variant == 'ladder':
        rung = make_box(width - 0.07, style.sample_uniform(0.035, 0.08), 0.018)
        levels = np.linspace(height - 0.09, 0.14, style.sample_integer(2, 4))
        return merge_shapes([posts, rung.repeat_linear(1, levels)])
    x_offsets = np.linspace(-0.28, 0.28, style.sample_integer(3, 5)) * width
    if variant == 'slats':
        slat = make_box(
            style.sample_uniform(0.018, 0.04), height - 0.06, 0.012
        )
        rail = make_box(width + 0.02, 0.08, 0.036).translate(y=height - 0.07)
        return merge_shapes([posts, rail, slat.repeat_linear(0, x_offsets)])
    if variant == 'hoop':
        spindle = make_tube([(0, 0, 0), (0, height - 0.01, 0)], 0.008, 4)
        return merge_shapes(
            [
                make_arch(0.9 * width, height, 0.016),
                spindle.repeat_linear(0, x_offsets),
            ]
        )
    u = np.linspace(-1, 1, 7)
    v = np.linspace(0, 1, 5)[:, None]
    x = u * width / 2 * (1 - 0.2 * v**3)
    return make_surface(x, v * height * (1 - 0.15 * u**4), 0.07 * u**2)


def build_chair(style: Style) -> Model:
    """Build a dining chair."""
    width = style.sample_uniform(0.4, 0.48)
    depth = style.sample_uniform(0.4, 0.46)
    seat_height = style.sample_uniform(0.41, 0.45)
    back_height = style.sample_uniform(0.36, 0.58)
    material = style.sample_choice(
        style.sample_wood,
        style.sample_wood,
        style.sample_paint,
        style.sample_plastic,
    )()
    model = Model().add_shapes(
        material,
        make_box(width, 0.035, depth).translate(y=seat_height - 0.035),
    )
    leg_material = (
        material if style.sample_bool(0.75) else style.sample_metal()
    )
    leg_thickness = style.sample_uniform(0.028, 0.04)
    legs = make_legs(style, width, seat_height - 0.03, depth, leg_thickness)
    model.add_shapes(leg_material, legs)
    back_material = material
    back = _make_chair_back(style, width, back_height)
    if style.sample_bool(0.5):
        upholstery = style.sample_upholstery()
        model.add_shapes(
            upholstery,
            make_rounded_box(width, 0.05, depth, 0.025, 0.015).translate(
                y=seat_height
            ),
        )
        if style.sample_bool(0.5):
            back_material = upholstery
            back = make_rounded_box(width, back_height, 0.06, 0.03)
    back = back.rotate_x(-style.sample_uniform(0.05, 0.2))
    return model.add_shapes(
        back_material, back.translate(0, seat_height - 0.01, 0.025 - depth / 2)
    )


def build_office_chair(style: Style) -> Model:
    """Build a swivel chair on five casters."""
    width = style.sample_uniform(0.44, 0.52)
    back_height = style.sample_uniform(0.32, 0.68)
    seat_height = style.sample_uniform(0.4, 0.48)
    base_material = style.sample_choice(BLACK, style.sample_metal())
    spoke = make_tube([(0, 0.13, 0), (0, 0.07, 0.3)], (0.028, 0.017), 5)
    caster = make_ellipsoid(0.022, 0.03, 0.03, 6).translate(0, 0.03, 0.29)
    spine = [
        (0, seat_height, -0.1),
        (0, seat_height, -0.3),
        (0, seat_height + 0.35, -0.31),
    ]
    model = Model().add_shapes(
        base_material,
        spoke.repeat_radial(5),
        make_tube(smooth_polyline(spine), 0.022),
    )
    model.add_shapes(
        base_material,
        make_cylinder(0.028, seat_height - 0.1, 8).translate(y=0.1),
    )
    model.add_shapes(BLACK, caster.repeat_radial(5))
    if style.sample_bool(0.7):
        arm = make_arch(0.28, 0.23, 0.018).rotate_y(np.pi / 2)
        model.add_shapes(
            BLACK, arm.translate(width / 2, seat_height + 0.02).add_mirror_x()
        )
    back = make_rounded_box(0.92 * width, back_height, 0.08, 0.04).rotate_x(
        -0.12
    )
    return model.add_shapes(
        style.sample_upholstery(),
        make_rounded_box(width, 0.08, 0.48, 0.04, 0.015).translate(
            y=seat_height
        ),
        back.translate(0, seat_height + 0.14, -0.24),
    )


def build_stool(style: Style) -> Model:
    """Build a round stool on splayed legs or a column."""
    radius = style.sample_uniform(0.15, 0.2)
    height = style.sample_uniform(0.42, 0.72)
    model = Model()
    if style.sample_bool(0.65):
        leg = make_tube(
            [(0, 0, radius * 1.2), (0, height, radius * 0.6)], 0.017
        )
        ring = revolve_profile(
            [(radius, 0), (radius + 0.012, 0.012), (radius, 0.024)]
        )
        base = merge_shapes(
            [
                leg.repeat_radial(style.sample_integer(3, 4)),
                ring.translate(y=height / 3),
            ]
        )
    else:
        base = revolve_profile([(radius, 0), (0.03, 0.04), (0.025, height)])
    model.add_shapes(
        style.sample_choice(style.sample_wood, style.sample_metal)(), base
    )
    profile = smooth_polyline([(radius, 0), (radius + 0.02, 0.05), (0, 0.055)])
    seat = revolve_profile([(0, 0), *profile], 14).translate(y=height - 0.01)
    return model.add_shapes(
        style.sample_choice(style.sample_wood, style.sample_upholstery)(), seat
    )


def _build_upholstered_seat(style: Style, seat_count: int) -> Model:
    """Build a sofa or an armchair with ``seat_count`` seat cushions."""
    seat_width = style.sample_uniform(0.52, 0.68)
    depth = style.sample_uniform(0.78, 0.95)
    leg_height = style.sample_uniform(0.04, 0.18)
    arm_width = style.sample_uniform(0.1, 0.22)
    back_height = style.sample_uniform(0.72, 0.95 if seat_count > 1 else 1.1)
    radius = style.sample_uniform(0.03, 0.09)
    inner_width = seat_width * seat_count
    upholstery = style.sample_upholstery()
    width = inner_width + arm_width
    model = Model().add_shapes(
        style.sample_wood(),
        make_legs(style, width, leg_height + 0.02, depth - 0.1, 0.06),
    )
    base = make_rounded_box(width, 0.3 - leg_height, depth - 0.04, 0.03)
    backrest = make_rounded_box(width, back_height - leg_height, 0.18, radius)
    model.add_shapes(
        upholstery,
        base.translate(y=leg_height),
        backrest.translate(0, leg_height, 0.09 - depth / 2),
    )
    arm_height = style.sample_uniform(0.52, 0.66)
    arm_x = width / 2
    if style.sample_bool(0.2):
        wooden_arm = make_arch(
            depth - 0.2, arm_height - leg_height, 0.025
        ).rotate_y(np.pi / 2)
        model.add_shapes(
            style.sample_wood(),
            wooden_arm.translate(arm_x, leg_height).add_mirror_x(),
        )
    else:
        padded_arm = make_rounded_box(
            arm_width, arm_height - leg_height, depth, radius
        ).translate(arm_x, leg_height)
        model.add_shapes(upholstery, padded_arm.add_mirror_x())
        if style.sample_bool(0.4):
            roll_radius = 0.65 * arm_width
            roll = revolve_profile(
                [
                    (0, 0),
                    (roll_radius, 0.02),
                    (roll_radius, depth - 0.02),
                    (0, depth + 0.02),
                ],
                10,
            )
            model.add_shapes(
                upholstery,
                roll.rotate_y_to_z()
                .translate(arm_x, arm_height, -depth / 2)
                .add_mirror_x(),
            )
    centers = get_centered_indices(seat_count) * seat_width
    seat = make_rounded_box(
        seat_width, 0.15, depth - 0.18, 0.05, 0.015
    ).translate(0, 0.29, 0.1)
    back = make_rounded_box(
        seat_width, back_height - 0.38, 0.17, 0.08
    ).rotate_x(-0.2)
    back = back.translate(0, 0.42, 0.28 - depth / 2)
    model.add_shapes(
        upholstery,
        seat.repeat_linear(0, centers),
        back.repeat_linear(0, centers),
    )
    cushion_centers = style.rng.permutation(centers)
    for x in cushion_centers[: style.sample_integer(0, seat_count)]:
        size = style.sample_uniform(0.34, 0.46)
        cushion = make_pillow(style, size, 0.15, size).rotate_x(1.1)
        cushion = cushion.rotate_y(style.sample_uniform(-0.3, 0.3) - 0.4 * x)
        model.add_shapes(
            style.sample_fabric(0.6),
            cushion.translate(x * 1.1, 0.6, 0.38 - depth / 2),
        )
    model.support_surfaces.append(
        SupportSurface(0.445, inner_width - 0.1, depth - 0.62, z=0.26)
    )
    return model


def build_sofa(style: Style) -> Model:
    """Build a sofa with two or three seats."""
    return _build_upholstered_seat(style, style.sample_integer(2, 3))


def build_armchair(style: Style) -> Model:
    """Build a rectangular armchair or a round tub chair."""
    if style.sample_bool(0.65):
        return _build_upholstered_seat(style, 1)
    radius = style.sample_uniform(0.33, 0.4)
    leg_height = style.sample_uniform(0.1, 0.25)
    angle = np.linspace(2.1, -2.1, 13)
    top = 0.58 + style.sample_uniform(0.1, 0.45) * np.cos(angle * 0.72) ** 2
    radii = radius + np.array([0, 0.05, 0.04, -0.02, -0.05, -0.08])[:, None]
    fractions = np.array([0, 0.9, 1, 1, 0.9, 0])[:, None]
    y = leg_height + fractions * (top - leg_height)
    shell = make_surface(radii * np.sin(angle), y, -radii * np.cos(angle))
    profile = [
        (radius, leg_height),
        (radius, 0.45),
        (radius / 2, 0.46),
        (0, 0.46),
    ]
    seat = revolve_profile([(0, leg_height), *smooth_polyline(profile)], 16)
    legs = make_legs(
        style, 1.4 * radius, leg_height + 0.02, 1.4 * radius, 0.05
    )
    model = Model().add_shapes(style.sample_upholstery(), shell, seat)
    return model.add_shapes(style.sample_wood(), legs)


def build_ottoman(style: Style) -> Model:
    """Build a pouf, a bean bag or a padded bench."""
    upholstery = style.sample_upholstery()
    radius = style.sample_uniform(0.22, 0.4)
    if style.sample_bool(0.5):
        height = style.sample_uniform(0.3, 0.5)
        profile = [
            (0.8 * radius, 0),
            (1.15 * radius, height / 2),
            (0.8 * radius, height),
            (0, 0.9 * height),
        ]
        return Model().add_shapes(
            upholstery,
            revolve_profile([(0, 0), *smooth_polyline(profile, 2)], 14),
        )
    width = style.sample_uniform(0.5, 1.1)
    model = Model(support_surfaces=[SupportSurface(0.43, width - 0.1, 0.32)])
    model.add_shapes(
        style.sample_wood(), make_legs(style, width - 0.04, 0.27, 0.38, 0.05)
    )
    return model.add_shapes(
        upholstery, make_rounded_box(width, 0.18, 0.42, 0.05).translate(y=0.25)
    )
