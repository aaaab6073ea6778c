"""Model builders for cushions, towels and clothing.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.deformables import (
    make_hanging_cloth,
    make_pillow,
    sample_waves,
)
from mmsynssl.synthesis.assets.furniture_parts import make_arch
from mmsynssl.synthesis.assets.model import Model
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
from mmsynssl.synthesis.assets.shape import get_centered_indices
from mmsynssl.synthesis.assets.style import BLACK, WHITE, Style


def build_cushion(style: Style) -> Model:
    """Build a square cushion."""
    size = style.sample_uniform(0.3, 0.45)
    return Model().add_shapes(
        style.sample_fabric(0.6), make_pillow(style, size, 0.14, size)
    )


def build_laundry(style: Style) -> Model:
    """Build a crumpled garment."""
    radius_x = style.sample_uniform(0.16, 0.28)
    radius_z = style.sample_uniform(0.13, 0.2)
    angle = np.linspace(-np.pi, np.pi, 19)
    radii = np.linspace(1, 0.01, 7)[:, None]
    x = radius_x * radii * np.sin(angle)
    z = radius_z * radii * np.cos(angle)
    distortion = 1 + 0.45 * sample_waves(style, x, z, 0.35)
    y = 0.07 * np.sqrt(1 - radii) * (1 + sample_waves(style, x, z, 0.1))
    heap = make_surface(x * distortion, y, z * distortion)
    return Model().add_shapes(
        style.sample_fabric(0.5), heap.replace_uv(heap.vertices[:, ::2])
    )


def build_towels(style: Style) -> Model:
    """Build a stack of folded towels or clothes."""
    model = Model()
    width = style.sample_uniform(0.22, 0.32)
    for i in range(style.sample_integer(1, 3)):
        towel = make_rounded_box(width, 0.05, 0.2, 0.024).rotate_y(
            style.sample_uniform(-0.15, 0.15)
        )
        model.add_shapes(style.sample_fabric(), towel.translate(y=0.047 * i))
    return model


def build_shoe(style: Style) -> Model:
    """Build a shoe or a boot."""
    shaft_height = style.sample_choice(0.085, 0.085, 0.13, 0.28)
    upper = (
        make_ellipsoid(0.045, 0.04, 0.125)
        .rotate_x(0.12)
        .translate(0, 0.04, 0.005)
    )
    ankle = revolve_profile(
        [(0.04, 0.02), (0.038, shaft_height), (0.03, shaft_height), (0, 0.06)],
        8,
    )
    ankle = ankle.scale(z=1.35).translate(z=-0.065)
    model = Model().add_shapes(style.sample_upholstery(), upper, ankle)
    sole = make_cylinder(0.05, 0.02, 10).scale(z=2.7)
    return model.add_shapes(style.sample_choice(BLACK, WHITE), sole)


def build_towel_rail(style: Style) -> Model:
    """Build a wall-mounted bar with one or two towels."""
    count = style.sample_integer(1, 2)
    height = style.sample_uniform(0.45, 0.7)
    bar = (
        make_arch(0.36 * count + 0.1, 0.07, 0.01)
        .rotate_y_to_z()
        .translate(y=height - 0.02)
    )
    model = Model().add_shapes(style.sample_metal(), bar)
    for x in get_centered_indices(count) * 0.36:
        length = height * style.sample_uniform(0.7, 1)
        towel = make_hanging_cloth(style, 0.32, length, 0.025)
        model.add_shapes(
            style.sample_fabric(), towel.translate(x, height - length, 0.09)
        )
    return model


def build_coat_rack(style: Style) -> Model:
    """Build a wall-mounted row of pegs with coats."""
    count = style.sample_integer(2, 4)
    height = 1.0
    x_offsets = get_centered_indices(count) * 0.24
    peg = make_tube([(0, height, 0), (0, height + 0.03, 0.08)], 0.01, 5)
    model = Model().add_shapes(
        style.sample_metal(), peg.repeat_linear(0, x_offsets)
    )
    model.add_shapes(
        style.sample_wood(),
        make_box(0.24 * count, 0.09, 0.02).translate(y=height - 0.04),
    )
    for x in x_offsets:
        length = style.sample_uniform(0.6, height)
        profile = [(0.17, -length), (0.16, -0.4), (0.15, -0.12), (0.02, 0)]
        body = revolve_profile(smooth_polyline(profile), 9).scale(z=0.4)
        path = [(0.09, -0.1, 0.02), (0.17, -0.3, 0.04), (0.13, -0.62, 0.07)]
        sleeves = make_tube(smooth_polyline(path), 0.042).add_mirror_x()
        z = style.sample_uniform(0.07, 0.1)
        model.add_shapes(
            style.sample_fabric(),
            body.translate(x, height, z),
            sleeves.translate(x, height, z),
        )
    return model
