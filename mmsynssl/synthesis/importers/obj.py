"""Reads Wavefront OBJ files.

trimesh is not used, because it reads only one material library, discards the
vertex colors of faces with a material, and resolves negative indices against
the end of the file.
"""

from dataclasses import dataclass, field

import numpy as np

from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.mtl import MaterialLibrary, iter_statements
from mmsynssl.synthesis.importers.submesh import Submesh, check_triangle_count
from mmsynssl.synthesis.textures.colors import srgb_to_linear


@dataclass
class _Statements:
    """The arguments of the statements of a file, with faces triangulated.

    Attributes:
        faces: For each group name, the position and uv index of every triangle
            corner. Indices start at 1, and a uv index of 0 means none.
        corner_cache: The result of ``parse_corner`` for each token without
            relative indices. Adjacent faces repeat their tokens.
    """

    positions: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    faces: dict[str, list[int]] = field(default_factory=dict)
    corner_cache: dict[str, tuple[int, int]] = field(default_factory=dict)

    def parse_corner(self, token: str) -> tuple[int, int]:
        """Return the absolute indices in a ``v/vt/vn`` token."""
        position_token, uv_token, *_ = f'{token}/'.split('/')
        position, uv = int(position_token), int(uv_token or 0)
        if position < 0 or uv < 0:
            return (
                position + (len(self.positions) + 1) * (position < 0),
                uv + (len(self.uv) + 1) * (uv < 0),
            )
        self.corner_cache[token] = position, uv
        return position, uv


def _parse_statements(data: bytes, group_keyword: str) -> _Statements:
    """Parse a file, starting a group of faces at each ``group_keyword``."""
    parsed, group, triangle_count = _Statements(), '', 0
    cache = parsed.corner_cache
    for keyword, rest in iter_statements(data):
        if keyword == 'f':
            tokens = rest.partition('#')[0].split()
            check_triangle_count(triangle_count + len(tokens) - 2)
            corners = [cache.get(x) or parsed.parse_corner(x) for x in tokens]
            for second, third in zip(corners[1:], corners[2:]):
                indices = parsed.faces.setdefault(group, [])
                indices += corners[0] + second + third
                triangle_count += 1
        elif keyword == 'v':
            parsed.positions.append(rest.partition('#')[0])
        elif keyword == 'vt':
            parsed.uv.append(f'{rest.partition("#")[0]} 0')  # v is optional
        elif keyword == 'mtllib':
            parsed.libraries.append(rest)
        elif keyword == group_keyword:
            group = rest
    return parsed


def _parse_columns(lines: list[str], *columns: int) -> np.ndarray:
    if not lines:
        return np.empty((0, len(columns)))
    return np.loadtxt(lines, usecols=columns, ndmin=2)


def _parse_vertex_colors(lines: list[str]) -> np.ndarray:
    """Return the linear colors of ``v x y z r g b``; NaN where absent."""
    rows = [i for i, line in enumerate(lines) if len(line.split()) >= 6]
    values = _parse_columns([lines[i] for i in rows], 3, 4, 5).clip(0)
    colors = np.full((len(lines), 3), np.nan)
    # Most programs write values up to 1, and some up to 255.
    white = 255 if values.max(initial=0) > 2 else 1
    colors[rows] = srgb_to_linear(values / white)
    return colors


def _gather_rows(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Index ``table`` from 1."""
    if indices.min() < 1 or indices.max() > len(table):
        raise ValueError('a face has an index that is out of range')
    return table[indices - 1]


def read_obj(
    archive: AssetArchive, name: str, split_objects: bool
) -> list[Submesh]:
    """Read an OBJ file. Polygons are triangulated as fans.

    Args:
        archive: The archive that contains the file and those it references.
        name: Relative path of the file.
        split_objects: Whether to group faces by object and ignore materials.

    Returns:
        One submesh for each material or for each object.
    """
    data = archive.read_file(name)
    check_triangle_count(data.count(b'\nf '))
    parsed = _parse_statements(data, 'o' if split_objects else 'usemtl')
    positions = _parse_columns(parsed.positions, 0, 1, 2)
    groups = {
        group: np.reshape(indices, (-1, 3, 2)).transpose(2, 0, 1)
        for group, indices in parsed.faces.items()
    }
    if split_objects:
        # This order determines the instance IDs of a layout in stored scenes.
        return [
            Submesh(group, _gather_rows(positions, faces))
            for group, (faces, _) in reversed(groups.items())
        ]

    library = MaterialLibrary(archive, name)
    for statement in dict.fromkeys(parsed.libraries):
        library.add_files(statement)
    uv_table = np.vstack([(0, 0), _parse_columns(parsed.uv, 0, 1)])
    color_table = _parse_vertex_colors(parsed.positions)
    submeshes = []
    for group, (faces, uv_indices) in groups.items():
        triangles = _gather_rows(positions, faces)
        has_uv = parsed.uv and uv_indices.any()
        uv = _gather_rows(uv_table, uv_indices + 1) if has_uv else None
        values = _gather_rows(color_table, faces)
        has_colors = not np.isnan(values).all()
        colors = np.nan_to_num(values, nan=1) if has_colors else None
        submeshes.append(library.apply_material(group, triangles, uv, colors))
    return submeshes
