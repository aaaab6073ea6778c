"""The classes, checks and image size that --data finds in a directory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsynssl.apis import load_config
from mmsynssl.config.loading import build_dataset
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.data_config import (
    apply_data_directory,
    fit_aspect_ratio,
)
from mmsynssl.workflows.selftrain.plan import plan_stages
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from tests.helpers.dense_data import generate_image, write_image
from tests.helpers.runs import ROOT

RED, GREEN, BLACK = (255, 0, 0), (0, 128, 0), (0, 0, 0)


def write_directory(root, values, class_file=None):
    """Write 24 x 48 masks with a horizontal stripe for each value."""
    stripes = np.repeat(np.uint8(values), 48 // len(values), 0)
    mask = np.repeat(stripes[:, None], 24, 1)
    for index, name in enumerate(['train/0', 'train/1', 'val/2']):
        image = generate_image(index, (24, 48))
        write_image(root / f'images/{name}.jpg', image)
        write_image(root / f'masks/{name}.png', mask)
    (root / 'photos').mkdir()
    if class_file:
        name, text = class_file
        (root / name).write_bytes(text.encode())


def load_recipe(root, ignore_value=None, name='segmentation_1h'):
    config = load_config(ROOT / f'configs/selftrain/{name}.py')
    apply_data_directory(config, root, ignore_value)
    return config


@pytest.mark.parametrize(
    'values, class_file, ignore_value, classes, labels',
    [
        ([0, 1, 255], None, None, '0 1', [0, 1, 255]),
        ([0, 1, 3], None, None, '0 1 2 3', [0, 1, 3]),
        ([0, 1, 2, 255], None, 0, '1 2', [255, 0, 1, 255]),
        ([0, 255], None, None, '0 255', [0, 1]),
        ([0, 128, 255], None, None, '0 128 255', [0, 1, 2]),
        ([0, 128, 255], None, 255, '0 128', [0, 1, 255]),
        ([RED, GREEN, BLACK], None, '#000000', '#008000 #ff0000', [1, 0, 255]),
        ([0, 255], ('classes.txt', 'soil\nweed'), None, 'soil weed', [0, 1]),
        (
            [0, 1, 2, 255],
            ('Classes.TXT', '\ufeffsoil\r\n\r\nweed\r\n'),
            0,
            'soil weed',
            [255, 0, 1, 255],
        ),
        ([7, 3], ('classes.txt', '3,a\n7,b'), None, 'a b', [1, 0]),
        (
            [RED, GREEN, BLACK],
            ('labelmap.txt', 'void:0,0,0::\na:255,0,0::\nb:0,128,0::'),
            '#000000',
            'a b',
            [0, 1, 255],
        ),
    ],
)
def test_masks_decode_to_the_found_classes(
    values, class_file, ignore_value, classes, labels, tmp_path
):
    write_directory(tmp_path, values, class_file)
    config = load_recipe(tmp_path, ignore_value)
    dataset = build_dataset(config, 'test')
    assert list(dataset.metainfo['classes']) == classes.split()
    assert config.model.decode_head.num_classes == len(classes.split())
    mask = dataset[0]['data_samples'].gt_sem_seg.data[0]
    assert mask[:: 48 // len(values), 0].tolist() == labels


@pytest.mark.parametrize(
    'name, teacher_size, student_size',
    [
        ('segmentation_1h', (280, 532), (128, 288)),
        ('segmentation_dinov2_1h', (280, 532), (154, 322)),
        ('segmentation_rooms', (280, 532), (154, 322)),
        ('segmentation_full', (406, 840), (320, 608)),
        ('segmentation_dinov2_full', (406, 840), (322, 630)),
    ],
)
def test_every_stage_gets_the_data_and_its_shape(
    name, teacher_size, student_size, tmp_path
):
    write_directory(tmp_path, [0, 1, 2])
    config = load_recipe(tmp_path, name=name)
    config.selftrain.rooms = None
    assert config.selftrain.photos == str(tmp_path / 'photos')
    for stage in plan_stages(config, SelfTrainingSpec.from_config(config)):
        assert stage.config.model.decode_head.num_classes == 3
        expected = teacher_size if stage.name == 'teacher' else student_size
        for split, count in dict(train=2, test=1).items():
            dataset = build_dataset(stage.config, split)
            assert len(dataset) == count
            assert dataset[0]['inputs'].shape[:0:-1] == expected


@given(st.floats(0.1, 10), st.sampled_from([(256, 192, 32), (448, 336, 14)]))
def test_a_fitted_size_keeps_its_area_and_divisibility(ratio, case):
    *size, step = case
    width, height = fit_aspect_ratio(size, ratio)
    assert width % step == height % step == 0
    assert width * height == pytest.approx(size[0] * size[1], rel=0.1)
    assert 1 / 1.6 < width / height / ratio < 1.6


def test_masks_with_roboflows_names_are_paired(tmp_path):
    write_directory(tmp_path, [0, 1])
    for path in list(tmp_path.glob('masks/*/*')):
        path.rename(path.with_stem(f'{path.stem}_mask'))
    sample = build_dataset(load_recipe(tmp_path), 'test').get_data_info(0)
    assert sample['seg_map_path'] == str(tmp_path / 'masks/val/2_mask.png')


def test_all_invalid_files_are_reported_together(tmp_path):
    write_directory(tmp_path, [0, 1])
    write_image(tmp_path / 'masks/train/1.png', np.zeros((24, 48), np.uint8))
    (tmp_path / 'images/train/0.jpg').write_bytes(b'')
    with pytest.raises(UserError, match=r'(?s)0\.jpg.*1\.png is 48 x 24'):
        load_recipe(tmp_path)
    (tmp_path / 'masks/train/0.png').unlink()
    with pytest.raises(UserError, match=r'0\.jpg has no mask'):
        load_recipe(tmp_path)


@pytest.mark.parametrize(
    'values, class_text, ignore_value, message',
    [
        ([0, 1, 9], 'a\nb', None, r'0\.png holds 9, which is neither'),
        ([0, 1, 2], 'a\nb\nc', 0, 'value 3, which no mask holds'),
        (range(48), None, None, 'antialiasing'),
        ([0, 1], None, 0, 'at least two classes'),
        ([RED, GREEN], 'a\nb', None, 'name:r,g,b'),
        ([RED, GREEN], None, 0, 'need a color'),
    ],
)
def test_ambiguous_masks_raise(
    values, class_text, ignore_value, message, tmp_path
):
    write_directory(
        tmp_path, values, class_text and ('classes.txt', class_text)
    )
    with pytest.raises(UserError, match=message):
        load_recipe(tmp_path, ignore_value)


def test_a_missing_directory_and_another_task_raise(tmp_path):
    with pytest.raises(UserError, match='no directory .*images/train'):
        load_recipe(tmp_path)
    with pytest.raises(UserError, match='--data is for segmentation'):
        load_recipe(tmp_path, name='normals_mini')
