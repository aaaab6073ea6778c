"""The interfaces that datasets and commands require of a source of views."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mmsynssl.geometry import MAP_NAMES, View
from mmsynssl.utils.fingerprint import hash_files


class ViewSource(Protocol):
    """Views grouped by scene.

    Attributes:
        root: The directory of the source.
        scene_ids: An integer identifier for each scene.
        counts: The number of views in each scene.
        paired: Whether views 2k and 2k + 1 of a scene share a position.
    """

    root: Path
    scene_ids: np.ndarray
    counts: np.ndarray
    paired: bool

    @property
    def names(self) -> Sequence[str]:
        """The name of each scene."""

    @property
    def scene_keys(self) -> Sequence[str]:
        """For each scene, a key that it shares with its copies."""

    def read(
        self, scene: int, view: int, maps: Collection[str] = MAP_NAMES
    ) -> View:
        """Read a view by its indices, with at least ``maps`` filled in."""


class FileSource(ViewSource, Protocol):
    """A source that keeps each view in files of its own, and can be packed."""

    def list_scene_files(self, scene: int) -> list[Path]:
        """Return every file that determines the views of a scene."""


def compute_scene_keys(first_files: Sequence[Sequence[Path]]) -> list[str]:
    """Identify scenes by content, so that copies of a scene can be found.

    Args:
        first_files: For each scene, the image file and the depth file of its
            first view.

    Returns:
        A hexadecimal key for each scene.
    """
    digests = hash_files([path for paths in first_files for path in paths])
    rows = digests[:, :16].reshape(len(first_files), -1)
    return [row.tobytes().hex() for row in rows]
