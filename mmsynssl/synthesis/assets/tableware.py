"""Model builders for containers, most of them surfaces of revolution.

The ``build_*`` functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.furniture_parts import make_arch, make_spindle
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.primitives import (
    make_cylinder,
    make_ellipsoid,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import BLACK, WHITE, Style


def make_vase(style: Style, height: float) -> Shape:
    """Create a vase with random foot, belly, neck and lip radii.

    Args:
        style: Source of random numbers.
        height: Height in meters.

    Returns:
        A vase that stands on the origin.
    """
    foot, belly, neck, lip = style.rng.uniform(
        (0.14, 0.2, 0.05, 0.1), (0.22, 0.45, 0.18, 0.24)
    )
    belly_y = style.sample_uniform(0.2, 0.6)
    outline = smooth_polyline(
        [(foot, 0), (belly, belly_y), (neck, 0.8), (lip, 1)], 2
    )
    profile = [(0, 0), *outline, (0.8 * lip, 1), (0, 0.8)]
    return revolve_profile(np.array(profile) * height)


def make_bowl(radius: float, height: float) -> Shape:
    """Create a hollow bowl.

    Args:
        radius: Outer radius of the rim in meters.
        height: Height in meters.

    Returns:
        A bowl that stands on the origin.
    """
    outside = [(0, 0), (0.45, 0), (0.8, 0.4), (1, 1)]
    inside = [(0.95, 1), (0.72, 0.42), (0.4, 0.15), (0, 0.12)]
    return revolve_profile(np.array(outside + inside) * (radius, height), 14)


def _make_cup(bottom_radius: float, top_radius: float, height: float) -> Shape:
    """Create a hollow container with a straight wall."""
    outside = [(0, 0), (bottom_radius, 0), (top_radius, height)]
    inside = [(0.92 * top_radius, height), (0.9 * bottom_radius, 0.1 * height)]
    return revolve_profile([*outside, *inside, (0, 0.1 * height)])


def _make_handle(radius: float, height: float) -> Shape:
    """Create a handle on the +x side of a container."""
    outer_x = radius + 0.42 * height
    path = [
        (0.9 * radius, 0.82),
        (outer_x, 0.9),
        (outer_x, 0.3),
        (0.8 * radius, 0.2),
    ]
    points = [(x, y * height, 0) for x, y in path]
    return make_tube(smooth_polyline(points), 0.06 * height, 5)


def _add_label(
    style: Style, model: Model, radius: float, bottom: float, height: float
) -> Model:
    """Wrap a label around a cylinder of ``radius``, and return ``model``."""
    label = revolve_profile(
        [(radius + 0.001, bottom), (radius + 0.001, bottom + height)], 10
    )
    uv = label.uv / (np.pi * radius, height) + (0, 1)
    return model.add_shapes(
        style.sample_textured('label', gloss_probability=0.5),
        label.replace_uv(uv),
    )


def build_vase(style: Style) -> Model:
    """Build a ceramic vase."""
    shape = make_vase(style, style.sample_uniform(0.15, 0.4))
    return Model().add_shapes(style.sample_ceramic(), shape)


def build_bottle(style: Style) -> Model:
    """Build a labeled wine, water or shampoo bottle."""
    height = style.sample_uniform(0.14, 0.32)
    radius = style.sample_uniform(0.027, 0.043)
    shoulder_y = height * style.sample_uniform(0.55, 0.78)
    neck_radius = style.sample_uniform(0.011, 0.017)
    shoulder_profile = [
        (radius, shoulder_y),
        (radius, shoulder_y + 0.025),
        (neck_radius, shoulder_y + 0.04),
    ]
    height = max(height, shoulder_y + 0.06)
    body = revolve_profile(
        [
            (0, 0),
            (radius, 0),
            *smooth_polyline([*shoulder_profile, (neck_radius, height)]),
        ],
        10,
    )
    model = Model().add_shapes(style.sample_plastic(), body)
    model.add_shapes(
        style.sample_plastic(),
        make_cylinder(neck_radius + 0.002, 0.025, 6).translate(
            y=height - 0.02
        ),
    )
    return _add_label(
        style, model, radius, 0.15 * shoulder_y, 0.7 * shoulder_y
    )


def build_jar(style: Style) -> Model:
    """Build a labeled can or jar with a lid."""
    height = style.sample_uniform(0.08, 0.2)
    radius = style.sample_uniform(0.032, 0.06)
    model = Model().add_shapes(
        style.sample_ceramic(), make_cylinder(radius, height, 10)
    )
    model.add_shapes(
        style.sample_metal(),
        make_cylinder(0.92 * radius, 0.015, 10).translate(y=height),
    )
    return _add_label(style, model, radius, 0.1 * height, 0.75 * height)


def build_mug(style: Style) -> Model:
    """Build a mug, or a cup on a saucer."""
    radius = style.sample_uniform(0.038, 0.048)
    height = style.sample_uniform(0.07, 0.11)
    material = style.sample_ceramic()
    if style.sample_bool(0.3):
        cup_and_saucer = make_bowl(0.05, 0.06), make_bowl(0.075, 0.014)
        return Model().add_shapes(
            material, *cup_and_saucer, _make_handle(0.045, 0.06)
        )
    body = _make_cup(radius * style.sample_uniform(0.8, 1), radius, height)
    return Model().add_shapes(material, body, _make_handle(radius, height))


def build_goblet(style: Style) -> Model:
    """Build a stemmed cup or a trophy."""
    height = style.sample_uniform(0.14, 0.24)
    stem = [(0, 0), (0.22, 0), (0.03, 0.06), (0.03, 0.42)]
    cup = [(0.2, 0.55), (0.25, 0.75), (0.21, 1), (0.19, 1), (0, 0.55)]
    shape = revolve_profile(np.array(stem + cup) * height, 10)
    return Model().add_shapes(
        style.sample_choice(style.sample_metal, style.sample_ceramic)(), shape
    )


def build_bowl(style: Style) -> Model:
    """Build a ceramic bowl."""
    radius = style.sample_uniform(0.07, 0.15)
    shape = make_bowl(radius, radius * style.sample_uniform(0.45, 0.85))
    return Model().add_shapes(style.sample_ceramic(), shape)


def build_plates(style: Style) -> Model:
    """Build one plate or a stack of three."""
    plate = make_bowl(style.sample_uniform(0.1, 0.135), 0.02)
    levels = 0.012 * np.arange(style.sample_choice(1, 1, 3))
    return Model().add_shapes(
        style.sample_ceramic(), plate.repeat_linear(1, levels)
    )


def build_teapot(style: Style) -> Model:
    """Build a teapot or a kettle."""
    radius = style.sample_uniform(0.075, 0.1)
    height = style.sample_uniform(0.12, 0.2)
    profile = [
        (0.7 * radius, 0),
        (1.2 * radius, height * style.sample_uniform(0.1, 0.5)),
        (0.6 * radius, height),
    ]
    body = revolve_profile(
        [(0, 0), *smooth_polyline(profile, 2), (0, 1.08 * height)]
    )
    path = [
        (-0.7 * radius, 0.3 * height, 0),
        (-1.35 * radius, 0.4 * height, 0),
        (-1.6 * radius, height, 0),
    ]
    spout = make_tube(smooth_polyline(path), (0.024, 0.018, 0.013, 0.006))
    knob = make_ellipsoid(0.013, 0.013, 0.013, 5).translate(y=1.12 * height)
    handle = style.sample_choice(
        _make_handle(0.8 * radius, height),
        make_arch(radius, 0.09, 0.007).translate(y=0.95 * height),
    )
    material = style.sample_choice(style.sample_ceramic, style.sample_metal)()
    return Model().add_shapes(material, body, spout, knob, handle)


def build_saucepan(style: Style) -> Model:
    """Build a pot with a lid, or a pan with a long handle."""
    radius = style.sample_uniform(0.08, 0.125)
    height = style.sample_uniform(0.04, 0.16)
    material = style.sample_choice(style.sample_metal, style.sample_plastic)()
    model = Model().add_shapes(
        material, _make_cup(0.92 * radius, radius, height)
    )
    if height < 0.1:
        handle = make_tube(
            [(radius, 0.8 * height, 0), (radius + 0.15, height + 0.02, 0)],
            0.011,
        )
        return model.add_shapes(BLACK, handle)
    model.add_shapes(
        material,
        revolve_profile(
            [
                (radius, height),
                (radius / 2, height + 0.02),
                (0, height + 0.025),
            ]
        ),
    )
    grip = make_arch(0.07, 0.035, 0.006)
    side_grip = grip.rotate_y_to_z().translate(0, 0.8 * height, 0.95 * radius)
    return model.add_shapes(
        BLACK, grip.translate(y=height + 0.015), side_grip.repeat_radial(2)
    )


def build_candlestick(style: Style) -> Model:
    """Build a candle in a metal holder."""
    height = style.sample_uniform(0.08, 0.22)
    holder = (
        make_spindle(style, 0.03, height, 8),
        make_cylinder(0.045, 0.012, 10),
    )
    candle = make_cylinder(
        0.011, style.sample_uniform(0.06, 0.16), 6
    ).translate(y=height)
    model = Model().add_shapes(style.sample_metal(), *holder)
    return model.add_shapes(WHITE, candle)


def build_pen_pot(style: Style) -> Model:
    """Build a cup that holds pens, brushes or spoons."""
    height = style.sample_uniform(0.09, 0.15)
    model = Model().add_shapes(
        style.sample_ceramic(), _make_cup(0.04, 0.045, height)
    )
    for yaw in style.rng.uniform(0, 2 * np.pi, style.sample_integer(2, 5)):
        pen = make_tube([(-0.02, 0.02, 0), (0.055, 1.7 * height, 0)], 0.005, 4)
        model.add_shapes(style.sample_plastic(), pen.rotate_y(yaw))
    return model


def build_basket(style: Style) -> Model:
    """Build a waste bin, a bucket or a laundry basket."""
    radius = style.sample_uniform(0.12, 0.22)
    height = style.sample_uniform(0.25, 0.55)
    wicker = style.sample_textured('wicker', 0.3)
    material = style.sample_choice(
        wicker, style.sample_plastic(), style.sample_metal()
    )
    model = Model().add_shapes(
        material,
        _make_cup(radius * style.sample_uniform(0.7, 1), radius, height),
    )
    if style.sample_bool(0.4):
        lid = smooth_polyline(
            [
                (1.03 * radius, height),
                (radius, height + 0.05),
                (0, height + 0.06),
            ]
        )
        return model.add_shapes(material, revolve_profile(lid))
    grip = make_arch(0.1, 0.05, 0.007).translate(
        0, height - 0.01, 0.95 * radius
    )
    return model.add_shapes(material, grip.repeat_radial(2))


def build_toilet_roll(style: Style) -> Model:
    """Build a roll of toilet paper or paper towels."""
    height = style.sample_choice(0.1, 0.1, 0.23)
    profile = [
        (0.02, 0),
        (0.055, 0),
        (0.055, height),
        (0.02, height),
        (0.02, 0),
    ]
    return Model().add_shapes(WHITE, revolve_profile(profile))
