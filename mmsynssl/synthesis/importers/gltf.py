"""Reads the geometry and the base color of a glTF 2.0 scene.

trimesh is not used, because it discards samplers, texture transforms and all
but the first set of texture coordinates, and rounds linear factors to 8 bits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.gltf_document import GltfDocument, JsonObject
from mmsynssl.synthesis.importers.submesh import (
    MAX_TEXTURE_SIZE,
    TEXTURE_ERRORS,
    MappedTexture,
    Submesh,
    build_cutout,
    build_submesh,
    check_triangle_count,
    decode_texture,
)

# Returns the F x 3 x C corner values of an attribute, or None if it is absent.
AttributeReader = Callable[[str], np.ndarray | None]

_IMAGE_EXTENSIONS = 'EXT_texture_webp', 'EXT_texture_avif'
# Each is implemented here, or affects neither geometry nor base color.
_SUPPORTED_EXTENSION_PREFIXES = (
    *_IMAGE_EXTENSIONS,
    'EXT_mesh_gpu_instancing',
    'KHR_lights_punctual',
    'KHR_materials_',
    'KHR_mesh_quantization',
    'KHR_node_visibility',
    'KHR_texture_transform',
)
_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 4, 5, 6
_CLAMP_TO_EDGE, _MIRRORED_REPEAT = 33071, 33648
_NEAREST = 9728


def _get_extension(item: JsonObject, name: str) -> JsonObject:
    return item.get('extensions', {}).get(name, {})


def _compute_local_matrix(node: JsonObject) -> np.ndarray:
    if 'matrix' in node:
        return np.reshape(node['matrix'], (4, 4)).T
    rotation = Rotation.from_quat(node.get('rotation', (0, 0, 0, 1)))
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.as_matrix() * node.get('scale', (1, 1, 1))
    matrix[:3, 3] = node.get('translation', (0, 0, 0))
    return matrix


def _transform_uv(uv: np.ndarray, transform: JsonObject) -> np.ndarray:
    """Apply a ``KHR_texture_transform``: scale, rotation, then offset."""
    angle = transform.get('rotation', 0)
    cos, sin = math.cos(angle), math.sin(angle)
    # The rotation is counterclockwise in an image whose v axis points down.
    rotation = np.array([(cos, sin), (-sin, cos)])
    scaled = uv * transform.get('scale', (1, 1))
    return scaled @ rotation.T + transform.get('offset', (0, 0))


def _assemble_triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    faces = np.arange(len(indices) - 2)[:, None] + (0, 1, 2)
    if mode == _TRIANGLE_FAN:
        faces[:, 0] = 0
    return indices[faces]


class _SceneReader:
    """Converts the default scene of a document to submeshes."""

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self._root = document.root
        self._read_accessor = cache(document.read_accessor)
        self._load_texture = cache(self._decode_texture)

    def _iter_nodes(self) -> Iterator[tuple[JsonObject, np.ndarray]]:
        """Yield each visible node and its local-to-world matrix."""
        nodes = self._root.get('nodes', [])
        if scenes := self._root.get('scenes'):
            roots = scenes[self._root.get('scene', 0)].get('nodes', [])
        else:
            children = {i for node in nodes for i in node.get('children', [])}
            roots = [i for i in range(len(nodes)) if i not in children]
        stack, visited = [(i, np.eye(4)) for i in reversed(roots)], set()
        while stack:
            index, parent = stack.pop()
            if index in visited:
                raise ValueError(f'its node {index} has several parents')
            visited.add(index)
            node = nodes[index]
            visibility = _get_extension(node, 'KHR_node_visibility')
            if visibility.get('visible', True):
                matrix = parent @ _compute_local_matrix(node)
                yield node, matrix
                stack += [(i, matrix) for i in node.get('children', [])[::-1]]

    def _iter_instance_matrices(
        self, node: JsonObject
    ) -> Iterator[np.ndarray]:
        instancing = _get_extension(node, 'EXT_mesh_gpu_instancing')
        attributes = instancing.get('attributes', {})
        if not attributes:
            yield np.eye(4)
        for values in zip(*map(self._read_accessor, attributes.values())):
            keys = map(str.lower, attributes)
            yield _compute_local_matrix(dict(zip(keys, values)))

    def read_submeshes(self) -> list[Submesh]:
        """Return one submesh for each instance of each triangle primitive."""
        submeshes, triangle_count = [], 0
        for node, node_matrix in self._iter_nodes():
            if 'mesh' not in node:
                continue
            mesh = self._root['meshes'][node['mesh']]
            name = f'{node.get("name", "")} {mesh.get("name", "")}'
            weights = node.get('weights', mesh.get('weights', []))
            for primitive in mesh['primitives']:
                local = self._read_primitive(name, primitive, weights)
                if local is None:
                    continue
                for instance_matrix in self._iter_instance_matrices(node):
                    triangle_count += len(local.triangles)
                    check_triangle_count(triangle_count)
                    matrix = node_matrix @ instance_matrix
                    world = local.triangles @ matrix[:3, :3].T + matrix[:3, 3]
                    submeshes.append(replace(local, triangles=world))
        return submeshes

    def _read_primitive(
        self, name: str, primitive: JsonObject, morph_weights: list[float]
    ) -> Submesh | None:
        attributes = primitive['attributes']
        mode = primitive.get('mode', _TRIANGLES)
        if mode < _TRIANGLES or 'POSITION' not in attributes:
            return None
        if 'indices' in primitive:
            indices = self._read_accessor(primitive['indices'])[:, 0]
        else:
            count = len(self._read_accessor(attributes['POSITION']))
            indices = np.arange(count)
        check_triangle_count(len(indices) // 3)
        faces = _assemble_triangles(indices.astype(int), mode)

        def read_attribute(key: str) -> np.ndarray | None:
            if key not in attributes:
                return None
            values = self._read_accessor(attributes[key])[faces]
            targets = primitive.get('targets', [])
            for weight, target in zip(morph_weights, targets):
                if weight and key in target:
                    values += weight * self._read_accessor(target[key])[faces]
            return values

        triangles = read_attribute('POSITION')
        if triangles is None or not len(triangles):
            return None
        if 'material' not in primitive and 'COLOR_0' not in attributes:
            return Submesh(name, triangles)
        index = primitive.get('material')
        material = {} if index is None else self._root['materials'][index]
        return self._apply_material(name, triangles, material, read_attribute)

    def _apply_material(
        self,
        name: str,
        triangles: np.ndarray,
        material: JsonObject,
        read_attribute: AttributeReader,
    ) -> Submesh:
        extensions = material.get('extensions', {})
        if pbr := extensions.get('KHR_materials_pbrSpecularGlossiness'):
            prefix, roughness = 'diffuse', 1 - pbr.get('glossinessFactor', 1)
        else:
            pbr = material.get('pbrMetallicRoughness', {})
            prefix, roughness = 'baseColor', pbr.get('roughnessFactor', 1)
        factor = pbr.get(f'{prefix}Factor', (1, 1, 1, 1))
        texture_info = pbr.get(f'{prefix}Texture')
        colors = read_attribute('COLOR_0')

        cutout = None
        alpha_mode = material.get('alphaMode', 'OPAQUE')
        if alpha_mode != 'OPAQUE':
            alpha = np.full(triangles.shape[:2], factor[3], float)
            if colors is not None and colors.shape[2] == 4:
                alpha *= colors[..., 3]
            cutoff = material.get('alphaCutoff', 0.5)
            cutout = build_cutout(
                alpha,
                self._map_texture(texture_info, 'A', read_attribute),
                cutoff if alpha_mode == 'MASK' else None,
            )
        return build_submesh(
            name,
            triangles,
            factor[:3],
            self._map_texture(texture_info, 'RGB', read_attribute),
            None if colors is None else colors[..., :3],
            cutout,
            roughness < 0.5 and 'KHR_materials_unlit' not in extensions,
        )

    def _map_texture(
        self,
        info: JsonObject | None,
        channel: str,
        read_attribute: AttributeReader,
    ) -> MappedTexture | None:
        """Resolve a ``textureInfo``; warn and return None if it is broken."""
        if info is None:
            return None
        transform = _get_extension(info, 'KHR_texture_transform')
        key = f'TEXCOORD_{transform.get("texCoord", info.get("texCoord", 0))}'
        if (uv := read_attribute(key)) is None:
            self._add_warning(f'a textured primitive has no {key}')
            return None
        texture = self._root['textures'][info['index']]
        sources = [_get_extension(texture, x) for x in _IMAGE_EXTENSIONS]
        images = [x['source'] for x in (texture, *sources) if 'source' in x]
        if not images:
            self._add_warning(
                f'texture {info["index"]} has no image of a supported format'
            )
            return None
        index = texture.get('sampler')
        sampler = {} if index is None else self._root['samplers'][index]
        wrap_u, wrap_v = sampler.get('wrapS'), sampler.get('wrapT')
        mirror = wrap_u == _MIRRORED_REPEAT, wrap_v == _MIRRORED_REPEAT
        is_nearest = sampler.get('magFilter') == _NEAREST
        image = self._load_texture(images[0], channel, mirror, is_nearest)
        if image is None:
            return None
        uv = _transform_uv(uv, transform) / np.add(mirror, 1)
        clamp = wrap_u == _CLAMP_TO_EDGE, wrap_v == _CLAMP_TO_EDGE
        return MappedTexture(image, uv, clamp)

    def _decode_texture(
        self,
        image_index: int,
        channel: str,
        mirror: tuple[bool, bool],
        is_nearest: bool,
    ) -> np.ndarray | None:
        """Decode an image for a bilinear sampler without a mirrored mode."""
        try:
            data = self._document.read_image(image_index)
            image = decode_texture(data, channel)
        except TEXTURE_ERRORS as error:
            self._add_warning(f'cannot read image {image_index}: {error}')
            return None
        if is_nearest:
            factor = max(MAX_TEXTURE_SIZE // max(image.shape[:2]), 1)
            image = image.repeat(factor, 0).repeat(factor, 1)
        for axis, is_mirrored in zip((1, 0), mirror):
            if is_mirrored:
                image = np.concatenate([image, np.flip(image, axis)], axis)
        return image

    def _add_warning(self, message: str) -> None:
        self._document.archive.add_warning(self._document.name, message)


def read_gltf(archive: AssetArchive, name: str) -> list[Submesh]:
    """Read the default scene of a ``.gltf`` or ``.glb`` file.

    Args:
        archive: The archive that contains the file and those it references.
        name: Relative path of the file.

    Returns:
        One submesh for each instance of each triangle primitive.

    Raises:
        ValueError: If the file requires an unsupported extension.
    """
    document = GltfDocument(archive, name)
    if unsupported := [
        extension
        for extension in document.root.get('extensionsRequired', [])
        if not extension.startswith(_SUPPORTED_EXTENSION_PREFIXES)
    ]:
        raise ValueError(
            f'it requires the glTF extension {" and ".join(unsupported)}, '
            'which is not supported. Export it without that extension'
        )
    return _SceneReader(document).read_submeshes()
