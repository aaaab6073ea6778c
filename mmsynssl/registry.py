"""The registries of the ``mmsynssl`` scope, children of MMEngine's."""

import importlib
import pkgutil
from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry

_TASKS_PACKAGE = 'mmsynssl.tasks'


class _LazyRegistry(Registry):
    """Imports the modules of ``mmsynssl.tasks`` until a name is found."""

    def get(self, key: str) -> Any:
        directories = importlib.import_module(_TASKS_PACKAGE).__path__
        for task in pkgutil.iter_modules(directories):
            if super().get(key) is not None:
                break
            importlib.import_module(f'{_TASKS_PACKAGE}.{task.name}')
        return super().get(key)


def _create_registry(parent: Registry, location: str) -> Registry:
    return _LazyRegistry(
        parent.name,
        parent=parent,
        scope='mmsynssl',
        locations=[f'mmsynssl.{location}'],
    )


RUNNERS = _create_registry(root.RUNNERS, 'engine')
RUNNER_CONSTRUCTORS = _create_registry(root.RUNNER_CONSTRUCTORS, 'engine')
LOOPS = _create_registry(root.LOOPS, 'engine')
HOOKS = _create_registry(root.HOOKS, 'engine')
LOG_PROCESSORS = _create_registry(root.LOG_PROCESSORS, 'engine')
OPTIMIZERS = _create_registry(root.OPTIMIZERS, 'engine')
OPTIM_WRAPPERS = _create_registry(root.OPTIM_WRAPPERS, 'engine')
OPTIM_WRAPPER_CONSTRUCTORS = _create_registry(
    root.OPTIM_WRAPPER_CONSTRUCTORS, 'engine'
)
PARAM_SCHEDULERS = _create_registry(root.PARAM_SCHEDULERS, 'engine')

DATASETS = _create_registry(root.DATASETS, 'datasets')
DATA_SAMPLERS = _create_registry(root.DATA_SAMPLERS, 'datasets')
TRANSFORMS = _create_registry(root.TRANSFORMS, 'datasets')
FUNCTIONS = _create_registry(root.FUNCTIONS, 'datasets')

MODELS = _create_registry(root.MODELS, 'models')
MODEL_WRAPPERS = _create_registry(root.MODEL_WRAPPERS, 'models')
WEIGHT_INITIALIZERS = _create_registry(root.WEIGHT_INITIALIZERS, 'models')
TASK_UTILS = _create_registry(root.TASK_UTILS, 'models')

METRICS = _create_registry(root.METRICS, 'evaluation')
EVALUATOR = _create_registry(root.EVALUATOR, 'evaluation')

VISUALIZERS = _create_registry(root.VISUALIZERS, 'visualization')
VISBACKENDS = _create_registry(root.VISBACKENDS, 'visualization')
