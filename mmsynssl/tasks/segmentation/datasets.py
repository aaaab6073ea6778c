"""Datasets of images with semantic segmentation masks."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import (
    index_files_by_name,
    read_sample_names,
    require_path,
    select_paths,
)
from mmsynssl.tasks.reduced_decoding import enable_reduced_decoding
from mmsynssl.tasks.segmentation.class_files import ClassFile, read_class_file
from mmsynssl.tasks.segmentation.masks import (
    IGNORE_INDEX,
    MaskEncoding,
    has_color_labels,
    is_bilevel_format,
    is_black_and_white,
    parse_color,
    unpack_color,
)
from mmsynssl.utils import UserError
from mmsynssl.visualization import colorize_map

MASK_SUFFIXES = '.png', '.mat', '.tif', '.tiff', '.bmp'
_IGNORED_CLASS_NAME = re.compile(
    r'_*(background|ignored?|unlabell?ed|void)_*', re.IGNORECASE
)


def _replace_loader(transform: Any) -> Any:
    """Replace the config of an upstream loader with a validating one."""
    name = str(transform.get('type')) if isinstance(transform, Mapping) else ''
    if name.endswith('LoadAnnotations'):
        return dict(type='mmsynssl.LoadMask')
    if name.endswith('LoadImageFromFile'):
        has_arguments = set(transform) - {'type', '_scope_'}
        if not has_arguments:
            return dict(type='mmsynssl.LoadUprightImage')
    return transform


def parse_ignored_values(ignore_value: Any, is_color: bool) -> list[int]:
    """Convert ``ignore_value`` to stored values or packed colors."""
    if ignore_value is None or (is_color and ignore_value == IGNORE_INDEX):
        return []
    is_scalar = isinstance(ignore_value, int | str)
    values = [ignore_value] if is_scalar else list(ignore_value)
    are_integers = all(isinstance(value, int) for value in values)
    if is_color:
        colors = [values] if values and are_integers else values
        return list(map(parse_color, colors))
    if not are_integers:
        raise UserError(
            f'ignore_value is {ignore_value!r}, but the masks are not read by '
            'color. Give integers, or set mask_colors.'
        )
    return values


def _remove_ignored_classes(
    classes: ClassFile, ignore_value: Any
) -> ClassFile:
    """Remove the entries whose value or color is ``ignore_value``."""
    is_color = classes.colors is not None
    keys = classes.values or list(map(parse_color, classes.colors or []))
    if not keys or ignore_value == IGNORE_INDEX:
        return classes
    ignored = parse_ignored_values(ignore_value, is_color)
    indices = [index for index, key in enumerate(keys) if key not in ignored]
    return ClassFile(
        [classes.names[index] for index in indices],
        classes.values and [classes.values[index] for index in indices],
        classes.colors and [classes.colors[index] for index in indices],
    )


@DATASETS.register_module()
class MaskDataset(BaseDataset):
    """Images and masks that are paired by their relative paths.

    ``data_prefix`` names the directories ``img_path`` and ``seg_map_path``,
    and ``metainfo`` the ``classes``. ``ann_file`` lists the sample names;
    without it, every image is a sample.

    A mask holds gray values, palette indices or colors. Masks are read by
    color if ``mask_colors`` is given, or if ``metainfo`` has a ``palette`` and
    the masks are RGB. With two classes, 1-bit masks give classes 0 and 1.

    Args:
        reduce_zero_label: Whether 0 is ignored and the classes start at 1.
        mask_values: The stored value of each class. The default is 0, 1, 2
            and so on, skipping ``ignore_value``.
        pipeline: The transforms. mmseg's ``LoadImageFromFile`` and
            ``LoadAnnotations`` are replaced by ``LoadUprightImage`` and
            ``LoadMask``, which reject unknown values.
        ignore_value: The stored value of unlabeled pixels, a list of such
            values, or ``None``. For color masks, ``'#rrggbb'`` or a list of
            colors. The default is 255, unless 255 is a class. These pixels
            get the label 255, whatever their stored value.
        mask_colors: The color of each class, as ``(r, g, b)`` or
            ``'#rrggbb'``.
        class_file: A class list below ``data_root`` that gives ``classes``,
            and ``mask_colors`` or ``mask_values``: CVAT's ``labelmap.txt``,
            Labelme's ``class_names.txt`` or Roboflow's ``_classes.csv``.
            An entry that matches ``ignore_value`` is not a class.
        mask_tag: The end of each mask's stem, such as Roboflow's ``_mask``.
            The masks may then be in the directory of the images.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    def __init__(
        self,
        reduce_zero_label: bool = False,
        mask_values: Sequence[int] | None = None,
        pipeline: Sequence[Any] = (),
        ignore_value: Any = IGNORE_INDEX,
        mask_colors: Sequence[Any] | None = None,
        class_file: str | None = None,
        mask_tag: str = '',
        **kwargs: Any,
    ) -> None:
        metainfo = dict(kwargs.pop('metainfo', None) or {})
        if class_file is not None:
            path = os.path.join(kwargs.get('data_root') or '', class_file)
            classes = read_class_file(require_path(path, 'the class list'))
            classes = _remove_ignored_classes(classes, ignore_value)
            metainfo['classes'] = classes.names
            mask_values = mask_values or classes.values
            mask_colors = mask_colors or classes.colors
        if mask_colors is not None:
            colors = [list(unpack_color(parse_color(c))) for c in mask_colors]
            metainfo.setdefault('palette', colors)
        self.reduce_zero_label = reduce_zero_label
        self.mask_values, self.mask_colors = mask_values, mask_colors
        self.ignore_value, self.mask_tag = ignore_value, mask_tag
        self._has_palette = 'palette' in {**self.METAINFO, **metainfo}
        super().__init__(
            metainfo=metainfo,
            pipeline=list(map(_replace_loader, pipeline)),
            **kwargs,
        )
        enable_reduced_decoding(self.pipeline.transforms)

    @classmethod
    def _load_metainfo(cls, metainfo: Any = None) -> dict:
        metainfo = super()._load_metainfo(metainfo)
        class_count = len(metainfo.get('classes', ()))
        if not 0 < class_count <= IGNORE_INDEX:
            raise UserError(
                f'Name 1 to {IGNORE_INDEX} classes in '
                'metainfo=dict(classes=[...]) or in class_file.'
            )
        palette = colorize_map('seg', np.arange(class_count) + 1).tolist()
        return {'palette': palette, **metainfo}

    def _build_encoding(
        self, values: Sequence[int], is_color: bool
    ) -> MaskEncoding:
        """Validate the stored values of the classes against the ignored."""
        class_count = len(self.metainfo['classes'])
        ignored = set(parse_ignored_values(self.ignore_value, is_color))
        if self.ignore_value == IGNORE_INDEX:
            ignored -= set(values)
        if self.reduce_zero_label and not is_color and 0 not in values:
            ignored.add(0)
        if not len(set(values) - ignored) == len(values) == class_count:
            name = 'mask_colors' if is_color else 'mask_values'
            entries = list(map(unpack_color, values) if is_color else values)
            raise UserError(
                f'{name} is {entries}. Give each of the {class_count} classes '
                'one distinct entry that is not ignore_value.'
            )
        return MaskEncoding(tuple(values), tuple(sorted(ignored)), is_color)

    def _get_default_values(self) -> list[int]:
        """Return the smallest values that are not ignored, one a class."""
        classes = self.metainfo['classes']
        ignored = parse_ignored_values(self.ignore_value, False)
        for index, name in enumerate(classes):
            if index in ignored and _IGNORED_CLASS_NAME.fullmatch(str(name)):
                raise UserError(
                    f'ignore_value is {index}, which is also the index of the '
                    f'class {name!r}. Remove that name from the classes.'
                )
        if self.ignore_value == IGNORE_INDEX:
            ignored = []
        values = itertools.count(int(self.reduce_zero_label))
        kept_values = (value for value in values if value not in ignored)
        return list(itertools.islice(kept_values, len(classes)))

    def _select_encoding(self, paths: Sequence[str]) -> MaskEncoding:
        """Choose the encoding from the arguments and the masks' content."""
        directory, colors = os.path.dirname(paths[0]), self.mask_colors
        if colors is None and has_color_labels(paths):
            if not self._has_palette:
                raise UserError(
                    f'The masks in {directory} identify their classes by '
                    'color. Give the dataset the color of each class in '
                    'mask_colors or class_file.'
                )
            colors = self.metainfo['palette']
        if colors is not None:
            return self._build_encoding(list(map(parse_color, colors)), True)
        values = self.mask_values or self._get_default_values()
        encoding = self._build_encoding(values, False)
        if 255 in values or not is_black_and_white(paths):
            return encoding
        if list(values) == [0, 1] and all(map(is_bilevel_format, paths)):
            return MaskEncoding((0, 255), ())
        # A model that predicts class 0 everywhere would otherwise score 100.
        raise UserError(
            f'The masks in {directory} hold only 0 and 255, and 255 is not a '
            'class. If it is one, give the dataset mask_values=[0, 255].'
        )

    def _load_samples(
        self,
        names: Sequence[str] | None,
        image_directory: str,
        mask_directory: str | None,
    ) -> list[dict]:
        """Pair images with masks; ``names=None`` selects every image."""
        images = index_files_by_name(image_directory, 'images')
        if names is None:
            tag = self.mask_tag
            names = [n for n in images if not (tag and n.endswith(tag))]
        samples: list[dict] = [
            dict(
                img_path=path,
                reduce_zero_label=self.reduce_zero_label,
                seg_fields=[],
            )
            for path in select_paths(images, names, image_directory)
        ]
        if mask_directory is None:
            return samples
        masks = index_files_by_name(
            mask_directory, 'masks', MASK_SUFFIXES, self.mask_tag
        )
        paths = select_paths(masks, names, mask_directory)
        encoding = self._select_encoding(paths)
        for sample, path in zip(samples, paths):
            sample.update(seg_map_path=path, mask_encoding=encoding)
        return samples

    def load_data_list(self) -> list[dict]:
        return self._load_samples(
            read_sample_names(self.ann_file) if self.ann_file else None,
            self.data_prefix['img_path'],
            self.data_prefix.get('seg_map_path'),
        )
