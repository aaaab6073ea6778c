"""Datasets with one directory of images for each class."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from mmsynssl.utils.errors import UserError, format_suggestion
from mmsynssl.utils.file_index import (
    BROKEN_LINK,
    DUPLICATE_LINK,
    format_examples,
)
from mmsynssl.utils.files import PathLike, is_ignored_file
from mmsynssl.utils.images import scan_images


def normalize_class_name(name: str) -> str:
    """Remove differences of letter case, Unicode form and outer spaces."""
    return unicodedata.normalize('NFC', name).strip().casefold()


def find_class_index(name: str, class_names: Sequence[str]) -> int | None:
    """Find a class by its exact name, or else by its normalized name.

    Args:
        name: The name as a directory or an annotation file spells it.
        class_names: The dataset's classes, in the order of their indices.

    Returns:
        The class index, or ``None`` unless exactly one class matches.
    """
    if name in class_names:
        return class_names.index(name)
    key = normalize_class_name(name)
    indices = [
        index
        for index, class_name in enumerate(class_names)
        if normalize_class_name(class_name) == key
    ]
    return indices[0] if len(indices) == 1 else None


def list_class_names(train_directory: PathLike) -> list[str]:
    """List the class directories that define the indices of every split.

    Args:
        train_directory: The training split, which must exist.

    Returns:
        The sorted directory names.

    Raises:
        UserError: If an entry is a broken link, since omitting a class would
            shift the indices of the others.
    """
    paths = sorted(Path(train_directory).iterdir())
    paths = [path for path in paths if not is_ignored_file(path.name)]
    _reject_broken_links(
        train_directory, [path.name for path in paths if not path.exists()]
    )
    return [path.name for path in paths if path.is_dir()]


def _reject_broken_links(directory: PathLike, names: Sequence[str]) -> None:
    if names:
        raise UserError(
            f'{directory} has {len(names)} broken symbolic link(s): '
            f'{format_examples(sorted(names))}. Restore the targets or remove '
            'the links.'
        )


def find_labeled_images(
    directory: PathLike, class_names: Sequence[str]
) -> tuple[list[str], list[int]]:
    """List the images of one split with their class indices.

    Args:
        directory: The split, with images at any depth below ``<class>/``. It
            need not have a directory for every class.
        class_names: The classes in the order of their indices, usually from
            ``list_class_names``. Letter case need not match.

    Returns:
        The sorted image paths relative to ``directory``, and the class index
        of each.

    Raises:
        UserError: If an image belongs to no class, a link to a directory is
            broken, or two class directories are the same directory.
    """
    listing = scan_images(directory)
    _reject_broken_links(directory, listing.skipped.get(BROKEN_LINK, []))
    for path in listing.skipped.get(DUPLICATE_LINK, []):
        if path.count('/') == 1:
            raise UserError(
                f'{Path(directory, path)} resolves to the same directory as '
                'another path of its split. Correct the symbolic link.'
            )
    names = [path.partition('/')[0] for path in listing.files]
    indices = {}
    for name in dict.fromkeys(names):
        index = find_class_index(name, class_names)
        if index is None:
            raise UserError(
                f'{Path(directory, name)} is not the directory of a training '
                f'class ({format_examples(class_names)}).'
                f'{format_suggestion(name, class_names)} Expected every image '
                'below train/<class>/ or val/<class>/.'
            )
        indices[name] = index
    return listing.files, [indices[name] for name in names]
