"""Coordination between the ranks of a distributed job."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mmengine.dist import broadcast_object_list, is_main_process

from mmsynssl.utils import UserError, lock_directory
from mmsynssl.utils.files import PathLike


def print_on_main_process(text: object) -> None:
    """Print a line once for all ranks.

    Args:
        text: The object to print.
    """
    if is_main_process():
        print(text, flush=True)


def run_on_main_process(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function on rank 0 while the other ranks wait.

    Args:
        function: The function. Its result must be picklable.
        *args: Its arguments.

    Returns:
        Its result, on every rank.

    Raises:
        UserError: On every rank, if the function raises it.
    """
    results: list[Any] = [None]
    if is_main_process():
        try:
            results[0] = function(*args)
        except UserError as error:
            results[0] = error
    broadcast_object_list(results)
    if isinstance(results[0], UserError):
        raise results[0]
    return results[0]


@contextmanager
def lock_work_dir(work_dir: PathLike) -> Iterator[None]:
    """Lock a directory against other jobs. Every rank must call this.

    Args:
        work_dir: The directory. Calls for the same one may be nested.

    Raises:
        UserError: If another job holds the lock.
    """
    with ExitStack() as stack:
        run_on_main_process(stack.enter_context, lock_directory(work_dir))
        yield
