import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pytest

from mmsynssl.utils import UserError
from mmsynssl.workflows.spec import PositiveInt, RegularExpression, parse_spec


@dataclass
class ExampleSpec:
    name: str
    count: PositiveInt | None = None
    weight: float = 1.0
    mode: Literal['online', 'offline'] = 'online'
    flip: bool = False
    seeds: Sequence[int] = ()
    scores: Mapping[RegularExpression, float] = field(default_factory=dict)


def test_valid_values_are_unchanged():
    values = dict(name='a', count=None, weight=2, seeds=[1], scores={'a+': 1})
    assert parse_spec(ExampleSpec, values, 'file') == ExampleSpec(**values)


@pytest.mark.parametrize(
    'values, message',
    [
        (dict(count=0), 'an integer of at least 1 or None, not 0'),
        (dict(count=1.5), 'not 1.5'),
        (dict(weight=True), '`weight` in file must be a number'),
        (dict(mode='Online'), "'online' or 'offline', not 'Online'"),
        (dict(flip='False'), 'True or False'),
        (dict(seeds='12'), 'a list (each item an integer)'),
        (dict(scores={'(': 1}), 'each key a regular expression'),
        (dict(seed=[1]), "file has no key 'seed'. Did you mean 'seeds'?"),
        (dict(xyz=1), 'Remove it.'),
    ],
)
def test_invalid_value_is_named(values, message):
    with pytest.raises(UserError, match=re.escape(message)):
        parse_spec(ExampleSpec, dict(name='a', **values), 'file')


def test_missing_key_is_named():
    with pytest.raises(UserError, match='file needs the key `name`'):
        parse_spec(ExampleSpec, {}, 'file')
