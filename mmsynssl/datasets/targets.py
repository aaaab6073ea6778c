"""The targets of a dataset: stored maps and functions of them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping

from mmengine.registry import Registry
from torch import Tensor

from mmsynssl.utils import UserError, format_suggestion

#: The stored map from which each built-in dense target is computed.
SOURCE_MAPS = dict(
    depth='depth',
    normal='normal',
    instance='instance',
    contour='instance',
    semantic='semantic',
)
CAMERA_TARGETS = 'intrinsics', 'pose'
BUILT_IN_TARGETS = *SOURCE_MAPS, *CAMERA_TARGETS

#: Functions that compute a new target, registered under the target's name.
#: Each parameter is named after a built-in target, and receives it as a
#: batch on the training device, after augmentation. The function returns an
#: N x H x W or N x C x H x W tensor, and must not modify its arguments.
TARGET_FUNCTIONS = Registry('target function', scope='mmsynssl')


@functools.cache
def _get_inputs(function: Callable) -> tuple[str, ...]:
    """Return the built-in targets that a target function takes."""
    parameters = inspect.signature(function).parameters.values()
    required = {p.name for p in parameters if p.default is p.empty}
    inputs = tuple(p.name for p in parameters if p.name in BUILT_IN_TARGETS)
    if not required <= set(inputs) or not SOURCE_MAPS.keys() & inputs:
        raise UserError(
            f'The target function {function.__name__} takes '
            f'{sorted(required)}. Its required parameters must be named after '
            f'built-in targets ({", ".join(BUILT_IN_TARGETS)}), and at least '
            'one must be a map.'
        )
    return inputs


def resolve_targets(
    targets: Iterable[str],
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split targets into built-in ones and those of ``TARGET_FUNCTIONS``.

    Args:
        targets: The names of the requested targets.

    Returns:
        The built-in targets that are requested or are inputs of a requested
        function, and the names of the requested functions.

    Raises:
        UserError: If a name is unknown, or a function's inputs are.
    """
    built_in: list[str] = []
    derived: list[str] = []
    functions = TARGET_FUNCTIONS.module_dict
    for name in targets:
        if name in BUILT_IN_TARGETS:
            if name in functions:
                raise UserError(
                    f'{name!r} is a built-in target. Register '
                    f'{functions[name].__name__} under another name.'
                )
            built_in.append(name)
        elif name in functions:
            derived.append(name)
            built_in += _get_inputs(functions[name])
        else:
            known_names = [*BUILT_IN_TARGETS, *functions]
            raise UserError(
                f'There is no target {name!r}.'
                f'{format_suggestion(name, known_names)} The keys of '
                '`physical_heads` and the `targets` of a dataset must be '
                f'among {", ".join(known_names)}. To add one, decorate a '
                'function of these with `@mmsynssl.datasets.TARGET_FUNCTIONS'
                f'.register_module({name!r})`.'
            )
    return tuple(dict.fromkeys(built_in)), tuple(derived)


def compute_derived_target(name: str, targets: Mapping[str, Tensor]) -> Tensor:
    """Call the target function ``name`` on a batch of built-in targets."""
    function = TARGET_FUNCTIONS.module_dict[name]
    return function(**{key: targets[key] for key in _get_inputs(function)})
