"""SIGKILL at seeded random moments; ``MMSYNSSL_KILLS`` sets the rounds."""

import os
import random
import shutil
import signal
from functools import partial

import pytest

from mmsynssl.compat.checkpoints import read_checkpoint
from tests.integration.test_faults import jobs

ROUNDS = int(os.environ.get('MMSYNSSL_KILLS', 1))


def kill_during_work(command, out, delay, kill_group):
    """Kill and rerun a job; return false if it ended before ``delay``."""
    with command.start(out) as job:
        command.wait_for_work(job, out)
        job.process.join(delay)
        # Slurm kills every process, and the kernel's OOM killer only one.
        job.send_signal(signal.SIGKILL) if kill_group else job.process.kill()
        job.process.join()
        if job.process.exitcode != -signal.SIGKILL:
            job.wait_for_exit()
            return False
        timestamps = command.get_output_timestamps(out)
        # Any orphans are still there when the rerun starts.
        command.run(out)
    assert {file: file.stat().st_mtime_ns for file in timestamps} == timestamps
    return True


@pytest.mark.parametrize('seed', range(ROUNDS))
@pytest.mark.parametrize(
    'name', ['render', 'pack', 'label', 'train', 'selftrain']
)
@pytest.mark.extended
def test_killed_job_resumes_to_uninterrupted_result(
    commands, tmp_path, name, seed
):
    command, out = commands[name], tmp_path / 'out'
    reference = command.reference_directory
    rng = random.Random(f'{name} {seed}')
    delay = rng.random() * command.duration_seconds
    kill_group = rng.random() < 0.5
    while not kill_during_work(command, out, delay, kill_group):
        shutil.rmtree(out)
        delay /= 2
    command.assert_same_outputs(out, reference)
    shutil.rmtree(out)


@pytest.mark.parametrize('operation_count, step', [(3, 2), (4, 2), (5, 4)])
def test_kill_during_save_leaves_complete_checkpoint(
    commands, tmp_path, operation_count, step
):
    """A save renames the file and the pointer, then deletes the old file."""
    command, out = commands['train'], tmp_path / 'out'
    keep_one = 'default_hooks.checkpoint.max_keep_ckpts=1'
    kill = partial(jobs.kill_before_file_operation, operation_count)
    command.run(out, keep_one, setups=[kill], status=-signal.SIGKILL)
    assert read_checkpoint(out)['meta']['iter'] == step
    assert f'at step {step} of 6' in command.run(out, keep_one)
    command.assert_same_outputs(out, command.reference_directory)
    assert not list(out.glob('.partial-*'))
