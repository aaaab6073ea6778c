"""The renderer against closed forms and brute force, in simple scenes."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from mmsynssl.geometry import (
    compute_angular_error,
    compute_intrinsics,
    compute_normals,
    compute_pixel_rays,
    look_at,
    normalize_vectors,
)
from mmsynssl.synthesis.rendering import Renderer, apply_camera_response
from mmsynssl.synthesis.rendering.hash_table import Int64HashTable
from mmsynssl.synthesis.scene import (
    AreaLight,
    Cutout,
    Instance,
    Material,
    Mesh,
    Scene,
)
from mmsynssl.synthesis.settings import QUALITIES

SIZE = 64, 48
INTRINSICS = compute_intrinsics(SIZE, 60)
GRAY = Material(color=(0.5, 0.5, 0.5))
BLACK = Material(color=(0, 0, 0))
X, Y, Z = np.eye(3)


def build_quad(center, edge_u, edge_v, material=GRAY):
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    vertices = center + (uv - 0.5) @ np.array([edge_u, edge_v])
    normals = np.tile(normalize_vectors(np.cross(edge_u, edge_v)), (4, 1))
    faces = np.array([[0, 1, 2], [0, 2, 3]], np.int32)
    return Mesh(vertices.astype('f4'), faces, normals, uv, material)


def build_sphere(center, radius, material=GRAY):
    sphere = trimesh.creation.icosphere(4)
    points = np.array(sphere.vertices)
    return Mesh(
        center + radius * points, sphere.faces, points, points[:, :2], material
    )


def iter_cube_faces(size):
    """Yield the center and edges of each inward-facing side of a cube."""
    for a, b, c in (X, Y, Z), (Y, Z, X), (Z, X, Y):
        yield -a * size / 2, b * size, c * size
        yield a * size / 2, c * size, b * size


def render_scene(meshes, lights, pose, quality='standard', **overrides):
    instances = [
        Instance('object', i % 13 + 1, (m,)) for i, m in enumerate(meshes)
    ]
    scene = Scene('test', np.zeros((4, 2)), 3, tuple(instances), tuple(lights))
    renderer = Renderer(scene, replace(QUALITIES[quality], **overrides))
    return renderer.render_frame(INTRINSICS, pose, SIZE)


def compute_world_points(frame):
    local = compute_pixel_rays(INTRINSICS, SIZE) * frame.depth[..., None]
    return local @ frame.pose[:3, :3].T + frame.pose[:3, 3]


def compute_quadrature(light, points, count=48):
    """Return directions to a grid on the light, and their solid angles."""
    grid = (np.array([*np.ndindex(count, count)]) + 0.5) / count - 0.5
    samples = light.center + grid @ np.array([light.edge_u, light.edge_v])
    offsets = samples - points[..., None, :]
    directions = normalize_vectors(offsets)
    area = np.cross(light.edge_u, light.edge_v) / count**2
    return directions, np.maximum(-directions @ area, 0) / (offsets**2).sum(-1)


FLOOR = build_quad(0 * Y, 40 * Z, 40 * X)
LIGHT = AreaLight(2 * Y, 0.8 * X, 0.5 * Z, (9, 6, 3))
TOP_POSE = look_at([0.3, 1.7, -1.5], [0, 0, 0])


@pytest.mark.parametrize('quality', ['draft', 'standard'])
@pytest.mark.parametrize('albedo, bounces', [(1, 3), (0.5, 1), (0.5, 12)])
def test_white_furnace(quality, albedo, bounces):
    """Walls that emit 1 and reflect a give a + a**2 + ..., a term a bounce."""
    material = Material(color=(albedo,) * 3)
    frame = render_scene(
        [build_quad(*face, material) for face in iter_cube_faces(2)],
        [AreaLight(*face, (1, 1, 1)) for face in iter_cube_faces(2)],
        look_at([0.5, 0.2, -0.6], [-1, -1, 1]),
        quality,
        bounces=bounces,
    )
    expected = sum(albedo ** (n + 1) for n in range(bounces + 1))
    np.testing.assert_allclose(frame.radiance, expected, rtol=0.01)


@pytest.mark.parametrize('roughness', [0, 0.2])
def test_specular_coat_conserves_energy(roughness):
    coat = Material(specular=0.5, roughness=roughness)
    frame = render_scene(
        [
            build_sphere(0 * Y, 0.3, coat),
            *(build_quad(*s, BLACK) for s in iter_cube_faces(4)),
        ],
        [AreaLight(*face, (1, 1, 1)) for face in iter_cube_faces(3.999)],
        look_at([0.4, 0.3, -0.9], [0, 0, 0]),
    )
    inner = (frame.instance == 1) & (frame.normal[..., 2] < -0.6)
    assert inner.sum() > 300
    # Highlights are approximate where a wide light crosses the horizon.
    error = np.abs(frame.radiance[inner] - 1)
    assert error.mean() < 0.02 and np.percentile(error, 95) < 0.03


def test_depth_and_normals_are_analytic():
    pose = look_at([1, 1.5, -2], [0, 0.3, 0])
    frame = render_scene(
        [FLOOR, build_sphere(0.5 * Y, 0.5)], [LIGHT], pose, 'draft'
    )
    rays = compute_pixel_rays(INTRINSICS, SIZE) @ pose[:3, :3].T
    offset = pose[:3, 3] - 0.5 * Y
    a, b = (rays**2).sum(2), rays @ offset
    discriminant = b**2 - a * (offset @ offset - 0.25)
    on_sphere, on_floor = discriminant > 0.01, discriminant < 0

    assert (frame.instance[on_floor] == 1).all()
    assert (frame.instance[on_sphere] == 2).all()
    assert (frame.semantic == frame.instance).all()
    np.testing.assert_allclose(
        frame.depth[on_floor], -1.5 / rays[on_floor, 1], rtol=1e-5
    )
    up = Y @ pose[:3, :3]
    assert compute_angular_error(frame.normal[on_floor], up).max() < 0.1
    depth = (-b - np.sqrt(np.abs(discriminant))) / a
    np.testing.assert_allclose(
        frame.depth[on_sphere], depth[on_sphere], atol=4e-3
    )
    outward = (
        normalize_vectors(offset + depth[..., None] * rays) @ pose[:3, :3]
    )
    assert compute_angular_error(frame.normal, outward)[on_sphere].max() < 0.5
    derived = compute_normals(frame.depth, INTRINSICS)
    assert np.median(compute_angular_error(frame.normal, derived)) < 0.1


def test_missed_rays_are_black_and_unlabeled():
    frame = render_scene([FLOOR], [LIGHT], look_at([0, 1, -2], [0, 1, 0]))
    for name in 'radiance', 'depth', 'normal', 'instance', 'semantic':
        assert not getattr(frame, name)[:24].any()
        assert getattr(frame, name)[30:].any()


def test_direct_light_matches_closed_form():
    frame = render_scene([FLOOR], [LIGHT], TOP_POSE)
    points = compute_world_points(frame)

    def integrate_corner(x, z):
        x, z = (x - points[..., 0]) / 2, (z - points[..., 2]) / 2
        p, q = np.hypot(1, x), np.hypot(1, z)
        return (
            (x / p * np.arctan(z / p) + z / q * np.arctan(x / q)) / np.pi / 2
        )

    factor = sum(
        i * j * integrate_corner(0.4 * i, 0.25 * j)
        for i in (-1, 1)
        for j in (-1, 1)
    )
    expected = 0.5 * factor[..., None] * LIGHT.radiance
    np.testing.assert_allclose(frame.radiance, expected, rtol=0.005)


@pytest.mark.parametrize('seed', range(4))
def test_lights_crossing_horizon_match_quadrature(seed):
    rng = np.random.default_rng(seed)
    edges = rng.normal(0, 0.1, (2, 3)) + [1.2 * X, 1.2 * Y]
    light = AreaLight(
        np.array([0, rng.uniform(-0.2, 0.4), -2]), *edges, (1, 1, 1)
    )
    frame = render_scene([FLOOR], [light], TOP_POSE)
    directions, angles = compute_quadrature(
        light, compute_world_points(frame)[::4, ::4]
    )
    expected = (
        0.5 / np.pi * (np.maximum(directions[..., 1], 0) * angles).sum(-1)
    )
    np.testing.assert_allclose(
        frame.radiance[::4, ::4, 0], expected, rtol=0.02
    )


def test_light_is_one_sided():
    upward = replace(LIGHT, edge_u=LIGHT.edge_v, edge_v=LIGHT.edge_u)
    assert not render_scene([FLOOR], [upward], TOP_POSE).radiance.any()


def test_straight_edge_casts_linear_penumbra():
    """At half the height of a 0.8 m light, the umbra ends at x = -0.4."""
    occluder = build_quad(Y - 5 * X, 10 * X, 10 * Z, BLACK)
    pose = look_at([0, 0.9, -1.2], [0, 0, 0])
    lit, shaded = (
        render_scene(x, [LIGHT], pose) for x in ([FLOOR], [FLOOR, occluder])
    )
    expected = np.clip(compute_world_points(lit)[..., 0] / 0.8 + 0.5, 0, 1)
    error = np.abs(shaded.radiance[..., 0] / lit.radiance[..., 0] - expected)
    assert error.mean() < 0.025
    assert error.max() < 0.15


@pytest.mark.parametrize('roughness', [0.25, 0.6])
def test_highlights_match_quadrature_of_ggx(roughness):
    metal = Material(color=(0, 0, 0), specular=1, roughness=roughness)
    light = replace(LIGHT, center=2 * Y + 1.8 * Z)
    frame = render_scene([replace(FLOOR, material=metal)], [light], TOP_POSE)
    points = compute_world_points(frame)[::4, ::4]
    directions, angles = compute_quadrature(light, points)
    view = normalize_vectors(TOP_POSE[:3, 3] - points)[..., None, :]
    a2 = roughness**4
    cos_half = normalize_vectors(directions + view)[..., 1]
    distribution = a2 / np.pi / (1 + (a2 - 1) * cos_half**2) ** 2
    smith = sum(
        np.sqrt(1 - a2 + a2 / x[..., 1] ** 2) for x in (directions, view)
    )
    expected = 9 * (distribution / (2 * smith * view[..., 1]) * angles).sum(-1)
    np.testing.assert_allclose(
        frame.radiance[::4, ::4, 0], expected, rtol=0.05
    )


def test_mirror_matches_mirrored_camera():
    texture = np.random.default_rng(0).integers(80, 255, (4, 4, 3), np.uint8)
    floor = build_quad(0 * Y, 8 * Z, 8 * X, Material(texture=texture))
    mirror = build_quad(3 * Z, 9 * X, 9 * Y, Material((0, 0, 0), None, 1, 0))
    # The light faces away from the mirror, so the mirror adds no first bounce.
    light = AreaLight(Y + 2.9 * Z, Y, X, (5, 5, 5))
    reflected = render_scene(
        [floor, mirror], [light], look_at([0, 2, 2], [0, 0.9, 3]), bounces=1
    )
    direct = render_scene([floor], [light], look_at([0, 2, 4], [0, 0.9, 3]))
    assert (reflected.instance[:30] == 2).all()
    assert direct.radiance[:30].mean() > 0.02
    np.testing.assert_allclose(
        reflected.radiance[:30],
        direct.radiance[:30, ::-1],
        rtol=0.03,
        atol=1e-3,
    )


def corrupt_topology(mesh, rng):
    """Add random windings, duplicate faces and degenerate faces."""
    faces = np.array(mesh.faces)
    flip = rng.random(len(faces)) < 0.5
    faces[flip] = faces[flip, ::-1]
    faces = np.concatenate([faces, faces[::3, ::-1], faces[:2, [0, 0, 1]]])
    signs = rng.choice([-1, 1], (len(mesh.normals), 1))
    return replace(mesh, faces=faces, normals=mesh.normals * signs)


def test_output_is_invariant_to_winding_and_topology():
    meshes = [
        build_sphere(-Y, 0.5),
        *(build_quad(*face) for face in iter_cube_faces(3)),
    ]
    lights, rng = [replace(LIGHT, center=1.4 * Y)], np.random.default_rng(0)
    pose = look_at([1, 0, -1.2], -Y)
    clean = render_scene(meshes, lights, pose)
    corrupt = render_scene(
        [corrupt_topology(mesh, rng) for mesh in meshes], lights, pose
    )
    np.testing.assert_array_equal(corrupt.instance, clean.instance)
    np.testing.assert_allclose(corrupt.depth, clean.depth, atol=1e-5)
    np.testing.assert_allclose(corrupt.normal, clean.normal, atol=1e-4)
    error = np.abs(corrupt.radiance - clean.radiance).mean()
    assert error < 0.01 * clean.radiance.mean()


@pytest.mark.parametrize('quality', QUALITIES)
def test_light_does_not_leak_through_sheet(quality):
    """The sides of a sheet, and the walls that it divides, share no nodes."""
    meshes = [build_quad(*face) for face in iter_cube_faces(2)]
    meshes.append(build_quad(0.013 * Y, 2 * X, 2 * Z))
    lights = [replace(LIGHT, center=0.9 * Y)]
    below = render_scene(
        meshes, lights, look_at([0.5, -0.5, -0.7], [-1, 0, 1]), quality
    )
    above = render_scene(
        meshes, lights, look_at([0.5, 0.5, -0.7], [-1, 0, 1]), quality
    )
    assert above.radiance.min() > 0.01
    assert below.radiance.mean() < 0.01 * above.radiance.mean()


def test_textures_are_upright_linear_and_filtered():
    def render_texture(texture, repeats=1):
        panel = build_quad(
            Z, -1.2 * X, -1.2 * Y, Material(texture=texture, emission=2)
        )
        panel = replace(panel, uv=panel.uv * repeats)
        return render_scene([panel], [], look_at([0, 0, 0], Z)).radiance

    tiles = np.array(
        [[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [188] * 3]], 'u1'
    )
    image = render_texture(tiles.repeat(8, 0).repeat(8, 1))
    expected = [[[2, 0, 0], [0, 2, 0]], [[0, 0, 2], [1.006] * 3]]
    np.testing.assert_allclose(image[12::24, 16::32], expected, atol=0.01)
    np.testing.assert_allclose(render_texture(tiles, 301), 0.7515, atol=0.01)


def test_image_is_antialiased_and_labels_are_not():
    slope = 0.21
    tangent, bitangent = X + slope * Y, Y - slope * X
    panel = build_quad(
        Z + 2 * bitangent, 4 * tangent, 4 * bitangent, Material(emission=1)
    )
    back = build_quad(2 * Z, 9 * X, 9 * Y, BLACK)
    frame = render_scene([panel, back], [], look_at([0, 0, 0], Z))
    x, y = -np.moveaxis(compute_pixel_rays(INTRINSICS, SIZE)[..., :2], 2, 0)
    np.testing.assert_array_equal(frame.instance == 1, y > slope * x)
    covered = 24 - slope * x[0] * INTRINSICS[0, 0]
    np.testing.assert_allclose(
        frame.radiance[..., 0].sum(0), covered, atol=0.15
    )


def test_camera_normalizes_exposure_and_white_balance():
    rng = np.random.default_rng(0)
    ramp = np.geomspace(0.05, 20, 64, dtype='f4')[None, :, None]
    radiance = np.tile(ramp, (48, 1, 1)) * np.float32([1.4, 1, 0.6])
    for parameters in rng.random((10, 8)):
        dim, bright = (
            apply_camera_response(
                radiance * gain, parameters, np.random.default_rng(1)
            ).astype(int)
            for gain in (1e-3, 1e3)
        )
        assert np.abs(dim - bright).max() <= 1
        assert 70 < dim.mean() < 160
        assert (np.diff(dim.mean((0, 2))[:56:4]) > 0).all()
        assert dim[:, 32, 0].mean() / dim[:, 32, 2].mean() < 1.55
        assert 0.2 < dim[20:28, 24:40].std(0).mean() < 5
    assert apply_camera_response(0 * radiance, parameters, rng).mean() < 3


def test_hash_table_assigns_ids_in_insertion_order():
    rng, table, ids = np.random.default_rng(0), Int64HashTable(), {}
    for count in 0, 1, 5000, 20000:
        keys = rng.integers(-9000, 9000, count) << 14
        old_count = len(ids)
        expected = [ids.setdefault(key, len(ids)) for key in keys]
        actual, first_indices = table.add_keys(keys)
        assert actual.tolist() == expected
        assert keys[first_indices].tolist() == list(ids)[old_count:]


def test_glint_energy_is_invariant_to_subpixel_shifts():
    """The highlight is about a pixel wide, so centers alone would flicker."""
    chrome = build_sphere(0 * Y, 0.3, Material((0, 0, 0), None, 1, 0.15))
    light = replace(LIGHT, center=2 * Y - Z, edge_u=0.3 * X, edge_v=0.3 * Z)
    energies = [
        render_scene(
            [chrome], [light], look_at(-Z, shift * (X + Y))
        ).radiance.sum()
        for shift in np.linspace(0, 0.018, 5)
    ]
    assert np.ptp(energies) < 0.15 * np.mean(energies)


def add_cutout(quad, texture, vertex_alpha=1.0, cutoff=0.5, clamp=True):
    alpha = np.broadcast_to(vertex_alpha, 4)[quad.faces]
    texture = np.array(texture, np.uint8)
    cutout = Cutout(texture, quad.uv[quad.faces], alpha, cutoff, (clamp,) * 2)
    return replace(quad, cutout=cutout)


@pytest.mark.parametrize('quality', ['draft', 'standard'])
@pytest.mark.parametrize(
    'alpha',
    [
        dict(texture=[[255, 0]]),
        dict(texture=[[255]], vertex_alpha=[1, 0, 0, 1]),
        dict(texture=[[255]], vertex_alpha=[0.4, 0, 0, 0.4], cutoff=0.2),
    ],
)
def test_cutout_matches_trimmed_geometry(quality, alpha):
    """This covers the image with its shadows, and every label map."""
    center = 0.5 * Y
    masked = add_cutout(build_quad(center, 1.6 * X, 0.7 * Z), **alpha)
    trimmed = build_quad(center - 0.4 * X, 0.8 * X, 0.7 * Z)
    actual, expected = (
        render_scene([FLOOR, quad], [LIGHT], TOP_POSE, quality)
        for quad in (masked, trimmed)
    )
    assert (expected.instance == 2).sum() > 100
    np.testing.assert_array_equal(actual.instance, expected.instance)
    np.testing.assert_array_equal(actual.semantic, expected.semantic)
    np.testing.assert_allclose(actual.depth, expected.depth, atol=1e-5)
    np.testing.assert_allclose(actual.normal, expected.normal, atol=1e-5)
    error = np.abs(actual.radiance - expected.radiance).mean()
    assert error < 0.01 * expected.radiance.mean()


def test_rays_cross_stacked_cutouts():
    layers = [
        add_cutout(build_quad((1 + i / 8) * Z, 9 * X, 9 * Y), [[0]])
        for i in range(9)
    ]
    layers[6] = add_cutout(layers[6], [[255, 0]])
    frame = render_scene(layers, [], look_at([0, 0, 0], Z), 'draft')
    # World x points left in the image.
    np.testing.assert_allclose(frame.depth[:, 32:], 1.75, atol=1e-4)
    assert (frame.instance[:, 32:] == 7).all()
    assert not frame.instance[:, :32].any()


def test_decal_does_not_cut_coplanar_surface():
    wall = build_quad(Z, 9 * X, 9 * Y)
    decal = add_cutout(wall, [[255, 0]])
    frame = render_scene([wall, decal], [], look_at([0, 0, 0], Z), 'draft')
    assert (frame.instance == [1] * 32 + [2] * 32).all()


@pytest.mark.parametrize('clamp', [False, True])
def test_color_and_alpha_textures_repeat_or_clamp(clamp):
    texture = np.repeat([[0, 255]], 64, axis=1).astype(np.uint8)
    material = Material(
        texture=np.dstack([texture] * 3), emission=1, clamp=(clamp, clamp)
    )
    # u runs from -1 to 3 over the 64 columns of the image.
    width = SIZE[0] / INTRINSICS[0, 0]
    quad = build_quad(Z, -width * X, -2 * Y, material)
    quad = replace(quad, uv=4 * quad.uv - 1)
    u = (np.arange(64) + 0.5) / 16 - 1
    expected = np.tile((u if clamp else u % 1) > 0.5, (48, 1))
    pose = look_at([0, 0, 0], Z)
    frame = render_scene([quad], [], pose)
    np.testing.assert_allclose(frame.radiance[..., 0], expected, atol=0.1)
    frame = render_scene([add_cutout(quad, texture, clamp=clamp)], [], pose)
    np.testing.assert_array_equal(frame.instance, expected)


def test_vertex_colors_are_interpolated_and_multiply_albedo():
    texture = np.full((2, 2, 3), 188, np.uint8)  # 0.503 in linear light
    material = Material((1, 0.5, 1), texture, emission=1)
    quad = build_quad(Z, 2 * X, 2 * Y, material)
    colors = np.column_stack([quad.uv, np.full(4, 0.25)])[quad.faces]
    pose = look_at([0, 0, 0], Z)
    frame = render_scene([replace(quad, colors=colors)], [], pose)
    expected = (compute_world_points(frame) + 1) * (0.5, 0.25, 0.125) * 0.503
    np.testing.assert_allclose(frame.radiance, expected, atol=2e-3)


def test_vertex_colors_tint_indirect_light():
    colors = np.broadcast_to([1, 0.5, 0], (2, 3, 3))
    faces = list(iter_cube_faces(2))
    frame = render_scene(
        [replace(build_quad(*x, Material()), colors=colors) for x in faces],
        [AreaLight(*face, (1, 1, 1)) for face in faces],
        look_at([0.5, 0.2, -0.6], [-1, -1, 1]),
        'draft',
    )
    expected = np.broadcast_to([4, 0.9375, 0], frame.radiance.shape)
    np.testing.assert_allclose(frame.radiance, expected, rtol=0.01)
