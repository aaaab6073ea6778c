"""Immutable triangle meshes and their transformations.

Lengths are in meters, angles are in radians and +y is up.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


def to_unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to unit length.

    Unlike ``geometry.normalize_vectors``, this function does not use
    ``np.einsum``, which rounds differently and would change rendered scenes.

    Args:
        vectors: Array with the vector components on the last axis.

    Returns:
        Array of the same shape. Zero vectors stay zero.
    """
    lengths = np.sqrt((vectors * vectors).sum(-1, keepdims=True))
    return vectors / np.maximum(lengths, 1e-20)


def build_rotation_matrix(axis: int, angle: float) -> np.ndarray:
    """Build a right-handed rotation about a coordinate axis.

    Args:
        axis: 0 for x, 1 for y or 2 for z.
        angle: Rotation angle in radians.

    Returns:
        Rotation matrix of shape (3, 3).
    """
    matrix = np.eye(3)
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix[i, i] = matrix[j, j] = math.cos(angle)
    matrix[j, i] = math.sin(angle)
    matrix[i, j] = -matrix[j, i]
    return matrix


@dataclass(frozen=True, eq=False)
class Shape:
    """A triangle mesh without a material. Methods return new shapes.

    Args:
        vertices: Vertex positions of shape (V, 3).
        faces: Vertex indices of shape (F, 3), counterclockwise when seen from
            outside.
        normals: Unit vertex normals of shape (V, 3).
        uv: Texture coordinates of shape (V, 2), in meters along the surface
            unless replaced.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    uv: np.ndarray

    def translate(self, x: float = 0, y: float = 0, z: float = 0) -> 'Shape':
        """Translate the shape by the offset (``x``, ``y``, ``z``)."""
        vertices = self.vertices + np.array((x, y, z))
        return Shape(vertices, self.faces, self.normals, self.uv)

    def rotate(self, matrix: np.ndarray) -> 'Shape':
        """Rotate the shape about the origin by the (3, 3) ``matrix``."""
        vertices = self.vertices @ matrix.T
        normals = self.normals @ matrix.T
        return Shape(vertices, self.faces, normals, self.uv)

    def rotate_x(self, angle: float) -> 'Shape':
        """Rotate by ``angle`` about the x axis, from +y toward +z."""
        return self.rotate(build_rotation_matrix(0, angle))

    def rotate_y(self, angle: float) -> 'Shape':
        """Rotate by ``angle`` about the y axis, from +z toward +x."""
        return self.rotate(build_rotation_matrix(1, angle))

    def rotate_z(self, angle: float) -> 'Shape':
        """Rotate by ``angle`` about the z axis, from +y toward -x."""
        return self.rotate(build_rotation_matrix(2, angle))

    def rotate_y_to_z(self) -> 'Shape':
        """Rotate by 90 degrees about the x axis, so that +y maps to +z."""
        return self.rotate_x(math.pi / 2)

    def scale(self, x: float = 1, y: float = 1, z: float = 1) -> 'Shape':
        """Scale each axis about the origin; a negative factor mirrors it."""
        factors = np.array((x, y, z))
        faces = self.faces if x * y * z > 0 else self.faces[:, ::-1]
        normals = to_unit_vectors(self.normals / factors)
        return Shape(self.vertices * factors, faces, normals, self.uv)

    def add_mirror_x(self) -> 'Shape':
        """Merge the shape with its mirror image along the x axis."""
        return merge_shapes([self, self.scale(x=-1)])

    def add_mirror_xz(self) -> 'Shape':
        """Merge the shape with its three mirror images along x and z."""
        pair = self.add_mirror_x()
        return merge_shapes([pair, pair.scale(z=-1)])

    def repeat_radial(self, count: int) -> 'Shape':
        """Merge ``count`` copies at equal angles about the y axis."""
        return merge_shapes(
            self.rotate_y(math.tau * i / count) for i in range(count)
        )

    def repeat_linear(self, axis: int, offsets: Iterable[float]) -> 'Shape':
        """Merge one copy per entry of ``offsets``, moved along ``axis``."""
        return merge_shapes(
            self.translate(*np.eye(3)[axis] * offset) for offset in offsets
        )

    def replace_uv(self, uv: np.ndarray) -> 'Shape':
        """Replace the texture coordinates with ``uv`` of shape (V, 2)."""
        return Shape(self.vertices, self.faces, self.normals, uv)


def merge_shapes(shapes: Iterable[Shape]) -> Shape:
    """Concatenate shapes without welding their vertices.

    Args:
        shapes: At least one shape.

    Returns:
        A shape with the vertices and faces of all inputs, in order.
    """
    shapes = list(shapes)
    if len(shapes) == 1:
        return shapes[0]
    faces = []
    vertex_offset = 0
    for shape in shapes:
        faces.append(shape.faces + vertex_offset)
        vertex_offset += len(shape.vertices)
    return Shape(
        np.concatenate([shape.vertices for shape in shapes]),
        np.concatenate(faces),
        np.concatenate([shape.normals for shape in shapes]),
        np.concatenate([shape.uv for shape in shapes]),
    )


def get_centered_indices(count: int) -> np.ndarray:
    """Return positions with unit spacing that are symmetric about zero.

    Args:
        count: Number of positions.

    Returns:
        Positions of shape (count,), such as (-1, 0, 1) or (-0.5, 0.5).
    """
    return np.arange(count) - (count - 1) / 2
