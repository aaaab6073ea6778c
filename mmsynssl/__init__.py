"""Vision models from synthetic scenes and unlabeled images."""

import os

from mmsynssl import compat
from mmsynssl.version import __version__

# OpenMP threads that spin at a barrier starve the thread they wait for when
# other processes are busy. libgomp reads this when torch is imported.
if 'OMP_WAIT_POLICY' not in os.environ:
    os.environ.setdefault('GOMP_SPINCOUNT', '1000')

compat.install_required_patches()

__all__ = ['__version__']
