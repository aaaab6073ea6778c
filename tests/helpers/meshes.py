"""Writers of small mesh files, and a reference evaluation of their color."""

import base64
import io
import json
import struct

import numpy as np
import trimesh
from PIL import Image

from mmsynssl.synthesis.assets.style import Style
from mmsynssl.synthesis.importers.archive import AssetArchive
from mmsynssl.synthesis.importers.mesh_reader import read_mesh
from mmsynssl.synthesis.library import Library

RED, GREEN, BLUE, WHITE = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)
# Red is at the top left and green at the top right.
QUADRANTS = 255 * np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8)
TRIANGLE = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)], np.float32)
WHITE_ALBEDO = 0.9
_COMPONENT_TYPES = dict(
    int8=5120, uint8=5121, int16=5122, uint16=5123, uint32=5125, float32=5126
)


def build_box(size, center=(0, 0, 0)):
    return trimesh.creation.box(size).apply_translation(center)


def encode_image(image, image_format='PNG'):
    file = io.BytesIO()
    Image.fromarray(image).save(file, image_format, lossless=True)
    return file.getvalue()


def write_file(path, content):
    """Write text, bytes, a trimesh, or an array as a PNG."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, trimesh.Trimesh):
        content.export(path, file_type=path.suffix[1:].lower())
    elif isinstance(content, np.ndarray):
        path.write_bytes(encode_image(content))
    else:
        is_text = isinstance(content, str)
        path.write_bytes(content.encode() if is_text else content)


def write_obj(
    directory, statements, uv=(0.25, 0.75), header='mtllib mesh.mtl'
):
    """Write a triangle with constant ``uv`` and the material ``a``."""
    lines = [header, *(f'v {x} {y} {z}' for x, y, z in TRIANGLE)]
    lines += ['vt {} {}'.format(*uv), 'usemtl a', 'f 1/1 2/1 3/1']
    write_file(directory / 'mesh.obj', '\n'.join(lines))
    write_file(directory / 'mesh.mtl', f'newmtl a\n{statements}')
    return directory / 'mesh.obj'


class GltfBuilder:
    """A document with one triangle, which tests modify before writing it."""

    def __init__(self):
        self.buffer = b''
        self.primitive = dict(attributes={})
        self.root = dict(
            asset=dict(version='2.0'),
            scenes=[dict(nodes=[0])],
            nodes=[dict(mesh=0)],
            meshes=[dict(primitives=[self.primitive])],
            accessors=[],
            bufferViews=[],
        )
        self.set_attribute('POSITION', TRIANGLE)

    def add_buffer_view(self, data):
        view = dict(
            buffer=0, byteOffset=len(self.buffer), byteLength=len(data)
        )
        self.root['bufferViews'].append(view)
        self.buffer += data + bytes(-len(data) % 4)
        return len(self.root['bufferViews']) - 1

    def add_accessor(self, values, dtype='float32', **fields):
        values = np.array(values, dtype)
        accessor = dict(
            bufferView=self.add_buffer_view(values.tobytes()),
            componentType=_COMPONENT_TYPES[dtype],
            count=len(values),
            type='SCALAR' if values.ndim == 1 else f'VEC{values.shape[1]}',
        )
        self.root['accessors'].append(accessor | fields)
        return len(self.root['accessors']) - 1

    def set_attribute(self, name, values, dtype='float32', **fields):
        """Set an attribute; one row applies to all three vertices."""
        values = [values] * 3 if np.ndim(values) == 1 else values
        index = self.add_accessor(values, dtype, **fields)
        self.primitive['attributes'][name] = index

    def set_material(self, image=None, sampler=None, pbr=None, **fields):
        """Set the material, with ``image`` as texture 0."""
        self.primitive['material'] = 0
        self.root['materials'] = [
            dict(pbrMetallicRoughness=pbr or {}) | fields
        ]
        if image is not None:
            view = self.add_buffer_view(encode_image(image))
            self.root['images'] = [dict(bufferView=view, mimeType='image/png')]
            self.root['textures'] = [dict(source=0, sampler=0)]
            self.root['samplers'] = [sampler or {}]

    def write_file(self, path, buffer_uri=None):
        """Write a GLB, or a glTF whose buffer is by default a data URI."""
        buffer = dict(byteLength=len(self.buffer))
        if path.suffix == '.gltf':
            buffer['uri'] = buffer_uri or to_data_uri(self.buffer)
        content = json.dumps(self.root | dict(buffers=[buffer])).encode()
        if path.suffix == '.glb':
            content += b' ' * (-len(content) % 4)
            chunks = b''.join(
                struct.pack('<I4s', len(data), name) + data
                for name, data in [(b'JSON', content), (b'BIN\0', self.buffer)]
            )
            content = struct.pack('<4sII', b'glTF', 2, 12 + len(chunks))
            content += chunks
        write_file(path, content)
        return path


def to_data_uri(data):
    encoded = base64.b64encode(data).decode()
    return f'data:application/octet-stream;base64,{encoded}'


def read_submeshes(path):
    return read_mesh(AssetArchive(path.parent), path.name)


def read_warnings(path):
    archive = AssetArchive(path.parent)
    read_mesh(archive, path.name)
    return '\n'.join(archive.warnings)


def sample_model(root, category):
    library = Library(root)
    style = Style(np.random.default_rng(0), library.sample_texture)
    return library.sample_category_model(style, category, 'office')


def _sample_nearest(texture, uv, clamp):
    uv = np.where(clamp, uv.clip(0, 0.999), uv % 1)
    column, row = (uv * texture.shape[1::-1]).astype(int)
    return texture[row, column] / 255


def evaluate_color(submesh):
    """Return the linear base color at the first corner of a submesh."""
    material = submesh.material
    color = np.array(material.color) / WHITE_ALBEDO
    if material.texture is not None:
        srgb = _sample_nearest(
            material.texture, submesh.uv[0, 0], material.clamp
        )
        curve = ((srgb + 0.055) / 1.055) ** 2.4
        color *= np.where(srgb <= 0.04045, srgb / 12.92, curve)
    return color if submesh.colors is None else color * submesh.colors[0, 0]


def is_opaque(submesh):
    """Return whether the first corner of a submesh passes its alpha test."""
    if (cutout := submesh.cutout) is None:
        return True
    alpha = _sample_nearest(cutout.texture, cutout.uv[0, 0], cutout.clamp)
    return bool(alpha * cutout.vertex_alpha[0, 0] >= cutout.cutoff)


def assert_color(path, expected):
    (submesh,) = read_submeshes(path)
    np.testing.assert_allclose(evaluate_color(submesh), expected, atol=2e-3)
