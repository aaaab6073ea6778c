"""What a config says about its model, without building or importing it."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmengine.registry import MODELS as ROOT_MODELS
from torch import nn

from mmsynssl.models.data_preprocessors import ViewPreprocessor
from mmsynssl.registry import MODELS

# The key of a stored config that holds `describe_view_preprocessor(model)`.
VIEW_PREPROCESSOR_KEY = 'built_view_preprocessor'


def find_model_class(model_type: Any) -> type | None:
    """Look up a class in the ``mmsynssl`` and root model registries.

    Unlike ``Registry.get``, this never imports a module that ``model_type``
    names, so the value may come from an untrusted checkpoint.

    Args:
        model_type: The ``type`` of a model config: a name or a class.

    Returns:
        The class, or ``None`` if it is not registered.
    """
    cls = model_type
    if isinstance(model_type, str):
        name = model_type.removeprefix('mmsynssl.')
        cls = MODELS.module_dict.get(name) or ROOT_MODELS.module_dict.get(name)
    return cls if inspect.isclass(cls) else None


def get_preprocessor_config(config: Any) -> Mapping[str, Any]:
    """Return the data preprocessor's config, chosen as the runner does.

    Args:
        config: A complete config, or the one stored in a checkpoint.

    Returns:
        ``model.data_preprocessor``, else the top-level ``data_preprocessor``,
        else an empty dict.
    """
    nested = (config.get('model') or {}).get('data_preprocessor')
    return nested or config.get('data_preprocessor') or {}


def is_multi_task_config(config: Any) -> bool:
    """Return whether a config's model is ``MultiTaskSSL`` or a subclass.

    The subclass may have any name, and its module need not be imported.

    Args:
        config: A complete config, or the one stored in a checkpoint.
    """
    if VIEW_PREPROCESSOR_KEY in config:
        return True
    if cls := find_model_class((config.get('model') or {}).get('type')):
        return issubclass(cls, MODELS.module_dict['MultiTaskSSL'])
    # Only such a model consumes batches of packed views.
    collate_config = (config.get('train_dataloader') or {}).get('collate_fn')
    preprocessor_type = get_preprocessor_config(config).get('type')
    return (
        'collate_views' in str(collate_config)
        or find_model_class(preprocessor_type) is ViewPreprocessor
    )


def get_view_preprocessor_config(config: Any) -> dict[str, Any]:
    """Return the config of the preprocessor of a ``MultiTaskSSL`` model.

    Args:
        config: A config for which ``is_multi_task_config`` is true.

    Returns:
        The ``type`` and the arguments of the preprocessor.
    """
    options = config.get(VIEW_PREPROCESSOR_KEY)
    return {
        'type': 'mmsynssl.ViewPreprocessor',
        **(options or get_preprocessor_config(config)),
    }


def describe_view_preprocessor(model: nn.Module) -> dict[str, Any]:
    """Return the arguments with which a model's preprocessor was built.

    A subclass of ``MultiTaskSSL`` can set arguments that its config does not
    show, so its checkpoints record the result.

    Args:
        model: A ``MultiTaskSSL`` model.

    Returns:
        The arguments of its ``ViewPreprocessor``, or an empty dict if the
        preprocessor has another class.
    """
    preprocessor = model.data_preprocessor
    if type(preprocessor) is not ViewPreprocessor:
        return {}
    normalizer = preprocessor.normalizer
    return dict(
        input_size=preprocessor.input_size,
        grey=normalizer.grey,
        mean=normalizer.mean.flatten().tolist(),
        std=normalizer.std.flatten().tolist(),
        local_contrast=normalizer.local_contrast,
    )


def uses_only_sigmoid_losses(head: nn.Module) -> bool:
    """Return whether a segmentation head scores each class independently."""
    losses = getattr(head, 'loss_decode', None)
    losses = losses if isinstance(losses, nn.ModuleList) else [losses]
    return all(getattr(loss, 'use_sigmoid', False) for loss in losses)
