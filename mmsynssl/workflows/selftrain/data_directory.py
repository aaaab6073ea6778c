"""Inspection of a directory of images, masks and unlabeled images."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmsynssl.tasks.dense_files import index_files_by_name, require_same_size
from mmsynssl.tasks.segmentation.class_files import read_class_file
from mmsynssl.tasks.segmentation.datasets import (
    MASK_SUFFIXES,
    MaskDataset,
    parse_ignored_values,
)
from mmsynssl.tasks.segmentation.masks import (
    IGNORE_INDEX,
    MaskEncoding,
    has_color_labels,
    unpack_color,
)
from mmsynssl.utils import UserError, track_progress
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.images import read_image_and_shape
from mmsynssl.visualization import Table

SPLITS = 'train', 'val'
# The class list, and its names in the exports of CVAT, Labelme and Roboflow.
_CLASS_FILES = 'classes.txt', 'labelmap.txt', 'class_names.txt', '_classes.csv'
_DIRECTORIES = (
    'images/train',
    'images/val',
    'masks/train',
    'masks/val',
    'photos',
)
# Roboflow ends the stem of each mask with this.
_MASK_TAG = '_mask'
_MAX_REPORTED_ERRORS = 5
# Images are decoded at about this size, which still detects damaged files.
_DECODED_SIZE = 64


@dataclass(frozen=True)
class _Mask:
    """What the check keeps of a mask.

    Attributes:
        path: Its file.
        size: The (height, width) of its image.
        values: Its distinct stored values.
        region_values: Those that fill a block of 2 x 2 pixels.
    """

    path: str
    size: tuple[int, int]
    values: list[int]
    region_values: list[int]


@dataclass(frozen=True)
class DataDirectory:
    """The result of checking a directory.

    Attributes:
        root: Its absolute path.
        dataset: The arguments of ``MaskDataset`` that all splits share.
        aspect_ratio: The median width over height of its labeled images.
        table: The number of masks of each split in which each class occurs.
    """

    root: Path
    dataset: dict[str, Any]
    aspect_ratio: float
    table: Table


def get_data_prefix(split: str) -> dict[str, str]:
    """Return the ``data_prefix`` of the split ``train`` or ``val``."""
    return dict(img_path=f'images/{split}', seg_map_path=f'masks/{split}')


def _raise_errors(errors: Sequence[str]) -> None:
    if errors:
        lines = [f'Problems in the labeled data: {len(errors):,}.']
        lines += errors[:_MAX_REPORTED_ERRORS]
        if len(errors) > _MAX_REPORTED_ERRORS:
            lines.append(f'And {len(errors) - _MAX_REPORTED_ERRORS:,} more.')
        raise UserError('\n'.join(lines))


def _find_mask_tag(root: Path) -> str:
    """Return the tag that ends the masks' names but not the images'."""
    images, masks = (root / name for name in get_data_prefix('train').values())
    mask_names = index_files_by_name(masks, 'masks', MASK_SUFFIXES)
    has_tag = all(name.endswith(_MASK_TAG) for name in mask_names)
    is_paired = (
        mask_names.keys() & index_files_by_name(images, 'images').keys()
    )
    return _MASK_TAG if has_tag and not is_paired else ''


def _pair_files(root: Path, split: str, tag: str) -> list[tuple[str, str]]:
    """Return the image and the mask of each sample of a split."""
    image_directory, mask_directory = (
        root / name for name in get_data_prefix(split).values()
    )
    images = index_files_by_name(image_directory, 'images')
    masks = index_files_by_name(mask_directory, 'masks', MASK_SUFFIXES, tag)
    _raise_errors(
        [
            f'{path} has no mask {mask_directory / name}{tag}.png. Add it, '
            'or move the image to photos.'
            for name, path in images.items()
            if name not in masks
        ]
    )
    return [(path, masks[name]) for name, path in images.items()]


def _read_masks(
    pairs: Sequence[tuple[str, str]], is_color: bool
) -> list[_Mask]:
    """Decode every image and mask, and report all that are unusable."""
    reader, masks, errors = MaskEncoding((), (), is_color), [], []
    for image_path, path in track_progress(pairs, 'Checking masks', 'mask'):
        try:
            _, size = read_image_and_shape(image_path, _DECODED_SIZE)
            values = reader.read_values(path)
            sample = dict(ori_shape=size, img_path=image_path)
            require_same_size(values, path, sample)
        except UserError as error:
            errors.append(str(error))
            continue
        corner = values[:-1, :-1]
        is_block = (
            (corner == values[1:, :-1])
            & (corner == values[:-1, 1:])
            & (corner == values[1:, 1:])
        )
        distinct = (np.unique(x).tolist() for x in (values, corner[is_block]))
        masks.append(_Mask(path, size, *distinct))
    _raise_errors(errors)
    return masks


def _are_indices(values: set[int]) -> bool:
    """Return whether values are class indices, of which some may be unused."""
    return len(values) > 1 and max(values) < 2 * len(values) + 2


def _find_classes(
    masks: Sequence[_Mask], ignored: list[int], is_color: bool
) -> dict[str, Any]:
    """Return the ``MaskDataset`` arguments for masks without a class list."""
    values = {value for mask in masks for value in mask.values} - {*ignored}
    thin_values = values.difference(*(mask.region_values for mask in masks))
    if len(values) > IGNORE_INDEX or 2 * len(thin_values) > len(values):
        example = max(masks, key=lambda mask: len(mask.values))
        raise UserError(
            f'The masks hold {len(values):,} distinct values, and '
            f'{example.path} holds {len(example.values):,}, as after '
            'antialiasing or lossy compression. Export them as PNG without '
            f'smoothing, with at most {IGNORE_INDEX} classes. If the values '
            'are correct, list the classes in classes.txt.'
        )
    if is_color:
        colors = [f'#{value:06x}' for value in sorted(values)]
        return dict(
            metainfo=dict(classes=colors),
            mask_colors=colors,
            ignore_value=[f'#{value:06x}' for value in ignored],
        )
    if _are_indices(indices := values - {IGNORE_INDEX}):
        # Unused indices stay, so that predictions have the masks' numbering.
        values = set(range(max(indices) + 1)) - {*ignored}
        ignored = sorted({*ignored, IGNORE_INDEX})
    return dict(
        metainfo=dict(classes=list(map(str, sorted(values)))),
        mask_values=sorted(values),
        ignore_value=ignored,
    )


def _read_classes(
    path: Path, masks: Sequence[_Mask], ignore_value: int | str | None
) -> dict[str, Any]:
    """Return the ``MaskDataset`` arguments for masks with a class list."""
    classes = read_class_file(path)
    arguments: dict[str, Any] = dict(class_file=path.name)
    if ignore_value is not None:
        arguments['ignore_value'] = ignore_value
    if classes.colors or classes.values or isinstance(ignore_value, str):
        return arguments
    values = {value for mask in masks for value in mask.values}
    count = len(classes.names)
    if count == 2 and values == {0, IGNORE_INDEX} and ignore_value is None:
        return dict(arguments, mask_values=[0, IGNORE_INDEX])
    if ignore_value is not None and ignore_value < count:
        if count not in values:
            raise UserError(
                f'With --ignore-value {ignore_value}, the last class of '
                f'{path} has the value {count}, which no mask holds. If the '
                'file names the ignored value, remove that line. Otherwise '
                'write each line as value,name.'
            )
        arguments['ignore_value'] = [ignore_value, IGNORE_INDEX]
    return arguments


def _count_classes(
    masks: Sequence[_Mask], encoding: MaskEncoding, errors: list[str]
) -> Counter:
    """Count the masks that hold each class, and add to ``errors``."""
    counts: Counter = Counter()
    known = {*encoding.class_values, *encoding.ignored_values}
    for mask in masks:
        counts.update(mask.values)
        if unknown := [value for value in mask.values if value not in known]:
            names = (
                map(unpack_color, unknown) if encoding.is_color else unknown
            )
            errors.append(
                f'{mask.path} holds {format_examples(list(map(str, names)))}, '
                'which is neither a class nor ignored. Correct the mask or '
                'the class list, or pass --ignore-value.'
            )
    return counts


def _build_class_table(
    dataset: MaskDataset, masks: dict[str, list[_Mask]]
) -> Table:
    """Check every mask against a dataset's classes, and count those."""
    encoding = dataset.get_data_info(0)['mask_encoding']
    errors: list[str] = []
    counts = [_count_classes(masks[s], encoding, errors) for s in SPLITS]
    _raise_errors(errors)

    def format_value(value: int) -> str:
        return f'#{value:06x}' if encoding.is_color else str(value)

    rows: list[list[Any]] = [
        [name, format_value(value), *(count[value] for count in counts)]
        for name, value in zip(
            dataset.metainfo['classes'], encoding.class_values
        )
    ]
    if sum(row[2] > 0 for row in rows) < 2 or not any(r[3] for r in rows):
        raise UserError(
            'The training masks need at least two classes that are not '
            'ignored, and the validation masks one. Check --ignore-value.'
        )
    ignored = ', '.join(map(format_value, encoding.ignored_values))
    note = f'Ignored values: {ignored or "none"}.'
    if missing := [row[0] for row in rows if not row[2]]:
        note += f' No training mask holds {format_examples(missing)}.'
    columns = ['Class', 'Value', 'Training masks', 'Validation masks']
    return Table('Classes', columns, rows, note)


def inspect_data_directory(
    directory: str | os.PathLike, ignore_value: int | str | None = None
) -> DataDirectory:
    """Find the classes of a directory, and check all its images and masks.

    Args:
        directory: It holds ``images/{train,val}``, ``masks/{train,val}``,
            ``photos`` and optionally a class list.
        ignore_value: The stored value or ``'#rrggbb'`` of unlabeled pixels.

    Returns:
        The arguments that read it.

    Raises:
        UserError: If a file is missing, unreadable or inconsistent.
    """
    root = Path(os.path.abspath(os.path.expanduser(directory)))
    for name in _DIRECTORIES:
        if not (root / name).is_dir():
            raise UserError(
                f'There is no directory {root / name}. --data takes a '
                f'directory that holds {", ".join(_DIRECTORIES)}.'
            )
    tag = _find_mask_tag(root)
    pairs = {split: _pair_files(root, split, tag) for split in SPLITS}
    files = {path.name.lower(): path for path in root.iterdir()}
    class_file = next(filter(None, map(files.get, _CLASS_FILES)), None)
    is_color = has_color_labels([path for _, path in pairs['train']])
    if class_file and read_class_file(class_file).colors:
        is_color = True
    elif class_file and is_color:
        raise UserError(
            f'The masks identify their classes by color. Write each line of '
            f'{class_file} as name:r,g,b.'
        )
    if ignore_value is not None and is_color != isinstance(ignore_value, str):
        expected = "a color such as '#e0e0c0'" if is_color else 'an integer'
        raise UserError(
            f'--ignore-value is {ignore_value}, but these masks need '
            f'{expected}.'
        )
    masks = {split: _read_masks(pairs[split], is_color) for split in SPLITS}
    all_masks = [mask for split in SPLITS for mask in masks[split]]
    if class_file:
        arguments = _read_classes(class_file, all_masks, ignore_value)
    else:
        ignored = parse_ignored_values(ignore_value, is_color)
        arguments = _find_classes(all_masks, ignored, is_color)
    arguments.update(data_root=str(root), mask_tag=tag)
    dataset = MaskDataset(data_prefix=get_data_prefix('train'), **arguments)
    ratios = [mask.size[1] / mask.size[0] for mask in all_masks]
    return DataDirectory(
        root,
        arguments,
        float(np.median(ratios)),
        _build_class_table(dataset, masks),
    )
