"""Commands in separate processes, forked from a preloaded server."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

from tests.helpers import runs

TIMEOUT_SECONDS = 240  # reached only if a job hangs

_context = multiprocessing.get_context('forkserver')
_context.set_forkserver_preload(
    [
        'mmsynssl.workflows.selftrain.stages',
        'mmsynssl.datasets.packing',
        'torch._dynamo',  # an optimizer's first step imports it
    ]
)


def run_cli(*argv):
    from mmsynssl.cli import main

    main(list(map(str, argv)))


def _run_process(target, argv, log, environment, setups):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in 1, 2:
        os.dup2(descriptor, stream)
    multiprocessing.set_start_method('fork', force=True)

    import torch

    torch.set_num_threads(1)
    for setup in setups:
        setup()
    target(*argv)


class Job:
    """Runs ``target(*argv)`` as the leader of a new process group.

    Args:
        log: The file that receives its stdout and stderr.
        setups: Functions that the process calls before ``target``.
        **variables: Extra environment variables.
    """

    def __init__(self, log, *argv, target=run_cli, setups=(), **variables):
        self.log = Path(log)
        environment = os.environ | {k: str(v) for k, v in variables.items()}
        self.process = _context.Process(
            target=_run_process, args=(target, argv, log, environment, setups)
        )
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.send_signal(signal.SIGKILL)
        self.process.kill()
        self.process.join()

    def send_signal(self, signal_number):
        """Signal every process of the job, as Slurm does."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal_number)

    def wait_until(self, condition):
        """Poll ``condition``; fail on a timeout or if the job exits first."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            is_alive = self.process.is_alive()
            if condition():
                return
            assert is_alive and time.monotonic() < deadline, self.output
            time.sleep(0.002)

    def wait_for_exit(self, status=0):
        """Assert that the job exits with ``status``; return its output."""
        self.process.join(TIMEOUT_SECONDS)
        assert self.process.exitcode == status, self.output
        return self.output

    @property
    def output(self):
        return self.log.read_text()


def run_job(log, *argv, status=0, **options):
    """Run a ``Job`` that must exit with ``status``; return its output."""
    with Job(log, *argv, **options) as job:
        return job.wait_for_exit(status)


@contextlib.contextmanager
def start_two_ranks(log, *argv, setups=((), ())):
    """Start both ranks of a command without a supervising launcher."""
    group = dict(WORLD_SIZE=2, MASTER_ADDR='127.0.0.1')
    group['MASTER_PORT'] = runs.find_free_port()
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                Job(
                    f'{log}{rank}',
                    *argv,
                    '--launcher=pytorch',
                    setups=setups[rank],
                    RANK=rank,
                    LOCAL_RANK=rank,
                    **group,
                )
            )
            for rank in range(2)
        ]


class HookBreakpoint:
    """Pauses a job before call ``call_index``, from 0, of a hook method."""

    def __init__(self, directory, method, call_index):
        self.paused_path = directory / 'paused'
        self.resume_path = directory / 'resume'
        self.method, self.call_index = method, call_index

    def __call__(self):
        from mmengine.runner import Runner

        call_hook, calls = Runner.call_hook, []

        def call_hook_or_pause(runner, name, **options):
            calls.append(name)
            if (
                name == self.method
                and calls.count(name) == self.call_index + 1
            ):
                self.paused_path.touch()
                while not self.resume_path.exists():
                    time.sleep(0.002)
            call_hook(runner, name, **options)

        Runner.call_hook = call_hook_or_pause

    @contextlib.contextmanager
    def while_paused(self, job):
        job.wait_until(self.paused_path.exists)
        yield
        self.resume_path.touch()


class ProgressBreakpoint:
    """Pauses a job permanently when its progress bar reaches 2."""

    def __init__(self, directory):
        self.paused_path = directory / 'paused'

    def __call__(self):
        from tqdm import tqdm

        def update(bar, count=1):
            bar.n += 1
            if bar.n == 2:
                self.paused_path.touch()
                while True:
                    time.sleep(0.002)

        tqdm.update = update


def poll_at_every_step():
    from mmsynssl.engine.hooks import preemption_hook

    preemption_hook.POLL_SECONDS = 0


def use_small_shards():
    from mmsynssl.tasks.selftrain import shards

    shards.SHARD_ROWS = 8


def limit_file_size(size):
    """Make writes beyond ``size`` bytes fail, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def limit_memory(size):
    """Limit the address space to its current size plus ``size`` bytes."""
    pages = int(Path('/proc/self/statm').read_text().split()[0])
    size += pages * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def kill_before_file_operation(count):
    """Send SIGKILL before the ``count``-th checkpoint rename or deletion."""
    events = []

    def audit_hook(event, arguments):
        names = str(arguments[:2])
        if (
            event in ('os.rename', 'os.remove')
            and ('iter_' in names or 'last_checkpoint' in names)
            and (events.append(event) or len(events) == count)
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit_hook)


def write_pseudo_labels(list_path):
    """Write pseudo-labels for a JSON list of images to the cache."""
    from mmengine import DefaultScope

    from mmsynssl.tasks.selftrain import PseudoLabelDataset, PseudoLabeler
    from mmsynssl.utils.signals import sigterm
    from mmsynssl.workflows.selftrain.labeling import write_labels
    from tests.helpers.selftrain_runs import (
        build_model_config,
        build_random_model,
    )

    labeler = PseudoLabeler(build_random_model(build_model_config()))
    with sigterm.watch(), DefaultScope.overwrite_default_scope('mmseg'):
        pipeline = [dict(type='PackSegInputs')]
        dataset = PseudoLabelDataset(list_path, teacher_pipeline=pipeline)
        write_labels(labeler, dataset, {}, workers=1)
