"""SIGTERM, killed ranks, full disks and concurrent jobs."""

import os
import signal
import time
from functools import partial

import pytest

from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from tests.integration.test_faults import jobs

SIGTERM_EXIT_CODE = 128 + signal.SIGTERM
LONG_CHECKPOINT_INTERVAL = 'default_hooks.checkpoint.interval=100'


def read_saved_step(directory):
    return read_checkpoint(directory)['meta']['iter']


def terminate_at_hook(command, out, method, call_index, *extra_args):
    """Send SIGTERM to all processes of a job during a hook call."""
    break_point = jobs.HookBreakpoint(out.parent, method, call_index)
    with command.start(out, *extra_args, setups=[break_point]) as job:
        with break_point.while_paused(job):
            job.send_signal(signal.SIGTERM)
            job.send_signal(signal.SIGTERM)  # as torchrun passes it on
        output = job.wait_for_exit(SIGTERM_EXIT_CODE)
    assert 'Stopped by SIGTERM' in output and 'Traceback' not in output


@pytest.mark.parametrize(
    'method, call_index, step',
    [
        ('before_train_iter', 1, 2),
        ('before_val_iter', 1, 3),
        ('before_val_iter', 4, 6),
    ],
    ids=['in-a-step', 'in-validation', 'in-the-last-validation'],
)
def test_sigterm_saves_current_step(
    commands, tmp_path, method, call_index, step
):
    command, out = commands['train'], tmp_path / 'out'
    terminate_at_hook(
        command, out, method, call_index, LONG_CHECKPOINT_INTERVAL
    )
    assert read_saved_step(out) == step
    resumed_log = command.run(out, LONG_CHECKPOINT_INTERVAL)
    command.assert_same_outputs(out, command.reference_directory)
    expected_log = command.reference_directory.with_suffix('.log').read_text()
    scores = [
        log.rpartition('depth/abs_rel')[2].partition('data_time')[0]
        for log in (resumed_log, expected_log)
    ]
    assert scores[0] == scores[1]


def test_sigterm_during_epoch_waits_for_gradient_accumulation(
    commands, tmp_path
):
    command = commands['train']
    options = [
        'train_cfg._delete_=True',
        'train_cfg.by_epoch=True',
        'train_cfg.max_epochs=1',
        'train_cfg.val_begin=9',
        'param_scheduler=None',
        'optim_wrapper.accumulative_counts=2',
        'default_hooks.checkpoint.by_epoch=True',
    ]
    terminate_at_hook(
        command, tmp_path / 'out', 'after_train_iter', 0, *options
    )
    assert read_saved_step(tmp_path / 'out') == 2
    for name in 'out', 'reference':
        command.run(tmp_path / name, *options)
    assert find_checkpoint(tmp_path / 'out').name == 'epoch_1.pth'
    command.assert_same_outputs(tmp_path / 'out', tmp_path / 'reference')


@pytest.mark.parametrize(
    'name, call_index, stage',
    [('selftrain', 4 + 4 + 2, 'student'), ('benchmark', 2, '*/ours-*')],
)
def test_workflow_resumes_interrupted_stage(
    commands, tmp_path, name, call_index, stage
):
    command, out = commands[name], tmp_path / 'out'
    terminate_at_hook(command, out, 'after_train_iter', call_index)
    assert read_saved_step(*out.glob(stage)) == 3
    assert not (out / 'table.json').exists()
    command.run(out)
    command.assert_same_outputs(out, command.reference_directory)


def test_sigterm_on_one_rank_stops_both_at_same_step(commands, tmp_path):
    command = commands['train']

    def start_ranks(name, *setups):
        out = tmp_path / name
        common_setups = [jobs.poll_at_every_step]
        argv = (
            *command.get_argv(out),
            LONG_CHECKPOINT_INTERVAL,
            'train_cfg.max_iters=4',
        )
        return jobs.start_two_ranks(
            out, *argv, setups=(common_setups, [*common_setups, *setups])
        )

    break_point = jobs.HookBreakpoint(tmp_path, 'before_train_iter', 1)
    with start_ranks('out', break_point) as ranks:
        with break_point.while_paused(ranks[1]):
            ranks[1].send_signal(signal.SIGTERM)
        assert not any(
            'Traceback' in job.wait_for_exit(SIGTERM_EXIT_CODE)
            for job in ranks
        )
    assert read_saved_step(tmp_path / 'out') == 2
    for name in 'out', 'reference':
        with start_ranks(name) as ranks:
            for job in ranks:
                job.wait_for_exit()
    command.assert_same_outputs(tmp_path / 'out', tmp_path / 'reference')


@pytest.mark.parametrize('killed_rank', [0, 1])
def test_killed_rank_terminates_other_rank(commands, tmp_path, killed_rank):
    argv = commands['train'].get_argv(tmp_path / 'out')
    break_point = jobs.HookBreakpoint(tmp_path, 'before_train_iter', 1)
    setups = [[break_point] * (rank == killed_rank) for rank in range(2)]
    with jobs.start_two_ranks(tmp_path / 'log', *argv, setups=setups) as ranks:
        with break_point.while_paused(ranks[killed_rank]):
            ranks[killed_rank].send_signal(signal.SIGKILL)
        ranks[1 - killed_rank].wait_for_exit(1)


@pytest.mark.parametrize('name', ['render', 'pack', 'label'])
def test_sigterm_keeps_finished_shards(commands, tmp_path, name):
    command, out = commands[name], tmp_path / 'out'
    break_point = jobs.ProgressBreakpoint(tmp_path)
    with command.start(out, setups=[break_point]) as job:
        job.wait_until(break_point.paused_path.exists)
        job.send_signal(signal.SIGTERM)
        assert 'Traceback' not in job.wait_for_exit(SIGTERM_EXIT_CODE)
    timestamps = command.get_output_timestamps(out)
    command.run(out)
    assert timestamps
    assert timestamps.items() <= command.get_output_timestamps(out).items()
    command.assert_same_outputs(out, command.reference_directory)


def test_worker_with_pending_sigterm_exits(commands, tmp_path):
    """Its parent's signal merges with the scheduler's, which is pending."""
    break_point = jobs.ProgressBreakpoint(tmp_path)
    with commands['pack'].start(tmp_path / 'out', setups=[break_point]) as job:
        job.wait_until(break_point.paused_path.exists)
        job.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        job.send_signal(signal.SIGTERM)
        os.kill(job.process.pid, signal.SIGCONT)
        job.wait_until(lambda: 'Stopped by SIGTERM' in job.output)
        time.sleep(0.5)
        job.send_signal(signal.SIGCONT)
        assert 'Traceback' not in job.wait_for_exit(SIGTERM_EXIT_CODE)


@pytest.mark.parametrize('name', ['render', 'pack'])
def test_full_disk_leaves_no_partial_shard(commands, tmp_path, name):
    command, out = commands[name], tmp_path / 'out'
    size = min(
        f.stat().st_size
        for f in command.reference_directory.rglob('[0-9]*.arrow')
    )
    limit_size = partial(jobs.limit_file_size, size - 100)
    output = command.run(out, setups=[limit_size], status=1)
    assert 'Cannot write' in output and 'Traceback' not in output
    assert not list(out.rglob('[0-9]*.arrow'))


def test_full_disk_keeps_last_checkpoint(commands, tmp_path):
    command, out = commands['train'], tmp_path / 'out'
    terminate_at_hook(command, out, 'before_train_iter', 1)
    limit_size = partial(jobs.limit_file_size, 10**7)
    output = command.run(out, setups=[limit_size], status=1)
    assert 'Cannot write' in output and 'Traceback' not in output
    assert [file.name for file in out.glob('*.pth')] == ['iter_2.pth']
    assert read_saved_step(out) == 2


@pytest.mark.parametrize('name', ['train', 'selftrain'])
def test_concurrent_job_is_rejected_without_side_effects(
    commands, tmp_path, name
):
    command, out = commands[name], tmp_path / 'out'
    break_point = jobs.HookBreakpoint(tmp_path, 'before_train_iter', 1)
    seed_args = '--cfg-options', 'randomness.seed=7'
    with command.start(out, setups=[break_point]) as job:
        with break_point.while_paused(job):
            configs = {f: f.read_text() for f in out.glob('*.py')}
            argv = *command.get_argv(out), *seed_args[name == 'train' :]
            output = jobs.run_job(tmp_path / 'second', *argv, status=1)
            assert 'Another job is working in' in output
            assert configs == {f: f.read_text() for f in out.glob('*.py')}
        job.wait_for_exit()
    command.assert_same_outputs(out, command.reference_directory)


def test_concurrent_jobs_pack_one_store(commands, tmp_path):
    command, out = commands['pack'], tmp_path / 'out'
    with command.start(out) as first_job, command.start(out) as second_job:
        first_job.wait_for_exit(), second_job.wait_for_exit()
    command.assert_same_outputs(out, command.reference_directory)
