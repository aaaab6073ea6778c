"""The few-label recipes with tiny networks, and the options that they use."""

import json
import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine import IterBasedTrainLoop
from mmsynssl.synthesis.scene import CLASSES
from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.plan import plan_stages
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers import runs, timm_models
from tests.helpers.selftrain_runs import build_small_config, write_data
from tests.helpers.view_stores import write_rendered_store

CONFIGS = runs.ROOT / 'configs/selftrain'
NO_FINE_TUNING = {'selftrain.skip': ['teacher_ft', 'student_ft']}


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('recipes')
    write_data(root)
    for name in 'images', 'masks':
        shutil.copytree(root / name / 'test', root / name / 'val')
    (root / 'classes.txt').write_text('red\ngreen\nblue\n')
    return root


def get_recipe_command(root, work_dir):
    """Return the command of the one-hour recipe with tiny random networks."""
    options = {
        'log_level': logging.WARNING,
        'model.backbone.init_cfg.checkpoint': root / 'convnext',
        'model.decode_head.in_channels': '[8,8,8,8]',
        'model.decode_head.widths': '[8,8,8,8]',
        'train_dataloader.global_batch_size': 4,
        'train_cfg.max_iters': 3,
        'selftrain.count': 6,
    }
    teacher = {
        'model.backbone.init_cfg.checkpoint': root / 'dinov2',
        'model.decode_head.in_channels': '[24]',
        'train_cfg.max_iters': 4,
    }
    for split in 'train', 'test':
        key = f'{split}_dataloader.dataset.pipeline.1.scale'
        options[key] = teacher[key] = '(48,40)'
    options |= {f'selftrain.teacher.{k}': v for k, v in teacher.items()}
    return [
        *('selftrain', str(CONFIGS / 'segmentation_1h.py')),
        *('--data', str(root), '--work-dir', str(work_dir), '--cfg-options'),
        *(f'{key}={value}' for key, value in options.items()),
    ]


@pytest.fixture(scope='module')
def finished(root):
    for name in 'dinov2', 'convnext':
        timm_models.save_model(root / name, name)
    main(get_recipe_command(root, root / 'run'))
    return root / 'run'


def read_json(path):
    return json.loads(path.read_text())


def compute_ious(checkpoint, root):
    """Compute the IoU of each class from predicted files."""
    inferencer, pairs = apis.Inferencer(checkpoint), []
    for path in sorted(root.glob('images/val/*.png')):
        mask = np.array(Image.open(root / 'masks/val' / path.name))
        pairs.append([inferencer(path)['seg'], mask])
    is_class = np.array(pairs)[..., None] == np.arange(3)
    return (
        100 * is_class.all(1).sum((0, 1, 2)) / is_class.any(1).sum((0, 1, 2))
    )


def test_the_tables_match_the_checkpoints_predictions(root, finished):
    (best,) = finished.glob('control/best_mIoU_*.pth')
    student, control = (
        compute_ious(path, root) for path in (finished / 'student_ft', best)
    )
    table = read_json(finished / 'table_classes.json')
    assert table['columns'][3:] == ['student_ft', 'control', 'Gain']
    names, *_, student_cells, control_cells, _ = zip(*table['rows'])
    assert names == ('red', 'green', 'blue')
    np.testing.assert_allclose(np.float32(student_cells), student, atol=0.2)
    np.testing.assert_allclose(np.float32(control_cells), control, atol=0.2)
    comparison = read_json(finished / 'scores.json')
    gain, (low, high) = comparison['gain'], comparison['interval']
    assert gain == pytest.approx((student - control).mean(), abs=0.2)
    assert low - 0.02 <= gain <= high + 0.02
    expected = 'student_ft' if gain > 0 else 'control'
    assert Path(comparison['checkpoint']).parent == finished / expected
    report = (finished / 'report.html').read_text()
    assert 'bootstrap interval' in report and 'IoU by class' in report


def test_the_control_is_scored_at_its_best_validation(finished):
    (log,) = finished.glob('control/*/vis_data/scalars.json')
    records = map(json.loads, log.read_text().splitlines())
    scores = [record['mIoU'] for record in records if 'mIoU' in record]
    result = read_json(finished / 'control/scores/stage.json')['result']
    assert len(set(scores)) > 1 and result['mIoU'] == max(scores)
    settings = read_checkpoint(finished / 'control')['meta']['settings']
    assert 'photos' not in str(settings['train_dataloader'])
    assert settings['model']['strong_views']


@pytest.mark.extended
def test_switching_the_control_off_and_on_trains_nothing(
    root, finished, capsys
):
    command = get_recipe_command(root, finished)
    main([*command, 'selftrain.control=False'])
    assert 'control' not in read_json(finished / 'table.json')['columns']
    assert not (finished / 'scores.json').exists()
    main(command)
    assert 'Training control.' not in capsys.readouterr().out


def test_a_stored_teacher_needs_no_architecture_in_the_config(
    root, finished, tmp_path
):
    spec = dict(teacher_checkpoint=finished / 'student', stored_teacher=True)
    config = build_small_config(root, tmp_path, dict(selftrain=spec))
    teacher, _, student, _ = plan_stages(
        config, SelfTrainingSpec.from_config(config)
    )
    assert student.config.model.backbone == config.model.backbone
    with DefaultScope.overwrite_default_scope('mmseg'):
        model = build_frozen_model(teacher.config.model, finished / 'student')
    expected = read_checkpoint(finished / 'student')['state_dict']
    torch.testing.assert_close(model.state_dict(), expected)


@pytest.mark.extended
def test_two_ranks_keep_the_control_length_and_count_each_image_once(
    root, finished, tmp_path
):
    runs.run_command(
        *(sys.executable, '-m', 'torch.distributed.run', '--standalone'),
        *(
            '--local-addr',
            '127.0.0.1',
            '--nproc-per-node',
            2,
            '-m',
            'mmsynssl',
        ),
        *get_recipe_command(root, tmp_path),
        PYTHONPATH=f'{runs.ROOT}:{runs.SITE_DIRECTORY}',
    )
    expected, actual = (
        read_json(path / 'control/stage.json')['result']['step_count']
        for path in (finished, tmp_path)
    )
    assert actual == expected
    areas = np.load(tmp_path / 'student_ft/scores/class_areas.npy')
    intersections, unions = areas.sum(0)
    assert len(areas) == 3
    np.testing.assert_allclose(
        100 * intersections / unions,
        compute_ious(tmp_path / 'student_ft', root),
        atol=0.2,
    )


def test_the_control_gets_the_compute_of_all_stages(root, tmp_path):
    """A forward pass is a third of a training pass of the same network."""
    options = {
        **NO_FINE_TUNING,
        'selftrain.control': True,
        'selftrain.count': 18,
        'model.decode_head.pixels': 32 * 24,
    }
    run_selftrain(build_small_config(root, tmp_path, options))
    expected = 4 + 4 + 18 / 3 / 2
    actual = read_checkpoint(tmp_path / 'control')['meta']['iter']
    assert actual == pytest.approx(expected, abs=1)


def test_an_ema_student_with_all_options_resumes_exactly(
    root, tmp_path, monkeypatch
):
    options = dict(
        mode='online',
        ema_decay=0.5,
        labeled_fraction=0.5,
        strong_views=True,
        cutmix_prob=0.5,
    )
    config = build_small_config(
        root, tmp_path / 'first', dict(selftrain=options, **NO_FINE_TUNING)
    )
    assert list(run_selftrain(config)) == ['teacher', 'student']
    expected = read_checkpoint(tmp_path / 'first/student')
    teacher = read_checkpoint(tmp_path / 'first/teacher')['state_dict']
    name = 'backbone.refine.0.0.weight'
    assert not torch.equal(expected['ema_teacher'][name], teacher[name])
    torch.testing.assert_close(
        expected['state_dict'][name], teacher[name], atol=0.02, rtol=0
    )

    run_iter = IterBasedTrainLoop.run_iter

    def run_interruptible_iter(loop, batch):
        if loop.iter == 3 and loop.runner.work_dir.endswith('student'):
            monkeypatch.undo()
            raise KeyboardInterrupt
        run_iter(loop, batch)

    monkeypatch.setattr(IterBasedTrainLoop, 'run_iter', run_interruptible_iter)
    config.work_dir = str(tmp_path / 'second')
    with pytest.raises(KeyboardInterrupt):
        run_selftrain(config)
    run_selftrain(config)
    actual = read_checkpoint(tmp_path / 'second/student')
    for key in 'state_dict', 'ema_teacher':
        torch.testing.assert_close(actual[key], expected[key], atol=0, rtol=0)


def test_rooms_are_a_labeled_source_with_the_same_classes(root, tmp_path):
    options = {
        **NO_FINE_TUNING,
        'selftrain.rooms': str(write_rendered_store(tmp_path / 'rooms', 2)),
        'selftrain.labeled_fraction': 0.5,
        'train_dataloader.batch_size': 4,
        'train_cfg.max_iters': 1,
    }
    with pytest.raises(UserError, match='need the same classes'):
        run_selftrain(build_small_config(root, tmp_path / 'out', options))
    options['model.decode_head.num_classes'] = 13
    for split in 'train', 'test':
        options[f'{split}_dataloader.dataset.metainfo.classes'] = CLASSES[1:]
    run_selftrain(build_small_config(root, tmp_path / 'out', options))
    for stage, ratio in dict(teacher=[2, 2], student=[2, 1, 1]).items():
        meta = read_checkpoint(tmp_path / 'out' / stage)['meta']
        loader = meta['settings']['train_dataloader']
        assert [4 * x for x in loader['sampler']['source_ratio']] == ratio
        assert 'Rendered' in loader['dataset']['datasets'][-1]['type']


@pytest.mark.parametrize('count', [92, 183, 366, 732, 1464])
def test_voc_configs_give_every_stage_their_split(count):
    config = apis.load_config(CONFIGS / f'voc_few_{count}.py')
    for stage in plan_stages(config, SelfTrainingSpec.from_config(config)):
        dataset = stage.config.train_dataloader.dataset
        assert dataset.split == f'train_{count}'.removesuffix('_1464')
        assert set(dataset) == {'type', 'data_root', 'split', 'pipeline'}
        assert stage.config.model.decode_head.num_classes == 21
