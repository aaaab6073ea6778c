"""Studies: their tables, the reuse of runs, and concurrent jobs."""

import json
import statistics
from unittest import mock

import pytest
import torch
from filelock import FileLock

from mmsynssl import apis
from mmsynssl.apis import training
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine.hooks import FiniteLossHook
from mmsynssl.utils import UserError
from mmsynssl.workflows.probe import run_probe
from mmsynssl.workflows.report import generate_report
from mmsynssl.workflows.study import build_study_table, run_study
from mmsynssl.workflows.study_spec import hold_out_samples, load_study
from tests.helpers import runs, selftrain_runs
from tests.helpers.dense_data import generate_image, write_image

NO_ADAPTATION = {'default_hooks.adaptation.loss_weight': 0}
KILL_HOOK_SOURCE = """
import os
import signal

from mmengine.hooks import Hook

from mmsynssl.registry import HOOKS


@HOOKS.register_module()
class KillHook(Hook):
    def before_train(self, runner):
        os.kill(os.getpid(), signal.SIGKILL)
"""


def write_study(file, **keys):
    file.write_text(''.join(f'{k} = {v!r}\n' for k, v in keys.items()))
    return str(file)


@pytest.fixture
def write_small_study(tmp_path, pretraining_data, monkeypatch):
    """Return a function that writes a study of reduced pre-training."""
    monkeypatch.setenv('MMSYNSSL_DATA', str(pretraining_data))
    monkeypatch.chdir(tmp_path)
    for i in range(18):
        split = 'train' if i < 12 else 'val'
        write_image(
            tmp_path / f'pets/{split}/{i % 2}/{i}.png',
            generate_image(i, (40, 40)),
        )
    options = {
        **runs.SMALL_OPTIONS,
        **NO_ADAPTATION,
        **dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']),
        'log_level': 'WARNING',
        'default_hooks.checkpoint.interval': 1,
    }
    keys = dict(
        config=str(runs.PAPER_CONFIG),
        options=options,
        seeds=[0],
        probes=dict(pets='pets'),
        probe_stages=[1],
    )
    return lambda **more: write_study(tmp_path / 's.py', **keys | more)


@pytest.fixture
def list_trainings():
    """Return a function that lists the row and directory of each training."""
    with mock.patch.object(training, 'train', wraps=apis.train) as train:
        yield lambda: [
            call.args[0].work_dir.split('/')[-2:] for call in train.mock_calls
        ]


def test_table_has_mean_and_sample_std():
    def build_record(row, score, **more):
        cost = dict(seconds=10 * score, cpu_seconds=score)
        return dict(row=row, metrics=dict(a=score, b=1), cost=cost, **more)

    runs = [
        build_record('x', 60),
        build_record('x', 62),
        build_record('x', 67, random=dict(a=0.5)),
    ]
    result = dict(
        study='s',
        rows=['x', 'y'],
        seeds=[0, 1, 2],
        metrics=['a'],
        train_only=False,
        runs=runs,
    )
    table = build_study_table(result)
    assert table.columns == ['Row', 'Seeds', 'a', 'Seconds', 'CPU-seconds']
    assert table.rows == [
        ['x', 3, '63.0 ± 3.6', '630 ± 36', '63.0 ± 3.6'],
        ['y', 0, '', '', ''],
        ['random weights', 1, '0.500', '', ''],
    ]
    assert '3 of 6 runs' in table.note


@pytest.mark.extended
def test_repeated_study_runs_only_changed_rows(
    write_small_study, list_trainings, tmp_path
):
    rows = dict(full={}, physical={'model.physical_weight': 1})
    first = run_study(write_small_study(rows=rows))
    directory = first['runs'][0]['work_dir']
    scores = run_probe(directory, 'pets')['scores']
    for key, name in ('metrics', 'pretrained'), ('random', 'random'):
        assert first['runs'][0][key] == {
            f'pets/conv2/{k}': v for k, v in scores[name]['conv2'].items()
        }
    assert first['runs'][0]['cost']['cpu_seconds'] > 0
    assert run_study(write_small_study(rows=rows)) == first

    # Leave-one-out needs neither another training nor the reported split.
    (tmp_path / 'pets/val').rename(tmp_path / 'away')
    assert (
        len(run_study(write_small_study(rows=rows), train_only=True)['runs'])
        == 2
    )
    (tmp_path / 'away').rename(tmp_path / 'pets/val')
    page = (tmp_path / first['report']).read_text()
    assert 'on the training split' in page and 'on the test split' in page

    # An edited image repeats the probes, and TensorBoard repeats nothing.
    write_image(tmp_path / 'pets/val/0/12.png', generate_image(0, (40, 40)))
    options = {'visualizer.vis_backends': [dict(type='TensorboardVisBackend')]}
    run_study(write_small_study(rows=rows), options=options)
    assert len(list(tmp_path.glob('**/physical/seed0-*/probe-*'))) == 3
    assert [row for row, _ in list_trainings()] == ['full', 'physical']

    rows['physical'] = {'model.physical_weight': 0.9}
    result = run_study(
        write_small_study(rows=rows), seeds=[0, 1], rows=['physical']
    )
    new = [(row, name[:5]) for row, name in list_trainings()[2:]]
    assert new == [('physical', 'seed0'), ('physical', 'seed1')]
    assert [
        read_checkpoint(run['work_dir'])['meta']['seed']
        for run in result['runs']
    ] == [0, 0, 1]
    values = [r['metrics']['pets/conv2/knn'] for r in result['runs'][1:]]
    cell = f'{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}'
    page = (tmp_path / result['report']).read_text()
    assert cell in page.replace('\xa0', ' ')
    assert 'loss_normal by step' in page
    # The table of the training split was of the old row, so it is archived.
    assert 'on the training split' not in page
    assert len(list(tmp_path.glob('**/previous_results/*/table_train*'))) == 1

    generate_report(['work_dirs/studies/s'], 'all.html')
    page = (tmp_path / 'all.html').read_text()
    assert '<td>model.physical_weight</td><td>0.7</td><td>0.9</td>' in page


def test_study_resumes_skips_locked_runs_and_survives_failure(
    write_small_study, list_trainings, tmp_path
):
    study = write_small_study(rows=dict(a={}, b={}), probes={})
    stop = mock.patch.object(
        FiniteLossHook,
        'after_train_iter',
        side_effect=[0, 0, 0, KeyboardInterrupt],
    )
    # A finished study of the first release, whose inputs cannot be verified.
    old_run = tmp_path / 'out/a/seed0-0123456789ab'
    old_run.mkdir(parents=True)
    old_record = json.dumps(dict(key=old_run.name[6:], result=dict(cost={})))
    (old_run / 'stage.json').write_text(old_record)
    (tmp_path / 'out/table.json').write_text('old')
    with stop, pytest.raises(KeyboardInterrupt):
        run_study(study, 'out')
    assert (old_run / 'stage.json').read_text() == old_record
    (old_table,) = tmp_path.glob('out/previous_results/*/table.json')
    assert old_table.read_text() == 'old'
    partial = json.loads((tmp_path / 'out/table.json').read_text())
    assert [row[:2] for row in partial['rows']] == [['a', 1], ['b', 0]]

    (directory,) = tmp_path.glob('out/b/seed0-*')
    with FileLock(directory.with_name(f'.{directory.name}.lock')):
        assert len(run_study(study, 'out')['runs']) == 1

    bad = {'train_dataloader.dataset.data_root': 'nowhere'}
    study = write_small_study(rows=dict(bad=bad, a={}, b={}), probes={})
    with pytest.raises(SystemExit, match='bad, seed 0: .*nowhere'):
        main(['study', study, '--work-dir', 'out'])
    a, b = json.loads((tmp_path / 'out/scores.json').read_text())['runs']
    torch.testing.assert_close(
        *(read_checkpoint(r['work_dir'])['state_dict'] for r in (a, b)),
        rtol=0,
        atol=0,
    )
    attempts = json.loads((directory / 'cost.json').read_text())
    assert b['cost']['seconds'] == attempts[0][0] + attempts[1][0]


@pytest.mark.extended
def test_killed_worker_fails_only_its_run(
    write_small_study, tmp_path, monkeypatch
):
    (tmp_path / 'kill_hook.py').write_text(KILL_HOOK_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    killed = dict(custom_hooks=[dict(type='KillHook')])
    study = write_small_study(rows=dict(a={}, killed=killed, b={}))
    result = run_study(study, 'out', jobs=2, imports=['kill_hook'])
    assert [run['row'] for run in result['runs']] == ['a', 'b']
    assert list(result['failures']) == ['killed, seed 0']
    assert 'was killed' in result['failures']['killed, seed 0']
    costs = tmp_path.glob('out/*/*/cost.json')
    assert [len(json.loads(path.read_text())) for path in costs] == [1, 1, 1]


@pytest.mark.extended
def test_dense_rows_are_scored_on_unseen_training_images(tmp_path):
    selftrain_runs.write_data(tmp_path)
    for name in 'images', 'masks':  # seven for training, and no test split
        for file in list((tmp_path / name / 'test').iterdir()):
            file.rename(tmp_path / name / 'train' / file.name)
    config = selftrain_runs.build_small_config(tmp_path, tmp_path)
    config.dump(tmp_path / 'base.py')
    holdout = hold_out_samples(config)
    assert holdout.train_dataloader.dataset.indices == [0, 1, 2, 3, 5, 6]
    assert holdout.test_dataloader.dataset.indices == [4]

    study = write_study(
        tmp_path / 's.py',
        config='base.py',
        seeds=[0],
        rows=dict(supervised=dict(selftrain=None), selftrained={}),
    )
    result = run_study(study, tmp_path / 'out', train_only=True)
    supervised, selftrained = (run['metrics'] for run in result['runs'])
    assert supervised['aAcc'] == selftrained['teacher/aAcc']
    assert 'student_ft/mIoU' in selftrained


@pytest.mark.parametrize(
    'keys, message',
    [
        (dict(rows=dict(a={}), seed=[1]), "Did you mean 'seeds'"),
        ({}, 'not a study'),
        (dict(rows=dict(a=0.3)), '`rows` in .* must be a dict'),
        (dict(rows=dict(a={}), seeds=3), '`seeds` in .* must be a list'),
        (dict(rows={'../a': {}}), 'a name of letters'),
        (dict(rows=dict(a={'modle.x': 1})), "Did you mean 'model"),
        (dict(rows=dict(a={}), probes=dict(x='nowhere')), 'nowhere'),
        (dict(rows=dict(a=dict(ablation='none.py'))), 'none.py'),
        (dict(rows=dict(a={}), probe_size=8), '31 to 1024 pixels'),
        (dict(rows=dict(a={}), metrics=['(']), 'a regular expression'),
    ],
)
def test_invalid_study_is_rejected_before_training(
    write_small_study, tmp_path, keys, message
):
    with pytest.raises(UserError, match=message):
        run_study(write_small_study(**keys), 'out')
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize('study', ['table6_small', 'table6_gpu'])
def test_table6_rows_match_the_paper(study):
    expected = dict(
        lambda_0p7=(0.7, True, 'views'),
        no_adaptation=(0.7, False, 'views'),
        physical_only=(1, False, 'views'),
        contrastive_only=(0, False, 'views'),
        random_frames=(0.7, True, 'frames'),
    )
    sample_count = 600 * 16 * (30 if study == 'table6_gpu' else 1)
    if study == 'table6_small':
        weights = {'0p0': 0, '0p3': 0.3, '0p5': 0.5, '1p0': 1}
        for name, weight in weights.items():
            expected[f'lambda_{name}'] = weight, True, 'views'
    _, configs = load_study(study, {})
    assert configs.keys() == expected.keys()
    for name, config in configs.items():
        loader = config.train_dataloader
        assert expected[name] == (
            config.model.physical_weight,
            config.default_hooks.adaptation.loss_weight > 0,
            loader.dataset.pairing,
        )
        assert config.model.neck.type == 'LightTop'
        steps = config.train_cfg.max_iters
        assert steps * loader.global_batch_size == sample_count
