"""Validation of the specs of workflows: suites, studies and self-training.

A spec is a dataclass. Its annotations give the accepted types, and
``Annotated[int, Constraint(...)]`` restricts the values.
"""

import dataclasses
import os
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from mmsynssl.compat.configs import get_config_directory
from mmsynssl.utils import UserError, format_suggestion

Spec = TypeVar('Spec')

_TYPE_NAMES = {
    bool: 'True or False',
    int: 'an integer',
    float: 'a number',
    str: 'a string',
    os.PathLike: 'a path',
    types.NoneType: 'None',
    Any: 'any value',
}
_UNIONS = typing.Union, types.UnionType


@dataclasses.dataclass(frozen=True)
class Constraint:
    """A condition on a value whose type is correct.

    Args:
        is_valid: Returns whether the value is accepted.
        description: The accepted values, to follow "must be".
    """

    is_valid: Callable[[Any], Any]
    description: str


def _is_regular_expression(pattern: str) -> bool:
    try:
        return re.compile(pattern) is not None
    except re.error:
        return False


RegularExpression = Annotated[
    str, Constraint(_is_regular_expression, 'a regular expression')
]
PositiveInt = Annotated[
    int, Constraint(lambda value: value >= 1, 'an integer of at least 1')
]
PositiveFloat = Annotated[
    float, Constraint(lambda value: value > 0, 'a number above 0')
]


def _matches_type(value: Any, annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        base, constraint = arguments
        return _matches_type(value, base) and bool(constraint.is_valid(value))
    if origin in _UNIONS:
        return any(_matches_type(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin is Mapping:
        return isinstance(value, Mapping) and all(
            all(map(_matches_type, item, arguments)) for item in value.items()
        )
    if origin is Sequence:
        return isinstance(value, list | tuple | range) and all(
            _matches_type(item, arguments[0]) for item in value
        )
    if origin is bool:
        return isinstance(value, int) and value in (0, 1)
    if origin in (int, float):
        return isinstance(value, int | origin) and not isinstance(value, bool)
    return origin is Any or isinstance(value, origin)


def _describe_type(annotation: Any) -> str:
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        return arguments[1].description
    if origin in _UNIONS:
        return ' or '.join(map(_describe_type, arguments))
    if origin is Literal:
        return ' or '.join(map(repr, arguments))
    if origin is Mapping:
        details = [
            f'each {role} {_describe_type(argument)}'
            for role, argument in zip(('key', 'value'), arguments)
            if argument is not Any and (role, argument) != ('key', str)
        ]
        return f'a dict ({"; ".join(details)})' if details else 'a dict'
    if origin is Sequence:
        return f'a list (each item {_describe_type(arguments[0])})'
    return _TYPE_NAMES.get(origin) or f'a {origin.__name__}'


def check_keys(
    values: Mapping[str, Any],
    known_keys: Collection[str],
    source: str,
    advice: str = 'Remove it.',
) -> None:
    """Reject a misspelled key, which would otherwise have no effect.

    Args:
        values: The user's values.
        known_keys: The accepted keys.
        source: Where the values are from, such as ``'selftrain'``.
        advice: The fix to give if no known key is similar.

    Raises:
        UserError: If a key is unknown.
    """
    for key in values:
        if key not in known_keys:
            hint = format_suggestion(str(key), known_keys) or f' {advice}'
            raise UserError(f'{source} has no key {key!r}.{hint}')


def parse_spec(
    cls: type[Spec],
    values: Mapping[str, Any],
    source: str,
    advice: str = 'Remove it.',
) -> Spec:
    """Build a spec after checking the keys, types and values of its fields.

    Args:
        cls: A dataclass. Its annotations may use plain types, unions,
            ``Literal``, ``Mapping``, ``Sequence`` and ``Annotated`` with one
            :class:`Constraint`.
        values: The user's values, by field name.
        source: Where they are from, such as a file name or ``'selftrain'``.
        advice: The fix to give for an unknown key that resembles no field.

    Returns:
        The instance of ``cls``.

    Raises:
        UserError: If a key is unknown or missing, or its value is invalid.
    """
    annotations = typing.get_type_hints(cls, include_extras=True)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    check_keys(values, [field.name for field in fields], source, advice)
    for field in fields:
        name, annotation = field.name, annotations[field.name]
        expected = _describe_type(annotation)
        if name in values and not _matches_type(values[name], annotation):
            raise UserError(
                f'`{name}` in {source} must be {expected}, not '
                f'{values[name]!r}.'
            )
        is_required = field.default is field.default_factory
        if is_required and name not in values:
            raise UserError(f'{source} needs the key `{name}`: {expected}.')
    return cls(**values)


def resolve_relative_path(path: str, spec_path: Path) -> str:
    """Resolve a path from the spec's directory, unless it has ``::``."""
    return path if '::' in path else os.path.join(spec_path.parent, path)


def find_spec_file(name: str, directory: str) -> str:
    """Resolve the name of a shipped suite or study to its file.

    Args:
        name: The stem of a shipped file, or the path of a ``.py`` file.
        directory: The directory of the shipped files, below ``configs/``.

    Returns:
        The path of the file.

    Raises:
        UserError: If ``name`` is neither.
    """
    paths = (get_config_directory('mmsynssl') / directory).glob('[!_]*.py')
    shipped = {path.stem: str(path) for path in paths}
    if name in shipped or name.endswith('.py'):
        return shipped.get(name, name)
    raise UserError(
        f'There is no {name!r} among the shipped {directory}. Give a .py '
        f'file, or one of {", ".join(sorted(shipped))}.'
    )
