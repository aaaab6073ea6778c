"""Running the runs of a study in parallel, isolated from each other."""

import multiprocessing
from collections.abc import Generator, Iterable, Sequence
from concurrent import futures
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch
from mmengine.device import get_device
from mmengine.utils import import_modules_from_strings

from mmsynssl.utils.resources import set_concurrent_job_count
from mmsynssl.utils.signals import TerminationRequested
from mmsynssl.workflows.study_runs import StudyRun

_KILLED_MESSAGE = (
    'Its worker process was killed, possibly for lack of memory. Repeat the '
    'command to resume it, if necessary with fewer --jobs.'
)


def _initialize_worker(
    index: int, job_count: int, imports: Sequence[str]
) -> None:
    """Give a worker its fraction of the cores and memory, and a GPU."""
    torch.set_num_threads(max(1, torch.get_num_threads() // job_count))
    set_concurrent_job_count(job_count)
    if get_device() == 'cuda':
        torch.cuda.set_device(index % torch.cuda.device_count())
    import_modules_from_strings(list(imports))


def _run_in_worker(run: StudyRun) -> str | None:
    if custom_imports := run.config.get('custom_imports'):
        import_modules_from_strings(**custom_imports)
    try:
        return run.run_stages()
    except TerminationRequested:
        return 'Its worker process received SIGTERM. Repeat the command.'


def run_in_parallel(
    runs: Iterable[StudyRun], job_count: int, imports: Sequence[str]
) -> Generator[tuple[StudyRun, str | None], None, None]:
    """Distribute runs over worker processes, replacing any that is killed.

    Each worker has its own executor, because the death of one process fails
    every task of a ``ProcessPoolExecutor``.

    Args:
        runs: The runs, in the order in which to start them.
        job_count: The number of worker processes.
        imports: The modules that each worker imports first.

    Yields:
        Each run as it ends, with its error message or ``None``.
    """
    context = multiprocessing.get_context('spawn')
    other_processes = set(multiprocessing.active_children())
    executors: dict[int, ProcessPoolExecutor] = {}
    active: dict[Future, tuple[int, StudyRun]] = {}
    pending = iter(runs)

    def submit_run(index: int, run: StudyRun) -> None:
        if index not in executors:
            arguments = index, job_count, imports
            executors[index] = ProcessPoolExecutor(
                1, context, _initialize_worker, arguments
            )
        active[executors[index].submit(_run_in_worker, run)] = index, run

    try:
        for index, run in zip(range(job_count), pending):
            submit_run(index, run)
        while active:
            done, _ = futures.wait(active, None, futures.FIRST_COMPLETED)
            future = done.pop()
            index, run = active.pop(future)
            try:
                failure = future.result()
            except BrokenProcessPool:
                failure = _KILLED_MESSAGE
            if failure:  # also discards a corrupted CUDA context
                executors.pop(index).shutdown()
            if next_run := next(pending, None):
                try:
                    submit_run(index, next_run)
                except BrokenProcessPool:  # killed between two runs
                    executors.pop(index).shutdown()
                    submit_run(index, next_run)
            yield run, failure
    finally:
        if active:  # on SIGTERM, each training saves a checkpoint and stops
            children = set(multiprocessing.active_children())
            for process in children - other_processes:
                process.terminate()
        for executor in executors.values():
            executor.shutdown()
