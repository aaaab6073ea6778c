"""Replacement of torch functions within a context."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.overrides import TorchFunctionMode


class ReplaceFunctions(TorchFunctionMode):
    """A context in which calls of some torch functions go to others.

    Args:
        replacements: The function to call instead of each torch function.
    """

    def __init__(self, replacements: Mapping[Any, Callable]) -> None:
        super().__init__()
        self.replacements = replacements

    def __torch_function__(
        self,
        func: Callable,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict | None = None,
    ) -> Any:
        return self.replacements.get(func, func)(*args, **(kwargs or {}))
