"""Validation of a config's keys and numbers, before anything is built."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from mmengine import registry as root
from mmengine.runner import LogProcessor, ValLoop
from torch.utils.data import DataLoader

from mmsynssl.engine.runner import substitute_subclass
from mmsynssl.utils import UserError, format_suggestion

# Above this similarity a key is a typo; `nms_pre` and `nms_post` are below it.
_TYPO_SIMILARITY = 0.82

# By key pattern: the registry of the types at and below that key.
_REGISTRIES = {
    'model|network|data_preprocessor': root.MODELS,
    'init_cfg': root.WEIGHT_INITIALIZERS,
    'dataset': root.DATASETS,
    '(.*_)?pipeline|transforms': root.TRANSFORMS,
    '(batch_)?sampler': root.DATA_SAMPLERS,
    '(default|custom)_hooks': root.HOOKS,
    '(train|val|test)_cfg': root.LOOPS,
    '(val|test)_evaluator': root.METRICS,
    'optim_wrapper': root.OPTIM_WRAPPERS,
    'optimizer': root.OPTIMIZERS,
    'param_scheduler': root.PARAM_SCHEDULERS,
    'visualizer': root.VISUALIZERS,
    'vis_backends': root.VISBACKENDS,
}
# By path pattern: the classes that are built from a dict without a `type`.
_DEFAULT_CLASSES: dict[str, list[Any]] = {
    '.*dataloader': [DataLoader],
    'train_cfg': ['IterBasedTrainLoop', 'EpochBasedTrainLoop'],
    '(val|test)_cfg': [ValLoop],
    'optim_wrapper': ['OptimWrapper'],
    'log_processor': [LogProcessor],
}
# By path pattern: keys that the runner consumes, not a constructor.
_RUNNER_KEYS = {
    '.*dataloader': 'num_batch_per_epoch disable_subprocess_warning '
    'global_batch_size',
    'train_cfg': 'by_epoch',
    'optim_wrapper': 'constructor paramwise_cfg',
    r'(default|custom)_hooks\.\w+': 'priority',
    r'param_scheduler(\.\w+)?': 'convert_to_iter_based',
    '.*init_cfg.*': 'override',
    '.*norm.*': 'requires_grad',
    'randomness': 'seed deterministic diff_rank_seed',
    'auto_scale_lr': 'enable base_batch_size',
    'env_cfg': 'cudnn_benchmark mp_cfg dist_cfg resource_limit '
    'channels_last '
    'fast_convolutions',
}
# By path pattern: the minimum of commonly overridden numbers. MMEngine would
# fail on an invalid value only in the middle of a run.
_MINIMUMS = {
    r'.*dataloader\.(global_)?batch_size': 1,
    r'.*dataloader\.num_workers': 0,
    r'train_cfg\.(max_iters|max_epochs|val_interval)': 1,
    r'default_hooks\.checkpoint\.(interval|max_keep_ckpts)': -1,
    r'optim_wrapper\.optimizer\.lr': 0,
    r'randomness\.seed': 0,
}


def _match_pattern(table: Mapping[str, Any], text: str) -> Any:
    """Return the value of the first pattern that matches, else ``None``."""
    return next((v for k, v in table.items() if re.fullmatch(k, text)), None)


def _is_forwarded_to_super(function: Any, name: str) -> bool:
    """Return whether ``**name`` is only passed to ``super().__init__``."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return False
    nodes = list(ast.walk(tree))
    uses = sum(isinstance(n, ast.Name) and n.id == name for n in nodes)
    call = rf'super\(\)\.__init__\(.*\*\*{name}\)'
    return uses == 1 and bool(re.search(call, ast.unparse(tree)))


def get_constructor_parameters(cls: Any) -> tuple[set[str], bool]:
    """List the keyword arguments that a class and its bases accept.

    Args:
        cls: A class or a factory function.

    Returns:
        The names, and whether they are complete. They are not if a
        constructor uses its ``**kwargs`` other than by forwarding them.
    """
    bases = inspect.getmro(cls)[:-1] if inspect.isclass(cls) else ()
    functions = [vars(c)['__init__'] for c in bases if '__init__' in vars(c)]
    names: set[str] = set()
    is_complete = True
    for function in functions or [cls]:
        var_keyword = None
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                var_keyword = parameter.name
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                names.add(parameter.name)
        names.discard('self')
        if var_keyword is None:
            return names, is_complete
        is_complete &= _is_forwarded_to_super(function, var_keyword)
    return names, False


def _resolve_classes(
    node: Mapping, path: list[str], scope: str | None
) -> list[Any]:
    """Return the classes that ``node`` may build; empty if unknown."""
    defaults = _match_pattern(_DEFAULT_CLASSES, '.'.join(path)) or []
    registries = (_match_pattern(_REGISTRIES, key) for key in reversed(path))
    registry = next((r for r in registries if r is not None), None)
    classes = []
    for cls in [node['type']] if 'type' in node else defaults:
        cls = substitute_subclass(dict(type=cls))['type']
        if isinstance(cls, str) and registry is not None:
            with registry.switch_scope_and_registry(scope) as scoped_registry:
                cls = scoped_registry.get(cls)
        classes += [cls] * callable(cls)
    return classes


def _check_dict(
    old: Mapping, new: Mapping, path: list[str], scope: str | None
) -> None:
    """Check the keys that ``new`` adds to ``old``, at one level."""
    added = new.keys() - old.keys() - {'type', '_scope_', '_delete_'}
    if not added:
        return
    dotted_key = '.'.join(path)
    classes = _resolve_classes(new, path, scope)
    runner_keys = (_match_pattern(_RUNNER_KEYS, dotted_key) or '').split()
    signatures = list(map(get_constructor_parameters, classes))
    known = {*old, *runner_keys, 'type'}.union(
        *(names for names, _ in signatures)
    )
    has_fixed_keys = dotted_key in _RUNNER_KEYS and 'type' not in new
    is_complete = all(c for _, c in signatures) if classes else has_fixed_keys
    for key in sorted(added - known, key=str):
        # A dict of components, such as hooks or heads, accepts any name.
        if (
            not classes
            and isinstance(new[key], Mapping)
            and 'type' in new[key]
        ):
            continue
        if is_complete:
            key_list = f' It takes {", ".join(sorted(known))}.'
            hint = format_suggestion(str(key), known) or key_list
        elif hint := format_suggestion(str(key), known, _TYPO_SIMILARITY):
            hint += ' If not, set it in a config file.'
        else:
            continue
        raise UserError(f'{dotted_key} has no key {key!r}.{hint}')


def _get_children(node: Any) -> dict[Any, Any]:
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    return dict(node) if isinstance(node, Mapping) else {}


def _check_node(
    old: Any, new: Any, path: list[str], scope: str | None
) -> None:
    old = _get_children(old)
    if isinstance(new, Mapping):
        scope = new.get('_scope_', scope)
        _check_dict(old, new, path, scope)
    for key, child in _get_children(new).items():
        _check_node(old.get(key), child, [*path, str(key)], scope)


def check_new_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Reject nested keys that an override adds and that nothing would read.

    A key is valid if the class that its dict builds accepts it. If the class's
    parameters are unknown, only a near match of a known key is rejected.

    Args:
        old: The config before the overrides.
        new: The config after them.

    Raises:
        UserError: For the first invalid key, with a suggestion.
    """
    for key, value in new.items():
        _check_node(old.get(key), value, [key], new.get('default_scope'))


def check_numbers(node: Any, path: str = '') -> None:
    """Reject a batch size, count, seed or learning rate that is out of range.

    Args:
        node: A config as built-in data, or a part of one.
        path: The dotted key of ``node``, followed by a dot; empty at the root.

    Raises:
        UserError: If such a value is not a number or is below its minimum.
    """
    for key, value in _get_children(node).items():
        dotted_key = f'{path}{key}'
        minimum = _match_pattern(_MINIMUMS, dotted_key)
        if minimum is None:
            check_numbers(value, f'{dotted_key}.')
        elif value is not None and not (
            isinstance(value, int | float | np.number) and value >= minimum
        ):
            raise UserError(
                f'{dotted_key} is {value!r}. Set a number of at least '
                f'{minimum}.'
            )


def find_value_uses(value: Any, node: Any, path: str) -> Iterator[str]:
    """Find where the value of a config file's variable was used.

    Args:
        value: The variable's value.
        node: The part of the config to search.
        path: The dotted key of ``node``.

    Yields:
        Each dotted key whose value equals ``value`` or contains it as text.
    """
    if node == value or (
        isinstance(node, str) and isinstance(value, str) and value in node
    ):
        yield path
        return
    for key, child in _get_children(node).items():
        yield from find_value_uses(value, child, f'{path}.{key}')
