"""Classification datasets, in the layouts of their official archives."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmpretrain.datasets import BaseDataset
from mmpretrain.datasets.categories import VOC2007_CATEGORIES
from scipy.io import loadmat

from mmsynssl.datasets.photos import PLACES_TRAIN
from mmsynssl.registry import DATASETS
from mmsynssl.tasks.reduced_decoding import enable_reduced_decoding
from mmsynssl.utils import UserError, read_lines, read_xml
from mmsynssl.utils.class_directories import (
    find_class_index,
    find_labeled_images,
    list_class_names,
)
from mmsynssl.utils.images import find_images


class _BaseImageDataset(BaseDataset):
    """One split of a dataset, none of whose images may be missing."""

    LAYOUT: str

    def __init__(self, data_root: str, split: str, **kwargs: Any) -> None:
        self.root, self.split = Path(data_root).expanduser(), split
        # Otherwise MMEngine replaces a sample that fails with a random one.
        kwargs.setdefault('test_mode', True)
        super().__init__(ann_file='', data_root=str(self.root), **kwargs)
        enable_reduced_decoding(self.pipeline.transforms)

    def _build_error(self, message: str) -> UserError:
        """Append the expected layout and the data's source to ``message``."""
        return UserError(
            f'{message} Expected below {self.root.absolute()}: {self.LAYOUT} '
            'Shipped configs look below MMSYNSSL_DATA (default: data).'
        )

    def _find_path(self, *names: str) -> Path:
        """Return the first of ``names`` that exists below the root."""
        for name in names:
            if (self.root / name).exists():
                return self.root / name
        raise self._build_error(f'There is no {self.root / names[0]}.')

    def _read_labels(self, path: Path) -> dict[str, int]:
        """Parse a file of ``<name> <label>`` lines."""
        labels = {}
        for line in read_lines(path):
            match = re.fullmatch(r'/?(.+?)[\s,;]+(\d+)', line)
            if match is None:
                raise self._build_error(
                    f'{path} has the line {line[:80]!r}, not "<name> <label>".'
                )
            labels[match[1].replace('\\', '/')] = int(match[2])
        return labels

    def _locate_images(
        self, directory: Path, names: Iterable[str]
    ) -> list[str]:
        """Return the paths of listed images, ignoring letter case."""
        paths = {path.lower(): path for path in find_images(directory)}
        names = list(names)
        if not names:
            raise self._build_error(f'The {self.split} list is empty.')
        if missing := [name for name in names if name.lower() not in paths]:
            raise self._build_error(
                f'{directory} lacks {len(missing)} of the {len(names)} listed '
                f'images, such as {missing[0]}.'
            )
        return [f'{directory}/{paths[name.lower()]}' for name in names]

    def _build_samples(
        self, directory: Path, labels: Mapping[str, int]
    ) -> list[dict]:
        """Return mmpretrain's record of each listed image."""
        paths = self._locate_images(directory, labels)
        if self.split == 'train':
            # Without names, the labels still determine the class count.
            classes = tuple(map(str, range(max(labels.values()) + 1)))
            self._metainfo.setdefault('classes', classes)
        return [
            dict(img_path=path, gt_label=label)
            for path, label in zip(paths, labels.values())
        ]


@DATASETS.register_module()
class ClassFolders(_BaseImageDataset):
    """Images in ``<split>/<class>/``, at any depth.

    The sorted directories of ``train`` define the class indices of every
    split. Another split may lack classes, or name them in another letter case.

    Args:
        data_root: The directory that holds the splits.
        split: The name of a split's directory, such as ``train`` or ``val``.
        **kwargs: The arguments of mmpretrain's ``BaseDataset``.
    """

    LAYOUT = 'train/<class>/ and val/<class>/, each with images.'

    def _load_class_names(self) -> list[str]:
        """Return the class directories in the order of their indices."""
        names = list_class_names(self._find_path('train'))
        classes = self._metainfo.setdefault('classes', tuple(names))
        if len(classes) != len(names):
            raise self._build_error(
                f'classes has {len(classes)} names, but train has '
                f'{len(names)} directories.'
            )
        for index, name in enumerate(map(str, classes)):
            # A name that matches no directory is a display name.
            if find_class_index(name, names) not in (None, index):
                raise self._build_error(
                    f'classes has {name!r} at index {index}. List the classes '
                    'in the sorted order of their directories.'
                )
        return names

    def load_data_list(self) -> list[dict]:
        class_names = self._load_class_names()
        directory = self._find_path(self.split)
        return [
            dict(img_path=f'{directory}/{path}', gt_label=label)
            for path, label in zip(
                *find_labeled_images(directory, class_names)
            )
        ]


@DATASETS.register_module()
class ImageNet(ClassFolders):
    """ILSVRC 2012, with ``val`` either flat or sorted into class directories.

    Args:
        data_root: The directory that holds ``train`` and ``val``. A flat
            ``val`` needs ``ILSVRC2012_devkit_t12`` or ``meta/val.txt``.
        split: ``train`` or ``val``.
        **kwargs: The arguments of mmpretrain's ``BaseDataset``.
    """

    LAYOUT = (
        'train/<wnid>/*.JPEG, and either val/<wnid>/*.JPEG or a flat val/ '
        'with ILSVRC2012_devkit_t12/ or meta/val.txt beside it (from '
        'https://image-net.org).'
    )

    def _read_devkit_labels(self, devkit: str) -> dict[str, int]:
        """Convert the devkit's class IDs, whose order differs, to indices."""
        path = self._find_path(
            f'{devkit}/ILSVRC2012_validation_ground_truth.txt'
        )
        meta = loadmat(self._find_path(f'{devkit}/meta.mat'), squeeze_me=True)
        wnids = {
            str(synset['ILSVRC2012_ID']): str(synset['WNID'])
            for synset in meta['synsets']
        }
        indices = {name: i for i, name in enumerate(self._load_class_names())}
        labels = {}
        for image_number, line in enumerate(read_lines(path), 1):
            if (wnid := wnids.get(line, line)) not in indices:
                raise self._build_error(
                    f'{path} has the class {wnid}, which train lacks.'
                )
            labels[f'ILSVRC2012_val_{image_number:08d}.JPEG'] = indices[wnid]
        return labels

    def load_data_list(self) -> list[dict]:
        directory = self._find_path(self.split)
        if self.split != 'val' or '/' in find_images(directory)[0]:
            return super().load_data_list()
        devkit = 'ILSVRC2012_devkit_t12/data'
        source = self._find_path(devkit, 'meta/val.txt')
        if source.is_dir():
            labels = self._read_devkit_labels(devkit)
        else:
            self._load_class_names()
            labels = self._read_labels(source)
        return self._build_samples(directory, labels)


@DATASETS.register_module()
class Places365(ClassFolders):
    """Places365-Standard, with its file lists or in the "easyformat" layout.

    Args:
        data_root: The directory into which the archives were unpacked.
        split: ``train`` or ``val``.
        **kwargs: The arguments of mmpretrain's ``BaseDataset``.
    """

    LAYOUT = (
        'data_256/, val_256/, places365_train_standard.txt and '
        'places365_val.txt; or the "easyformat" train/<class>/ and '
        'val/<class>/, also below places365_standard/ (from '
        'http://places2.csail.mit.edu).'
    )

    def load_data_list(self) -> list[dict]:
        has_lists = (self.root / 'places365_train_standard.txt').exists()
        if not has_lists and (self.root / 'places365_standard').is_dir():
            self.root /= 'places365_standard'
        if (self.root / 'train').is_dir():
            return super().load_data_list()
        if self.split == 'train':
            list_path = self._find_path('places365_train_standard.txt')
            directory = self._find_path(*PLACES_TRAIN)
        else:
            list_path = self._find_path(f'places365_{self.split}.txt')
            directory = self._find_path(
                f'{self.split}_256', f'{self.split}_large'
            )
        categories_path = self.root / 'categories_places365.txt'
        if categories_path.is_file():
            labels = self._read_labels(categories_path)
            classes = tuple(sorted(labels, key=labels.__getitem__))
            self._metainfo.setdefault('classes', classes)
        return self._build_samples(directory, self._read_labels(list_path))


@DATASETS.register_module()
class Places205(_BaseImageDataset):
    """Places205 at 256 pixels, with its official file lists.

    Args:
        data_root: The directory into which the archives were unpacked.
        split: ``train`` or ``val``.
        **kwargs: The arguments of mmpretrain's ``BaseDataset``.
    """

    LAYOUT = (
        'data/vision/torralba/deeplearning/images256/ (or images256/) and '
        'trainvalsplit_places205/{train,val}_places205.csv (from '
        'http://places.csail.mit.edu).'
    )

    def load_data_list(self) -> list[dict]:
        list_path = self._find_path(
            f'trainvalsplit_places205/{self.split}_places205.csv'
        )
        directory = self._find_path(
            'data/vision/torralba/deeplearning/images256', 'images256'
        )
        return self._build_samples(directory, self._read_labels(list_path))


@DATASETS.register_module()
class VOCClassification(_BaseImageDataset):
    """Multi-label classification of PASCAL VOC, from its XML annotations.

    ``gt_score`` is 1 for a class that is present and 0 for one that is not.
    It is -1, which the loss and the AP ignore, if all objects of the class
    are difficult. These are the values of VOC's per-class lists.

    Args:
        data_root: A directory such as ``VOCdevkit/VOC2007``.
        split: The name of a list in ``ImageSets/Main``.
        **kwargs: The arguments of mmpretrain's ``BaseDataset``.
    """

    METAINFO = dict(classes=VOC2007_CATEGORIES)
    LAYOUT = (
        'JPEGImages/, Annotations/ and ImageSets/Main/<split>.txt (the '
        'trainval and test archives of http://host.robots.ox.ac.uk/pascal/VOC'
        ').'
    )

    def _read_scores(self, name: str) -> np.ndarray:
        path = self._find_path(f'Annotations/{name}.xml')
        scores = np.zeros(len(self.CLASSES), np.float32)
        for element in read_xml(path).findall('object'):
            class_name = element.findtext('name', '')
            label = find_class_index(class_name, self.CLASSES)
            if label is None:
                raise self._build_error(
                    f'{path} has the unknown class {class_name!r}.'
                )
            difficult = element.findtext('difficult', '').strip().lower()
            if difficult not in ('1', 'true'):
                scores[label] = 1
            elif scores[label] == 0:
                scores[label] = -1
        return scores

    def load_data_list(self) -> list[dict]:
        names = read_lines(self._find_path(f'ImageSets/Main/{self.split}.txt'))
        paths = self._locate_images(
            self._find_path('JPEGImages'), (f'{name}.jpg' for name in names)
        )
        return [
            dict(
                img_path=path,
                gt_score=scores,
                gt_label=np.flatnonzero(scores == 1),
            )
            for path, scores in zip(paths, map(self._read_scores, names))
        ]
