"""The shipped self-training configs, reduced in size, on tiny datasets."""

import json
import logging
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmengine.dataset import pseudo_collate
from mmengine.registry import MODELS
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_dataset
from mmsynssl.engine.batch_plan import plan_batches
from mmsynssl.tasks.pixelnet import ConvVGG
from mmsynssl.workflows.selftrain.stages import SelfTrainingWorkflow
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers import dense_data, dense_runs, runs, selftrain_runs

CONFIGS = runs.ROOT / 'configs/selftrain'
REAL_DATA = Path(os.environ.get('MMSYNSSL_DATA', 'data')).absolute()
CHANNELS = [2, 2, 2, 4, 4, 4]


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('paper')
    dense_data.write_nyuv2(root / 'nyuv2', size=(96, 72))
    dense_data.write_voc_segmentation(root)
    for seed in range(20, 24):
        file = root / f'imagenet/train/n{seed % 2}/{seed}.JPEG'
        dense_data.write_image(file, dense_data.generate_image(seed, (50, 40)))
    return root


@pytest.fixture(autouse=True)
def use_data_root(root, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(root))
    monkeypatch.chdir(root)


def load_small_config(name):
    """Load a full-scale config with a narrow network and one-step stages."""
    config = apis.load_config(
        CONFIGS / f'{name}.py',
        {
            'log_level': logging.WARNING,
            'model.backbone.channels': CHANNELS,
            'model.decode_head.in_channels': CHANNELS,
            'model.decode_head.channels': 8,
            'train_cfg.max_iters': 1,
            'train_dataloader.batch_size': 2,
            **{f'{s}_dataloader.num_workers': 0 for s in ('train', 'test')},
            **{f'val_{k}': None for k in ('cfg', 'dataloader', 'evaluator')},
        },
    )
    for overrides in config.get('selftrain', {}).values():
        if isinstance(overrides, dict) and 'train_cfg' in overrides:
            overrides.train_cfg.max_iters = 1
    return config


def read_weights(directory):
    return read_checkpoint(directory)['state_dict']


@pytest.mark.parametrize(
    'name, stage, steps, decay_step',
    [
        ('normals_g', 'teacher', 60_000, 50_000),
        ('normals_g', 'student', 60_000, 50_000),
        ('normals_h', 'student', 430_000, 200_000),
        ('normals_g_converged', 'student_ft', 120_000, 50_000),
        ('normals_h_converged', 'student_ft', 120_000, 50_000),
        ('voc_final', 'student', 300_000, 250_000),
        ('voc_final', 'student_ft', 160_000, 100_000),
    ],
)
def test_schedules_match_the_paper(name, stage, steps, decay_step):
    config = apis.load_config(CONFIGS / f'{name}.py')
    planned = SelfTrainingWorkflow(config).stages[stage].config
    assert planned.train_cfg.max_iters == steps
    assert [s.step_size for s in planned.param_scheduler] == [decay_step]
    assert plan_batches(planned.train_dataloader, 1, 1).batch_size == 5


@pytest.mark.extended
def test_paper_configs_chain_from_nyuv2_to_voc_submission(root):
    """Each config starts from the work directory that the last one left."""
    scores = run_selftrain(load_small_config('normals_h'))
    assert 0 < scores['student_ft']['ladicky/raw-depth+sofa/mean'] < 180
    config = load_small_config('voc_h')
    config.optim_wrapper.optimizer.lr = 0
    apis.train(config)
    name = 'backbone.stages.5.1.weight'
    assert torch.equal(
        read_weights('work_dirs/voc_h')[name],
        read_weights('work_dirs/normals_h/student')[name],
    )
    assert (
        'mIoU' in run_selftrain(load_small_config('voc_final'))['student_ft']
    )
    apis.test(
        load_small_config('voc_test_server'), 'work_dirs/voc_final/student_ft'
    )
    (file,) = root.glob('results/VOC2012/Segmentation/comp6_test_cls/*')
    assert file.name == '2008_000009.png'
    mask = np.array(Image.open(file))
    assert mask.shape == (50, 87) and mask.dtype == np.uint8
    assert mask.max() <= 20

    image = root / 'imagenet/train/n0/20.JPEG'
    apis.predict_files('work_dirs/normals_h/student_ft', image, root / 'out')
    normal = np.load(root / 'out/20.normal.npy')
    assert normal.shape == (40, 50, 3)
    np.testing.assert_allclose(np.linalg.norm(normal, axis=2), 1, atol=1e-5)


@pytest.mark.parametrize('name', ['normals_imagenet', 'voc_imagenet'])
def test_imagenet_configs_load_their_weights(name, root):
    source = ConvVGG(CHANNELS, batch_norm=False).state_dict()
    torch.save(source, root / 'vgg16-397923af.pth')
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = MODELS.build(load_small_config(name).model)
        model.init_weights()
    torch.testing.assert_close(model.backbone.state_dict(), source)


@pytest.mark.parametrize('pretrained_roles', ['teacher', 'student', 'both'])
def test_synssl_configs_initialize_the_named_stages(
    pretrained_roles, pretrained, monkeypatch
):
    monkeypatch.setenv('MMSYNSSL_PRETRAINED', str(pretrained))
    source = read_weights(pretrained)['backbone.conv5.conv.weight']
    with DefaultScope.overwrite_default_scope('mmseg'):
        workflow = SelfTrainingWorkflow(
            load_small_config(f'synssl_{pretrained_roles}')
        )
        for stage in 'teacher', 'student':
            model = MODELS.build(workflow.stages[stage].config.model)
            model.init_weights()
            assert any(torch.equal(p, source) for p in model.parameters()) == (
                pretrained_roles in (stage, 'both')
            )
            data = dict(inputs=[torch.full((3, 67, 67), 255)])
            assert model.test_step(data)[0].pred_normal_map.shape == (67, 67)


@pytest.mark.parametrize(
    'name, task',
    [
        ('segmentation/fcn_alexnet_voc', 'seg'),
        ('normals/fcn_whole_nyuv2', 'normal'),
    ],
)
def test_predict_matches_the_test_step(name, task, tmp_path):
    config = dense_runs.load_small_config(name, tmp_path)
    runner = apis.train(config)
    batch = next(iter(runner.test_dataloader))
    with torch.no_grad():
        sample = runner.model.eval().test_step(batch)[0]
    apis.predict_files(tmp_path, sample.img_path, tmp_path / 'out')
    (file,) = tmp_path.glob(f'out/*.{task}.npy')
    key = 'pred_sem_seg' if task == 'seg' else 'pred_normal_map'
    expected = sample.get(key).data.movedim(0, 2).squeeze(2)
    np.testing.assert_allclose(np.load(file), expected, atol=1e-4)


@pytest.mark.skipif(
    not (REAL_DATA / 'photos/scenes').is_dir(), reason='needs the small data'
)
@pytest.mark.parametrize('name', ['normals_mini', 'segmentation_mini'])
def test_mini_configs_run(name, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(REAL_DATA))
    options = {
        'log_level': logging.WARNING,
        'train_cfg.max_iters': 2,
        'selftrain.count': 16,
        'train_dataloader.dataset.indices': 16,
        'test_dataloader.dataset.indices': 4,
    }
    scores = run_selftrain(apis.load_config(CONFIGS / f'{name}.py', options))
    assert list(scores) == ['teacher', 'teacher_ft', 'student', 'student_ft']
    work_dir = Path('work_dirs', name)
    steps = [read_checkpoint(work_dir / s)['meta']['iter'] for s in scores]
    assert steps == [2, 2, 14, 2]
    assert len(json.loads((work_dir / 'photos.json').read_text())) == 16

    # The reported score is that of the predictions, computed independently.
    config = apis.load_config(CONFIGS / f'{name}.py', options)
    dataset = build_dataset(config, 'test')
    model = apis.load_model(work_dir / 'student_ft')
    with torch.no_grad():
        samples = model.test_step(pseudo_collate(list(dataset)))
    if name == 'segmentation_mini':
        actual = scores['student_ft']['aAcc']
        labels, predictions = (
            torch.stack([sample.get(key).data for sample in samples])
            for key in ('gt_sem_seg', 'pred_sem_seg')
        )
        values = 100.0 * (predictions == labels)[labels != 255]
    else:
        (actual,) = (
            value
            for key, value in scores['student_ft'].items()
            if re.fullmatch(r'[^+]*mean', key)
        )
        labels, predictions = (
            torch.stack([sample.get(key).data for sample in samples])
            for key in ('gt_normal_map', 'pred_normal_map')
        )
        cosines = (predictions * labels).sum(1)[labels.any(1)]
        values = cosines.clamp(-1, 1).acos().rad2deg()
    assert actual == pytest.approx(values.mean().item(), abs=0.02)


def test_the_pseudo_label_config_trains_a_student(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('MMSYNSSL_DATA', str(tmp_path))
    for seed in range(4):
        image = dense_data.generate_image(seed, (40, 32))
        dense_data.write_image(tmp_path / f'nyuv2/train/img/{seed}.png', image)
    teacher = selftrain_runs.build_random_model(
        apis.load_config(CONFIGS / 'segmentation_mini.py').model
    )
    weights = teacher.state_dict()
    weights['decode_head.rest.5.bias'][7] = 1000
    directory = tmp_path / 'work_dirs/segmentation_mini'
    directory.mkdir(parents=True)
    torch.save(dict(state_dict=weights), directory / 'iter_300.pth')
    (directory / 'last_checkpoint').write_text('iter_300.pth')
    options = {
        'train_cfg.max_iters': 10,
        'train_dataloader.batch_size': 2,
        'param_scheduler': None,
    }
    main(
        ['train', str(CONFIGS / 'segmentation_student.py')]
        + runs.format_cfg_options(options)
    )
    path = 'nyuv2/train/img/0.png'
    apis.predict_files('work_dirs/segmentation_student', path, 'out')
    assert (np.load('out/0.seg.npy') == 7).all()
