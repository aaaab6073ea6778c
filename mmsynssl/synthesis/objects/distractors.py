"""Unlabeled objects that surround and occlude the labeled ones."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from mmsynssl.synthesis.assets.catalog import build_model
from mmsynssl.synthesis.assets.model import Model
from mmsynssl.synthesis.assets.primitives import (
    make_box,
    make_cylinder,
    make_ellipsoid,
    make_quad,
    make_rounded_box,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from mmsynssl.synthesis.assets.shape import Shape
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.objects.library import TargetMesh
from mmsynssl.synthesis.objects.materials import (
    sample_printed_material,
    sample_random_material,
    sample_solid_material,
)

# fmt: off
_SMALL_CATEGORIES = dict(
    animal=3, ball=1, bird=1, book_pile=1, bottle=3, bowl=2, candlestick=1,
    coffee_maker=1, crate=1, desk_lamp=1, fruit=2, goblet=1, jar=2,
    loudspeaker=1, mug=3, package=3, pen_pot=1, photo_frame=1, pot_plant=1,
    saucepan=1, shoe=1, teapot=1, teddy=2, telephone=1, toaster=1,
    toilet_roll=1, toy_car=2, toy_plane=1, vase=1)
_LARGE_CATEGORIES = dict(
    monitor=3, laptop=2, keyboard=2, pot_plant=2, desk_lamp=1, crate=1,
    book_row=1, printer=1, basket=1, flowers=1, laundry=1)
# fmt: on
# Distance between stacked sheets, in meters.
SHEET_SPACING = 0.0003


def _sample_primitive(style: Style, is_organic: bool) -> Shape:
    """Sample a solid of about unit size around the origin."""
    uniform = style.sample_uniform
    x, y, z = np.exp(style.rng.uniform(math.log(0.2), 0, 3)).tolist()
    kind = 'ellipsoid'
    if not is_organic:
        kind = style.sample_choice(
            'box', 'rounded_box', 'cylinder', 'lathe', 'arc', 'rod'
        )
    if kind == 'ellipsoid':
        return make_ellipsoid(x**0.5 / 2, y**0.5 / 2, z**0.5 / 2, 12)
    if kind == 'arc':
        angles = np.linspace(0, uniform(2, math.tau), 10)
        path = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        return make_tube(path * uniform(0.2, 0.5), uniform(0.03, 0.1))
    if kind == 'box':
        shape = make_box(x, y, z)
    elif kind == 'rounded_box':
        shape = make_rounded_box(x, y, z, uniform(0.03, 0.2))
    elif kind == 'cylinder':
        shape = make_cylinder(x / 2, y)
    elif kind == 'rod':
        shape = make_cylinder(x / 8, y := uniform(0.8, 1.6), 8)
    else:
        radii = [0, *style.rng.uniform(0.1, 0.45, 4), 0]
        heights = np.array([0, 0, 0.35, 0.7, 1, uniform(0.2, 1)]) * y
        shape = revolve_profile(np.column_stack([radii, heights]))
    return shape.translate(y=-y / 2)


def _build_assembly(style: Style, targets: Sequence[TargetMesh]) -> Model:
    """Build a cluster of primitives, like a machine part or a figurine."""
    model, is_organic = Model('assembly'), style.sample_bool(0.3)
    materials = [
        sample_random_material(style, 1, targets)
        for _ in range(style.sample_choice(1, 1, 2, 3))
    ]
    anchor = np.zeros(3)
    for index in range(style.sample_integer(2, 8)):
        angles = style.rng.uniform(0, math.tau, 3)
        if not is_organic and style.sample_bool(0.8):
            angles = np.round(angles / (math.pi / 2)) * (math.pi / 2)
        shape = (
            _sample_primitive(style, is_organic)
            .scale(*[style.sample_uniform(0.4, 1) if index else 1] * 3)
            .rotate(Rotation.from_euler('xyz', angles).as_matrix())
            .translate(*anchor)
        )
        model.add_shapes(style.sample_choice(*materials), shape)
        anchor = 0.8 * style.sample_choice(*shape.vertices)
    return model


def _resize_model(model: Model, size: float) -> Model:
    """Return a copy that stands on the origin, with the longest side given."""
    low, high = np.array(model.bounds)
    factor = size / (high - low).max()
    origin = low + (high - low) * (0.5, 0, 0.5)
    resized = Model(model.name)
    for material, shape in model.iter_submeshes():
        resized.add_shapes(
            material, shape.translate(*-origin).scale(*[factor] * 3)
        )
    return resized


def _build_category_model(
    style: Style, weights: dict[str, int], excluded: Collection[str]
) -> Model:
    allowed = {k: v for k, v in weights.items() if k not in excluded}
    if not allowed:
        return _resize_model(_build_assembly(style, ()), 0.3)
    return build_model(style, style.sample_weighted(allowed))


def build_small_distractor(
    style: Style,
    size: float,
    targets: Sequence[TargetMesh],
    excluded: Collection[str],
) -> Model:
    """Build a household object or an abstract part.

    Args:
        style: Sampler of dimensions and materials.
        size: Longest side of the model, in meters.
        targets: Meshes whose colors it can have.
        excluded: Built-in categories that it must not have.

    Returns:
        A model that stands on the origin.
    """
    if style.sample_bool(0.45):
        return _resize_model(_build_assembly(style, targets), size)
    model = _build_category_model(style, _SMALL_CATEGORIES, excluded)
    if style.sample_bool(0.5):
        material = sample_solid_material(style, targets)
        original, model = model, Model(model.name)
        for binding, shape in original.iter_submeshes():
            is_kept = style.sample_bool(0.2)
            model.add_shapes(binding if is_kept else material, shape)
    return _resize_model(model, size)


def build_large_distractor(style: Style, excluded: Collection[str]) -> Model:
    """Build a monitor, a plant or the like, of no ``excluded`` category."""
    model = _build_category_model(style, _LARGE_CATEGORIES, excluded)
    return _resize_model(model, min(max(model.size), 0.5))


def build_sheet(style: Style, size: np.ndarray, is_paper: bool) -> Model:
    """Build a horizontal printed rectangle around the origin.

    Args:
        style: Sampler of materials.
        size: Its sides along x and z, in meters.
        is_paper: Whether to exclude building materials, such as wood.

    Returns:
        A model without thickness.
    """
    width, depth = size.tolist()
    tile_size = max(width, depth) * style.sample_choice(0.3, 0.6, 1, 1)
    material = sample_printed_material(style, tile_size, is_paper)
    if style.sample_bool(0.15):
        material = sample_solid_material(style)
    quad = make_quad(width, depth).translate(y=-depth / 2)
    return Model('papers').add_shapes(material, quad.rotate_x(-math.pi / 2))


def build_cable(style: Style, width: float, depth: float) -> Model:
    """Build a cable that lies in a ``width`` by ``depth`` rectangle."""
    radius = style.sample_uniform(0.002, 0.005)
    limits = np.array([width, 0, depth]) / 2
    steps = style.rng.normal(0, 0.12, (8, 3))
    steps[0] = style.rng.uniform(-limits, limits)
    path = smooth_polyline(steps.cumsum(0), 2).clip(-limits, limits)
    # The rise keeps consecutive points distinct where the path is clipped.
    path[:, 1] = radius * np.linspace(1, 2, len(path))
    material = style.sample_choice(
        style.sample_casing(), sample_solid_material(style)
    )
    return Model('cable').add_shapes(material, make_tube(path, radius, 5))
