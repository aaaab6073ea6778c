"""A user's COCO file, converted to the classes of the meshes."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmsynssl.utils import UserError, track_progress
from mmsynssl.utils.class_directories import find_class_index
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import read_image_and_shape


@dataclass(frozen=True)
class Annotations:
    """Labeled real images that score a detector.

    Attributes:
        content: A COCO document with absolute paths, whose category ids are
            the class indices plus one.
        notes: Sentences on categories and classes that are not scored.
    """

    content: dict[str, Any]
    notes: list[str]

    @property
    def image_paths(self) -> list[str]:
        """The file of each image."""
        return [image['file_name'] for image in self.content['images']]

    @property
    def has_masks(self) -> bool:
        """Whether every object has a mask."""
        return all('segmentation' in x for x in self.content['annotations'])


def _find_image_paths(
    names: Sequence[str], directories: Sequence[Path], source: Path
) -> list[str]:
    """Resolve ``names`` in the one directory that holds them all."""
    candidates = {
        directory: [os.path.realpath(directory / name) for name in names]
        for directory in directories
    }
    missing = {
        directory: [n for n, p in zip(names, paths) if not os.path.isfile(p)]
        for directory, paths in candidates.items()
    }
    first, *others = sorted(missing, key=lambda key: len(missing[key]))
    if missing[first]:
        raise UserError(
            f'{source} lists images that are not in {first}: '
            f'{format_examples(missing[first], 3)}. Add them, or give their '
            'directory with --annotated-images.'
        )
    for other in others:
        if not missing[other] and candidates[other] != candidates[first]:
            raise UserError(
                f'The images of {source} could be those in {first} or those '
                f'in {other}. Give their directory with --annotated-images.'
            )
    return candidates[first]


def _convert_image(image: Mapping, path: str, source: Path) -> dict[str, Any]:
    _, (height, width) = read_image_and_shape(path, min_size=1)
    annotated = image.get('width') or width, image.get('height') or height
    if tuple(map(int, annotated)) != (width, height):
        raise UserError(
            f'{path} is {width} x {height} after EXIF rotation, but {source} '
            f'says {annotated[0]} x {annotated[1]}. Save the image at that '
            'size and orientation, or correct the annotation.'
        )
    return dict(file_name=path, width=width, height=height)


def _convert_object(annotation: Mapping) -> dict[str, Any]:
    box = np.array(annotation['bbox'], float)
    if box.shape != (4,) or not np.isfinite(box).all() or min(box[2:]) < 0:
        raise ValueError(f'{annotation["bbox"]} is not [x, y, width, height]')
    converted = dict(
        bbox=box.tolist(),
        area=box[2] * box[3],
        iscrowd=int(annotation.get('iscrowd') or 0),
    )
    if annotation.get('segmentation'):
        converted['segmentation'] = annotation['segmentation']
    return converted


def _convert_document(
    document: Any,
    classes: Sequence[str],
    directories: Sequence[Path],
    source: Path,
) -> Annotations:
    names = {x['id']: str(x['name']) for x in document['categories']}
    labels = {key: find_class_index(x, classes) for key, x in names.items()}
    images = document['images']
    image_ids = {image['id']: i for i, image in enumerate(images, 1)}
    if len(image_ids) < len(images):
        raise ValueError('two images have the same id')
    # COCOeval never matches an annotation whose id is 0.
    objects: list[dict[str, Any]] = []
    unknown_names = set()
    for annotation in document['annotations']:
        if (label := labels[annotation['category_id']]) is None:
            unknown_names.add(names[annotation['category_id']])
            continue
        objects.append(
            dict(
                _convert_object(annotation),
                id=len(objects) + 1,
                image_id=image_ids[annotation['image_id']],
                category_id=label + 1,
            )
        )
    if not objects:
        raise UserError(
            f'{source} has no box of the classes {format_examples(classes)}. '
            f'Its categories are {format_examples([*names.values()])}. Give '
            'them the names of the directories of meshes.'
        )
    file_names = [str(x['file_name']).replace('\\', '/') for x in images]
    paths = _find_image_paths(file_names, directories, source)
    progress = track_progress(paths, 'Checking annotated images', 'image')
    content = dict(
        info={},
        images=[
            dict(
                _convert_image(image, path, source), id=image_ids[image['id']]
            )
            for path, image in zip(progress, images)
        ],
        annotations=objects,
        categories=[dict(id=i, name=x) for i, x in enumerate(classes, 1)],
    )
    scored = {classes[x['category_id'] - 1] for x in objects}
    notes = [
        f'{description}: {format_examples(sorted(group))}.'
        for description, group in (
            ('Categories without meshes are not scored', unknown_names),
            ('Classes without boxes are not scored', {*classes} - scored),
        )
        if group
    ]
    return Annotations(content, notes)


def read_annotations(
    path: PathLike,
    classes: Sequence[str],
    image_directory: PathLike | None = None,
    other_directory: PathLike | None = None,
) -> Annotations:
    """Read and check a COCO file, and match its categories by name.

    Args:
        path: The JSON file.
        classes: The classes of the detector. Letter case is ignored.
        image_directory: The directory of its images. By default they are
            beside the file, in a directory with the file's stem or named
            ``images`` there, or in ``other_directory``.
        other_directory: A further directory to search.

    Returns:
        The annotations of ``classes``.

    Raises:
        UserError: If the file is invalid or has no box of ``classes``, or if
            an image is missing, ambiguous or of another size.
    """
    path = Path(path).expanduser()
    given = [image_directory] if image_directory else []
    defaults = path.parent, path.with_suffix(''), path.with_name('images')
    directories = [
        Path(directory).expanduser()
        for directory in given or filter(None, [*defaults, other_directory])
    ]
    try:
        document = json.loads(path.read_bytes())
        return _convert_document(document, classes, directories, path)
    except OSError as error:
        raise UserError(f'Cannot read {path}: {error.strerror}.') from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = str(error)
        if isinstance(error, KeyError):
            reason = f'the key or id {error} is missing'
        raise UserError(
            f'{path} is not a COCO detection file: {reason}. Export the '
            'annotations as COCO JSON, with images, annotations and '
            'categories.'
        ) from error
