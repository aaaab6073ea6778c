"""An atomic write for the grammar cache of yapf, which MMEngine imports.

yapf renames the cache file into position before flushing it. Another rank that
starts at the same moment reads an incomplete file and fails with an EOFError.
"""

import pickle
from contextlib import suppress
from typing import Any

from mmsynssl.utils import UserError, atomic_write


def patch_dump(module: Any) -> None:
    """Make ``Grammar.dump`` write its file atomically."""

    def dump(grammar: Any, filename: str) -> None:
        # The cache is optional, so an unwritable directory is not an error.
        with suppress(UserError), atomic_write(filename) as temporary_path:
            temporary_path.write_bytes(pickle.dumps(vars(grammar)))

    module.Grammar.dump = dump
