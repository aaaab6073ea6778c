"""Which checkpoints a run keeps, and that it never touches another run's."""

import errno
import shutil
from unittest import mock

import pytest
import torch
from mmengine import Config
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.model import BaseModel

from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.config.loading import build_runner
from mmsynssl.utils import UserError


class ScalarModel(BaseModel):
    """Its weight equals the step count under SGD with ``lr=1``."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, inputs, mode):
        if mode == 'loss':
            return dict(loss=-self.weight)
        return [dict(weight=self.weight.item())]


class ConstantDataset(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return dict(inputs=torch.zeros(1))


class WeightMetric(BaseMetric):
    """``acc`` improves at every step, and ``loss`` only at the first."""

    default_prefix = ''

    def process(self, data_batch, data_samples):
        self.results.extend(data_samples)

    def compute_metrics(self, results):
        return dict.fromkeys(('acc', 'loss'), results[0]['weight'])


def create_runner(work_dir, max_iters, resume=False, **hook_options):
    """``resume`` is a checkpoint, or ``True`` for the work directory's."""
    loader = dict(
        batch_size=1,
        dataset=dict(type=ConstantDataset),
        sampler=dict(type='DefaultSampler'),
    )
    hook = dict(type='CheckpointHook', by_epoch=False, interval=1)
    hook |= dict(max_keep_ckpts=2, save_best='acc') | hook_options
    config = dict(
        work_dir=str(work_dir),
        log_level='WARNING',
        resume=bool(resume),
        load_from=None if isinstance(resume, bool) else str(resume),
        model=dict(type=ScalarModel),
        train_dataloader=loader,
        train_cfg=dict(by_epoch=False, max_iters=max_iters, val_interval=1),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=1)),
        val_dataloader=loader,
        val_cfg={},
        val_evaluator=dict(type=WeightMetric),
        default_hooks=dict(checkpoint=hook),
    )
    return build_runner(Config(config))


def train(*args, **kwargs):
    create_runner(*args, **kwargs).train()


def read_checkpoints(directory):
    return {path.stem: path.read_bytes() for path in directory.glob('*.pth')}


def list_checkpoints(directory):
    return ' '.join(sorted(read_checkpoints(directory)))


@pytest.mark.parametrize('save_best', ['acc', 'auto', ['acc', 'loss']])
def test_resume_into_new_directory_keeps_original_files(tmp_path, save_best):
    first, second = tmp_path / 'first', tmp_path / 'second'
    train(first, 2, save_best=save_best)
    expected = read_checkpoints(first)
    assert 'best_acc_iter_2' in expected
    train(second, 4, resume=first, save_best=save_best)
    train(second, 5, resume=True, save_best=save_best)
    assert read_checkpoints(first) == expected
    assert list_checkpoints(second) == 'best_acc_iter_5 iter_4 iter_5'


def test_resume_into_new_directory_keeps_files_already_there(tmp_path):
    train(tmp_path / 'first', 2)
    (tmp_path / 'second').mkdir()
    for name in 'iter_1', 'iter_2', 'best_acc_iter_2':
        (tmp_path / f'second/{name}.pth').write_text('from another run')
    expected = read_checkpoints(tmp_path / 'second')
    train(tmp_path / 'second', 5, resume=tmp_path / 'first', max_keep_ckpts=1)
    assert expected.items() < read_checkpoints(tmp_path / 'second').items()


def test_copied_directory_rotates_only_its_own_files(tmp_path):
    first, copy = tmp_path / 'first', tmp_path / 'copy'
    train(first, 2, save_best=['acc', 'loss'])
    expected = read_checkpoints(first)
    shutil.copytree(first, copy)
    train(copy, 3, resume=True, save_best=['acc', 'loss'], max_keep_ckpts=1)
    assert read_checkpoints(first) == expected
    assert list_checkpoints(copy) == 'best_acc_iter_3 best_loss_iter_1 iter_3'


@pytest.mark.parametrize('is_copy', [False, True])
def test_runs_with_same_name_do_not_share_out_dir(tmp_path, is_copy):
    first, second = tmp_path / 'a/run', tmp_path / 'b/run'
    out_dir = tmp_path / 'checkpoints'
    train(first, 2, out_dir=str(out_dir))
    expected = read_checkpoints(out_dir / 'run')
    if is_copy:
        shutil.copytree(first, second)
    train(second, 3, resume=is_copy, out_dir=str(out_dir))
    train(second, 5, resume=True, out_dir=str(out_dir))
    assert read_checkpoints(out_dir / 'run') == expected
    assert find_checkpoint(second) == out_dir / 'run-2/iter_5.pth'
    assert (
        list_checkpoints(out_dir / 'run-2') == 'best_acc_iter_5 iter_4 iter_5'
    )


@pytest.mark.parametrize('has_owner_file', [True, False])
def test_moved_run_keeps_its_out_dir(tmp_path, has_owner_file):
    """Version 0.1.0 wrote no owner file."""
    out_dir = tmp_path / 'checkpoints'
    train(tmp_path / 'a/run', 2, out_dir=str(out_dir))
    (tmp_path / 'a').rename(tmp_path / 'b')
    if not has_owner_file:
        (out_dir / 'run/.work_dir').unlink()
    train(tmp_path / 'b/run', 3, resume=True, out_dir=str(out_dir))
    assert list_checkpoints(out_dir / 'run') == 'best_acc_iter_3 iter_2 iter_3'


def test_best_checkpoint_survives_failure_to_write_next(tmp_path):
    class FullDiskHook(Hook):
        priority = 'HIGHEST'

        def after_val_epoch(self, runner, metrics):
            if runner.iter == 3:
                fsync.side_effect = OSError(errno.ENOSPC, '')

    runner = create_runner(tmp_path, 4)
    runner.register_hook(FullDiskHook())
    with (
        mock.patch('os.fsync') as fsync,
        pytest.raises(UserError, match='No space'),
    ):
        runner.train()
    (best_path,) = tmp_path.glob('best_*')
    assert read_checkpoint(best_path)['meta']['iter'] == 2
