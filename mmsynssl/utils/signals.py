"""Handling of SIGTERM, with which Slurm, torchrun and Docker stop a job."""

import multiprocessing.util
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = {signal.SIGTERM}


class TerminationRequested(SystemExit):
    """Exits with the status that shells report for SIGTERM."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


class _SigtermHandler:
    """Raise ``TerminationRequested`` on SIGTERM, so that cleanup code runs.

    Attributes:
        received: Whether the signal has arrived.
        deferred: If set, the signal only sets ``received``, and the caller
            decides when to stop.
    """

    received = deferred = False

    def __init__(self) -> None:
        os.register_at_fork(
            before=self._block_signal,
            after_in_parent=self._unblock_signal,
            after_in_child=self._start_signal_thread,
        )

    def _handle_signal(self, *_: Any) -> None:
        # A launcher forwards the signal to ranks that already received it.
        is_repeated, self.received = self.received, True
        if not is_repeated:
            multiprocessing.util.Finalize(
                None, _terminate_workers, exitpriority=0
            )
        if not (is_repeated or self.deferred):
            raise TerminationRequested

    @property
    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) == self._handle_signal

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Handle SIGTERM within a block, raising a deferred one at its end."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self.received &= self._is_installed
        previous_handler = signal.signal(signal.SIGTERM, self._handle_signal)
        try:
            yield
        except Exception as error:
            if self.received and isinstance(error, RuntimeError):
                # Another rank has exited first.
                raise TerminationRequested from error
            raise
        finally:
            self.deferred = False
            signal.signal(signal.SIGTERM, previous_handler)
        if self.received:
            raise TerminationRequested

    def _block_signal(self) -> None:
        if self._is_installed:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def _unblock_signal(self) -> None:
        if self._is_installed:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)

    def _start_signal_thread(self) -> None:
        """Make a forked worker exit on SIGTERM from its parent only.

        Schedulers signal every process of a job. If that killed the dataloader
        workers, torch would raise during the step that is about to be saved.
        """
        if self._is_installed:
            threading.Thread(
                target=_wait_for_parent_signal, daemon=True
            ).start()


def _terminate_workers() -> None:
    """Send SIGTERM to each worker until it exits; Python sends it only once.

    Signals do not queue, so one is lost if the scheduler's is still pending.
    """
    for worker in multiprocessing.active_children():
        while worker.daemon and worker.is_alive():
            worker.terminate()
            worker.join(0.1)


def _wait_for_parent_signal() -> None:
    parent_pid = os.getppid()
    while signal.sigwaitinfo(_SIGNALS).si_pid != parent_pid == os.getppid():
        pass
    os._exit(0)  # The exit code of torch's workers on their parent's SIGTERM.


sigterm = _SigtermHandler()
