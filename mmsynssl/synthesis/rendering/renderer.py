"""Rendering of radiance and exact labels for any camera in one scene."""

import functools
from dataclasses import dataclass

import numpy as np

from mmsynssl.geometry import View, compute_pixel_rays, normalize_vectors
from mmsynssl.geometry.cameras import Size
from mmsynssl.synthesis.rendering.antialiasing import EdgeSupersampler
from mmsynssl.synthesis.rendering.indirect_lighting import RadiosityCache
from mmsynssl.synthesis.rendering.lightmap import LightMap
from mmsynssl.synthesis.rendering.lights import LightSet
from mmsynssl.synthesis.rendering.materials import MaterialTable
from mmsynssl.synthesis.rendering.specular import (
    MAX_MIRROR_ALPHA,
    average_reflections,
    sample_reflection_rays,
)
from mmsynssl.synthesis.rendering.tracer import RayHits, Tracer
from mmsynssl.synthesis.rendering.upsampling import interpolate_lighting
from mmsynssl.synthesis.rendering.vectors import kernel
from mmsynssl.synthesis.scene import Scene
from mmsynssl.synthesis.settings import Quality

# Sharper highlights would fall between the pixel centers.
_MIN_HIGHLIGHT_ALPHA = 0.005
# A mirror with a higher reflectance shows textures and shadows.
_MIN_MIRROR_REFLECTANCE = 0.2


@kernel
def _shade_diffuse(
    meshes: np.ndarray,
    emission: np.ndarray,
    irradiance: np.ndarray,
    lighting: np.ndarray,
) -> None:
    for point in range(len(meshes)):
        emitted = emission[meshes[point]]
        for channel in range(3):
            lighting[point, channel] = irradiance[point, channel] + emitted
            lighting[point, channel + 3] = 0


@kernel
def _shade_specular(
    points: np.ndarray,
    fresnel: np.ndarray,
    reflected: np.ndarray,
    irradiance: np.ndarray,
    lighting: np.ndarray,
) -> None:
    for index in range(len(points)):
        point, weight = points[index], fresnel[index]
        for channel in range(3):
            lighting[point, channel] -= weight * irradiance[point, channel]
            lighting[point, channel + 3] = weight * reflected[index, channel]


@kernel
def _apply_lighting(albedo: np.ndarray, lighting: np.ndarray) -> None:
    """Convert ``albedo`` to radiance in place."""
    for point in range(len(albedo)):
        for channel in range(3):
            albedo[point, channel] *= lighting[point, channel]
            albedo[point, channel] += lighting[point, channel + 3]


@dataclass(frozen=True)
class Frame:
    """A rendered view before the camera response is applied.

    Args:
        radiance: H x W x 3 linear RGB.
        depth: H x W z in meters; 0 where nothing is hit.
        normal: H x W x 3 unit normals in the camera frame.
        instance: H x W instance IDs.
        semantic: H x W indices in ``CLASSES``.
        intrinsics: 3 x 3 camera matrix.
        pose: 4 x 4 camera-to-world matrix.
    """

    radiance: np.ndarray
    depth: np.ndarray
    normal: np.ndarray
    instance: np.ndarray
    semantic: np.ndarray
    intrinsics: np.ndarray
    pose: np.ndarray

    def to_view(self, img: np.ndarray) -> View:
        """Return a view with these labels and the uint8 image ``img``."""
        labels = self.depth, self.normal, self.instance, self.semantic
        return View(img, *labels, self.intrinsics, self.pose)


class Renderer:
    """Renders views of one scene, reusing the lighting of earlier views.

    It uses no random numbers: the same views in the same order give the same
    frames.

    Args:
        scene: The scene.
        quality: Sample counts and spacings.
        glossy: Whether materials keep their specular coats.

    Attributes:
        tracer: The tracer of the scene.
    """

    def __init__(
        self, scene: Scene, quality: Quality, glossy: bool = True
    ) -> None:
        self.tracer = Tracer(scene)
        self._quality = quality
        self._materials = MaterialTable(self.tracer, glossy)
        self._lights = LightSet(scene.lights, self.tracer)
        self._radiosity = RadiosityCache(
            self.tracer, self._lights, self._materials.bounce_albedo, quality
        )
        self._light_map = LightMap(
            self.tracer, self._lights, self._radiosity, quality
        )

    def set_light_gains(self, gains: np.ndarray) -> None:
        """Multiply the direct light of the L lights by L x 3 ``gains``.

        The factors replace earlier ones. Indirect light does not change.
        """
        lights = self._lights
        lights.direct_radiance = lights.radiance * gains.astype(np.float32)

    def render_frame(
        self, intrinsics: np.ndarray, pose: np.ndarray, size: Size
    ) -> Frame:
        """Render one frame.

        Args:
            intrinsics: 3 x 3 camera matrix.
            pose: 4 x 4 camera-to-world matrix.
            size: Width and height in pixels.

        Returns:
            Anti-aliased radiance, and the labels of the rays through the pixel
            centers.
        """
        width, height = size
        quality = self._quality
        rotation = pose[:3, :3].astype(np.float32)
        origin = pose[:3, 3].astype(np.float32)
        directions = (
            compute_pixel_rays(intrinsics, size).reshape(-1, 3) @ rotation.T
        )
        differentials = (rotation @ np.linalg.inv(intrinsics)).T[:2]
        differentials = differentials.astype(np.float32, 'C')
        origins = np.tile(origin, (len(directions), 1))
        if quality.rasterize:
            camera = intrinsics, pose, size
            hits = self.tracer.rasterize_view(origins, directions, camera)
        else:
            hits = self.tracer.trace_rays(origins, directions, robust=True)

        if quality.sparse_shading:
            lighting = interpolate_lighting(
                hits, directions, width, self._compute_lighting
            )
        else:
            lighting = self._compute_lighting(hits, directions, width)
        radiance = self._materials.compute_albedo(
            hits, directions, differentials, quality.texture_taps
        )
        _apply_lighting(radiance, lighting)
        radiance = radiance.reshape(height, width, 3)
        EdgeSupersampler(
            self.tracer,
            (origin, directions, differentials),
            hits,
            lighting,
            functools.partial(
                self._materials.compute_albedo,
                differentials=differentials * (0.8 / quality.edge_rays**0.5),
                tap_count=1,
            ),
            self._compute_lighting if quality.refine else None,
        ).antialias_image(
            radiance, quality.edge_rays, quality.min_edge_contrast
        )

        normal = hits.normal @ rotation
        normal[hits.face < 0] = 0
        mesh = hits.mesh.reshape(height, width)
        return Frame(
            radiance=radiance,
            # The directions have z = 1 in the camera frame.
            depth=hits.distance.reshape(height, width),
            normal=normal.reshape(height, width, 3),
            instance=self.tracer.mesh_instance.take(mesh),
            semantic=self.tracer.mesh_semantic.take(mesh),
            intrinsics=intrinsics,
            pose=pose,
        )

    def _compute_lighting(
        self, hits: RayHits, directions: np.ndarray, width: int | None = None
    ) -> np.ndarray:
        """Return N x 6 lighting; radiance is albedo * [:3] + [3:].

        Reflections are averaged over neighboring pixels, so they are traced
        only if ``hits`` is a complete image whose ``width`` is given.
        """
        materials = self._materials
        visibility, indirect, irradiance = self._light_map.query_hits(hits)
        lighting = np.empty((len(directions), 6), np.float32)
        _shade_diffuse(hits.mesh, materials.emission, irradiance, lighting)
        index = np.flatnonzero(materials.specular.take(hits.mesh))
        if not len(index):
            return lighting

        glossy = hits.select_rays(index)
        view = -normalize_vectors(directions.take(index, axis=0))
        if width:
            self._trace_reflections(indirect, hits, index, view, width)
        alpha = materials.roughness.take(glossy.mesh) ** 2
        highlights = self._lights.compute_highlights(
            *(glossy.position, glossy.normal, view),
            np.maximum(alpha, _MIN_HIGHLIGHT_ALPHA),
        )
        highlights *= visibility.take(index, axis=1)
        reflected = highlights.T @ self._lights.direct_radiance
        reflected += indirect.take(index, axis=0)
        # Schlick's approximation, with x = 1 - cosine.
        x = 1 - np.einsum('ni,ni->n', view, glossy.normal)
        fresnel = materials.grazing.take(glossy.mesh) * x * (x**2) ** 2
        fresnel += materials.specular.take(glossy.mesh)
        _shade_specular(index, fresnel, reflected, irradiance, lighting)
        return lighting

    def _trace_reflections(
        self,
        reflected: np.ndarray,
        hits: RayHits,
        pixels: np.ndarray,
        view: np.ndarray,
        width: int,
    ) -> None:
        """Set ``reflected`` at those ``pixels`` whose coat is smooth."""
        roughness = self._materials.roughness.take(hits.mesh.take(pixels))
        index = np.flatnonzero(roughness <= self._quality.max_traced_roughness)
        if not len(index):
            return
        pixels, alpha = pixels[index], roughness[index] ** 2
        glossy = hits.select_rays(pixels)
        directions, weights = sample_reflection_rays(
            pixels, width, glossy.normal, view.take(index, axis=0), alpha
        )
        radiance = self._radiosity.query_radiance(glossy.position, directions)
        is_sharp = alpha <= MAX_MIRROR_ALPHA
        reflectance = self._materials.specular[glossy.mesh]
        is_mirror = is_sharp & (reflectance > _MIN_MIRROR_REFLECTANCE)
        if is_mirror.any():
            radiance[is_mirror] = self._shade_mirror_rays(
                glossy.position[is_mirror], directions[is_mirror]
            )
        reflected[pixels] = radiance * weights[:, None]
        average_reflections(reflected, pixels[~is_sharp], hits, width)

    def _shade_mirror_rays(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """Return the N x 3 radiance of the surfaces that a mirror shows."""
        hits = self.tracer.trace_rays(origins, directions)
        albedo = self._materials.compute_albedo(
            hits, directions, np.zeros((2, 3), np.float32), 1
        )
        specular = self._materials.mean_specular.take(hits.mesh)[:, None]
        _, _, irradiance = self._light_map.query_hits(hits)
        return (albedo + specular * (1 - albedo)) * irradiance
