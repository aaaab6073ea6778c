"""The z-buffer and sparse shading, against rays through every pixel."""

from dataclasses import replace

import numpy as np
import pytest

from mmsynssl.geometry import compute_intrinsics, compute_pixel_rays, look_at
from mmsynssl.synthesis.rendering import Renderer
from mmsynssl.synthesis.rendering.intersection import Intersector
from mmsynssl.synthesis.rendering.rasterization import rasterize_triangles
from mmsynssl.synthesis.scene import AreaLight, Cutout, Instance, Scene
from mmsynssl.synthesis.settings import QUALITIES
from tests.test_synthesis.test_rendering import (
    X,
    Z,
    build_quad,
    build_sphere,
    render_scene,
)

FLOOR = build_quad(0 * X, 20 * X, 20 * Z)
LIGHT = AreaLight(np.array([0.5, 2, 0]), 0.5 * X, 0.5 * Z, (9, 9, 9))
POSE = look_at((0, 1.5, 1), (0, 0, 0))


@pytest.mark.parametrize('seed', range(5))
def test_random_triangles_match_embree(seed):
    # They surround the camera, so many cross its plane or are behind it.
    rng, size = np.random.default_rng(seed), (61, 47)
    sizes = rng.choice([0.02, 0.3, 1], (300, 1, 1), p=[0.45, 0.45, 0.1])
    corners = rng.normal(0, 2, (300, 1, 3)) + sizes * rng.normal(
        size=(300, 3, 3)
    )
    corners[0, 1] = corners[0, 0]
    vertices = corners.reshape(-1, 3).astype('f4')
    faces = np.arange(900, dtype='i4').reshape(-1, 3)
    intrinsics = compute_intrinsics(size, 100)
    pose = look_at(*rng.normal(size=(2, 3)))
    rays = compute_pixel_rays(intrinsics, size).reshape(-1, 3) @ pose[:3, :3].T
    expected = Intersector(vertices, faces, True).find_hits(
        np.full_like(rays, pose[:3, 3], 'f4'), rays.astype('f4')
    )
    actual = rasterize_triangles(vertices, faces, intrinsics, pose, size)
    assert (actual['primID'] != expected['primID']).sum() <= 1
    is_hit = (actual['primID'] == expected['primID']) & (actual['primID'] >= 0)
    assert is_hit.sum() > 100
    for name in 'tfar', 'u', 'v':
        np.testing.assert_allclose(
            actual[name][is_hit], expected[name][is_hit], atol=1e-3
        )


def test_shared_edges_through_pixel_centers_leave_no_gap():
    x, y = np.mgrid[-2:12, -2:12].reshape(2, -1) + 0.5
    vertices = np.column_stack([x, y, np.ones_like(x)]).astype('f4') * 3
    first = np.arange(14 * 14).reshape(14, 14)[:-1, :-1].reshape(-1, 1, 1)
    faces = (first + np.array([[0, 1, 15], [0, 14, 15]])).reshape(-1, 3)
    hits = rasterize_triangles(
        vertices, faces.astype('i4'), np.eye(3), np.eye(4), (10, 10)
    )
    np.testing.assert_allclose(hits['tfar'], 3, rtol=1e-6)


def test_cutouts_apply_when_rasterizing():
    invisible = Cutout(
        np.zeros((1, 1), np.uint8), np.zeros((2, 3, 2)), np.ones((2, 3)), 0.5
    )
    cover = replace(build_quad((0, 0.2, 0), X, Z), cutout=invisible)
    frame = render_scene([FLOOR, cover], [LIGHT], POSE, rasterize=True)
    assert (frame.instance == 1).all()


def test_sparse_shading_approximates_shading_of_every_pixel():
    meshes = [FLOOR, build_sphere(np.array([0, 0.3, 0]), 0.3)]
    expected = render_scene(meshes, [LIGHT], POSE)
    actual = render_scene(
        meshes, [LIGHT], POSE, sparse_shading=True, rasterize=True
    )
    np.testing.assert_array_equal(actual.instance, expected.instance)
    errors = abs(actual.radiance - expected.radiance)
    assert errors.mean() < 0.02 * expected.radiance.mean()


def test_light_gains_scale_direct_light():
    scene = Scene(
        '', np.zeros((4, 2)), 3, (Instance('', 0, (FLOOR,)),), (LIGHT,)
    )
    renderer, size = Renderer(scene, QUALITIES['draft']), (16, 12)
    camera = compute_intrinsics(size, 40), POSE, size
    expected = renderer.render_frame(*camera).radiance * (2, 1, 0.5)
    assert expected.min() > 0
    for _ in range(2):
        renderer.set_light_gains(np.array([[2, 1, 0.5]]))
    actual = renderer.render_frame(*camera).radiance
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
