import numpy as np
import pytest
import shapely

from mmsynssl.synthesis.assets import primitives
from mmsynssl.synthesis.assets.catalog import CATEGORIES, build_model
from mmsynssl.synthesis.assets.shape import merge_shapes, to_unit_vectors
from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.importers.mesh_processing import (
    compute_face_normals,
    compute_ray_distances,
)
from mmsynssl.synthesis.library import Library
from mmsynssl.synthesis.scene import CLASSES

WALL_MOUNTED_CATEGORIES = {'coat_rack', 'towel_rail', 'wall_shelf'}
L_SHAPE = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]


def compute_volume(shape):
    """Return the signed volume, which is positive for outward winding."""
    return np.linalg.det(shape.vertices[shape.faces]).sum() / 6


def compute_inverted_area_fraction(shape):
    area_normals = compute_face_normals(shape.vertices[shape.faces])
    areas = np.linalg.norm(area_normals, axis=1)
    is_inverted = (area_normals * shape.normals[shape.faces].sum(1)).sum(1) < 0
    return areas[is_inverted].sum() / areas.sum()


@pytest.mark.parametrize(
    ('shape', 'expected'),
    [
        (primitives.make_box(1, 2, 3), 6),
        (
            primitives.make_box(1, 2, 3)
            .translate(2)
            .add_mirror_x()
            .rotate_x(1),
            12,
        ),
        (primitives.make_box(1, 1, 1).translate(2, 0, 2).add_mirror_xz(), 4),
        (primitives.make_rounded_box(1, 2, 3, 0.01), 6),
        (primitives.make_cylinder(1, 2, 96), 2 * np.pi),
        (primitives.revolve_profile([(0, 0), (1, 0), (0, 3)], 96), np.pi),
        (primitives.make_ellipsoid(1, 2, 3, 96), 8 * np.pi),
        (
            primitives.make_tube(
                [(0, 0, 0), (1, 0, 0), (3, 0, 0)], (0, 1, 0), 96
            ),
            np.pi,
        ),
        (primitives.extrude_polygon(L_SHAPE, 2), 6),
        (primitives.extrude_polygon(L_SHAPE[::-1], 2), 6),
    ],
)
def test_primitive_volume_matches_closed_form(shape, expected):
    assert compute_volume(shape) == pytest.approx(expected, rel=0.005)
    assert compute_inverted_area_fraction(shape) == 0


def test_ellipsoid_normals_match_analytic_gradient():
    shape = primitives.make_ellipsoid(1, 2, 3, 48)
    expected = to_unit_vectors(shape.vertices / np.square((1, 2, 3)))
    assert (shape.normals * expected).sum(1).min() > 0.98


def test_triangulated_polygon_keeps_hole_and_faces_up():
    shape = primitives.triangulate_polygon(
        shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2)
    )
    total = compute_face_normals(shape.vertices[shape.faces]).sum(0) / 2
    np.testing.assert_allclose(total, (0, 8, 0))


@pytest.mark.parametrize('category', CATEGORIES)
def test_built_models_are_valid_and_near_typical_size(category):
    style = Style(np.random.default_rng(0), Library().sample_texture)
    for _ in range(3):
        model = build_model(style, category)
        assert model.semantic in CLASSES
        assert 0.4 < max(model.size) / CATEGORIES[category].size < 2.4
        if category not in WALL_MOUNTED_CATEGORIES:
            assert model.bounds[0][1] == pytest.approx(0, abs=0.012)
        merged = merge_shapes(shape for _, shape in model.iter_submeshes())
        assert np.isfinite(merged.uv).all()
        lengths = np.linalg.norm(merged.normals, axis=1)
        np.testing.assert_allclose(lengths, 1, atol=1e-5)
        assert compute_inverted_area_fraction(merged) < 0.02


@pytest.mark.parametrize(
    'category',
    ['bookcase', 'coffee_table', 'desk', 'dining_table', 'dresser', 'fridge'],
)
def test_support_surfaces_lie_on_the_mesh(category):
    style = Style(np.random.default_rng(1), Library().sample_texture)
    corners = 0.46 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1), (0, 0)])
    for _ in range(6):
        model = build_model(style, category)
        shapes = [shape for _, shape in model.iter_submeshes()]
        for surface in model.support_surfaces:
            xz = corners * (surface.width, surface.depth) + (
                surface.x,
                surface.z,
            )
            origins = np.insert(xz, 1, surface.y + 0.02, axis=1)
            ray_lengths = compute_ray_distances(
                shapes, origins, np.array([0, -1, 0])
            )
            np.testing.assert_allclose(ray_lengths, 0.02, atol=0.002)
