import shutil

import numpy as np
import pytest
from PIL import Image

from mmsynssl import datasets
from mmsynssl.datasets import PhotoDataset


def test_places365_excludes_validation_images(pretraining_data, tmp_path):
    root = shutil.copytree(
        pretraining_data / 'places365', tmp_path / 'places365'
    )
    shutil.copytree(root / 'data_256/a/airfield', root / 'val_256')
    assert len(PhotoDataset(root)) == 7


@pytest.mark.parametrize(
    'archive, data_root, class_name',
    [
        ('real/places365_standard', 'real', 'abbey'),
        ('places365/places365_standard', 'places365', 'abbey'),
        ('real/places365_standard', 'real/places365_standard', 'abbey'),
        ('renamed', 'renamed', 'airplane_cabin'),
    ],
)
def test_places365_easy_format_excludes_validation_images(
    tmp_path, archive, data_root, class_name
):
    paths = [
        tmp_path / archive / s / class_name / 'a.jpg' for s in ('train', 'val')
    ]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    dataset = PhotoDataset(tmp_path / data_root)
    assert len(dataset) == 1 and dataset.get_path(0) == paths[0]


@pytest.mark.parametrize(
    'transforms, expected_size',
    [
        ([datasets.ResizeViews(150)], (200, 150)),
        ([datasets.RandomFlipViews(), datasets.ResizeViews(151)], (400, 300)),
        ([datasets.RandomResizedCropViews(99, (0.5, 1))], (400, 300)),
        ([datasets.RandomAreaCropViews(99)], (800, 600)),
        ([datasets.RandomPatchPairs(51)], (400, 300)),
        ([datasets.CropViews(99), datasets.ResizeViews(50)], (1600, 1200)),
        ([], (1600, 1200)),
    ],
)
def test_large_image_is_decoded_at_the_size_that_the_pipeline_needs(
    tmp_path, transforms, expected_size
):
    Image.new('RGB', (1600, 1200), (200, 100, 50)).save(tmp_path / 'a.jpg')
    dataset = PhotoDataset(tmp_path, transforms, cache=False)
    assert dataset._load_view(0).size == expected_size
    assert (
        abs(dataset[0]['img'][0, 0, 0] - np.array([200, 100, 50])).max() <= 2
    )
