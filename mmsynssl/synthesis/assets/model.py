"""3D models in their local frame, before they are placed in a room."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mmsynssl.synthesis.assets.shape import Shape, merge_shapes
from mmsynssl.synthesis.scene import CLASSES, Instance, Material, Mesh


@dataclass(frozen=True, eq=False)
class MaterialBinding:
    """A material and the mapping of its texture onto a shape.

    Args:
        material: Surface properties and optional texture.
        tile_size: Size in meters of one repetition of the texture.
        swap_uv: Whether to swap u and v, for example for vertical wood grain.
    """

    material: Material
    tile_size: float = 1.0
    swap_uv: bool = False


@dataclass(frozen=True)
class SupportSurface:
    """A horizontal rectangle of a model on which objects can be placed.

    All values are in meters, in the frame of the model.

    Args:
        y: Height of the surface.
        width: Size along x.
        depth: Size along z.
        x: The x coordinate of the center.
        z: The z coordinate of the center.
        clearance: Maximum height of an object on the surface.
    """

    y: float
    width: float
    depth: float
    x: float = 0.0
    z: float = 0.0
    clearance: float = 0.7


@dataclass(frozen=True)
class LightEmitter:
    """The horizontal rectangle from which a lamp emits light.

    Args:
        y: Height in meters, in the frame of the model.
        width: Size along x in meters.
        depth: Size along z in meters.
        points_up: Whether light is emitted toward +y instead of -y.
        shade_material: The material that becomes emissive when the lamp is on.
    """

    y: float
    width: float
    depth: float
    points_up: bool
    shade_material: MaterialBinding


@dataclass(eq=False)
class Model:
    """A 3D object that stands on y = 0 around the origin and faces +z.

    Args:
        name: Category name, which rendered shards store for each instance.
        semantic: Name of the semantic class in ``CLASSES``.
        submeshes: The shapes of each material.
        support_surfaces: Surfaces on which other objects can be placed.
        emitter: The light source, if the model is a lamp.
        elevation: Fixed height in meters of the bottom of a wall-mounted
            object. If None, the height is sampled.
    """

    name: str = ''
    semantic: str = 'objects'
    submeshes: dict[MaterialBinding, list[Shape]] = field(default_factory=dict)
    support_surfaces: list[SupportSurface] = field(default_factory=list)
    emitter: LightEmitter | None = None
    elevation: float | None = None

    def add_shapes(self, material: MaterialBinding, *shapes: Shape) -> 'Model':
        """Add shapes to the submesh of a material.

        Args:
            material: Material of the shapes.
            *shapes: Shapes in the frame of the model.

        Returns:
            This model, for chaining calls.
        """
        self.submeshes.setdefault(material, []).extend(shapes)
        return self

    def iter_submeshes(self) -> Iterator[tuple[MaterialBinding, Shape]]:
        """Merge the shapes of each material in place and iterate over them.

        Yields:
            A material and its single merged shape.
        """
        for material, shapes in self.submeshes.items():
            shapes[:] = [merge_shapes(shapes)]
            yield material, shapes[0]

    def get_vertices(self) -> np.ndarray:
        """Return the vertices of all submeshes, of shape (V, 3)."""
        return np.concatenate(
            [shape.vertices for _, shape in self.iter_submeshes()]
        )

    @cached_property
    def bounds(self) -> tuple[list[float], list[float]]:
        """Minimum and maximum (x, y, z), cached on first access."""
        points = self.get_vertices()
        return points.min(0).tolist(), points.max(0).tolist()

    @property
    def size(self) -> tuple[float, float, float]:
        """Width, height and depth of the bounding box, in meters."""
        low, high = self.bounds
        return high[0] - low[0], high[1] - low[1], high[2] - low[2]

    def count_triangles(self) -> int:
        """Return the number of triangles in all submeshes."""
        return sum(len(shape.faces) for _, shape in self.iter_submeshes())

    def create_instance(
        self, rotation: np.ndarray, position: np.ndarray
    ) -> Instance:
        """Transform the model into the world frame.

        Args:
            rotation: Model-to-world rotation of shape (3, 3).
            position: World position of the origin of the model, of shape (3,).

        Returns:
            A scene instance with one mesh per material.
        """
        meshes = []
        for binding, shape in self.iter_submeshes():
            uv = shape.uv[:, ::-1] if binding.swap_uv else shape.uv
            mesh = Mesh(
                (shape.vertices @ rotation.T + position).astype(np.float32),
                np.ascontiguousarray(shape.faces, np.int32),
                (shape.normals @ rotation.T).astype(np.float32),
                np.ascontiguousarray(uv / binding.tile_size, np.float32),
                binding.material,
            )
            meshes.append(mesh)
        return Instance(self.name, CLASSES.index(self.semantic), tuple(meshes))
