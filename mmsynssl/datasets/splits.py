"""Dividing scenes into a training and a validation split that share none."""

import hashlib
import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from mmengine.logging import print_log

from mmsynssl.datasets.sources import PackedSource, ViewSource, open_source
from mmsynssl.utils import UserError
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.files import PathLike

# The end of a scene's name that only numbers a trajectory through a room, as
# in `chess/seq-01` or ScanNet's `scene0000_01`.
_TRAJECTORY_SUFFIX = re.compile(
    r'/(traj|trajectory|seq|sequence|cam|camera|take)[-_ ]?\d+$'
    r'|(?<=scene\d{4})_\d\d$',
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Split:
    """Some scenes of a source.

    Attributes:
        source: The source.
        scenes: The indices of the scenes in ``source``.
    """

    source: ViewSource
    scenes: np.ndarray

    @classmethod
    def from_source(cls, source: ViewSource) -> 'Split':
        """Return the split that has every scene of ``source``."""
        return cls(source, np.arange(len(source.counts)))

    @property
    def is_rendered(self) -> bool:
        """Whether ``mmsynssl render`` wrote the source."""
        return getattr(self.source, 'seed', None) is not None


def find_split_directories(root: PathLike) -> dict[str, Path]:
    """Return the ``train`` and ``val`` directories of ``root``, by split.

    Letter case is ignored. Beside a training directory, ``valid`` and
    ``validation`` are accepted too.
    """
    directories = {
        path.name.lower(): path
        for path in sorted(Path(root).glob('[tTvV]*'))
        if path.is_dir()
    }
    if 'train' in directories:
        for alias in filter(directories.__contains__, ('valid', 'validation')):
            directories.setdefault('val', directories[alias])
    return {s: directories[s] for s in ('train', 'val') if s in directories}


def _hash_room_names(names: Sequence[str]) -> np.ndarray:
    """Map each scene's room to a uniformly distributed number in [0, 1]."""
    rooms = [_TRAJECTORY_SUFFIX.sub('', name) for name in names]
    values = []
    # A parent of all scenes, as in `sequences/seq-01`, is not a room.
    for room in rooms if len(set(rooms)) > 1 else names:
        room = unicodedata.normalize('NFC', room)
        digest = hashlib.sha256(os.fsencode(room)).digest()
        values.append(int.from_bytes(digest[:8]) / 2**64)
    return np.array(values)


def hold_out_scenes(source: ViewSource, interval: int) -> dict[str, Split]:
    """Split a source so that added scenes move no training scene to ``val``.

    A store holds out the scenes whose number is a multiple of ``interval``,
    unless its ``holdout`` setting is ``'name'``. Such a store, and every other
    source, holds out the rooms whose name hashes into the lowest
    ``1 / interval`` of the range, or else the room with the lowest hash. A
    packed copy therefore has the same split as its source.

    Args:
        source: The source.
        interval: One of this many scenes is held out, on average.

    Returns:
        The ``train`` and ``val`` splits, either of which may be empty.
    """
    if (
        isinstance(source, PackedSource)
        and source.store.settings.get('holdout') != 'name'
    ):
        is_held_out = source.scene_ids % interval == 0
    else:
        hashes = _hash_room_names(source.names)
        is_held_out = hashes <= max(1 / interval, hashes.min())
    return dict(
        train=Split(source, np.flatnonzero(~is_held_out)),
        val=Split(source, np.flatnonzero(is_held_out)),
    )


def _find_shared_scenes(train: Split, val: Split) -> np.ndarray:
    """Return for each training scene whether it is a validation scene too."""
    train_keys, val_keys = train.source.scene_keys, val.source.scene_keys
    held_out_keys = {val_keys[scene] for scene in val.scenes}
    return np.array(
        [train_keys[s] in held_out_keys for s in train.scenes], bool
    )


def _describe_shared_scenes(train: Split, val: Split, mask: np.ndarray) -> str:
    names = train.source.names
    examples = format_examples([names[scene] for scene in train.scenes[mask]])
    return (
        f'{mask.sum():,} of the {len(mask):,} training scenes of '
        f'{train.source.root} are the same rooms as validation scenes of '
        f'{val.source.root}: {examples}.'
    )


def describe_overlap(train: Split, val: Split) -> str | None:
    """Return a message that names the scenes in both splits, if any.

    Rendered scenes are equal if they have the same seed and number. Other
    scenes are equal if their first image and depth files are.
    """
    is_shared = _find_shared_scenes(train, val)
    if not is_shared.any():
        return None
    advice = 'Remove them from one of the two splits.'
    if train.is_rendered:
        advice = (
            'Render the validation store with another --seed, or use one '
            "store with split='train' and split='val'."
        )
    return f'{_describe_shared_scenes(train, val, is_shared)} {advice}'


def require_disjoint_splits(train: Split, val: Split) -> None:
    """Raise ``UserError`` if a training scene is a validation scene too.

    Validating on a copy of the complete training set is allowed, unless it is
    rendered: nobody makes such a copy by accident, and it is the usual way to
    test that a model can overfit.
    """
    is_copy = not train.is_rendered and _find_shared_scenes(train, val).all()
    if not is_copy and (message := describe_overlap(train, val)):
        raise UserError(message)


def exclude_validation_scenes(train: Split, val: Split) -> Split:
    """Return ``train`` without its copies of validation scenes.

    If nothing would remain, ``train`` is returned unchanged with a warning;
    see ``require_disjoint_splits``.
    """
    is_shared = _find_shared_scenes(train, val)
    if not is_shared.any():
        return train
    message = _describe_shared_scenes(train, val, is_shared)
    if is_shared.all():
        message += ' Validation therefore measures the training error.'
    else:
        message += ' They are left out of training.'
        train = replace(train, scenes=train.scenes[~is_shared])
    print_log(message, 'current', logging.WARNING)
    return train


def _open_if_readable(directory: Path | None) -> Split | None:
    """Open the opposite split, whose errors its own dataset reports."""
    try:
        return Split.from_source(open_source(directory)) if directory else None
    except UserError:
        return None


def open_split(
    root: PathLike,
    name: str | None,
    holdout_every: int,
    scene_count: int | None = None,
) -> tuple[Split, Split]:
    """Open one split of a data root.

    Args:
        root: A source, or a directory with a ``train`` and a ``val`` source.
        name: ``'train'``, ``'val'``, or ``None`` for every scene of the
            source, which is ``train`` if ``root`` has both.
        holdout_every: The ``interval`` of ``hold_out_scenes``, which is used
            if ``root`` is a single source.
        scene_count: If given, ``root`` is a store, and only its scenes with a
            lower number are used.

    Returns:
        The split, and the split whose classes it must use. The second is the
        training split for a rendered validation store, and else the first.

    Raises:
        UserError: If the split is empty, or a rendered scene is in both.
    """
    directories = find_split_directories(root)
    if scene_count is None and directories:
        name = name or next(iter(directories))
        source = open_source(directories.get(name, Path(root, name)))
        splits = {name: Split.from_source(source)}
        other_name = 'val' if name == 'train' else 'train'
        # Only the training split drops copies, and it may be slow to open.
        needs_other = name == 'train' or splits[name].is_rendered
        if needs_other and (
            other := _open_if_readable(directories.get(other_name))
        ):
            splits[other_name] = other
    else:
        source = (
            open_source(root)
            if scene_count is None
            else PackedSource(root, scene_count)
        )
        if name is None:
            return (Split.from_source(source),) * 2
        splits = hold_out_scenes(source, holdout_every)

    split = splits[name]
    if not len(split.scenes):
        raise UserError(
            f'{root} has too few scenes to hold some out for validation and '
            'train on the rest. Render or add more.'
        )
    if len(splits) == 2 and split.is_rendered:
        require_disjoint_splits(**splits)
        return split, splits['train']
    if len(splits) == 2 and name == 'train':
        split = exclude_validation_scenes(**splits)
    return split, split
