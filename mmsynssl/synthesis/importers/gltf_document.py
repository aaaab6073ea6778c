"""The storage layer of glTF 2.0: GLB chunks, URIs, buffers and accessors."""

import base64
import json
import struct
from typing import Any
from urllib.parse import unquote

import numpy as np

from mmsynssl.synthesis.importers.archive import (
    MAX_FILE_BYTES,
    AssetArchive,
    decode_text,
)

JsonObject = dict[str, Any]

_COMPONENT_TYPES = {
    5120: 'i1',
    5121: 'u1',
    5122: '<i2',
    5123: '<u2',
    5125: '<u4',
    5126: '<f4',
}
_COMPONENT_COUNTS = dict(SCALAR=1, VEC2=2, VEC3=3, VEC4=4)


def _split_glb(data: bytes) -> dict[bytes, bytes]:
    """Return the chunks of a GLB file by their type."""
    version, length = struct.unpack_from('<II', data, 4)
    if version != 2:
        raise ValueError(f'it is glTF {version}, and only glTF 2 is supported')
    if length > len(data):
        raise ValueError(f'it is truncated to {len(data)} of {length} bytes')
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start + 8 <= length:
        size, chunk_type = struct.unpack_from('<I4s', data, start)
        chunks.setdefault(chunk_type, data[start + 8 : start + 8 + size])
        start += 8 + size
    return chunks


class GltfDocument:
    """A ``.gltf`` or ``.glb`` file and the data that it references.

    Args:
        archive: The archive that contains the file.
        name: Relative path of the file.

    Attributes:
        root: The top-level JSON object.
    """

    def __init__(self, archive: AssetArchive, name: str) -> None:
        self.archive = archive
        self.name = name
        data = archive.read_file(name)
        self._buffers: dict[int, bytes] = {}
        self._binary_chunk = b''
        if data.startswith(b'glTF'):
            chunks = _split_glb(data)
            data = chunks[b'JSON'].rstrip(b'\0')
            self._binary_chunk = chunks.get(b'BIN\0', b'')
        self.root: JsonObject = json.loads(decode_text(data))
        version = str(self.root.get('asset', {}).get('version', '2.0'))
        if not version.startswith('2'):
            raise ValueError(
                f'it is glTF {version}, and only glTF 2 is supported'
            )

    def _read_uri(self, uri: str) -> bytes:
        if uri.startswith('data:'):
            return base64.b64decode(unquote(uri.partition(',')[2]))
        try:
            name = self.archive.find_file(unquote(uri), self.name)
        except FileNotFoundError as error:
            try:  # some exporters do not escape a literal percent sign
                name = self.archive.find_file(uri, self.name)
            except FileNotFoundError:
                raise error from None
        return self.archive.read_file(name)

    def _read_buffer_view(self, index: int) -> memoryview:
        view = self.root['bufferViews'][index]
        if (buffer := view['buffer']) not in self._buffers:
            uri = self.root['buffers'][buffer].get('uri')
            data = self._read_uri(uri) if uri else self._binary_chunk
            self._buffers[buffer] = data
        start = view.get('byteOffset', 0)
        end = start + view['byteLength']
        if end > len(self._buffers[buffer]):
            raise ValueError(f'its buffer {buffer} is truncated')
        return memoryview(self._buffers[buffer])[start:end]

    def read_image(self, index: int) -> bytes:
        """Return the encoded content of the image with this ``index``."""
        image = self.root['images'][index]
        if 'uri' in image:
            return self._read_uri(image['uri'])
        return bytes(self._read_buffer_view(image['bufferView']))

    def _read_array(
        self, source: JsonObject, component_type: int, shape: tuple[int, int]
    ) -> np.ndarray:
        """Copy the array at the ``bufferView`` and ``byteOffset`` given."""
        dtype = np.dtype(_COMPONENT_TYPES[component_type])
        if (index := source.get('bufferView')) is None:
            return np.zeros(shape, dtype)
        stride = self.root['bufferViews'][index].get('byteStride')
        strides = stride or shape[1] * dtype.itemsize, dtype.itemsize
        data = self._read_buffer_view(index)[source.get('byteOffset', 0) :]
        return np.ndarray(shape, dtype, data, strides=strides).copy()

    def read_accessor(self, index: int) -> np.ndarray:
        """Decode an accessor, which may be interleaved, sparse or normalized.

        Args:
            index: Index of the accessor.

        Returns:
            A float64 array with one row per element.
        """
        accessor = self.root['accessors'][index]
        component_type, count = accessor['componentType'], accessor['count']
        width = _COMPONENT_COUNTS[accessor['type']]
        if count * width > MAX_FILE_BYTES // 2:
            raise ValueError(f'its accessor {index} has {count:,} elements')
        values = self._read_array(accessor, component_type, (count, width))
        if sparse := accessor.get('sparse'):
            indices, count = sparse['indices'], sparse['count']
            rows = self._read_array(
                indices, indices['componentType'], (count, 1)
            )
            values[rows[:, 0]] = self._read_array(
                sparse['values'], component_type, (count, width)
            )
        if accessor.get('normalized') and values.dtype.kind != 'f':
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values.astype(float)
