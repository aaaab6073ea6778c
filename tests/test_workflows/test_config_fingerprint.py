"""What does and what does not change the fingerprint of a config."""

import copy
import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from mmengine import Config
from PIL import Image

from mmsynssl.apis import load_config
from mmsynssl.registry import MODELS
from mmsynssl.workflows import fingerprint
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    TRAINING_KEYS,
    VALIDATION_KEYS,
    compute_config_fingerprint,
)
from tests.helpers import runs

ALL_KEYS = *TRAINING_KEYS, *VALIDATION_KEYS, *TEST_KEYS


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope='module')
def quickstart_config():
    return load_config(runs.ROOT / 'configs/synssl/alexnet_quickstart.py')


def find_changed_keys(config, options, keys=TRAINING_KEYS):
    changed = copy.deepcopy(config)
    changed.merge_from_dict(options)
    old, new = (compute_config_fingerprint(c, keys) for c in (config, changed))
    return {key for key in old | new if old.get(key) != new.get(key)}


def write_image(path, value=0):
    """Write an uncompressed image, whose size does not depend on its value."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 8), value, np.uint8)).save(path)


def build_mask_config(root):
    def build_loader(split):
        dataset = dict(
            type='mmsynssl.MaskDataset',
            data_root=root,
            data_prefix=dict(img_path=f'x/{split}', seg_map_path=f'y/{split}'),
            metainfo=dict(classes=['a', 'b']),
        )
        wrapper = dict(type='RepeatDataset', times=2, dataset=dataset)
        return dict(batch_size=2, dataset=wrapper)

    return dict(
        default_scope='mmseg',
        train_dataloader=build_loader('train'),
        test_dataloader=build_loader('val'),
    )


def test_execution_settings_are_ignored(quickstart_config):
    options = {
        'log_level': 'ERROR',
        'vis_backends': [dict(type='TensorboardVisBackend')],
        'visualizer.vis_backends': [dict(type='TensorboardVisBackend')],
        'log_processor.window_size': 1,
        'default_hooks.logger.interval': 1,
        'default_hooks.checkpoint.interval': 1,
        'default_hooks.checkpoint.max_keep_ckpts': 9,
        'default_hooks.visualization': dict(type='PredictionHook'),
        'default_hooks.adaptation.dataloader.num_workers': 3,
        'custom_hooks': [dict(type='EmptyCacheHook')],
        'train_dataloader.num_workers': 3,
        'train_dataloader.pin_memory': True,
        'train_dataloader.dataset.cache': False,
        'train_dataloader.dataset.data_root': 'another/render/target',
        'train_dataloader.batch_size': 16,
        'val_dataloader.persistent_workers': True,
        'env_cfg.cudnn_benchmark': False,
        'launcher': 'pytorch',
        'work_dir': 'elsewhere',
        'cuda_graph': True,
        'resume': True,
        'unused_variable': 1,
        'scenes.render.scenes': 1,
    }
    assert not find_changed_keys(quickstart_config, options, ALL_KEYS)


@pytest.mark.parametrize(
    'key, value',
    [
        ('model.physical_weight', 0.6),
        ('randomness.seed', 1),
        ('train_cfg.max_iters', 5),
        ('train_dataloader.global_batch_size', 32),
        ('train_dataloader.batch_size', 32),
        ('train_dataloader.dataset.render.scenes', 251),
        ('train_dataloader.dataset.pipeline.0.size', 67),
        ('optim_wrapper.optimizer.lr', 1),
        ('param_scheduler', None),
        ('default_hooks.adaptation.loss_weight', 0),
        ('custom_hooks', [dict(type='EMAHook')]),
    ],
)
def test_training_settings_count(quickstart_config, key, value):
    changed_keys = find_changed_keys(quickstart_config, {key: value})
    assert changed_keys == {key.partition('.')[0]}


def test_validation_counts_only_if_training_uses_it(quickstart_config):
    config = copy.deepcopy(quickstart_config)
    options = {'train_cfg.val_interval': 7, 'val_dataloader.batch_size': 7}
    assert not find_changed_keys(config, options)
    config.custom_hooks = [dict(type='EarlyStoppingHook', monitor='loss')]
    assert find_changed_keys(config, options) == {
        'train_cfg',
        'val_dataloader',
    }


def test_disabled_adaptation_needs_no_images(quickstart_config):
    config = copy.deepcopy(quickstart_config)
    config.default_hooks.adaptation.loss_weight = 0
    key = 'default_hooks.adaptation.dataloader.dataset.data_root'
    assert not find_changed_keys(config, {key: 'nowhere'})


def test_batch_size_counts_by_sum_over_ranks(monkeypatch):
    def compute_fingerprint(world_size, **loader):
        monkeypatch.setattr(fingerprint, 'get_world_size', lambda: world_size)
        return compute_config_fingerprint(dict(train_dataloader=loader))

    expected = compute_fingerprint(1, batch_size=8)
    assert compute_fingerprint(2, batch_size=4) == expected
    assert compute_fingerprint(4, global_batch_size=8) == expected
    assert compute_fingerprint(2, batch_size=8) != expected
    assert compute_fingerprint(3, global_batch_size=8) != expected


def test_keep_in_memory_is_ignored():
    steps = [dict(type='LoadImageFromFile'), dict(type='PackSegInputs')]
    cached = [dict(type='KeepInMemory', transforms=steps[:1]), steps[1]]
    config = Config(dict(train_dataloader=dict(dataset=dict(pipeline=steps))))
    options = {'train_dataloader.dataset.pipeline': cached}
    assert not find_changed_keys(config, options)


@pytest.mark.slow
def test_labeled_samples_count_by_content_not_location():
    def compute_fingerprints(root='data'):
        config = build_mask_config(root)
        keys = TRAINING_KEYS, TEST_KEYS
        return [compute_config_fingerprint(config, k) for k in keys]

    for directory in 'x/train', 'y/train', 'x/val', 'y/val':
        write_image(f'data/{directory}/0.tif')
    train, test = compute_fingerprints()
    shutil.copytree('data', 'copy')
    write_image('copy/unrelated/0.tif')
    assert compute_fingerprints('copy') == [train, test]

    write_image('data/y/train/0.tif', 1)
    edited_train, same_test = compute_fingerprints()
    assert edited_train != train and same_test == test
    for directory in 'x/val', 'y/val':
        write_image(f'data/{directory}/1.tif')
    same_train, grown_test = compute_fingerprints()
    assert same_train == edited_train and grown_test != test


@pytest.mark.slow
def test_annotations_count():
    dataset = dict(
        type='mmpretrain.CustomDataset', data_root='data', ann_file='list.txt'
    )
    config = dict(train_dataloader=dict(dataset=dataset))
    write_image('data/a.bmp')
    fingerprints = []
    for text in 'a.bmp 0\n', 'a.bmp 0\r\n', 'a.bmp 1\n':
        Path('data/list.txt').write_bytes(text.encode())
        fingerprints.append(compute_config_fingerprint(config))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    'build_model, path',
    [
        (lambda d: dict(checkpoint=f'{d}/a.pth'), 'a.pth'),
        (lambda d: dict(checkpoint=d), 'a.pth'),
        (lambda d: dict(checkpoint=f'{d}/a.safetensors'), 'config.json'),
        (lambda d: dict(class_weight=f'{d}/config.json'), 'config.json'),
        (lambda d: dict(data_init=dict(folder=d)), 'a.bmp'),
        (
            lambda d: dict(dataset=dict(type='PhotoDataset', data_root=d)),
            'a.bmp',
        ),
        (lambda d: dict(dataset=dict(type='Custom', data_root=d)), 'a.pth'),
        (lambda d: dict(render=dict(assets=d)), 'a.pth'),
    ],
)
def test_named_files_count_by_content_not_location(build_model, path):
    def compute_fingerprint(directory):
        return compute_config_fingerprint(dict(model=build_model(directory)))

    Path('first').mkdir()
    for name in 'a.pth', 'a.safetensors', 'config.json', 'a.bmp':
        Path('first', name).write_text('old')
    Path('first/last_checkpoint').write_text('/old/location/a.pth')
    shutil.copytree('first', 'second')
    assert compute_fingerprint('second') == compute_fingerprint('first')
    Path('second', path).write_text('new')
    assert compute_fingerprint('second') != compute_fingerprint('first')


def test_words_that_name_directories_are_not_paths():
    config = dict(model=dict(split='train', mode='a.b'))
    expected = compute_config_fingerprint(config)
    write_image('train/a.bmp')
    assert compute_config_fingerprint(config) == expected


def test_views_count_by_content_not_location(pretraining_data):
    def compute_fingerprint(root):
        dataset = dict(type='SyntheticViewDataset', data_root=root)
        config = dict(train_dataloader=dict(dataset=dataset))
        return compute_config_fingerprint(config)

    expected = compute_fingerprint(pretraining_data / 'scenenet')
    root = shutil.copytree(pretraining_data / 'scenenet', Path('copy'))
    assert compute_fingerprint(root) == expected
    next(root.glob('train/**/*.png')).write_text('edited')
    assert compute_fingerprint(root) != expected


def test_custom_imports_count_by_code(tmp_path, monkeypatch):
    def compute_fingerprint(helper_code):
        Path('my_plugin/helper.py').write_text(helper_code)
        return compute_config_fingerprint(
            dict(custom_imports=dict(imports=['my_plugin.head', 'json']))
        )

    Path('my_plugin').mkdir()
    Path('my_plugin/__init__.py').touch()
    Path('my_plugin/head.py').write_text(
        'import numpy.linalg\nimport mmsynssl\nfrom .helper import SCALE'
    )
    Path('my_plugin/helper.py').touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, 'dont_write_bytecode', True)
    expected = compute_fingerprint('SCALE = 1')
    assert compute_fingerprint('SCALE=1  # a comment\n') == expected
    assert compute_fingerprint('SCALE = 2') != expected


def test_imported_module_counts_only_if_its_type_is_used(
    tmp_path, monkeypatch
):
    def compute_fingerprints():
        configs = [dict(model=dict(type=x)) for x in ('MyHead', 'AlexNet')]
        return list(map(compute_config_fingerprint, configs))

    Path('my_head.py').write_text('class MyHead: scale = 1')
    monkeypatch.syspath_prepend(tmp_path)
    cls = importlib.import_module('my_head').MyHead
    monkeypatch.setitem(MODELS.module_dict, 'MyHead', cls)
    used, unused = compute_fingerprints()
    Path('my_head.py').write_text('class MyHead: scale = 2')
    assert [x in (used, unused) for x in compute_fingerprints()] == [
        False,
        True,
    ]
