"""Model builders for toys and figurines.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.furniture_parts import make_spindle
from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import (
    extrude_polygon,
    make_box,
    make_cylinder,
    make_ellipsoid,
    make_rounded_box,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape, merge_shapes
from mmsynssl.synthesis.assets.style import BLACK, DARK_GLASS, Style
from mmsynssl.synthesis.textures.colors import sample_wood_color


def _sample_fur(style: Style) -> MaterialBinding:
    color = (
        sample_wood_color(style.rng)
        if style.sample_bool(0.6)
        else style.sample_color()
    )
    return style.sample_tiled(
        style.sample_choice('carpet', 'mottle'), 0.25, color
    )


def _make_head(style: Style, radius: float) -> tuple[Shape, Shape]:
    """Create an animal head on the origin, and its eyes and nose."""
    snout_length = style.sample_uniform(0.35, 0.8) * radius
    ear_length = style.sample_choice(0.35, 0.45, 0.9) * radius
    ears = make_ellipsoid(
        0.3 * radius, ear_length, 0.14 * radius, 6
    ).translate(y=0.7 * radius + 0.6 * ear_length)
    head_shapes = [
        make_ellipsoid(radius, 0.9 * radius, radius),
        make_ellipsoid(
            0.45 * radius, 0.38 * radius, snout_length, 6
        ).translate(0, -0.25 * radius, 0.8 * radius),
        ears.rotate_z(style.sample_uniform(0.3, 0.8)).add_mirror_x(),
    ]
    sphere = make_ellipsoid(0.12 * radius, 0.12 * radius, 0.12 * radius, 4)
    eyes = sphere.translate(
        0.38 * radius, 0.25 * radius, 0.85 * radius
    ).add_mirror_x()
    nose = sphere.translate(0, -0.15 * radius, 0.8 * radius + snout_length)
    return merge_shapes(head_shapes), merge_shapes([eyes, nose])


def build_teddy(style: Style) -> Model:
    """Build a sitting toy bear or rabbit."""
    radius = style.sample_uniform(0.06, 0.11)
    head, face = _make_head(style, 0.8 * radius)
    limb = make_ellipsoid(
        0.36 * radius, 0.36 * radius, 0.8 * radius, 6
    ).translate(z=0.6 * radius)
    model = Model().add_shapes(BLACK, face.translate(y=2.9 * radius))
    body = make_ellipsoid(radius, 1.2 * radius, 0.9 * radius)
    leg = limb.rotate_y(0.4).translate(
        0.5 * radius, 0.36 * radius, 0.4 * radius
    )
    arm = (
        limb.rotate_x(0.5).rotate_y(0.8).translate(0.7 * radius, 1.8 * radius)
    )
    return model.add_shapes(
        _sample_fur(style),
        body.translate(y=1.2 * radius),
        head.translate(y=2.9 * radius),
        leg.add_mirror_x(),
        arm.add_mirror_x(),
    )


def build_animal(style: Style) -> Model:
    """Build a four-legged figurine with random proportions."""
    radius = style.sample_uniform(0.035, 0.07)
    leg_length = radius * style.sample_uniform(1.2, 2.8)
    half_length = radius * style.sample_uniform(1.5, 2.1)
    body_y = leg_length + 0.5 * radius
    head_position = (
        0,
        body_y + radius * style.sample_uniform(0.8, 2.6),
        half_length * 1.1,
    )
    head, face = _make_head(style, radius * style.sample_uniform(0.6, 0.85))
    head_yaw = style.sample_uniform(-0.7, 0.7)
    limb = revolve_profile(
        [
            (0, 0),
            (0.3 * radius, 0),
            (0.22 * radius, leg_length / 3),
            (0.4 * radius, body_y),
        ],
        6,
    )
    tail_tip = (
        0,
        body_y + radius * style.sample_uniform(-1, 1.5),
        -half_length - radius,
    )
    tail = smooth_polyline(
        [
            (0, body_y, -0.8 * half_length),
            (0, body_y + radius / 2, -half_length - radius),
            tail_tip,
        ]
    )
    material = (
        _sample_fur(style)
        if style.sample_bool(0.7)
        else style.sample_ceramic()
    )
    model = Model().add_shapes(
        BLACK, face.rotate_y(head_yaw).translate(*head_position)
    )
    return model.add_shapes(
        material,
        make_ellipsoid(radius, radius, half_length).translate(y=body_y),
        limb.translate(0.55 * radius, 0, 0.6 * half_length).add_mirror_xz(),
        make_tube(
            [(0, body_y, 0.6 * half_length), head_position],
            (0.65 * radius, 0.4 * radius),
        ),
        make_tube(tail, radius * np.array([0.25, 0.2, 0.15, 0.02]), 5),
        head.rotate_y(head_yaw).translate(*head_position),
    )


def build_bird(style: Style) -> Model:
    """Build a duck or a wading bird on a base."""
    radius = style.sample_uniform(0.035, 0.06)
    neck_ratio = style.sample_uniform(1.2, 2.8)
    leg_length = style.sample_choice(0, 2 * radius)
    y = leg_length + 0.8 * radius
    head_position = (0, y + neck_ratio * radius, 1.1 * radius)
    body = make_ellipsoid(radius, 0.8 * radius, 1.5 * radius)
    tail = make_ellipsoid(0.5 * radius, 0.2 * radius, radius, 6).rotate_x(0.5)
    neck = make_tube(
        [(0, y, 0.8 * radius), head_position], (0.5 * radius, 0.25 * radius)
    )
    head = make_ellipsoid(radius / 2, radius / 2, radius / 2)
    model = Model().add_shapes(
        style.sample_ceramic(),
        body.translate(y=y),
        tail.translate(0, y + radius / 2, -1.4 * radius),
        neck,
        head.translate(*head_position),
    )
    beak = (
        revolve_profile([(0.25 * radius, 0), (0, 1.2 * radius)], 5)
        .rotate_y_to_z()
        .translate(*head_position)
    )
    legs = make_tube(
        [(radius / 3, 0, 0), (radius / 3, y, 0)], 0.004, 4
    ).add_mirror_x()
    return model.add_shapes(
        style.sample_plastic(), beak, legs, make_cylinder(radius, 0.008, 8)
    )


def build_toy_car(style: Style) -> Model:
    """Build a toy car or truck."""
    scale = style.sample_uniform(0.16, 0.34)
    roof = style.sample_uniform(0.3, 0.42)
    rear = style.sample_uniform(-0.48, -0.15)
    front = style.sample_uniform(0.05, 0.3)
    cabin = [
        (rear - 0.05, 0.22),
        (rear, roof),
        (front, roof),
        (front + 0.12, 0.22),
    ]
    glass = extrude_polygon(np.array(cabin) * scale, 0.34 * scale).translate(
        y=-0.17 * scale
    )
    top = make_box((front - rear) * scale, 0.02 * scale, 0.36 * scale)
    wheel = (
        make_cylinder(0.1 * scale, 0.07 * scale, 8)
        .rotate_y_to_z()
        .translate(0.3 * scale, 0.1 * scale, 0.16 * scale)
    )
    model = Model().add_shapes(DARK_GLASS, glass.rotate_x(-np.pi / 2))
    model.add_shapes(BLACK, wheel.add_mirror_xz())
    return model.add_shapes(
        style.sample_plastic(),
        make_rounded_box(
            1.08 * scale, 0.17 * scale, 0.4 * scale, 0.05 * scale
        ).translate(y=0.07 * scale),
        top.translate((front + rear) / 2 * scale, roof * scale),
    )


def build_toy_plane(style: Style) -> Model:
    """Build a toy airplane on a stand."""
    scale = style.sample_uniform(0.11, 0.18)
    sweep = style.sample_uniform(0.1, 0.6)
    wing_outline = [(0, 0.3), (1, 0.05 - sweep), (1, -0.1 - sweep), (0, -0.2)]
    wing = extrude_polygon(np.array(wing_outline) * scale, 0.03 * scale)
    fin = wing.scale(0.4, 1, 0.6).translate(z=-0.75 * scale)
    components = (
        make_ellipsoid(0.14 * scale, 0.14 * scale, scale),
        wing.add_mirror_x(),
        fin.add_mirror_x(),
        fin.rotate_z(np.pi / 2),
    )
    body = merge_shapes(components).rotate_x(-0.2).translate(y=0.6 * scale)
    stand = merge_shapes(
        [
            make_cylinder(0.4 * scale, 0.01, 8),
            make_spindle(style, 0.012, 0.6 * scale, 5),
        ]
    )
    model = Model().add_shapes(style.sample_plastic(), body)
    return model.add_shapes(style.sample_metal(), stand)


def build_ball(style: Style) -> Model:
    """Build a patterned ball."""
    radius = style.sample_uniform(0.05, 0.12)
    material = style.sample_tiled('pattern', 5 * radius, gloss_probability=0.7)
    return Model().add_shapes(
        material,
        make_ellipsoid(radius, radius, radius, 12).translate(y=radius),
    )
