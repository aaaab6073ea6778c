"""OpenMMLab depends on ``opencv-python``, which needs libGL."""

import shlex
import sys

# The `pip` on PATH may belong to another environment.
PIP = f'{shlex.quote(sys.executable)} -m pip'
HEADLESS_COMMAND = (
    f'{PIP} uninstall -y opencv-python opencv-python-headless && {PIP} '
    'install --force-reinstall --no-deps opencv-contrib-python-headless'
)
HEADLESS_FIX = (
    'OpenCV needs a graphics library that this machine lacks. Switch to the '
    f'headless build:\n  {HEADLESS_COMMAND}'
)


def lacks_graphics_library(error: BaseException) -> bool:
    """Return whether ``error`` is OpenCV failing to load a GUI library."""
    libraries = 'libGL.so', 'libglib', 'libgthread', 'libxcb'
    return isinstance(error, ImportError) and any(
        name in str(error) for name in libraries
    )
