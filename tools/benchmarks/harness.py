"""Timing of training commands from outside, and installation of peers."""

import contextlib
import os
import platform
import re
import signal
import subprocess
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from mmsynssl.utils import UserError, get_or_create_cache_directory, read_lines
from mmsynssl.utils.resources import get_cpu_count

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
ROOT = BENCHMARK_DIRECTORY.parents[1]

_TICKS_PER_SECOND = os.sysconf('SC_CLK_TCK')
_STEP_PATTERN = re.compile(r'(?:^step |Iter\(train\) +\[ *)(\d+)')
_DATA_TIME_PATTERN = re.compile(r'data_time: ([\d.]+)')


def get_group_cpu_seconds(group_id: int) -> dict[int, float]:
    """Return the CPU time of each live process of a process group, by PID."""
    cpu_seconds = {}
    for path in Path('/proc').glob('[0-9]*/stat'):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(')')[2].split()
            if int(fields[2]) == group_id:
                ticks = int(fields[11]) + int(fields[12])
                cpu_seconds[int(path.parent.name)] = ticks / _TICKS_PER_SECOND
    return cpu_seconds


@contextlib.contextmanager
def start_process(command: Sequence[Any]) -> Iterator[subprocess.Popen]:
    """Start a command, and kill it with its workers when the context ends."""
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_logged_steps(process: subprocess.Popen) -> Iterator[tuple[int, str]]:
    """Yield each step that a training process logs, with its log line."""
    recent_lines: deque[str] = deque(maxlen=15)
    for line in process.stdout:
        recent_lines.append(line)
        if match := _STEP_PATTERN.search(line):
            yield int(match[1]), line
    raise UserError(f'{process.args[1]} ended early:\n{"".join(recent_lines)}')


def time_steps(
    command: Sequence[Any], item_count: int, seconds: float, warmup_lines: int
) -> dict[str, float]:
    """Measure the steady throughput of a training command.

    The command is killed while its dataloader still runs, so the batches
    prefetched before the timed steps are balanced by those prefetched after.

    Args:
        command: A command that logs more steps than are needed.
        item_count: Number of items in one step.
        seconds: Minimum duration of the measurement, which also spans at
            least two log intervals.
        warmup_lines: Number of log lines before the clock starts.

    Returns:
        The ``rate`` in items per second of wall time, the ``step_ms``, the
        mean number of busy ``cores`` and, if the command logs it, the
        fraction of time spent ``waiting`` for data.
    """
    samples, data_times = [], []
    with start_process(command) as process:
        for count, (step, line) in enumerate(read_logged_steps(process), 1):
            if count < warmup_lines:
                continue
            cpu_seconds = sum(get_group_cpu_seconds(process.pid).values())
            samples.append((step, monotonic(), cpu_seconds))
            data_times += map(float, _DATA_TIME_PATTERN.findall(line))
            if len(samples) > 2 and samples[-1][1] - samples[0][1] >= seconds:
                break
    steps, wall, cpu = (b - a for a, b in zip(samples[0], samples[-1]))
    timing = dict(
        rate=item_count * steps / wall,
        step_ms=1000 * wall / steps,
        cores=cpu / wall,
    )
    if data_times := data_times[1:]:
        timing['waiting'] = sum(data_times) / len(data_times) * steps / wall
    return timing


def install_peer(package: str, share_packages: bool) -> Path:
    """Install a peer in a cached virtual environment of its own.

    Args:
        package: Its name in ``requirements/benchmarks.txt``.
        share_packages: Let the peer also import this environment's packages,
            so that it runs on the same torch.

    Returns:
        The Python interpreter of that environment.
    """
    lines = read_lines(ROOT / 'requirements/benchmarks.txt')
    (requirement,) = (
        line.partition(' #')[0] for line in lines if line.startswith(package)
    )

    def create_environment(directory: Path) -> None:
        print(f'Installing {package} in {directory}', flush=True)
        subprocess.run([sys.executable, '-m', 'venv', directory], check=True)
        if share_packages:
            (site,) = directory.glob('lib/python*/site-packages')
            (site / 'shared.pth').write_text(sysconfig.get_path('purelib'))
        pip = directory / 'bin/python', '-m', 'pip', 'install', '--retries=1'
        subprocess.run([*pip, '-qq', requirement], check=True)

    key = [requirement, sys.prefix]
    directory = get_or_create_cache_directory('peer', key, create_environment)
    return directory / 'bin/python'


def describe_hardware() -> dict[str, Any]:
    """Return the processors and versions on which the benchmarks run."""
    import torch

    from mmsynssl.engine.device import check_gpu
    from mmsynssl.engine.optimizers.amp_optim_wrapper import get_native_dtype

    names = re.findall('model name.*: (.*)', Path('/proc/cpuinfo').read_text())
    return dict(
        cpu=names[0] if names else platform.machine(),
        cores=get_cpu_count(),
        threads=torch.get_num_threads(),
        gpu=check_gpu(),
        precision=str(get_native_dtype()).removeprefix('torch.'),
        torch=torch.__version__,
        python=platform.python_version(),
    )
