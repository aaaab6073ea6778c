"""The shipped recipes at test size: image patches and object categories."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmsynssl import apis
from mmsynssl.apis.loading import load_model
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_dataset
from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.datasets.sources import render_on_demand
from mmsynssl.store import ShardStore
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from mmsynssl.workflows.study import run_study
from tests.helpers.dense_data import (
    encode_normal,
    generate_image,
    get_frame_normal,
    write_image,
)
from tests.helpers.runs import ROOT, format_cfg_options, run_command

CONFIGS = ROOT / 'configs'
ONE_HOUR_CONFIG = CONFIGS / 'synssl/alexnet_1h.py'
RENDER = dict(
    scenes=3, pairs=1, size=(64, 48), seed=0, quality='draft', max_yaw=30
)
SHORT_OPTIONS = {
    'train_cfg.max_iters': 2,
    'train_dataloader.batch_size': 2,
    'train_dataloader.num_workers': 0,
    'val_dataloader.num_workers': 0,
    'default_hooks.checkpoint.interval': 1,
}
FEW_SCENES = {
    f'{split}_dataloader.dataset.render.{key}': RENDER[key]
    for split in ('train', 'val')
    for key in ('scenes', 'pairs', 'size')
}


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('recipes')
    shutil.copytree(render_on_demand(None, **RENDER), root / 'rendered')
    for i in range(4):
        write_image(
            root / f'photos/scenes/{i}.jpg', generate_image(i, (120, 90))
        )
        write_image(root / f'places365/{i}.jpg', generate_image(i, (120, 90)))
        frames = root / 'nyuv2' / ('train', 'test')[i % 2]
        normal = np.tile(encode_normal(-get_frame_normal(i)), (128, 168, 1))
        write_image(frames / f'img/{i}.png', generate_image(9 + i, (168, 128)))
        write_image(frames / f'norm/{i}.png', normal)
        write_image(frames / f'label13/{i}.png', np.ones((128, 168), np.uint8))
    return root


@pytest.fixture(autouse=True)
def use_data_root(root, tmp_path, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(root))
    monkeypatch.chdir(tmp_path)


def load_short_config(path=ONE_HOUR_CONFIG, scenes=FEW_SCENES, **options):
    options = {
        **SHORT_OPTIONS,
        **scenes,
        'log_level': logging.WARNING,
        **options,
    }
    return apis.load_config(path, options)


def test_categories_match_rendered_instance_names(root):
    directory, targets = root / 'rendered', ('instance', 'semantic')
    dataset = SyntheticViewDataset(directory, targets=targets, families=True)
    categories = np.array(['', *dataset.metainfo['families']])
    for scene in range(3):
        item = dataset[scene]
        names = np.array(
            ['', *ShardStore(directory).read_metadata(scene, 2)['instances']]
        )
        actual = categories[item['semantic']]
        assert (actual == names[item['instance']]).all()
        assert 'wall' in actual and len(np.unique(actual)) > 3


def test_category_count_is_limited(root, monkeypatch):
    monkeypatch.setattr('mmsynssl.datasets.categories.MAX_CATEGORY_COUNT', 4)
    dataset = SyntheticViewDataset(root / 'rendered', families=True)
    assert len(dataset.metainfo['families']) == 3
    labels = np.unique([dataset[scene]['semantic'] for scene in range(3)])
    assert labels[0] == 0 and 0 < labels[-1] <= 3


def test_source_without_categories_is_rejected(pretraining_data):
    with pytest.raises(UserError, match='families=False'):
        SyntheticViewDataset(pretraining_data / 'scenenet', families=True)


def test_resume_matches_uninterrupted_run(root):
    apis.train(load_short_config(work_dir='complete'))
    apis.train(
        load_short_config(
            work_dir='resumed', resume=True, load_from='complete/iter_1.pth'
        )
    )
    complete, resumed = (
        read_checkpoint(x)['state_dict'] for x in ('complete', 'resumed')
    )
    torch.testing.assert_close(resumed, complete, rtol=0, atol=0)
    first = read_checkpoint('complete/iter_1.pth')['state_dict']
    name = 'patch_head.projection.0.weight'
    assert not torch.equal(first[name], complete[name])
    # Of the two passes of a step, only that of the views updates statistics.
    assert complete['backbone.conv5.bn.num_batches_tracked'] == 2

    apis.predict_files('complete', root / 'places365/0.jpg', 'out')
    assert np.load('out/0.semantic.npy').shape == (90, 120)


def test_patches_are_loaded_only_for_a_patch_head():
    with pytest.raises(UserError, match='no patches'):
        apis.train(
            load_short_config(**{'train_dataloader.dataset.patches': None})
        )
    runner = apis.train(load_short_config(**{'model.patch_weight': 0}))
    assert runner.model.patch_head is None
    assert 'patches' not in runner.train_dataloader.dataset[0]


@pytest.mark.extended
def test_two_ranks_render_and_train_on_patches(tmp_path):
    options = {**SHORT_OPTIONS, **FEW_SCENES, 'train_dataloader.batch_size': 1}
    cache = tmp_path / 'cache'
    run_command(
        'dist_train.sh',
        ONE_HOUR_CONFIG,
        2,
        *format_cfg_options(options),
        MMSYNSSL_CACHE=cache,
    )
    assert len(list(cache.glob('scenes-*/shards/*.arrow'))) == 3
    assert read_checkpoint('work_dirs/alexnet_1h')['meta']['iter'] == 2


def test_study_probes_the_simclr_baseline(root):
    for i in range(6):
        split = 'train' if i < 4 else 'val'
        for name in 'imagenette', 'scene15':
            write_image(
                root / f'{name}/{split}/{i % 2}/{i}.png',
                generate_image(i, (40, 40)),
            )
    options = {'train_cfg.max_iters': 1, 'train_dataloader.batch_size': 2}
    result = run_study('one_hour', 'out', options, rows=['simclr_1h'])
    (simclr,) = result['runs']
    assert 'scene15/conv2/linear' in simclr['metrics']

    # mmpretrain's own model takes uint8 images in BGR order.
    model = load_model(simclr['work_dir'])
    images = torch.randint(256, (2, 3, 99, 99))
    batch = dict(inputs=[images.flip(1)], data_samples=None)
    (inputs,) = model.data_preprocessor(batch)['inputs']
    features = apis.load_encoder(simclr['work_dir'])(images / 255)
    assert len(features) == 5
    torch.testing.assert_close(features[4], model.backbone(inputs)[0])

    content = read_checkpoint(simclr['work_dir'])
    content['meta']['settings']['data_preprocessor']['to_rgb'] = False
    torch.save(content, 'bgr.pth')
    with pytest.raises(UserError, match='RGB'):
        apis.load_encoder('bgr.pth')


def test_one_hour_baseline_keeps_paper_settings():
    paper, hour = (
        apis.load_config(CONFIGS / f'synssl/{name}.py')
        for name in ('alexnet_scenenet', 'baselines/paper_1h')
    )
    paper.model.data_preprocessor.input_size = 99
    for key in 'model', 'optim_wrapper', 'param_scheduler':
        assert hour[key] == paper[key]


def test_resnet50_trains_one_step():
    narrow = {'model.backbone.base_channels': 4, 'train_cfg.max_iters': 1}
    config = load_short_config(
        CONFIGS / 'synssl/resnet50_rendered.py', {}, **narrow
    )
    item = build_dataset(config, 'train')[0]
    assert item['sizes'].tolist() == [[224, 224], [112, 112]]
    assert item['patches'][0]['sizes'][0].tolist() == [96, 96]
    assert apis.train(config).iter == 1


@pytest.mark.extended
def test_pretrained_normal_model_is_scored_and_self_trained(root):
    model = apis.train(
        load_short_config(CONFIGS / 'synssl/coordnet_normals.py')
    ).model
    config = apis.load_config(
        CONFIGS / 'selftrain/normals_joined.py',
        {'train_cfg.max_iters': 1, 'train_dataloader.batch_size': 2},
    )
    scores = apis.test(config, 'work_dirs/coordnet_normals')

    cosines = []
    for i, sample in zip((1, 3), build_dataset(config, 'test')):
        inputs = model.data_preprocessor.normalizer(sample['inputs'][None])
        with torch.no_grad():
            output = model.physical_heads.normal(
                model.eval()(inputs), (64, 80)
            )
        normal = F.normalize(
            F.interpolate(output, (128, 168), mode='bilinear')
        )
        cosines.append(
            normal[0].permute(1, 2, 0).numpy() @ get_frame_normal(i)
        )
    mean = scores['plane-fit-small/non-black/mean']
    assert mean == pytest.approx(
        np.degrees(np.arccos(cosines)).mean(), abs=0.3
    )

    results = run_selftrain(config)
    assert list(results) == ['teacher', 'teacher_ft', 'student', 'student_ft']
    work_dir = Path(config.work_dir)
    assert results['student_ft'] == apis.test(config, work_dir / 'student_ft')
    # Every stage is a few small steps from the pre-trained weights.
    name, initial = next(model.backbone.named_parameters())
    for stage in 'teacher', 'teacher_ft', 'student_ft':
        state = read_checkpoint(work_dir / stage)['state_dict']
        change = state[f'backbone.network.{name}'] - initial
        assert 0 < change.norm() / initial.norm() < 0.1
