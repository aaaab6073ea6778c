"""A dataset of pairs of views of synthetic scenes, with exact labels."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from mmsynssl.datasets.categories import CategoryMapper
from mmsynssl.datasets.pipeline import ViewCompose
from mmsynssl.datasets.sources import PackedSource, render_on_demand
from mmsynssl.datasets.splits import open_split
from mmsynssl.datasets.targets import SOURCE_MAPS, resolve_targets
from mmsynssl.datasets.view_cache import ViewCache, get_cache_capacity
from mmsynssl.geometry import VirtualCamera, build_rotated_pair, rotate_camera
from mmsynssl.registry import DATASETS
from mmsynssl.store.views import QuantizedView, quantize_view
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike


@DATASETS.register_module()
class SyntheticViewDataset(Dataset):
    """Pairs of views from a packed store, SceneNet RGB-D or another source.

    Without ``PackViews``, an item has one ``scene_id`` and arrays with a
    leading axis of two views: ``img`` (2 x H x W x 3 uint8 RGB), the
    ``targets``, ``intrinsics`` (2 x 3 x 3) and ``pose`` (2 x 4 x 4).

    Args:
        data_root: A source, or a directory with the sources ``train`` and
            ``val``.
        pipeline: The transforms of the two views.
        split: ``'train'``, ``'val'``, or ``None`` for every scene. Copies of
            validation scenes are left out of the training split.
        holdout_every: If ``data_root`` is a single source, one of this many
            scenes is in ``'val'`` and the rest are in ``'train'``. Scenes of
            a rendered store are chosen by number, and others by a hash of
            their name.
        pairing: ``'views'`` for one position and a small rotation (She & Xu,
            section 3.1.2), or ``'frames'`` for two frames of a trajectory.
        max_yaw: The maximum yaw in degrees by which the second view is warped.
            It does not apply to rendered pairs, which have a second view.
        max_pitch: The maximum pitch in degrees, likewise.
        targets: The labels to provide: built-in maps, or names registered in
            ``TARGET_FUNCTIONS``. Training replaces them by those that the
            model uses. A packed item has ``intrinsics`` and ``pose`` only if
            they are among them.
        pairs_per_scene: The maximum number of pairs of a scene, which are
            evenly spaced.
        render: ``scenes`` and the arguments of ``RenderSettings``. Missing
            scenes are rendered into ``data_root``, or else into the cache.
        test_mode: Whether an index always gets the same second view.
        families: Whether ``semantic`` is the object category, such as
            ``teapot``, instead of one of 13 coarse classes.
            ``metainfo['families']`` has the names of classes 1 onward.
        patches: The config of a dataset that gives pairs of patches, for the
            model's ``patch_head``.
        patch_items: The number of random items of that dataset in each item's
            ``patches``.
        cache: Whether to keep the decoded views in memory, if they fit in a
            quarter of what remains of the rank's memory after 2 GiB.

    Attributes:
        source: The source of the views.
        scenes: The indices in ``source`` of the scenes of this split.
        scene_sizes: The number of items of each scene, which are adjacent.
    """

    def __init__(
        self,
        data_root: PathLike | None = None,
        pipeline: Sequence[Mapping | Callable] = (),
        split: str | None = None,
        holdout_every: int = 50,
        pairing: str = 'views',
        max_yaw: float = 10.0,
        max_pitch: float = 5.0,
        targets: Sequence[str] = tuple(SOURCE_MAPS),
        pairs_per_scene: int | None = None,
        render: Mapping[str, Any] | None = None,
        test_mode: bool = False,
        families: bool = False,
        patches: Mapping[str, Any] | None = None,
        patch_items: int = 1,
        cache: bool = True,
    ) -> None:
        for name, value, choices in (
            ('split', split, ('train', 'val', None)),
            ('pairing', pairing, ('views', 'frames')),
        ):
            if value not in choices:
                raise UserError(
                    f'`{name}` is {value!r}; use one of {choices}.'
                )
        if holdout_every < 1:
            raise UserError(
                f'`holdout_every` is {holdout_every}; use 1 or more.'
            )
        # These come before rendering, so that errors are reported at once.
        resolve_targets(targets)
        self.pipeline = ViewCompose(pipeline)
        self.patches = DATASETS.build(patches) if patches else None
        self.patch_items = patch_items
        self.pairing = pairing
        self.max_angles = max_yaw, max_pitch
        self.test_mode = test_mode

        scene_count = None
        if render is not None:
            data_root = render_on_demand(data_root, **render)
            scene_count = render['scenes']
        elif data_root is None:
            raise UserError('Give the dataset a `data_root` or `render`.')
        self.split, train_split = open_split(
            data_root, split, holdout_every, scene_count
        )
        self.source, self.scenes = self.split.source, self.split.scenes
        self.data_root = self.source.root
        self._index_items(pairs_per_scene)
        self.metainfo: dict[str, Any] = dict(
            data_root=os.path.abspath(self.data_root),
            scenes=len(self.scenes),
            pairs=len(self),
        )

        self._cache_capacity = get_cache_capacity() if cache else 0
        self._categories = None
        if families:
            self._categories = CategoryMapper(self.source)
            if train_split.source is not self.source:
                self._categories.set_names(
                    CategoryMapper(train_split.source).names
                )
            self.metainfo['families'] = self._categories.names
        self.targets = targets

    def _index_items(self, pairs_per_scene: int | None) -> None:
        view_counts = self.source.counts[self.scenes]
        self._view_starts = np.cumsum(view_counts) - view_counts
        self._view_count = int(view_counts.sum())
        self._views_per_position = 2 if self.source.paired else 1
        self._position_counts = view_counts // self._views_per_position
        if self.pairing == 'frames' and self._position_counts.min() < 2:
            raise UserError(
                "pairing='frames' needs two camera positions in every scene, "
                f'and some scenes of {self.data_root} have one. Render more '
                'pairs.'
            )
        self.scene_sizes = self._position_counts.clip(max=pairs_per_scene)
        self._item_stops = np.cumsum(self.scene_sizes)

    @property
    def targets(self) -> Sequence[str]:
        """The names of the labels that an item provides."""
        return self._targets

    @targets.setter
    def targets(self, targets: Sequence[str]) -> None:
        built_in_targets, _ = resolve_targets(targets)
        self._targets = tuple(targets)
        self._maps = {
            SOURCE_MAPS[t] for t in built_in_targets if t in SOURCE_MAPS
        }
        self._clear_cache()

    def _clear_cache(self) -> None:
        self._cache = ViewCache(self._view_count, self._cache_capacity)

    def set_categories(
        self, names: Sequence[str], extend: bool = False
    ) -> None:
        """Adopt the class indices of a checkpoint or of another dataset.

        This has no effect unless ``families`` is true.

        Args:
            names: The category of each class, from class 1 onward.
            extend: Whether this dataset's other categories get the unused
                class indices. Otherwise they are class 0, which is ignored.
        """
        if self._categories is not None:
            self._categories.set_names(names, extend)
            self.metainfo['families'] = self._categories.names
            self._clear_cache()

    def __len__(self) -> int:
        return self._item_stops.item(-1)

    def _load_view(self, scene: int, view: int) -> QuantizedView:
        maps = self._maps
        if not isinstance(self.source, PackedSource):
            return quantize_view(self.source.read(scene, view, maps), maps)
        if self._categories is None or 'semantic' not in maps:
            return self.source.read_quantized(scene, view, maps)
        maps = maps - {'semantic'} | {'instance'}
        stored = self.source.read_quantized(scene, view, maps)
        classes = self._categories.map_instances(stored.instance, scene)
        return replace(stored, semantic=classes)

    def _get_camera(
        self, scene_index: int, position: int, offset: int = 0
    ) -> VirtualCamera:
        """Return view ``offset`` of a position in a scene of this split."""
        view = position * self._views_per_position + offset
        return VirtualCamera.from_view(
            self._cache.get_or_load(
                self._view_starts.item(scene_index) + view,
                lambda: self._load_view(self.scenes.item(scene_index), view),
            )
        )

    def _sample_pair(
        self, index: int, scene_index: int
    ) -> tuple[VirtualCamera, VirtualCamera]:
        item_count = self.scene_sizes.item(scene_index)
        position_count = self._position_counts.item(scene_index)
        index_in_scene = (
            index - self._item_stops.item(scene_index) + item_count
        )
        position = index_in_scene * position_count // item_count
        first = self._get_camera(scene_index, position)
        if self.pairing == 'views' and self.source.paired:
            return first, self._get_camera(scene_index, position, 1)
        rng: Any = (
            np.random.RandomState(index) if self.test_mode else np.random
        )
        if self.pairing == 'frames':
            position += rng.randint(1, position_count)
            return first, self._get_camera(
                scene_index, position % position_count
            )
        angles = (rng.uniform(-limit, limit) for limit in self.max_angles)
        pose = rotate_camera(first.view.pose, *angles)
        try:
            return build_rotated_pair(first.view, pose)
        except ValueError as error:
            raise UserError(
                f'A rotation of up to {self.max_angles} degrees can leave the '
                f'field of view of {self.data_root}. Lower max_yaw and '
                'max_pitch.'
            ) from error

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        scene_index = int(self._item_stops.searchsorted(index, side='right'))
        views = self._sample_pair(index, scene_index)
        item = self.pipeline(list(views), self.targets)
        if self.patches is not None:
            indices = np.random.randint(
                len(self.patches), size=self.patch_items
            )
            item['patches'] = [self.patches[i] for i in indices.tolist()]
        scene_id = self.source.scene_ids.item(self.scenes.item(scene_index))
        return {**item, 'scene_id': scene_id}
