"""The scene description that the room builder passes to the renderer.

Lengths are meters in the world frame, with +y up and the floor at y = 0.
Colors are linear RGB, except for uint8 arrays, which are sRGB.
"""

from dataclasses import dataclass

import numpy as np

Color = tuple[float, float, float]

# The 13 classes of SceneNet and NYUv2, by their index in a semantic map.
CLASSES = (
    'unknown',
    'bed',
    'books',
    'ceiling',
    'chair',
    'floor',
    'furniture',
    'objects',
    'picture',
    'sofa',
    'table',
    'tv',
    'wall',
    'window',
)


@dataclass(frozen=True, eq=False)
class Material:
    """A diffuse base layer under an optional specular coat.

    Args:
        color: Albedo. It multiplies the texture, if there is one.
        texture: H x W x 3 uint8 image whose row 0 is at v = 0. Materials may
            share one array.
        specular: Reflectance of the coat at normal incidence; 0 is diffuse.
        roughness: Roughness of the coat, from 0 (a mirror) to 1.
        emission: Emitted radiance divided by the albedo. Only the camera sees
            it; all illumination comes from the lights of the scene.
        clamp: Whether u and v are clamped to the edge of the texture. The
            texture repeats along an axis that is not clamped.
    """

    color: Color = (1.0, 1.0, 1.0)
    texture: np.ndarray | None = None
    specular: float = 0.0
    roughness: float = 0.5
    emission: float = 0.0
    clamp: tuple[bool, bool] = (False, False)


@dataclass(frozen=True, eq=False)
class Cutout:
    """The alpha test of a mesh with F triangles.

    Rays pass through the points at which the product of ``texture`` and the
    interpolated ``vertex_alpha`` is below ``cutoff``.

    Args:
        texture: H x W uint8 alpha, where 255 is 1. Row 0 is at v = 0.
        uv: F x 3 x 2 coordinates of the triangle corners in ``texture``.
        vertex_alpha: F x 3 alpha of the triangle corners.
        cutoff: Smallest alpha that is opaque.
        clamp: Whether u and v are clamped instead of repeated.
    """

    texture: np.ndarray
    uv: np.ndarray
    vertex_alpha: np.ndarray
    cutoff: float
    clamp: tuple[bool, bool] = (False, False)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles of one material, with any winding and any topology.

    Args:
        vertices: V x 3 float32 positions.
        faces: F x 3 int32 vertex indices.
        normals: V x 3 unit shading normals. Vertices on a crease are repeated.
        uv: V x 2 texture coordinates.
        material: Material of all triangles.
        colors: F x 3 x 3 colors of the triangle corners. They are
            interpolated, and multiply the albedo.
        cutout: Alpha test, or None for an opaque mesh.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    material: Material
    colors: np.ndarray | None = None
    cutout: Cutout | None = None


@dataclass(frozen=True, eq=False)
class Instance:
    """One object, or one wall, floor, ceiling, door or window.

    Args:
        name: Class name that is stored in the shard, such as ``'armchair'``.
        semantic: Index in ``CLASSES``.
        meshes: One mesh for each material.
        spacing_factor: Multiplies the distances between its lighting samples.
    """

    name: str
    semantic: int
    meshes: tuple[Mesh, ...]
    spacing_factor: float = 1.0


@dataclass(frozen=True, eq=False)
class AreaLight:
    """A parallelogram that emits in the direction ``edge_u`` x ``edge_v``.

    It is not geometry: rays pass through it and the camera does not see it.
    Daylight is one area light just inside each window.

    Args:
        center: Position of its center.
        edge_u: First edge vector.
        edge_v: Second edge vector.
        radiance: Emitted radiance.
    """

    center: np.ndarray
    edge_u: np.ndarray
    edge_v: np.ndarray
    radiance: Color


@dataclass(frozen=True, eq=False)
class Scene:
    """A closed room with its objects and lights.

    Args:
        room_type: Type of the room, such as ``'kitchen'``.
        outline: N x 2 consecutive corners (x, z) of the floor polygon.
        height: Height of the ceiling.
        instances: The ID of an instance in an instance map is its index here
            plus one.
        lights: All light sources.
    """

    room_type: str
    outline: np.ndarray
    height: float
    instances: tuple[Instance, ...]
    lights: tuple[AreaLight, ...]
