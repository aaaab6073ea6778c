"""PASCAL VOC detection annotations, with region proposals."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from mmdet.datasets import VOCDataset
from mmengine.logging import print_log

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import (
    index_files_by_name,
    read_sample_names,
    select_paths,
)
from mmsynssl.tasks.detection.proposals import (
    get_or_compute_proposals,
    read_published_proposals,
)
from mmsynssl.utils import UserError, read_xml
from mmsynssl.utils.class_directories import find_class_index
from mmsynssl.utils.images import read_image

_CORNER_TAGS = 'xmin', 'ymin', 'xmax', 'ymax'
_DIFFICULT_FLAGS = {'': 0, '0': 0, 'false': 0, '1': 1, 'true': 1}


def _get_text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or '').strip()


def _parse_instance(
    element: ElementTree.Element,
    classes: Sequence[str],
    image_size: tuple[int, int],
) -> dict[str, Any]:
    """Convert an ``<object>`` to mmdet's format, or raise ``ValueError``."""
    name = _get_text(element, 'name')
    label = find_class_index(name, classes)
    if label is None:
        raise ValueError(f'{name!r} is none of the classes {list(classes)}')
    box = [float(_get_text(element, f'bndbox/{t}')) for t in _CORNER_TAGS]
    x1, y1, x2, y2 = box
    width, height = image_size
    is_ordered = all(map(math.isfinite, box)) and x1 <= x2 and y1 <= y2
    if not is_ordered or x1 > width or y1 > height or min(x2, y2) < 1:
        raise ValueError(f'the box {box} is empty or outside the image')
    difficult = _get_text(element, 'difficult').lower()
    if difficult not in _DIFFICULT_FLAGS:
        raise ValueError(f'difficult is {difficult!r}, not 0 or 1')
    return dict(
        bbox=[coordinate - 1 for coordinate in box],
        bbox_label=label,
        ignore_flag=_DIFFICULT_FLAGS[difficult],
    )


@DATASETS.register_module()
class VOCDetDataset(VOCDataset):
    """mmdet's ``VOCDataset`` with strict parsing and selective search.

    The upstream class truncates decimal coordinates and drops objects with
    unknown names. This class keeps the former and rejects the latter.

    Args:
        search: The ``side`` and ``workers`` of ``get_or_compute_proposals``,
            which runs if ``proposal_file`` is not given or does not exist.
            ``None`` disables the search.
        keep_difficult: Whether to train on difficult objects, as Fast R-CNN
            does. They are always ignored in ``test_mode``.
        **kwargs: The arguments of ``VOCDataset``. ``data_root`` is a directory
            such as ``VOC2007``, and ``proposal_file`` a published ``.mat``
            file for the images of ``ann_file``, relative to ``data_root``.
    """

    data_list: list[dict]
    _fully_initialized: bool

    def __init__(
        self,
        search: Mapping[str, Any] | None = None,
        keep_difficult: bool = False,
        **kwargs: Any,
    ) -> None:
        self.search, self.keep_difficult = search, keep_difficult
        super().__init__(**{'data_prefix': dict(sub_data_root=''), **kwargs})

    def _read_sample(
        self, name: str, image_path: str, xml_path: str
    ) -> dict[str, Any]:
        root = read_xml(xml_path)
        classes = self._metainfo['classes']
        try:
            width, height = (
                round(float(_get_text(root, f'size/{tag}') or 0))
                for tag in ('width', 'height')
            )
            if min(width, height) <= 0:
                height, width = read_image(image_path).shape[:2]
            instances = [
                _parse_instance(element, classes, (width, height))
                for element in root.findall('object')
            ]
        except ValueError as error:
            raise UserError(f'Correct {xml_path}: {error}.') from error
        for instance in instances:
            if self.keep_difficult and not self.test_mode:
                instance['ignore_flag'] = 0
            x1, y1, x2, y2 = instance['bbox']
            if min(x2 - x1, y2 - y1) < (self.bbox_min_size or 0):
                instance['ignore_flag'] = 1
        return dict(
            img_id=name,
            img_path=image_path,
            width=width,
            height=height,
            instances=instances,
        )

    def load_data_list(self) -> list[dict]:
        names = read_sample_names(self.ann_file)
        image_directory = os.path.join(self.sub_data_root, self.img_subdir)
        xml_directory = os.path.join(self.sub_data_root, self.ann_subdir)
        images = index_files_by_name(image_directory, 'images')
        xmls = index_files_by_name(xml_directory, 'annotations', {'.xml'})
        image_paths = select_paths(images, names, image_directory)
        xml_paths = select_paths(xmls, names, xml_directory)
        return list(map(self._read_sample, names, image_paths, xml_paths))

    def _set_proposals(self, proposals: list) -> None:
        for sample, boxes in zip(self.data_list, proposals, strict=True):
            sample['proposals'] = dict(bboxes=boxes)

    def full_init(self) -> None:
        if self._fully_initialized:
            return
        self.data_list = self.load_data_list()
        # A published file covers the unfiltered list, whereas the search runs
        # only on the samples that remain after filtering.
        path, search = self.proposal_file, self.search
        if path is not None:
            path = os.path.join(self.data_root or '', path)
        if path is not None and (search is None or os.path.exists(path)):
            sizes = [(x['width'], x['height']) for x in self.data_list]
            self._set_proposals(read_published_proposals(path, sizes))
            search = None
        elif path is not None:
            print_log(
                f"There is no {path}, so OpenCV's selective search is used. "
                'Scores will differ from those on the published proposals.',
                'current',
                logging.WARNING,
            )
        self.data_list = self.filter_data()
        if self._indices is not None:
            self.data_list = self._get_unserialized_subset(self._indices)
        if search is not None:
            paths = [sample['img_path'] for sample in self.data_list]
            self._set_proposals(get_or_compute_proposals(paths, **search))
        if self.serialize_data:
            self.data_bytes, self.data_address = self._serialize_data()
        self._fully_initialized = True
