"""Fingerprints of the user's own Python modules."""

import ast
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import mmengine.registry
from mmengine.registry import Registry

from mmsynssl.utils import hash_settings

_LIBRARY_PACKAGES = frozenset(
    ['mmsynssl', 'mmengine', 'mmcv', 'mmpretrain', 'mmseg', 'mmdet']
)
_LIBRARY_DIRECTORIES = frozenset(['site-packages', 'dist-packages'])


def _list_imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    """Yield the absolute names that a module's import statements mention."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                relative_name = '.' * node.level + (node.module or '')
                name = importlib.util.resolve_name(relative_name, package)
                yield from (f'{name}.{alias.name}' for alias in node.names)


def _list_defining_modules(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield the module of each registered class that ``settings`` names."""
    words = set(re.findall(r'\w+', str(settings)))
    roots = vars(mmengine.registry).values()
    registries = [root for root in roots if isinstance(root, Registry)]
    while registries:
        registry = registries.pop()
        registries += registry.children.values()
        for name in words & registry.module_dict.keys():
            yield getattr(registry.module_dict[name], '__module__', '')


def _is_library(name: str) -> bool:
    """Return whether a module is installed, without importing its package."""
    package = name.partition('.')[0]
    if package in _LIBRARY_PACKAGES:
        return True
    if (spec := importlib.util.find_spec(package)) is None:
        return True
    path = Path(
        spec.origin or next(iter(spec.submodule_search_locations or ['']))
    )
    is_standard = path.is_relative_to(os.path.dirname(os.__file__))
    return is_standard or not _LIBRARY_DIRECTORIES.isdisjoint(path.parts)


def fingerprint_user_code(settings: Mapping[str, Any]) -> dict[str, str]:
    """Fingerprint the user's modules that a config depends on.

    These are its ``custom_imports``, the modules that define its registered
    types, and the modules that those import. Installed packages, comments and
    formatting are ignored.

    Args:
        settings: The keys of a config that determine a result.

    Returns:
        The hash of the source code of each module, by name.
    """
    imports = settings.get('custom_imports', {}).get('imports') or []
    pending = [imports] if isinstance(imports, str) else list(imports)
    pending += _list_defining_modules(settings)
    hashes, visited = {}, {''}
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        pending.append(name.rpartition('.')[0])
        with suppress(ImportError, ValueError):  # not the name of a module
            spec = (
                None if _is_library(name) else importlib.util.find_spec(name)
            )
            if spec and spec.origin and spec.origin.endswith('.py'):
                tree = ast.parse(Path(spec.origin).read_bytes())
                hashes[name] = hash_settings(ast.unparse(tree))
                pending += _list_imports(tree, spec.parent)
    return hashes
