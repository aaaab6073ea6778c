"""Bases of the form ``package::directory/file.py``.

MMEngine finds the package with ``pkg_resources``, which setuptools no longer
has, and accepts only names from a fixed table (mmengine issue 1410).
"""

import importlib.util
from pathlib import Path
from typing import Any

from mmsynssl.utils import UserError


def get_config_directory(package: str) -> Path:
    """Return the ``configs`` directory of an installed package or a checkout.

    Args:
        package: The import name, such as ``mmseg``.
    """
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise UserError(f'Install {package} to use a {package}:: config.')
    source = Path(spec.origin).parent
    installed = source / '.mim' / 'configs'
    return installed if installed.is_dir() else source.parent / 'configs'


def resolve_config(name: str) -> Path:
    """Return the path of a config file.

    Args:
        name: A file path, or ``package::path`` for a file in the ``configs``
            directory of an installed package.

    Raises:
        UserError: The package or the file does not exist.
    """
    package, separator, path = name.partition('::')
    file = get_config_directory(package) / path if separator else Path(name)
    if not file.is_file():
        relative_path = name.removeprefix('configs/')
        hint = 'Check the path.'
        if (get_config_directory('mmsynssl') / relative_path).is_file():
            hint = f'Did you mean mmsynssl::{relative_path}?'
        raise UserError(f'There is no config file {file}. {hint}')
    return file


def patch_package_bases(module: Any) -> None:
    """Resolve ``::`` bases with importlib, for any package."""
    upstream_get_cfg_path = module.Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if '::' not in cfg_path:
            return upstream_get_cfg_path(cfg_path, filename)
        return str(resolve_config(cfg_path)), cfg_path.partition('::')[0]

    module.Config._get_cfg_path = staticmethod(get_cfg_path)
    _patch_base_scopes(module.Config)


def _patch_base_scopes(config_class: Any) -> None:
    """Correct the ``_scope_`` that MMEngine adds to the dicts of a base.

    Upstream uses the package name, even if the base sets another
    ``default_scope``, as the transfer configs do. It also adds the key to
    ``collate_fn``, which then receives it as an argument.
    """
    upstream_convert = config_class._dict_to_config_dict

    def convert_config(
        cfg: Any, scope: str | None = None, **options: Any
    ) -> Any:
        if scope is None or not isinstance(cfg, dict):
            return upstream_convert(cfg, scope, **options)
        cfg = upstream_convert(
            cfg, cfg.get('default_scope') or scope, **options
        )
        if isinstance(cfg.get('collate_fn'), dict):
            cfg['collate_fn'].pop('_scope_', None)
        return cfg

    config_class._dict_to_config_dict = staticmethod(convert_config)
