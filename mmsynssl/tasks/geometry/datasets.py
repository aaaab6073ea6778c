"""Datasets of images with depth."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmsynssl.datasets.sources.camera_file import CameraFile
from mmsynssl.registry import DATASETS
from mmsynssl.tasks.dense_files import (
    index_files_by_name,
    read_sample_names,
    select_paths,
)
from mmsynssl.tasks.normals.datasets import (
    BaseNormalDataset,
    check_normal_convention,
)
from mmsynssl.tasks.normals.formats import PNG_CONVENTIONS
from mmsynssl.tasks.normals.nyuv2 import extract_frames, read_frame_numbers
from mmsynssl.utils import UserError

_DEPTH_SUFFIXES = '.png', '.tif', '.tiff', '.pgm', '.npy'
# The color camera of NYUv2's toolbox.
_NYUV2_CAMERA = dict(
    fx=518.858, fy=519.470, cx=325.582, cy=253.736, depth_unit='mm'
)


@DATASETS.register_module()
class RGBDDataset(BaseNormalDataset):
    """A directory with ``images/``, ``depth/`` and ``camera.json``.

    Files are paired by their relative paths. ``data_prefix`` may name other
    directories as ``img_path`` and ``depth_path``, and normal maps as
    ``normal_path``. ``ann_file`` lists the sample names; without it, every
    image is a sample.

    Args:
        camera: The content of ``camera.json``, in place of that file.
        relative: Whether the depth has an unknown scale in each image. It may
            then have 8 bits, and only the aligned scores are computed.
        convention: The convention of the normal maps, as in ``NormalDataset``.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
    """

    METAINFO = dict(ground_truth='rgbd', mask='valid')

    def __init__(
        self,
        camera: Mapping[str, Any] | None = None,
        relative: bool = False,
        convention: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.camera, self.convention = camera, convention
        self.relative = relative
        prefix = kwargs.get('data_prefix') or {}
        if 'normal_path' in prefix and convention not in PNG_CONVENTIONS:
            raise UserError(
                f'convention is {convention!r}. For normal_path, choose from '
                f'{", ".join(PNG_CONVENTIONS)}.'
            )
        kwargs['data_prefix'] = {
            **dict(img_path='images', depth_path='depth'),
            **prefix,
        }
        metainfo = kwargs.get('metainfo') or {}
        kwargs['metainfo'] = dict(metainfo, relative_depth=relative)
        super().__init__(**kwargs)

    def _read_camera(self) -> CameraFile:
        if self.camera is None:
            camera = CameraFile.from_directory(Path(self.data_root or '.'))
        else:
            camera = CameraFile.from_content(self.camera, "dataset's `camera`")
        unit = camera.depth_unit or ('cm' if self.relative else None)
        # Samples are fingerprinted, and must not depend on their location.
        path = Path(camera.path.name)
        return replace(camera, path=path, poses={}, depth_unit=unit)

    def load_data_list(self) -> list[dict]:
        files = {
            key: index_files_by_name(
                directory,
                f'the files of {key}',
                _DEPTH_SUFFIXES if key == 'depth_path' else None,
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
        fields = dict(camera=self._read_camera(), relative=self.relative)
        if self.convention and 'normal_path' in paths:
            check_normal_convention(paths['normal_path'], self.convention)
            fields['normal_format'] = self.convention
        return [
            dict(zip(paths, row), **fields) for row in zip(*paths.values())
        ]


@DATASETS.register_module()
class NYUv2DepthDataset(BaseNormalDataset):
    """NYUv2's labeled frames with the sensor's depth, inside Eigen's crop.

    The frames are unpacked into the cache on first use.

    Args:
        split: ``train`` or ``test``, as listed in ``splits.mat``.
        **kwargs: The arguments of ``mmengine.dataset.BaseDataset``.
            ``data_root`` holds ``nyu_depth_v2_labeled.mat``.
    """

    METAINFO = dict(ground_truth='raw-depth', mask='eigen-crop')

    def __init__(self, split: str, **kwargs: Any) -> None:
        self.split = split
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        numbers = read_frame_numbers(self.data_root, self.split)
        camera = CameraFile.from_content(_NYUV2_CAMERA, 'NYUv2')
        return [
            dict(img_path=image, depth_path=depth, camera=camera)
            for image, depth in zip(
                extract_frames(self.data_root, numbers, 'img'),
                extract_frames(self.data_root, numbers, 'depth'),
            )
        ]
