"""Reads a mesh file of any supported format into submeshes."""

import io
import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from mmsynssl.synthesis.importers.archive import AssetArchive, decode_text
from mmsynssl.synthesis.importers.gltf import read_gltf
from mmsynssl.synthesis.importers.mesh_processing import compute_face_normals
from mmsynssl.synthesis.importers.obj import read_obj
from mmsynssl.synthesis.importers.submesh import (
    TEXTURE_ERRORS,
    MappedTexture,
    Submesh,
    build_submesh,
    check_triangle_count,
    decode_texture,
)
from mmsynssl.synthesis.textures.colors import srgb_to_linear
from mmsynssl.utils import UserError

MESH_SUFFIXES = frozenset({'.glb', '.gltf', '.obj', '.ply', '.stl'})
_PLY_TEXTURE_COMMENT = re.compile(rb'(?im)^comment\s+TextureFile\s+(.+)$')


def get_suffix(name: str) -> str:
    """Return the lower-case suffix of a file ``name``, with its dot."""
    return PurePosixPath(name).suffix.lower()


def _read_ply_texture(
    archive: AssetArchive, name: str, data: bytes
) -> np.ndarray | None:
    header = data.partition(b'end_header')[0]
    if not (references := _PLY_TEXTURE_COMMENT.findall(header)):
        return None
    try:
        if len(references) > 1:
            raise ValueError('only one TextureFile is supported')
        image_name = archive.find_file(decode_text(references[0]), name)
        return decode_texture(archive.read_file(image_name))
    except TEXTURE_ERRORS as error:
        archive.add_warning(name, f'cannot read its texture: {error}')
        return None


def _convert_trimesh(
    name: str, mesh: Any, image: np.ndarray | None
) -> Submesh:
    triangles, visual = np.asarray(mesh.triangles), mesh.visual
    if image is not None and getattr(visual, 'uv', None) is not None:
        uv = visual.uv[mesh.faces, :2] * (1, -1) + (0, 1)
        return build_submesh(name, triangles, texture=MappedTexture(image, uv))
    if visual.kind == 'face':
        colors = visual.face_colors[:, None].repeat(3, 1)
    elif visual.kind == 'vertex':
        colors = visual.vertex_colors[mesh.faces]
    elif 'color' in mesh.vertex_attributes:  # the file has uv as well
        colors = mesh.vertex_attributes['color'][mesh.faces]
    else:
        return Submesh(name, triangles)
    white = 1 if colors.dtype.kind == 'f' else 255
    colors = srgb_to_linear(colors[..., :3] / white)
    return build_submesh(name, triangles, colors=colors)


def _read_ply_or_stl(archive: AssetArchive, name: str) -> list[Submesh]:
    import trimesh  # slow to import, and unused for built-in scenes

    data, file_type = archive.read_file(name), get_suffix(name)[1:]
    scene: Any = trimesh.load(
        io.BytesIO(data),
        file_type,
        force='scene',
        process=False,
        skip_materials=True,
    )
    meshes = {
        str(key): mesh
        for key, mesh in scene.geometry.items()
        if len(getattr(mesh, 'faces', ()))
    }
    check_triangle_count(sum(len(mesh.faces) for mesh in meshes.values()))
    image = _read_ply_texture(archive, name, data)
    return [_convert_trimesh(key, mesh, image) for key, mesh in meshes.items()]


def _read_submeshes(
    archive: AssetArchive, name: str, split_objects: bool
) -> list[Submesh]:
    if (suffix := get_suffix(name)) == '.obj':
        submeshes = read_obj(archive, name, split_objects)
    elif suffix in ('.glb', '.gltf'):
        submeshes = read_gltf(archive, name)
    else:
        submeshes = _read_ply_or_stl(archive, name)
    if not all(np.isfinite(x.triangles).all() for x in submeshes):
        raise ValueError('some of its coordinates are not finite')
    submeshes = [
        x for x in submeshes if compute_face_normals(x.triangles).any()
    ]
    if not submeshes:
        raise ValueError('it has no triangles')
    if not (visible := [x for x in submeshes if x.is_visible]):
        archive.add_warning(
            name, 'all of its materials are transparent, so no view shows it'
        )
    return visible or submeshes


def read_mesh(
    archive: AssetArchive, name: str, split_objects: bool = False
) -> list[Submesh]:
    """Read a mesh file, and add any warnings to its archive.

    Args:
        archive: The archive that contains the file and those it references.
        name: Relative path of the file, with one of ``MESH_SUFFIXES``.
        split_objects: Whether each submesh must be one named object. The
            submeshes of an OBJ file then have no material.

    Returns:
        At least one submesh. Fully transparent ones are omitted, unless there
        are no others.

    Raises:
        UserError: If the file is invalid or exceeds a limit.
    """
    try:
        return _read_submeshes(archive, name, split_objects)
    except Exception as error:  # a malformed file can cause any exception
        is_lookup = isinstance(error, KeyError)
        cause = f'it lacks or has an invalid {error}' if is_lookup else error
        raise UserError(
            f'Cannot read the mesh {archive.path / name}: {cause}. Repair, '
            'simplify or remove it.'
        ) from error
