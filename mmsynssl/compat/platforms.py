"""The operating system check.

Data loading, file locks and preemption use ``fork``, ``fcntl`` and
``sigwaitinfo``. Windows has none of them, and macOS lacks the last.
"""

import sys
from types import ModuleType

_ALTERNATIVES = dict(
    darwin=('macOS', 'in a Linux container or virtual machine'),
    win32=('Windows', 'under WSL 2 or in a Linux container'),
)


def get_platform_error() -> str | None:
    """Return why this operating system is unsupported; ``None`` on Linux."""
    if sys.platform == 'linux':
        return None
    name, alternative = _ALTERNATIVES.get(
        sys.platform, (sys.platform, 'on a Linux machine')
    )
    return (
        f'Only Linux is supported, and this system is {name}. Install and '
        f'run mmsynssl {alternative}.'
    )


def require_linux(module: ModuleType) -> None:
    """Fail the import of ``module`` on an unsupported operating system."""
    if message := get_platform_error():
        raise ImportError(message, name=module.__name__)
