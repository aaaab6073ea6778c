"""Datasets of images with surface normals."""

from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset

from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import (
    index_files_by_name,
    read_sample_names,
    select_paths,
)
from mmsynssl.tasks.normals.formats import PNG_CONVENTIONS, read_normals
from mmsynssl.tasks.normals.transforms import reject_rotating_transforms
from mmsynssl.utils import UserError

# Visible surfaces face the camera, so their mean z is well below zero.
_MAX_MEAN_Z = -0.1
_MAX_INSPECTED_FILE_COUNT = 8


class BaseNormalDataset(BaseDataset):
    """The base class of datasets for ``LoadNormals`` and ``NormalMetric``.

    ``metainfo`` names the ``ground_truth`` and the ``mask`` of valid pixels.
    Its optional ``regions`` maps names to values of the samples' class maps,
    each of which is also scored separately.

    Args:
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        reject_rotating_transforms(self.pipeline.transforms)

    @classmethod
    def _load_metainfo(cls, metainfo: Any = None) -> dict:
        # The upstream method treats every string as the path of a list file.
        return {**cls.METAINFO, **(metainfo or {})}


def check_normal_convention(paths: list[str], convention: str) -> None:
    """Check on a sample of files that the normals face the camera.

    Args:
        paths: The normal maps.
        convention: The key of ``PNG_CONVENTIONS`` with which they are read.

    Raises:
        UserError: If they follow another convention, or are all invalid.
    """
    paths = paths[:: -(-len(paths) // _MAX_INSPECTED_FILE_COUNT)]
    normals = (read_normals(path, convention) for path in paths)
    z = np.concatenate([normal[normal.any(-1), 2] for normal in normals])
    if not z.size:
        raise UserError(f'{paths[0]} and others hold no valid normal.')
    if z.mean() > _MAX_MEAN_Z:
        raise UserError(
            f'With convention={convention!r}, the normals in {paths[0]} and '
            f'others do not face the camera (mean z is {z.mean():.2f}). Set '
            f'the convention that they follow: {", ".join(PNG_CONVENTIONS)}.'
        )


@DATASETS.register_module()
class NormalDataset(BaseNormalDataset):
    """Images and RGB normal maps that are paired by their relative paths.

    ``data_prefix`` names the directories ``img_path`` and ``normal_path``, and
    optionally ``valid_path`` (masks that are zero where invalid) and
    ``seg_map_path`` (class maps). ``ann_file`` lists the sample names; without
    it, every image is a sample.

    Args:
        convention: ``facing`` or ``away`` if RGB is x right, y down and z
            forward, and the normals point at or away from the camera. SNU's
            and DSINE's files are ``away``. ``ladicky`` is z, y, x, facing.
        img_tag: The end of each image's stem, such as DSINE's ``_img``.
        normal_tag: The end of each normal map's stem.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    METAINFO = dict(ground_truth='png', mask='non-black')

    def __init__(
        self,
        convention: str,
        img_tag: str = '',
        normal_tag: str = '',
        **kwargs: Any,
    ) -> None:
        if convention not in PNG_CONVENTIONS:
            raise UserError(
                f'There is no convention {convention!r}. Choose from '
                f'{", ".join(PNG_CONVENTIONS)}.'
            )
        self.convention = convention
        self.tags = dict(img_path=img_tag, normal_path=normal_tag)
        if 'valid_path' in kwargs.get('data_prefix', {}):
            metainfo = kwargs.get('metainfo') or {}
            kwargs['metainfo'] = {'mask': 'valid-files', **metainfo}
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        if not {'img_path', 'normal_path'} <= self.data_prefix.keys():
            raise UserError(
                'NormalDataset needs data_prefix=dict(img_path=..., '
                'normal_path=...).'
            )
        files = {
            key: index_files_by_name(
                directory, f'the images of {key}', tag=self.tags.get(key, '')
            )
            for key, directory in self.data_prefix.items()
        }
        names = list(files['img_path'])
        if self.ann_file:
            names = read_sample_names(self.ann_file)
        paths = {
            key: select_paths(files[key], names, directory)
            for key, directory in self.data_prefix.items()
        }
        check_normal_convention(paths['normal_path'], self.convention)
        return build_normal_samples(paths, self.convention)


def build_normal_samples(
    paths: dict[str, list[str]], convention: str
) -> list[dict]:
    """Build the samples that ``LoadNormals`` reads.

    Args:
        paths: For each key, such as ``img_path``, the path of every sample.
        convention: The convention of the files in ``normal_path``.

    Returns:
        One dict for each sample.
    """
    return [
        dict(zip(paths, row), normal_format=convention, seg_fields=[])
        for row in zip(*paths.values())
    ]
