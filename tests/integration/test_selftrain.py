"""The self-training workflow: its stages, reuse, resumption and errors."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.engine import IterBasedTrainLoop
from mmsynssl.store import ShardStore
from mmsynssl.tasks.selftrain import shards
from mmsynssl.tasks.selftrain.label_store import read_label
from mmsynssl.utils import UserError, hash_file
from mmsynssl.workflows.selftrain import stages
from mmsynssl.workflows.selftrain.workflow import (
    compute_selftrain_fingerprint,
    run_selftrain,
)
from tests.helpers import runs
from tests.helpers.dense_data import generate_image, write_image
from tests.helpers.selftrain_runs import (
    build_model_config,
    build_small_config,
    write_data,
)

STAGES = ['teacher', 'teacher_ft', 'student', 'student_ft']

ignore_runs = shutil.ignore_patterns('finished')


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('selftrain')
    write_data(root)
    (root / 'photos/15-cut.jpg').write_bytes(
        (root / 'photos/15.jpg').read_bytes()[:300]
    )
    shutil.copy(root / 'images/test/5.png', root / 'photos/12-leak.png')
    return root


@pytest.fixture(scope='module')
def finished(root):
    build_small_config(root, 'unused').dump(root / 'config.py')
    out = root / 'finished'
    main(['selftrain', str(root / 'config.py'), '--work-dir', str(out)])
    return out


def read_weights(directory):
    return read_checkpoint(directory)['state_dict']


def read_stored_config(directory):
    return read_checkpoint(directory)['meta']['settings']


def hash_checkpoints(directory):
    return {s: hash_file(find_checkpoint(directory / s)) for s in STAGES}


def test_run_writes_table_predictions_and_excluded_images(root, finished):
    table = json.loads((finished / 'table.json').read_text())
    assert table['columns'] == ['Metric', *STAGES]
    (row,) = (row for row in table['rows'] if row[0] == 'mIoU')
    config = build_small_config(root, finished / 'again')
    score = apis.test(config, finished / 'student')['mIoU']
    assert float(row[3]) == pytest.approx(score, abs=0.01)
    assert Image.open(finished / 'predictions.png').width == 6 * 194 - 2
    assert '100% of the labels for student are kept' in table['note']
    assert '15-cut.jpg' in (finished / 'report.html').read_text()
    excluded = json.loads((finished / 'photos_left_out.json').read_text())
    assert list(excluded['unreadable']) == [str(root / 'photos/15-cut.jpg')]
    assert excluded['evaluation'] == {
        str(root / 'photos/12-leak.png'): str(root / 'images/test/5.png')
    }
    assert len(json.loads((finished / 'photos.json').read_text())) == 19


def test_scores_record_each_stages_training_seed(finished):
    seeds = {}
    for stage in STAGES:
        (file,) = finished.glob(f'{stage}/scores/*/scores.json')
        seeds[stage] = json.loads(file.read_text())['seed']
        assert (
            seeds[stage]
            == read_stored_config(finished / stage)['randomness']['seed']
        )
    assert seeds['student'] != seeds['teacher']


def test_fine_tunings_differ_only_in_initial_weights(finished):
    first, second = (
        read_stored_config(finished / f'{s}_ft') for s in STAGES[::2]
    )
    assert {k for k in first if first[k] != second[k]} == {
        'load_from',
        'work_dir',
    }
    assert Path(first['load_from']).parent == finished / 'teacher'
    assert Path(second['load_from']).parent == finished / 'student'


def test_the_student_does_not_inherit_the_teachers_weights(finished):
    def compute_similarity(first, second):
        name = 'backbone.refine.0.0.weight'
        pair = (
            read_weights(finished / s)[name].flatten() for s in (first, second)
        )
        return torch.cosine_similarity(*pair, dim=0)

    assert abs(compute_similarity('teacher', 'student')) < 0.1
    assert compute_similarity('teacher', 'teacher_ft') > 0.99
    assert compute_similarity('student', 'student_ft') > 0.99


def test_resume_matches_uninterrupted_run(
    root, finished, tmp_path, monkeypatch
):
    """The resumed run is online, and the uninterrupted one is offline."""
    run_iter, steps = IterBasedTrainLoop.run_iter, []

    def run_interruptible_iter(loop, batch):
        step = Path(loop.runner.work_dir).name, loop.iter
        if step[0] in STAGES:  # not a trial step
            steps.append(step)
        is_interrupted = step in [('student', 3), ('student_ft', 3)]
        if is_interrupted and steps.count(step) == 1:
            raise KeyboardInterrupt
        run_iter(loop, batch)

    monkeypatch.setattr(IterBasedTrainLoop, 'run_iter', run_interruptible_iter)
    config = build_small_config(root, tmp_path, {'selftrain.mode': 'online'})
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_selftrain(config)
    run_selftrain(config)
    assert len(steps) == 4 * 4 + 2 * 2
    for stage in STAGES:
        torch.testing.assert_close(
            read_weights(tmp_path / stage),
            read_weights(finished / stage),
            atol=0,
            rtol=0,
        )


def test_config_changes_repeat_only_their_dependent_stages(
    root, finished, tmp_path
):
    out = shutil.copytree(finished, tmp_path / 'copy')
    ignored_options = {
        'default_hooks.checkpoint.interval': 3,
        'log_level': 'ERROR',
    }
    run_selftrain(build_small_config(root, out, ignored_options))
    assert hash_checkpoints(out) == hash_checkpoints(finished)

    fcn = dict(build_model_config(pixelnet=False), _delete_=True)
    options = {'selftrain.student.model': fcn, 'selftrain.rounds': 2}
    scores = run_selftrain(build_small_config(root, out, options))
    assert list(scores) == [*STAGES, 'student_2', 'student_ft_2']
    same = [
        hash_checkpoints(out)[s] == hash_checkpoints(finished)[s]
        for s in STAGES
    ]
    assert same == [True, True, False, False]
    assert len(list(out.glob('student.*'))) == 1
    assert 'auxiliary_head.conv_seg.weight' in read_weights(out / 'student_ft')
    teacher = read_stored_config(out / 'student_2')['model'][
        'teacher_checkpoint'
    ]
    assert Path(teacher).parent == out / 'student_ft'

    run_selftrain(build_small_config(root, out))
    assert hash_checkpoints(out) == hash_checkpoints(finished)
    assert not list(out.glob('student*_2'))
    assert len(list(out.glob('student*_2.*'))) == 2


def list_trained_stages(config, capsys):
    """Run ``config``, and return the stages that it trains and scores."""
    capsys.readouterr()
    scores = run_selftrain(config)
    output = capsys.readouterr().out
    return (
        [name for name in scores if f'Training {name}.' in output],
        [name for name in scores if f'/{name}/scores is fin' not in output],
    )


@pytest.mark.extended
def test_edited_files_repeat_only_their_dependent_stages(
    root, finished, tmp_path, capsys, monkeypatch
):
    data = shutil.copytree(root, tmp_path / 'data', ignore=ignore_runs)
    out = shutil.copytree(finished, tmp_path / 'out')
    config = build_small_config(data, out)
    assert list_trained_stages(config, capsys) == ([], [])

    write_image(data / 'masks/test/4.png', np.zeros((32, 40), np.uint8))
    assert list_trained_stages(config, capsys) == ([], STAGES)
    write_image(data / 'photos/10.jpg', generate_image(99, (40, 30)))
    assert list_trained_stages(config, capsys) == (STAGES[2:], STAGES[2:])
    stores = [
        read_stored_config(path)['train_dataloader']['dataset']['labels']
        for path in out.glob('student*')
        if '_ft' not in path.name
    ]
    assert len(set(stores)) == 2

    def interrupt(config, directory):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, 'train_in_directory', interrupt)
    write_image(data / 'masks/train/0.png', np.zeros((32, 40), np.uint8))
    with pytest.raises(KeyboardInterrupt):
        run_selftrain(config)
    assert not list(out.glob('teacher/*.pth'))
    for name in *STAGES[1:], 'table.json', 'report.html', 'predictions.png':
        assert not (out / name).exists()
    shutil.copy(root / 'masks/train/0.png', data / 'masks/train')
    assert list_trained_stages(config, capsys) == ([], [])


def test_new_initial_weights_change_the_fingerprint(root, finished, tmp_path):
    path = tmp_path / 'initial.pth'
    config = build_small_config(root, tmp_path, dict(load_from=str(path)))
    fingerprints = []
    for stage in 'teacher', 'teacher', 'student':
        shutil.copy(find_checkpoint(finished / stage), path)
        fingerprints.append(compute_selftrain_fingerprint(config)['teacher'])
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_teacher_checkpoint_inside_a_stage_raises(root, finished):
    options = {'selftrain.teacher_checkpoint': str(finished / 'student_ft')}
    with pytest.raises(UserError, match='inside the stage student_ft'):
        run_selftrain(build_small_config(root, finished, options))


def test_a_teacher_that_keeps_no_label_stops_the_run(root, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / 'out')
    config = build_small_config(root, out, {'selftrain.threshold': 0.999999})
    with pytest.raises(UserError, match='threshold=0.999999.*keeps 0%'):
        run_selftrain(config)
    assert not list(out.glob('student/*.pth'))


def test_the_student_trains_with_wrappers_and_mixing(root, tmp_path):
    config = build_small_config(root, tmp_path, {'train_cfg.max_iters': 1})
    train, test = config.train_dataloader, config.test_dataloader
    *loaders, resize, flip, pack = train.dataset.pipeline
    train.dataset.pipeline = loaders
    repeated = dict(type='RepeatDataset', dataset=train.dataset, times=2)
    train.dataset = dict(
        type='MultiImageMixDataset',
        dataset=dict(type='mmengine.ConcatDataset', datasets=[repeated] * 2),
        pipeline=[
            dict(type='RandomMosaic', prob=1, img_scale=(16, 16)),
            *(resize, flip, pack),
        ],
    )
    test.dataset = dict(type='ConcatDataset', datasets=[test.dataset])
    run_selftrain(config)
    meta = read_checkpoint(tmp_path / 'student')['meta']
    dataset = meta['settings']['train_dataloader']['dataset']
    assert dataset['mix_pipeline'][0]['type'] == 'RandomMosaic'
    assert list(meta['dataset_meta']['classes']) == ['red', 'green', 'blue']
    assert len(json.loads((tmp_path / 'photos.json').read_text())) == 19


@pytest.mark.extended
def test_two_ranks_write_the_labels_of_one_rank(root, tmp_path, monkeypatch):
    out, cache = tmp_path / 'out', tmp_path / 'cache'
    runs.run_command(
        *(sys.executable, '-m', 'torch.distributed.run', '--standalone'),
        *('--local-addr', '127.0.0.1', '--nproc-per-node', 2),
        *(runs.ROOT / 'tests/helpers/selftrain_runs.py', root, out),
        MMSYNSSL_CACHE=str(cache),
        PYTHONPATH=f'{runs.ROOT}:{runs.SITE_DIRECTORY}',
    )
    first, second = ((out / f'rank{r}.json').read_text() for r in (0, 1))
    assert first == second

    monkeypatch.setattr(shards, 'SHARD_ROWS', 8)
    monkeypatch.setenv('MMSYNSSL_CACHE', str(tmp_path / 'single_rank'))
    options = {'selftrain.teacher_checkpoint': str(out / 'teacher')}
    single_rank = run_selftrain(
        build_small_config(root, tmp_path / 'one', options)
    )
    assert single_rank['teacher'] == json.loads(first)['teacher']
    stores = [
        ShardStore(directory) for directory in tmp_path.glob('*/labels-*')
    ]
    assert len(stores) == 2 and stores[0].settings == stores[1].settings
    for index in range(19):
        assert torch.equal(*(read_label(s, index, 19) for s in stores))


@pytest.mark.parametrize('stage', ['student', 'student_ft'])
def test_predict_writes_classes_at_the_upright_size(stage, finished, tmp_path):
    upright = Image.fromarray(generate_image(0, (50, 70)))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.save(tmp_path / 'upright.png')
    upright.rotate(90, expand=True).save(tmp_path / 'rotated.png', exif=exif)
    assert (
        apis.predict_files(finished / stage, tmp_path, tmp_path / 'out') == 2
    )
    expected, actual = (
        np.load(tmp_path / f'out/{name}.seg.npy')
        for name in ('upright', 'rotated')
    )
    assert expected.shape == (70, 50) and set(expected.flat) <= {0, 1, 2}
    np.testing.assert_array_equal(expected, actual)


@pytest.mark.parametrize(
    'options, message',
    [
        ({'selftrain.photos': None}, 'names no unlabeled images'),
        ({'selftrain.photos': 'nowhere'}, 'not a directory'),
        ({'selftrain.round': 2}, "Did you mean 'rounds'"),
        ({'selftrain.mode': 'live'}, "'online' or 'offline'"),
        ({'selftrain.threshold': 90}, 'below 1'),
        ({'selftrain.count': 0}, 'at least 1'),
        ({'selftrain.skip': ['student']}, "'teacher_ft' or 'student_ft'"),
        ({'selftrain.ema_decay': 0.9}, "mode='online'"),
        (
            {
                'selftrain': dict(ema_decay=0.9, mode='online'),
                'selftrain.student.model.decode_head.channels': 8,
            },
            "the teacher's architecture",
        ),
        (
            {'model': build_model_config('depth'), 'selftrain.control': True},
            'needs selftrain.metric',
        ),
        ({'selftrain.student': 3}, 'a dict'),
        ({'selftrain.student.max_iters': 9}, "no key 'max_iters'"),
        ({'selftrain.student.length': 0}, 'above 0'),
        ({'selftrain.finetune.model': {}}, 'without a model'),
        ({'selftrain.student.model.decode_head.num_classes': 4}, 'the same'),
        ({'selftrain.teacher_checkpoint': 'nowhere'}, 'no checkpoint'),
        (
            {'model': build_model_config('depth'), 'selftrain.soft': True},
            'Remove',
        ),
        (
            {'model': build_model_config('depth'), 'selftrain.threshold': 0.5},
            'flip',
        ),
        ({'train_dataloader.dataset.img_suffix': '.jpg'}, 'is empty'),
        ({'train_dataloader.dataset.seg_map_suffix': '.gif'}, 'Cannot find'),
        ({'test_dataloader.dataset.seg_map_suffix': '.gif'}, 'Cannot find'),
        ({'test_dataloader.dataset.data_root': 'nowhere'}, 'Cannot find'),
        (
            {'selftrain.student.model.decode_head.ignore_index': 0},
            'ignore_index',
        ),
        (
            {'selftrain.student.model.decode_head.in_channels': [16, 8]},
            'trial step of the stage student failed',
        ),
        (
            {'selftrain.finetune.optim_wrapper.optimizer.type': 'Nonexistent'},
            'trial step of the stage teacher_ft failed',
        ),
        (
            {'test_evaluator.type': 'Nonexistent'},
            'trial step of the stage teacher failed',
        ),
        ({'test_dataloader': None}, 'no test_dataloader'),
    ],
)
def test_invalid_configs_raise_before_any_training(
    options, message, root, tmp_path
):
    with pytest.raises(UserError, match=message):
        run_selftrain(build_small_config(root, tmp_path, options))
    assert not (tmp_path / 'teacher').exists()
