"""Progress reports: a bar on a terminal, and complete lines in a log file."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_DELAY_SECONDS, _LOG_INTERVAL_SECONDS = 2, 30
_LOG_FORMAT = '{desc}: {n:,}/{total:,} {unit}s in {elapsed}, {remaining} left'


class _ProgressBar(tqdm):
    # No monitor thread, because dataloaders fork while a bar is open.
    monitor_interval = 0


class _LogWriter:
    """A stream that logs a bar's first and last state, and one every 30 s."""

    def __init__(self) -> None:
        self.pending_line, self.next_log_time = '', time.monotonic()

    def write(self, text: str) -> None:
        self.pending_line = text.strip() or self.pending_line
        is_closing = text == '\n'
        if self.pending_line and (
            is_closing or time.monotonic() >= self.next_log_time
        ):
            print(self.pending_line, file=sys.stderr, flush=True)
            self.pending_line = ''
            self.next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS


def track_progress(
    items: Iterable[Any] | None,
    title: str,
    unit: str,
    total: int | None = None,
    **options: Any,
) -> tqdm:
    """Create a ``tqdm`` that stays silent for the first two seconds.

    Args:
        items: The items to iterate over, or ``None`` to call ``update``.
        title: The description of the work.
        unit: What is counted, in the singular.
        total: The number of items, if ``items`` has no length.
        **options: Further arguments of ``tqdm``.

    Returns:
        The progress bar, which writes to stderr.
    """
    defaults: dict[str, Any] = dict(
        delay=_DELAY_SECONDS, miniters=1, smoothing=0
    )
    if not sys.stderr.isatty():
        defaults.update(
            file=_LogWriter(), bar_format=_LOG_FORMAT + '{postfix}', position=0
        )
    return _ProgressBar(
        items, title, total, unit=unit, **{**defaults, **options}
    )
