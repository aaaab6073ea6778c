"""The class lists that annotation tools export beside their masks."""

import re
from dataclasses import dataclass

from mmsynssl.utils import UserError, read_lines
from mmsynssl.utils.files import PathLike

_SEPARATOR = r'\s*[,;\s]\s*'
_COLOR = _SEPARATOR.join([r'(?P<r>\d+)', r'(?P<g>\d+)', r'(?P<b>\d+)'])
_LINE_FORMATS = {
    # CVAT's labelmap.txt, and CamVid's class_dict.csv
    'name:r,g,b': rf'(?P<name>.+?)\s*[:,;\t]\s*{_COLOR}(:.*)?',
    # label_colors.txt of CamVid, and of CVAT's CamVid export
    'r g b name': rf'{_COLOR}{_SEPARATOR}(?P<name>.+)',
    # Roboflow's _classes.csv
    'value,name': r'(?P<value>\d+)\s*[,;\t]\s*(?P<name>.+)',
    # Labelme's class_names.txt
    'name': r'(?P<name>[^:;\t]+)',
}
_HEADER = r'#.*|pixel value\W+class|\w+\W+r(ed)?\W+g(reen)?\W+b(lue)?'
# Labelme reserves the first line of labels.txt for the ignored label.
_LABELME_IGNORED_NAME = '__ignore__'


@dataclass(frozen=True)
class ClassFile:
    """The content of a class list, in the order of its lines.

    Attributes:
        names: The class names.
        values: The gray value of each class, if the file gives them.
        colors: The RGB color of each class, if the file gives them.
    """

    names: list[str]
    values: list[int] | None = None
    colors: list[list[int]] | None = None


def read_class_file(path: PathLike) -> ClassFile:
    """Parse a class list of CVAT, Labelme, Roboflow or CamVid.

    Args:
        path: A text file whose lines all have one of the forms
            ``name:r,g,b``, ``r g b name``, ``value,name`` and ``name``.

    Returns:
        The class names, with their values or colors.

    Raises:
        UserError: If the lines do not share one of these forms.
    """
    lines = [line.replace('"', '') for line in read_lines(path)]
    lines = [
        line
        for line in lines
        if line != _LABELME_IGNORED_NAME
        and not re.fullmatch(_HEADER, line, re.IGNORECASE)
    ]
    for pattern in _LINE_FORMATS.values():
        matches = [m for line in lines if (m := re.fullmatch(pattern, line))]
        if matches:
            break
    if not matches or len(matches) < len(lines):
        matched_lines = {match[0] for match in matches}
        line = next((x for x in lines if x not in matched_lines), '')
        raise UserError(
            f'{path} has the line {line[:80]!r}. Give every class one line, '
            f'all in one of the forms {list(_LINE_FORMATS)}.'
        )
    names = [match['name'] for match in matches]
    if 'value' in matches[0].groupdict():
        return ClassFile(names, values=[int(m['value']) for m in matches])
    if 'r' in matches[0].groupdict():
        colors = [[int(m[channel]) for channel in 'rgb'] for m in matches]
        return ClassFile(names, colors=colors)
    return ClassFile(names)
