"""Reads the base color and the opacity from Wavefront MTL libraries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np

from mmsynssl.synthesis.importers.archive import AssetArchive, decode_text
from mmsynssl.synthesis.importers.submesh import (
    TEXTURE_ERRORS,
    MappedTexture,
    Submesh,
    build_cutout,
    build_submesh,
    decode_texture,
)
from mmsynssl.synthesis.textures.colors import srgb_to_linear

_NUMBER = r'[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?'
# One texture option with its arguments, which must be followed by a file name.
_OPTION = re.compile(
    rf'-(?:(s|o|t|mm|bm|boost|texres)((?:\s+{_NUMBER}){{1,3}})'
    r'|(blendu|blendv|cc|clamp|imfchan|type|colorspace)\s+(\S+))\s+'
)
_IMFCHAN_CHANNELS = dict(r='R', g='G', b='B', m='A', l='L')
_MIN_GLOSSY_KS = 0.51


def iter_statements(data: bytes) -> Iterator[tuple[str, str]]:
    """Split an OBJ or MTL file into statements.

    Args:
        data: Content of the file.

    Yields:
        The lower-case keyword and the rest of each statement. A trailing
        comment is kept, because names can contain ``#``.
    """
    text = decode_text(data).replace('\r\n', '\n').replace('\r', '\n')
    for line in text.replace('\\\n', ' ').split('\n'):
        if words := line.split(None, 1):
            yield words[0].lower(), words[1].rstrip() if words[1:] else ''


def _parse_numbers(text: str) -> list[float]:
    numbers = re.findall(_NUMBER, text.partition('#')[0])
    return [float(number.replace(',', '.')) for number in numbers]


def _parse_pair(text: str, default: float) -> list[float]:
    """Return the first two numbers of ``text``, padded with ``default``."""
    return [*_parse_numbers(text), default, default][:2]


def _split_options(statement: str) -> tuple[dict[str, str], str]:
    """Split a texture statement into its options and its file name."""
    options = {}
    while match := _OPTION.match(statement):
        options[match[1] or match[3]] = (match[2] or match[4]).lower()
        statement = statement[match.end() :]
    return options, statement


@dataclass(frozen=True)
class _Definition:
    """The statements of one material, and the MTL file that has them."""

    file_name: str
    statements: dict[str, str]

    def get_numbers(self, keyword: str) -> list[float]:
        return _parse_numbers(self.statements.get(keyword, ''))


class MaterialLibrary:
    """The materials of all MTL files that one OBJ file references.

    Args:
        archive: The archive that contains the files.
        obj_name: Relative path of the OBJ file.
    """

    def __init__(self, archive: AssetArchive, obj_name: str) -> None:
        self._archive = archive
        self._obj_name = obj_name
        # Sweet Home 3D replaces Kd with map_Kd, and uses its alpha channel.
        self._is_sweet_home = archive.path.suffix.lower() == '.sh3f'
        self._definitions: dict[str, _Definition] = {}
        self._load_image = cache(self._decode_image)

    def _find_file(self, reference: str, referrer: str) -> str:
        referrers = referrer, self._obj_name
        try:
            return self._archive.find_file(reference.strip('"'), *referrers)
        except FileNotFoundError:
            without_comment = re.split(r'\s+#', reference)[0].strip('"')
            return self._archive.find_file(without_comment, *referrers)

    def add_files(self, statement: str) -> None:
        """Read the files of an ``mtllib`` statement.

        Args:
            statement: File names separated by spaces. A name may contain
                spaces if it ends with ``.mtl``. The first definition of a
                material takes precedence.
        """
        names = re.findall(r'\S.*?\.mtl"?(?=\s|$)', statement, re.IGNORECASE)
        for reference in names or statement.split():
            try:
                name = self._find_file(reference, self._obj_name)
                data = self._archive.read_file(name)
            except (OSError, ValueError) as error:
                self._archive.add_warning(self._obj_name, error)
                continue
            statements: dict[str, str] = {}
            for keyword, rest in iter_statements(data):
                if keyword == 'newmtl':
                    statements = {}
                    definition = _Definition(name, statements)
                    self._definitions.setdefault(rest, definition)
                else:
                    statements[keyword] = rest

    def _find_definition(self, material_name: str) -> _Definition | None:
        if material_name in self._definitions:
            return self._definitions[material_name]
        for name, definition in self._definitions.items():
            if name.lower().split() == material_name.lower().split():
                return definition
        if self._definitions and material_name not in ('', '(null)', 'None'):
            self._archive.add_warning(
                self._obj_name, f'material {material_name!r} is not defined'
            )
        return None

    def _decode_image(
        self, reference: str, referrer: str, channel: str, levels: str
    ) -> np.ndarray | None:
        """Decode an image and apply ``levels``, the arguments of ``-mm``."""
        try:
            data = self._archive.read_file(
                self._find_file(reference, referrer)
            )
            image = decode_texture(data, channel)
        except TEXTURE_ERRORS as error:
            self._archive.add_warning(
                referrer, f'cannot read the texture {reference}: {error}'
            )
            return None
        base, gain = _parse_pair(levels or '0', 1)
        return np.rint(255 * base + gain * image).clip(0, 255).astype(np.uint8)

    def _map_texture(
        self,
        definition: _Definition,
        keyword: str,
        channel: str,
        uv: np.ndarray | None,
    ) -> MappedTexture | None:
        if not (statement := definition.statements.get(keyword)):
            return None
        if uv is None:
            self._archive.add_warning(
                self._obj_name, f'faces with a {keyword} have no vt indices'
            )
            return None
        options, reference = _split_options(statement)
        if keyword == 'map_d':
            channel = _IMFCHAN_CHANNELS.get(
                options.get('imfchan', ''), channel
            )
        image = self._load_image(
            reference, definition.file_name, channel, options.get('mm', '')
        )
        if image is None:
            return None
        uv = uv * _parse_pair(options.get('s', ''), 1)
        uv += _parse_pair(options.get('o', ''), 0)
        clamp = options.get('clamp') == 'on'
        # The v axis of OBJ points up.
        return MappedTexture(image, uv * (1, -1) + (0, 1), (clamp, clamp))

    def _get_diffuse_factor(
        self, definition: _Definition, has_texture: bool
    ) -> np.ndarray | None:
        """Return Kd as linear RGB, or None if it is absent or unusable."""
        form = definition.statements.get('kd', '').split()[:1]
        if form in (['spectral'], ['xyz']):
            self._archive.add_warning(
                definition.file_name, f'"Kd {form[0]}" is not supported'
            )
            return None
        kd = definition.get_numbers('kd')
        # Maya writes "Kd 0 0 0" where a texture supplies the color.
        if not kd or (has_texture and (self._is_sweet_home or not any(kd))):
            return None
        return srgb_to_linear(np.clip(kd[:3] if kd[2:] else kd[:1] * 3, 0, 1))

    def apply_material(
        self,
        material_name: str,
        triangles: np.ndarray,
        uv: np.ndarray | None,
        colors: np.ndarray | None,
    ) -> Submesh:
        """Build the submesh for the faces of one material.

        Args:
            material_name: Argument of ``usemtl``; empty if there is none.
            triangles: F x 3 x 3 positions of the corners.
            uv: F x 3 x 2 values of ``vt``.
            colors: F x 3 x 3 linear vertex colors.

        Returns:
            The submesh, without a material if nothing specifies a color.
        """
        definition = self._find_definition(material_name)
        definition = definition or _Definition(self._obj_name, {})
        texture = self._map_texture(definition, 'map_kd', 'RGB', uv)
        factor = self._get_diffuse_factor(definition, texture is not None)

        alpha_texture = self._map_texture(definition, 'map_d', 'mask', uv)
        if self._is_sweet_home and texture and not alpha_texture:
            alpha_texture = self._map_texture(definition, 'map_kd', 'A', uv)
        # Exporters disagree on the sense of Tr, so d takes precedence.
        opacities = definition.get_numbers('d')
        opacities += [1 - x for x in definition.get_numbers('tr')] + [1]
        alpha = np.full(triangles.shape[:2], opacities[0])
        cutout = build_cutout(alpha, alpha_texture)

        if factor is None and texture is None and colors is None:
            return Submesh(material_name, triangles, cutout=cutout)
        return build_submesh(
            material_name,
            triangles,
            (1, 1, 1) if factor is None else factor,
            texture,
            colors,
            cutout,
            fmean(definition.get_numbers('ks') or [0]) > _MIN_GLOSSY_KS,
        )
