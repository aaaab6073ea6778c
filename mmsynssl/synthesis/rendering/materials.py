"""Material tables, and filtered lookups of textures and vertex colors."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mmsynssl.synthesis.rendering.sample_patterns import get_pixel_pattern
from mmsynssl.synthesis.rendering.tracer import RayHits, Tracer
from mmsynssl.synthesis.rendering.vectors import (
    HALF,
    ONE,
    ZERO,
    Vector,
    add_scaled,
    dot,
    fract,
    inline,
    kernel,
    load_vector,
    store_vector,
    subtract,
)
from mmsynssl.synthesis.scene import Material
from mmsynssl.synthesis.textures.colors import srgb_to_linear

_MAX_TEXEL = 65535
_SRGB_TO_LINEAR = np.rint(
    _MAX_TEXEL * srgb_to_linear(np.arange(256) / 255)
).astype(np.uint16)
# The mean of Schlick's (1 - cosine) ** 5 under diffuse light.
_MEAN_SCHLICK_WEIGHT = 1 / 21
# Each mipmap level is padded with its first rows and columns, so that a
# bilinear lookup needs no modulo.
_PADDING = 2
# Both are squared pixel footprints in texels. A bilinear tap is wider than a
# texel, so a level with one texel per pixel would be too blurred.
_MAGNIFICATION_FOOTPRINT = 0.1
_FOOTPRINT_PER_TAP = 9


def _build_mipmaps(texture: np.ndarray) -> list[np.ndarray]:
    """Return the linear uint16 mipmap levels of a texture, down to 1 x 1."""
    levels = [cv2.LUT(np.ascontiguousarray(texture), _SRGB_TO_LINEAR)]
    while max(shape := levels[-1].shape[:2]) > 1:
        size = max(shape[1] // 2, 1), max(shape[0] // 2, 1)
        levels.append(cv2.resize(levels[-1], size, None, 0, 0, cv2.INTER_AREA))
    return levels


@inline
def _lerp_texels(texels: np.ndarray, index: Any, weight: Any) -> Vector:
    """Interpolate between the RGB texels ``index`` and ``index + 1``."""
    # Unsigned indices avoid numba's check for negative ones.
    i, rest = index * np.uint64(3), ONE - weight
    return (
        texels[i] * rest + texels[i + np.uint64(3)] * weight,
        texels[i + np.uint64(1)] * rest + texels[i + np.uint64(4)] * weight,
        texels[i + np.uint64(2)] * rest + texels[i + np.uint64(5)] * weight,
    )


@inline
def _to_texel_coordinate(coordinate: Any, size: Any, clamp: bool) -> Any:
    if clamp:
        return min(max(coordinate * size, ZERO), size - ONE)
    return fract(coordinate) * size


@kernel
def _multiply_textures(
    faces: np.ndarray,
    meshes: np.ndarray,
    distance: np.ndarray,
    position: np.ndarray,
    directions: np.ndarray,
    differentials: np.ndarray,
    taps: np.ndarray,
    face_normals: np.ndarray,
    uv_maps: np.ndarray,
    level_ranges: np.ndarray,
    clamp: np.ndarray,
    level_starts: np.ndarray,
    level_sizes: np.ndarray,
    texels: np.ndarray,
    albedo: np.ndarray,
) -> None:
    ray_dx = load_vector(differentials, 0)
    ray_dy = load_vector(differentials, 1)
    for point in range(len(faces)):
        mesh = meshes[point]
        level, last_level = level_ranges[mesh, 0], level_ranges[mesh, 1]
        if level < 0:
            continue
        face = faces[point]
        ray = load_vector(directions, point)
        normal = load_vector(face_normals, face)
        gradient_u = load_vector(uv_maps, face, 3)
        gradient_v = load_vector(uv_maps, face, 6)
        offset = subtract(
            load_vector(position, point), load_vector(uv_maps, face, 0)
        )
        u = uv_maps[face, 9] + dot(gradient_u, offset)
        v = uv_maps[face, 10] + dot(gradient_v, offset)

        # Intersect the rays of the next pixels with the plane of the face.
        secant = -ONE / math.copysign(
            max(abs(dot(ray, normal)), np.float32(0.01)), dot(ray, normal)
        )
        hit_dx = add_scaled(ray_dx, ray, dot(ray_dx, normal) * secant)
        hit_dy = add_scaled(ray_dy, ray, dot(ray_dy, normal) * secant)
        t = distance[point]
        du_dx, dv_dx = t * dot(gradient_u, hit_dx), t * dot(gradient_v, hit_dx)
        du_dy, dv_dy = t * dot(gradient_u, hit_dy), t * dot(gradient_v, hit_dy)

        width, height = level_sizes[level, 0], level_sizes[level, 1]
        footprint = max(
            (du_dx * width) ** 2 + (dv_dx * height) ** 2,
            (du_dy * width) ** 2 + (dv_dy * height) ** 2,
        )
        # Under magnification, one tap at the pixel center is enough.
        count = len(taps) if footprint > _MAGNIFICATION_FOOTPRINT else 1
        radius = ONE if footprint > _MAGNIFICATION_FOOTPRINT else ZERO
        while footprint > _FOOTPRINT_PER_TAP * count and level < last_level:
            footprint *= HALF * HALF
            level += 1
        width, height = level_sizes[level, 0], level_sizes[level, 1]
        start, stride = level_starts[level], np.uint64(width + _PADDING)
        u, v = u - HALF / width, v - HALF / height
        clamp_u, clamp_v = clamp[mesh, 0], clamp[mesh, 1]

        total = ZERO, ZERO, ZERO
        for tap in range(count):
            dx, dy = radius * taps[tap, 0], radius * taps[tap, 1]
            x, y = u + dx * du_dx + dy * du_dy, v + dx * dv_dx + dy * dv_dy
            x = _to_texel_coordinate(x, width, clamp_u)
            y = _to_texel_coordinate(y, height, clamp_v)
            top = start + np.uint64(np.int32(y)) * stride
            top += np.uint64(np.int32(x))
            x, y = fract(x), fract(y)
            total = add_scaled(total, _lerp_texels(texels, top, x), ONE - y)
            total = add_scaled(total, _lerp_texels(texels, top + stride, x), y)
        gain = ONE / np.float32(count * _MAX_TEXEL)
        red, green, blue = load_vector(albedo, point)
        product = (
            red * total[0] * gain,
            green * total[1] * gain,
            blue * total[2] * gain,
        )
        store_vector(albedo, point, product, 0)


@kernel
def _multiply_vertex_colors(
    faces: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    colors: np.ndarray,
    albedo: np.ndarray,
) -> None:
    for point in range(len(faces)):
        if faces[point] < 0:
            continue
        for channel in range(3):
            a, b, c = colors[faces[point], :, channel]
            color = a + u[point] * (b - a) + v[point] * (c - a)
            albedo[point, channel] *= max(color, ZERO)


class MaterialTable:
    """Material properties, with one row per mesh and a black row for misses.

    Args:
        tracer: The tracer of the scene.
        glossy: Whether to keep the specular coats.

    Attributes:
        emission: Emitted radiance divided by the albedo.
        specular: Reflectance of the coat at normal incidence.
        grazing: Additional reflectance of the coat at grazing incidence.
        roughness: Square root of the GGX alpha of the coat.
        mean_specular: Reflectance of the coat under diffuse light.
        bounce_albedo: (M + 1) x 3 mean albedo for indirect light, with the
            coat treated as a diffuse reflector.
    """

    def __init__(self, tracer: Tracer, glossy: bool) -> None:
        self._tracer = tracer
        materials = [mesh.material for mesh in tracer.meshes]
        materials.append(Material(color=(0, 0, 0)))
        self._color, self.emission, specular, self.roughness = (
            np.array([getattr(x, name) for x in materials], np.float32)
            for name in ('color', 'emission', 'specular', 'roughness')
        )
        self._clamp = np.array([x.clamp for x in materials], bool)
        self.specular = specular * glossy
        self.grazing = (self.specular > 0) * np.maximum(
            1 - self.roughness - specular, 0
        )
        self.mean_specular = (
            self.specular + _MEAN_SCHLICK_WEIGHT * self.grazing
        )
        mean_albedo = self._color * self._pack_textures(materials)
        mean_albedo *= self._pack_vertex_colors()
        coat = self.mean_specular[:, None]
        self.bounce_albedo = (1 - coat) * mean_albedo + coat

    def _pack_textures(self, materials: Sequence[Material]) -> np.ndarray:
        """Concatenate all mipmaps; return the mean texel of each material."""
        levels: list[np.ndarray] = [np.full((1, 1, 3), _MAX_TEXEL, np.uint16)]
        ranges = {id(None): (-1, 0)}
        for material in materials:
            if id(material.texture) not in ranges:
                first_level = len(levels)
                levels += _build_mipmaps(np.asarray(material.texture))
                ranges[id(material.texture)] = first_level, len(levels) - 1
        self._level_ranges = np.array(
            [ranges[id(material.texture)] for material in materials]
        )
        self._level_sizes = np.array([x.shape[1::-1] for x in levels], 'f4')
        levels = [
            cv2.copyMakeBorder(x, 0, _PADDING, 0, _PADDING, cv2.BORDER_WRAP)
            for x in levels
        ]
        counts = np.array([x.size // 3 for x in levels], np.uint64)
        self._level_starts = np.cumsum(counts) - counts
        self._texels = np.concatenate([x.ravel() for x in levels])
        means = [levels[last][0, 0] for last in self._level_ranges[:, 1]]
        return np.array(means, np.float32) / _MAX_TEXEL

    def _pack_vertex_colors(self) -> np.ndarray:
        """Concatenate all vertex colors; return the mean of each mesh."""
        meshes = self._tracer.meshes
        means = np.ones((len(meshes) + 1, 3), np.float32)
        self._vertex_colors = None
        if any(mesh.colors is not None for mesh in meshes):
            self._vertex_colors = np.ones(
                (len(self._tracer.faces), 3, 3), 'f4'
            )
            ends = np.cumsum([len(mesh.faces) for mesh in meshes])
            for mesh, end, mean in zip(meshes, ends, means):
                if (colors := mesh.colors) is not None:
                    self._vertex_colors[end - len(colors) : end] = colors
                    mean[:] = colors.mean((0, 1))
        return means

    def compute_albedo(
        self,
        hits: RayHits,
        directions: np.ndarray,
        differentials: np.ndarray,
        tap_count: int,
    ) -> np.ndarray:
        """Compute the albedo, averaged over the pixel footprint of each ray.

        Args:
            hits: The hits of N rays.
            directions: N x 3 directions of the rays.
            differentials: 2 x 3 changes of a direction per pixel in x and y.
            tap_count: Number of texture samples in a footprint.

        Returns:
            N x 3 linear albedo.
        """
        albedo = self._color.take(hits.mesh, axis=0)
        _multiply_textures(
            *(hits.face, hits.mesh, hits.distance, hits.position),
            *(directions, differentials, get_pixel_pattern(tap_count)),
            *(self._tracer.face_normals, self._tracer.uv_maps),
            *(self._level_ranges, self._clamp, self._level_starts),
            *(self._level_sizes, self._texels, albedo),
        )
        if self._vertex_colors is not None:
            _multiply_vertex_colors(
                hits.face, hits.u, hits.v, self._vertex_colors, albedo
            )
        return albedo
