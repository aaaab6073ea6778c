"""What a run logs in its work directory, and what it leaves unchanged."""

import json
import multiprocessing
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from mmsynssl import apis
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine.dataloader import ResumableDataLoader
from mmsynssl.utils import UserError

NO_VALIDATION = {'train_cfg.val_begin': 99}


def read_log(work_dir):
    return ''.join(f.read_text() for f in Path(work_dir).glob('*/*.log'))


def test_log_starts_with_environment_and_model_summary(pretrained):
    lines = read_log(pretrained).splitlines()
    # Tests that build no runner append to the log of the latest one.
    end = next(i for i, line in enumerate(lines) if 'retrieval/top1' in line)
    assert end < 14 and '1 rank(s) on' in lines[0]
    summary = r'MultiTaskSSL with [\d,]+ trainable parameters.*step 0 of 2'
    assert re.search(summary, '\n'.join(lines[:4]))
    assert any('Iter(train)' in line and 'eta:' in line for line in lines)


@pytest.mark.slow
def test_tensorboard_scalars_match_local_log(small_config):
    events = pytest.importorskip(
        'tensorboard.backend.event_processing.event_accumulator'
    )
    options = {'visualizer.vis_backends.0.type': 'TensorboardVisBackend'}
    runner = apis.train(small_config(options=options))
    directory = Path(runner.log_dir, 'vis_data')
    board = events.EventAccumulator(str(directory)).Reload()
    lines = (directory / 'scalars.json').read_text().splitlines()
    rows = list(map(json.loads, lines))
    for name in 'loss', 'normal/mean_angle':
        expected = {row['step']: row[name] for row in rows if name in row}
        actual = {event.step: event.value for event in board.Scalars(name)}
        assert expected and actual == pytest.approx(expected)


@pytest.mark.slow
def test_runs_have_separate_visualizers_and_stop_their_workers(small_config):
    options = {
        'visualizer.name': 'visualizer',
        'val_dataloader.num_workers': 1,
        'val_dataloader.persistent_workers': True,
        'train_cfg.max_iters': 1,
    }
    before = set(multiprocessing.active_children())
    for name in 'first', 'second':
        runner = apis.train(small_config(name, options))
        assert Path(runner.log_dir, 'vis_data/scalars.json').is_file()
        assert set(multiprocessing.active_children()) <= before


def test_resume_without_checkpoint_logs_warning(small_config):
    config = small_config(options={'resume': True, **NO_VALIDATION})
    assert 'starting from step 0' in read_log(apis.train(config).work_dir)


@pytest.fixture
def finished_run(pretrained, tmp_path):
    """A copy of a finished run, in the work directory of ``small_config``."""
    return shutil.copytree(pretrained, tmp_path / 'run')


def test_resume_applies_changed_lr(small_config, finished_run):
    options = {
        'resume': True,
        'train_cfg.max_iters': 3,
        'param_scheduler': None,
        'optim_wrapper.optimizer.lr': 0.25,
        'default_hooks.adaptation.optimizer.lr': 0.125,
    }
    runner = apis.train(small_config(options=options | NO_VALIDATION))
    assert runner.message_hub.get_scalar('train/lr').current() == 0.25
    saved = read_checkpoint(finished_run)['domain_discriminator']['optimizer']
    assert saved['param_groups'][0]['lr'] == 0.125


def test_train_and_test_do_not_overwrite_existing_run(
    small_config, pretrained, finished_run
):
    def get_modification_times():
        files = filter(Path.is_file, finished_run.iterdir())
        return {file: file.stat().st_mtime_ns for file in files}

    before = get_modification_times()
    del before[finished_run / '.lock']
    for options in {}, dict(resume=True, load_from=str(pretrained)):
        with pytest.raises(UserError, match='already holds a run'):
            apis.train(small_config(options=options))
    apis.test(small_config(), finished_run)
    assert before.items() <= get_modification_times().items()


def test_resume_rejects_bare_state_dict(small_config, tmp_path):
    torch.save(dict(weight=torch.ones(1)), file := tmp_path / 'weights.pth')
    with pytest.raises(UserError, match='no run to resume'):
        apis.train(small_config(options=dict(resume=True, load_from=file)))


class RandomDataset(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return np.random.random()


def test_epochs_use_different_augmentation_seeds():
    config = dict(
        dataset=RandomDataset(),
        batch_size=2,
        num_workers=1,
        sampler=dict(type='DefaultSampler', shuffle=False),
    )
    samples = [
        x
        for batch in ResumableDataLoader(config, 0).iterate_batches(0, 3)
        for x in batch
    ]
    assert len(set(samples)) == 6
