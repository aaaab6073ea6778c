"""All full configs of the dense tasks, on data in its official layout."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_runner
from mmsynssl.utils import UserError
from tests.helpers import dense_data, runs
from tests.helpers.dense_runs import (
    BENCHMARKS,
    SMALL_OVERRIDES,
    TASKS,
    load_small_config,
)

PRIMARY_METRICS = dict(
    detection='mAP', segmentation='mIoU', normals='ladicky/raw-depth/mean'
)
REAL_DATA_ROOT = Path(os.environ.get('MMSYNSSL_DATA', 'data')).absolute()


@pytest.fixture(scope='module')
def data_root(tmp_path_factory):
    root = tmp_path_factory.mktemp('dense')
    dense_data.write_nyuv2(root / 'nyuv2', size=(96, 72))
    dense_data.write_voc_segmentation(root)
    dense_data.write_voc_detection(root)
    return root


@pytest.fixture(autouse=True)
def set_data_root(data_root, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(data_root))


@pytest.fixture(scope='module')
def two_rank_directory(data_root, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp('ranks')
    runs.run_command(
        *(sys.executable, '-m', 'torch.distributed.run', '--standalone'),
        *('--local-addr', '127.0.0.1', '--nproc-per-node', 2),
        runs.ROOT / 'tests/helpers/dense_runs.py',
        output_directory,
        MMSYNSSL_DATA=str(data_root),
    )
    return output_directory


def test_every_full_config_has_overrides():
    paths = [f for task in TASKS for f in BENCHMARKS.glob(f'{task}/[!_]*.py')]
    assert {f'{f.parent.name}/{f.stem}' for f in paths} == set(SMALL_OVERRIDES)


@pytest.mark.parametrize('name', SMALL_OVERRIDES)
@pytest.mark.extended
def test_scores_match_between_one_and_two_ranks(
    name, two_rank_directory, tmp_path
):
    config = load_small_config(name, tmp_path)
    config.dump(tmp_path / 'config.py')
    main(
        [
            *(
                'test',
                str(tmp_path / 'config.py'),
                str(two_rank_directory / name),
            ),
            *('--out', str(tmp_path / 'scores.json')),
            *('--show-dir', str(tmp_path / 'visualizations')),
        ]
    )
    expected = json.loads((tmp_path / 'scores.json').read_text())
    assert 0 < expected[PRIMARY_METRICS[name.partition('/')[0]]] < 180
    for rank in 0, 1:
        actual = json.loads(
            (two_rank_directory / name / f'rank{rank}.json').read_text()
        )
        assert actual == pytest.approx(expected, abs=5e-3)
    image_paths = [
        p for p in (tmp_path / 'visualizations').rglob('[!.]*') if p.is_file()
    ]
    assert len(image_paths) == 3
    assert all(np.ptp(Image.open(p)) > 100 for p in image_paths)


@pytest.mark.parametrize('name', SMALL_OVERRIDES)
@pytest.mark.extended
def test_mixed_precision_updates_all_trainable_parameters(name, tmp_path):
    options = {'optim_wrapper.dtype': 'bfloat16', 'train_cfg.max_iters': 1}
    runner = apis.train(load_small_config(name, tmp_path, options))
    parameters = [p for p in runner.model.parameters() if p.requires_grad]
    assert set(runner.optim_wrapper.optimizer.state) == set(parameters)
    assert all(p.isfinite().all() for p in parameters)
    frozen = {
        key.split('.')[1]
        for key, value in runner.model.backbone.named_parameters()
        if not value.requires_grad
    }
    assert frozen == ({'conv1'} if 'fast_rcnn' in name else set())


def test_transfer_decoder_reproduces_pretrained_normals(
    pretraining_data, pretrained, tmp_path, monkeypatch
):
    name = 'normals/fcn_whole_nyuv2'
    key = 'model.backbone.init_cfg.checkpoint'
    with pytest.raises(UserError, match='lacks'):
        apis.train(
            load_small_config(name, tmp_path / 'a', {key: str(pretrained)})
        )

    options = {
        k: v for k, v in runs.SMALL_OPTIONS.items() if 'decoder' not in k
    }
    del options['model.neck.channels']
    for loader in 'train', 'val':
        root = str(pretraining_data / 'scenenet')
        options[f'{loader}_dataloader.dataset.data_root'] = root
    options['work_dir'] = str(tmp_path / 'fcn')
    with monkeypatch.context() as patch:
        patch.setenv('MMSYNSSL_DATA', str(pretraining_data))
        config_path = runs.ROOT / 'configs/synssl/fcn_rendered.py'
        source = apis.train(
            apis.load_config(config_path, options)
        ).model.eval()

    options = {key: options['work_dir'], 'work_dir': str(tmp_path / 'b')}
    config = apis.load_config(BENCHMARKS / f'{name}.py', options)
    model = build_runner(config).model.eval()
    model.init_weights()
    images = torch.rand(1, 3, 67, 83)
    with torch.no_grad():
        inputs = source.get_encoder().normalizer(images)
        expected = source.predict_maps(inputs, (67, 83))['normal'][0]
        actual = model.predict(images)[0].pred_normal_map.data
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert read_checkpoint(tmp_path / 'fcn')['meta']['iter'] == 2


@pytest.mark.parametrize('name', SMALL_OVERRIDES)
def test_missing_data_root_is_named(name, tmp_path, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(tmp_path / 'nothing'))
    with pytest.raises(UserError, match='no .*nothing.*dense tasks'):
        apis.train(load_small_config(name, tmp_path))


@pytest.mark.skipif(
    not (REAL_DATA_ROOT / 'nyuv2/train/norm').is_dir(),
    reason='MMSYNSSL_DATA has no nyuv2',
)
@pytest.mark.parametrize(
    'name, step_count, metric, lower_bound, upper_bound',
    [
        ('voc_detection', 60, 'mAP', 90, 100),
        ('nyuv2_segmentation', 30, 'mIoU', 50, 100),
        ('nyuv2_normals', 30, 'plane-fit-small/non-black/mean', 0, 12),
    ],
)
def test_mini_config_overfits_a_real_image(
    name, step_count, metric, lower_bound, upper_bound, tmp_path, monkeypatch
):
    monkeypatch.setenv('MMSYNSSL_DATA', str(REAL_DATA_ROOT))
    options = {
        'train_cfg.max_iters': step_count,
        'train_dataloader.batch_size': 1,
        'train_dataloader.dataset.indices': 1,
        'optim_wrapper.type': 'OptimWrapper',
        'randomness.seed': 0,
    }
    config = load_small_config(f'mini/{name}', tmp_path, options)
    dataset = config.train_dataloader.dataset
    test_pipeline = config.test_dataloader.dataset.pipeline
    if name == 'voc_detection':
        config.optim_wrapper.optimizer.lr = 1e-3
    else:  # train without augmentation
        dataset.pipeline = test_pipeline
    config.test_dataloader.dataset = dict(
        dataset, pipeline=test_pipeline, test_mode=True
    )
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    apis.train(config)
    score = apis.test(config, tmp_path)[metric]
    assert lower_bound <= score <= upper_bound
