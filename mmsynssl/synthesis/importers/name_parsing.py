"""Infers categories and room types from directory, file and catalog names."""

import re
from collections.abc import Container

from mmsynssl.synthesis.assets.catalog import CATEGORIES

_ROOM_TYPES = {
    'bathroom': 'bathroom',
    'bedroom': 'bedroom',
    'kitchen': 'kitchen',
    'living': 'living_room',
    'livingroom': 'living_room',
    'office': 'office',
}
_PLURAL_SUFFIXES = (
    ('ves', 'f'),
    ('ies', 'y'),
    ('sses', 'ss'),
    ('shes', 'sh'),
    ('ches', 'ch'),
    ('xes', 'x'),
    ('s', ''),
)
_CATEGORY_BY_ALIAS = {
    alias.replace('_', ''): name
    for name, category in CATEGORIES.items()
    for alias in (name, *category.aliases.split())
}


def split_words(name: str) -> list[str]:
    """Split a ``name`` such as 'NightStands' into lower-case ASCII words."""
    spaced = re.sub(r'([a-z]{2})([A-Z])', r'\1 \2', name)
    return re.findall(r'[a-z]+', spaced.lower())


def _list_singular_forms(word: str) -> list[str]:
    """Return ``word`` and each word of which it may be the plural."""
    return [word] + [
        word.removesuffix(plural) + singular
        for plural, singular in _PLURAL_SUFFIXES
        if word.endswith(plural)
    ]


def find_keywords(name: str, keywords: Container[str]) -> list[str]:
    """Find keywords in a name, in the singular or the plural.

    Args:
        name: A name or a path.
        keywords: Lower-case words in the singular.

    Returns:
        The keywords that occur in ``name``, in order of occurrence.
    """
    return [
        form
        for word in split_words(name)
        for form in _list_singular_forms(word)
        if form in keywords
    ]


def infer_category(name: str) -> str | None:
    """Infer a built-in category from the last words of a name.

    Args:
        name: A name such as 'Old oak chairs'.

    Returns:
        A key of ``CATEGORIES``, or None.
    """
    # Words after a number or a preposition only qualify the noun.
    phrases = re.split(r'\d+|\s(?:with|on|for)\s', name)
    words = next(filter(None, map(split_words, phrases)), [])
    for start in range(len(words)):
        for form in _list_singular_forms(''.join(words[start:])):
            if form in _CATEGORY_BY_ALIAS:
                return _CATEGORY_BY_ALIAS[form]
    return None


def infer_room_type(name: str) -> str | None:
    """Return the first room type that ``name`` mentions, or None."""
    keywords = find_keywords(name, _ROOM_TYPES)
    return _ROOM_TYPES[keywords[0]] if keywords else None


def is_room_type(name: str) -> bool:
    """Return whether ``name`` is a room type and nothing else."""
    letters = re.sub(r'[\s_-]', '', name.lower())
    return any(form in _ROOM_TYPES for form in _list_singular_forms(letters))
