"""Model builders for plants and fruit.

The public functions implement ``catalog.ModelBuilder``.
"""

import numpy as np

from mmsynssl.synthesis.assets.deformables import make_leaf, scatter_copies
from mmsynssl.synthesis.assets.model import MaterialBinding, Model
from mmsynssl.synthesis.assets.primitives import (
    make_ellipsoid,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import BLACK, Style
from mmsynssl.synthesis.assets.tableware import make_bowl, make_vase


def _sample_stem_paths(
    style: Style, bottom: float, top: float, max_offset: float, count: int
) -> list[np.ndarray]:
    """Sample ``count`` polylines that rise from one point and bend out."""
    paths = []
    for _ in range(count):
        x, z = style.rng.uniform(-max_offset, max_offset, 2)
        y = bottom + (top - bottom) * style.sample_uniform(0.55, 1)
        bend = (x / 4, (bottom + 2 * y) / 3, z / 4)
        paths.append(smooth_polyline([(0, bottom, 0), bend, (x, y, z)]))
    return paths


def _build_plant(style: Style, height: float, leaf_count: int) -> Model:
    """Build a potted cactus, rosette, bush or broad-leaved plant."""
    rng = style.rng
    pot_height = height * style.sample_uniform(0.2, 0.3)
    radius = pot_height * style.sample_uniform(0.5, 0.65)
    profile = [
        (0, 0),
        (radius * style.sample_uniform(0.6, 1), 0),
        (radius, pot_height),
        (0.88 * radius, pot_height),
    ]
    model = Model().add_shapes(
        style.sample_ceramic(),
        revolve_profile([*profile, (0.85 * radius, 0.8 * pot_height)]),
    )
    model.add_shapes(
        BLACK,
        revolve_profile(
            [(0.87 * radius, 0.88 * pot_height), (0, 0.9 * pot_height)]
        ),
    )
    leaf_material = style.sample_organic(
        style.sample_uniform(0.22, 0.36), 0.62, 0.55
    )
    variant = style.sample_choice('blades', 'bush', 'bush', 'broad')
    plant_height = height - pot_height
    if style.sample_bool(0.08):
        trunk = make_ellipsoid(
            0.45 * radius, plant_height / 2, 0.45 * radius
        ).translate(y=pot_height + 0.35 * plant_height)
        arm = trunk.translate(y=-pot_height).scale(0.6, 0.5, 0.6).rotate_z(0.6)
        return model.add_shapes(
            leaf_material,
            trunk,
            arm.translate(y=pot_height + plant_height / 5).repeat_radial(3),
        )
    if variant == 'blades':
        width_ratio = style.sample_uniform(0.06, 0.15)
        bend_angle = style.sample_uniform(0.3, 1.2)
        leaf = make_leaf(
            0.85 * plant_height, width_ratio * plant_height, bend_angle, 6
        )
        positions = rng.normal(
            (0, 0.85 * pot_height, 0), (radius / 5, 0, radius / 5), (18, 3)
        )
        directions = rng.normal((0, 1, 0), (0.2, 0, 0.2), (18, 3))
        return model.add_shapes(
            leaf_material, scatter_copies(style, leaf, positions, directions)
        )
    is_broad = variant == 'broad'
    top = height * (0.85 if is_broad else 1)
    stem_count = 9 if is_broad else 5
    paths = _sample_stem_paths(
        style,
        0.8 * pot_height,
        top,
        plant_height / (6 if is_broad else 4),
        stem_count,
    )
    model.add_shapes(
        leaf_material, *(make_tube(path, height / 170, 3) for path in paths)
    )
    if is_broad:
        positions = np.array([path[-1] for path in paths])
        leaf_length = 0.33 * plant_height
    else:
        leaf_paths = np.array(paths)[rng.integers(stem_count, size=leaf_count)]
        fractions = rng.uniform(-0.3, 1, (leaf_count, 1))
        positions = leaf_paths[:, 1] + fractions * (
            leaf_paths[:, -1] - leaf_paths[:, 1]
        )
        leaf_length = plant_height * style.sample_uniform(0.14, 0.22)
    directions = rng.normal((0, 0.35, 0), 0.5, positions.shape)
    directions[:, ::2] += positions[:, ::2] * 5 / plant_height
    leaf = make_leaf(
        leaf_length,
        leaf_length * style.sample_uniform(0.4, 0.75),
        1,
        4 + is_broad,
    )
    return model.add_shapes(
        leaf_material, scatter_copies(style, leaf, positions, directions)
    )


def build_floor_plant(style: Style) -> Model:
    """Build a large house plant."""
    return _build_plant(style, style.sample_uniform(0.75, 1.7), 90)


def build_pot_plant(style: Style) -> Model:
    """Build a small house plant."""
    return _build_plant(style, style.sample_uniform(0.22, 0.45), 32)


def build_flowers(style: Style) -> Model:
    """Build a bouquet in a vase."""
    height = style.sample_uniform(0.14, 0.24)
    paths = _sample_stem_paths(
        style,
        height / 2,
        2.2 * height,
        0.45 * height,
        style.sample_integer(5, 9),
    )
    tips = np.array([path[-1] for path in paths])
    midpoints = np.array([path[2] for path in paths])
    directions = style.rng.normal((0, 0.5, 0), 0.5, tips.shape)
    petal = make_leaf(0.05, 0.045, style.sample_uniform(0.4, 1.6), 3)
    bloom = petal.rotate_x(style.sample_uniform(0.2, 0.8)).repeat_radial(5)
    model = Model().add_shapes(
        style.sample_ceramic(), make_vase(style, height)
    )
    model.add_shapes(
        style.sample_organic(0.3, 0.6, 0.5),
        *(make_tube(path, 0.003, 3) for path in paths),
        scatter_copies(style, make_leaf(0.1, 0.04, 1), midpoints, directions),
    )
    petal_material = style.sample_organic(
        style.sample_uniform(-0.25, 0.16), style.sample_uniform(0, 0.9), 1
    )
    return model.add_shapes(
        petal_material, scatter_copies(style, bloom, tips, directions + tips)
    )


def _sample_fruit(style: Style) -> tuple[MaterialBinding, Shape]:
    """Sample the material and shape of a fruit that rests on the origin."""
    variant = style.sample_choice('round', 'round', 'pear', 'banana')
    if variant == 'banana':
        angles = np.linspace(-0.9, 0.9, 7)
        path = 0.1 * np.stack(
            [np.sin(angles), 0 * angles + 0.18, 1 - np.cos(angles)], 1
        )
        radii = [0.001, 0.013, 0.018, 0.018, 0.017, 0.011, 0.003]
        return style.sample_organic(0.14, 0.8, 1), make_tube(path, radii)
    if variant == 'pear':
        profile = [
            (0, 0),
            (0.046, 0),
            (0.038, 0.05),
            (0.016, 0.07),
            (0.014, 0.1),
        ]
        shape = revolve_profile(smooth_polyline([*profile, (0, 0.1)]), 8)
        return style.sample_organic(0.19, 0.7, 0.8), shape
    radius = style.sample_uniform(0.032, 0.044)
    hue = style.sample_choice(0, 0.07, 0.14, 0.24)
    shape = make_ellipsoid(radius, radius * 0.95, radius).translate(y=radius)
    return style.sample_organic(hue, 0.85, 0.9), shape


def build_fruit(style: Style) -> Model:
    """Build an apple, orange, lemon, pear or banana."""
    return Model().add_shapes(*_sample_fruit(style))


def build_fruit_bowl(style: Style) -> Model:
    """Build a bowl that is filled with fruit."""
    bowl_material = style.sample_choice(
        style.sample_ceramic, style.sample_wood
    )()
    model = Model().add_shapes(bowl_material, make_bowl(0.15, 0.07))
    for count, radius, y in ((5, 0.065, 0.025), (2, 0.035, 0.075)):
        material, shape = _sample_fruit(style)
        model.add_shapes(
            material, shape.translate(0, y, radius).repeat_radial(count)
        )
    return model
