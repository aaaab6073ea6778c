"""The single message printed for an exception that the user can fix."""

import errno
import re
import traceback
from collections.abc import Iterator

from mmsynssl.compat.opencv import HEADLESS_FIX, lacks_graphics_library
from mmsynssl.utils import UserError, format_suggestion

TRACEBACK_VARIABLE = 'MMSYNSSL_TRACEBACK'
_TRACEBACK_HINT = f'{TRACEBACK_VARIABLE}=1 shows the traceback.'
_OUT_OF_MEMORY_FIX = (
    'The GPU is out of memory. For training, split each batch with '
    '--cfg-options optim_wrapper.accumulative_counts=N, or use more GPUs; '
    'otherwise lower the batch size. Check that no other process uses the GPU.'
)
_DISK_FULL_CODES = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield ``error``, then each exception that it wraps."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _format_config_error(error: Exception) -> str | None:
    """Return why a config entry could not be built, if that is what failed."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    build_frames = [f for f in frames if f.f_code.co_name == 'build_from_cfg']
    reason = traceback.format_exception_only(error)[-1].strip()
    if not build_frames:
        if any(frame.f_code.co_name == 'from_cfg' for frame in frames):
            return f'Cannot start the run. {reason}\n{_TRACEBACK_HINT}'
        return None
    from mmsynssl.config.validation import get_constructor_parameters

    variables = build_frames[-1].f_locals
    if 'obj_type' not in variables:
        return f'This part of the config needs a `type`: {variables["cfg"]}.'
    name, cls = variables['obj_type'], variables.get('obj_cls')
    if cls is None and isinstance(error, KeyError):
        registry, registered_names = variables['registry'], set()
        while registry is not None:
            registered_names |= registry.module_dict.keys()
            registry = registry.parent
        return f'No type named {name!r} is registered.' + (
            format_suggestion(name, registered_names)
            or " Give another library's with its prefix, as in mmdet.FPN, "
            'and list your own module in custom_imports.'
        )
    name = getattr(name, '__name__', name)
    match = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    if match and match[1] in variables['args']:
        hint = format_suggestion(match[1], get_constructor_parameters(cls)[0])
        return f'{name} takes no argument {match[1]!r}.{hint}'
    return f'Cannot build {name} from the config. {reason}\n{_TRACEBACK_HINT}'


def format_error(error: Exception) -> str | None:
    """Return the message for an exception that ended a command.

    Args:
        error: The exception, with its traceback.

    Returns:
        The message, or ``None`` for a bug, whose traceback should be printed.
    """
    if lacks_graphics_library(error):
        return HEADLESS_FIX
    for cause in _iter_causes(error):
        if isinstance(cause, UserError):
            # A data-loading worker puts its traceback before the message.
            return str(cause).split('UserError: ')[-1].strip()
    if isinstance(error, OSError) and (
        error.filename or error.errno in _DISK_FULL_CODES
    ):
        subject = error.filename or 'Cannot write'
        return f'{subject}: {error.strerror}. {_TRACEBACK_HINT}'
    if type(error).__name__ == 'OutOfMemoryError':  # without importing torch
        return f'{_OUT_OF_MEMORY_FIX} {_TRACEBACK_HINT}'
    if isinstance(error, ImportError) and 'pip install' in str(error):
        return str(error)
    return _format_config_error(error)
