"""Views from a packed store, which can be rendered on demand."""

import functools
import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mmengine.dist import barrier, get_dist_info

from mmsynssl.geometry import MAP_NAMES, View
from mmsynssl.store import ShardStore
from mmsynssl.store.views import (
    QuantizedView,
    decompress_view,
    dequantize_view,
)
from mmsynssl.utils import UserError, get_cache_path, track_progress
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.resources import get_rank_cpu_count


class PackedSource:
    """The views of a store that ``mmsynssl render`` or ``pack`` wrote.

    Args:
        root: The directory of the store.
        scene_count: If given, only scenes with a lower number are used.

    Attributes:
        seed: The seed of a rendered store, or ``None`` for any other.
    """

    def __init__(self, root: PathLike, scene_count: int | None = None) -> None:
        self.root = Path(root)
        self.store = ShardStore(root)
        numbers, counts = self.store.list_shards()
        if self.store.kind != 'views' or not len(numbers):
            raise UserError(
                f'The store {root} holds no views. Repeat the '
                '`mmsynssl render` or `mmsynssl pack` command that created it.'
            )
        selected = (
            slice(None) if scene_count is None else numbers < scene_count
        )
        self.scene_ids, self.counts = numbers[selected], counts[selected]
        self.paired = bool(self.store.settings['paired'])
        self.seed: int | None = self.store.settings.get('seed')

    def _get_shard(self, scene: int) -> tuple[int, int]:
        """Return the number and the row count of a scene's shard."""
        return self.scene_ids.item(scene), self.counts.item(scene)

    def get_view_name(self, scene: int, view: int) -> str:
        """Return a file name for a view, from its shard's number and row."""
        return f'{self.scene_ids.item(scene):08d}_{view:04d}'

    def read_metadata(self, scene: int) -> dict[str, Any]:
        """Read the metadata of the shard of the scene with this index."""
        return self.store.read_metadata(*self._get_shard(scene))

    def read_scene_metadata(self) -> list[dict[str, Any]]:
        """Read the metadata of every scene's shard."""
        scenes = track_progress(
            range(len(self.counts)), str(self.root), 'scene'
        )
        return list(map(self.read_metadata, scenes))

    @functools.cached_property
    def _names_and_keys(self) -> tuple[list[str], list[str]]:
        names = [f'scene {number}' for number in self.scene_ids]
        if self.seed is not None:
            # The seed and the number determine the room. The other settings
            # determine how it is furnished and seen.
            return names, [f'{name} of seed {self.seed}' for name in names]
        keys = []
        for scene, metadata in enumerate(self.read_scene_metadata()):
            names[scene] = metadata.get('scene', names[scene])
            keys.append(metadata.get('key') or self._hash_first_view(scene))
        return names, keys

    def _hash_first_view(self, scene: int) -> str:
        row = self.store.read(*self._get_shard(scene), 0)
        return hashlib.sha256(row['img'] + row['depth']).hexdigest()

    @property
    def names(self) -> list[str]:
        """The name of each scene in the source that was packed."""
        return self._names_and_keys[0]

    @property
    def scene_keys(self) -> list[str]:
        """For each scene, a key that it shares with its copies."""
        return self._names_and_keys[1]

    def read(
        self, scene: int, view: int, maps: Collection[str] = MAP_NAMES
    ) -> View:
        """Read a view by its indices, decoding only ``maps``."""
        return dequantize_view(self.read_quantized(scene, view, maps))

    def read_quantized(
        self, scene: int, view: int, maps: Collection[str]
    ) -> QuantizedView:
        """Read a view like ``read``, but leave its maps quantized."""
        return self.read_row(scene, view, maps)[0]

    def read_row(
        self, scene: int, view: int, maps: Collection[str]
    ) -> tuple[QuantizedView, dict[str, Any]]:
        """Return the result of ``read_quantized``, and the stored columns."""
        shard = self._get_shard(scene)
        try:
            row = self.store.read(*shard, view)
            return decompress_view(row, maps), row
        except (OSError, ValueError) as error:
            raise UserError(
                f'View {view} of {self.store.get_shard_path(*shard)} is '
                f'damaged ({error}). Delete the file and repeat the command '
                'that created the store.'
            ) from error


def render_on_demand(
    root: PathLike | None, scenes: int, **settings: Any
) -> Path:
    """Render the scenes that a store lacks, dividing them among the ranks.

    Args:
        root: The directory of the store. By default it is in
            ``MMSYNSSL_CACHE``, keyed by the settings.
        scenes: The number of scenes that the store must have.
        **settings: The arguments of ``RenderSettings``, or of
            ``ObjectSettings`` if they include ``objects``.

    Returns:
        The directory of the store.
    """
    from mmsynssl.synthesis.job import render_dataset
    from mmsynssl.synthesis.settings import (
        ENGINE_VERSION,
        OBJECT_ENGINE_VERSION,
        ObjectSettings,
        build_settings,
    )

    render_settings = build_settings(**settings)
    cache_key: list[Any] = [ENGINE_VERSION, render_settings.to_dict()]
    if isinstance(render_settings, ObjectSettings) and not root:
        from mmsynssl.synthesis.objects.library import ObjectLibrary

        objects = ObjectLibrary(render_settings.objects)
        cache_key[1]['objects'] = objects.fingerprint_content()
        cache_key.append(OBJECT_ENGINE_VERSION)
    root = Path(root or get_cache_path('scenes', cache_key))
    rank, world_size = get_dist_info()
    worker_count = max(1, get_rank_cpu_count()) if world_size > 1 else None
    render_dataset(
        root, scenes, render_settings, worker_count, rank, world_size
    )
    barrier()
    return root
