"""Filters for the messages that OpenMMLab logs in every run.

``log_level='DEBUG'`` restores MMEngine's messages.
"""

import functools
import logging
import warnings
from typing import Any

_ROUTINE_PREFIXES = (
    'Hooks will be executed',
    'Exp name',
    'paramwise_options',
    'Loads checkpoint by',
    'The prefix is not set in metric class',
    '"FileClient"',
    '"HardDiskBackend"',
)
_ROUTINE_PARTS = 'has no metainfo', 'is skipped since'
# MMEngine logs these for each use of a variable in each config that it reads.
_DEDUPLICATED_PREFIXES = 'Using env variable', 'Can not find env variable'
_logged_messages: set[str] = set()


def _is_informative(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    if message.startswith(_DEDUPLICATED_PREFIXES):
        is_new = message not in _logged_messages
        _logged_messages.add(message)
        return is_new
    return not (
        message.startswith(_ROUTINE_PREFIXES)
        or any(part in message for part in _ROUTINE_PARTS)
    )


def _is_debug_enabled(logger: logging.Logger) -> bool:
    return any(handler.level <= logging.DEBUG for handler in logger.handlers)


def filter_routine_messages(module: Any) -> None:
    """Drop routine and repeated messages from every ``MMLogger``."""

    def filter_record(logger: Any, record: logging.LogRecord) -> Any:
        is_kept = _is_debug_enabled(logger) or _is_informative(record)
        return is_kept and logging.Logger.filter(logger, record)

    module.MMLogger.filter = filter_record


def redirect_loader_output(module: Any) -> None:
    """Make the checkpoint loader log instead of printing on every rank."""
    print_log = module.print_log
    module.print_log = lambda msg, logger=None, level=logging.INFO: print_log(
        msg, logger or 'current', level
    )


def suppress_init_info(module: Any) -> None:
    """Omit the three log lines that ``init_weights`` writes per parameter."""
    upstream_dump = module.BaseModule._dump_init_info

    @functools.wraps(upstream_dump)
    def dump_init_info(model: Any) -> None:
        if _is_debug_enabled(module.MMLogger.get_current_instance()):
            upstream_dump(model)

    module.BaseModule._dump_init_info = dump_init_info


def suppress_mmseg_warnings(module: Any) -> None:
    """Ignore mmseg's warnings about its own calls and default arguments."""
    for prefix in (
        '``build_loss`` would be',
        'Default ``avg_non_ignore``',
        'The draw is False',
    ):
        warnings.filterwarnings('ignore', prefix, UserWarning)
