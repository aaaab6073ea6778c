"""The CPUs and memory that a process may use, within its container."""

import os
import re
from pathlib import Path

_PROC_ROOT, _CGROUP_ROOT = Path('/proc'), Path('/sys/fs/cgroup')

_concurrent_job_count = 1


def get_cpu_count() -> int:
    """Return the CPU count within the affinity mask and the cgroup quota."""
    import joblib  # Deferred: importing it takes 0.1 s.

    return joblib.cpu_count()


def get_rank_cpu_count() -> int:
    """Return this rank's fraction of the CPUs, which may round down to 0."""
    # torchrun's ranks share an affinity mask; Slurm gives each task its own.
    return get_cpu_count() // int(os.environ.get('LOCAL_WORLD_SIZE', 1))


def _read_system_file(path: Path) -> str:
    """Return the text of a kernel file, or '' if the system lacks it."""
    try:
        return path.read_text()
    except OSError:
        return ''


def _list_cgroup_memory_limits() -> list[int]:
    """Return the limits in bytes of this process's cgroup and its parents."""
    limits = []
    for line in _read_system_file(_PROC_ROOT / 'self/cgroup').splitlines():
        _, controllers, name = line.split(':', 2)
        if not controllers:  # cgroup v2
            mount, file_name = _CGROUP_ROOT, 'memory.max'
        elif 'memory' in controllers.split(','):  # cgroup v1
            mount, file_name = _CGROUP_ROOT / 'memory', 'memory.limit_in_bytes'
        else:
            continue
        group = Path(name.lstrip('/'))
        for directory in group, *group.parents:
            text = _read_system_file(mount / directory / file_name).strip()
            if text.isdecimal():  # An unlimited v2 group has 'max'.
                limits.append(int(text))
    return limits


def set_concurrent_job_count(count: int) -> None:
    """Declare that this process is one of ``count`` that share the memory."""
    global _concurrent_job_count
    _concurrent_job_count = count


def get_rank_memory() -> int:
    """Return this rank's fraction of the available memory, in bytes.

    The available memory is the minimum of the machine's ``MemAvailable``
    (its physical memory outside Linux) and the cgroup limits. It is divided
    by the number of torchrun or Slurm ranks on the machine, and by the number
    of concurrent jobs.
    """
    meminfo = _read_system_file(_PROC_ROOT / 'meminfo')
    if match := re.search(r'MemAvailable:\s*(\d+) kB', meminfo):
        available = int(match[1]) * 1024
    else:
        available = os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')
    # Slurm writes the task counts as in '8(x2),4'; the first is the largest.
    slurm_tasks = os.environ.get('SLURM_STEP_TASKS_PER_NODE', '1')
    rank_count = (
        os.environ.get('LOCAL_WORLD_SIZE') or re.split(r'\D', slurm_tasks)[0]
    )
    available = min([available, *_list_cgroup_memory_limits()])
    return available // (int(rank_count) * _concurrent_job_count)
