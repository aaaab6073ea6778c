"""The names and constructor parameters in the ``mmsynssl`` registries."""

import importlib
import inspect
import pkgutil

from mmengine.registry import Registry

from mmsynssl import registry, tasks


def get_registered_parameters():
    """Return ``{'registry/name': [parameter, ...]}`` for every class."""
    for task in pkgutil.iter_modules(tasks.__path__):
        importlib.import_module(f'{tasks.__name__}.{task.name}')
    parameters = {}
    for node in vars(registry).values():
        if isinstance(node, Registry):
            node.import_from_location()
            for name, cls in node.module_dict.items():
                # The signature of a class would be that of its __new__.
                function = cls.__init__ if inspect.isclass(cls) else cls
                signature = inspect.signature(function)
                parameters[f'{node.name}/{name}'] = [
                    parameter.name
                    for parameter in signature.parameters.values()
                    if not parameter.kind.name.startswith('VAR_')
                ]
    return parameters
