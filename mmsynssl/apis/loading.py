"""Loading models from checkpoints, which store their own config."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from mmengine import Config, ConfigDict, DefaultScope
from mmengine.registry import MODELS
from torch import nn

from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.compat.mmengine_logging import suppress_mmseg_warnings
from mmsynssl.compat.timm_hub import read_timm_config
from mmsynssl.compat.weights import require_tensors
from mmsynssl.models.backbones.checkpoint_formats import infer_preprocessing
from mmsynssl.models.backbones.transfer import TransferBackbone
from mmsynssl.models.encoder import (
    Encoder,
    build_identity_normalizer,
    enable_all_stages,
)
from mmsynssl.models.model_config import (
    find_model_class,
    get_preprocessor_config,
    get_view_preprocessor_config,
    is_multi_task_config,
)
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

_SCOPES = 'mmsynssl', 'mmengine', 'mmpretrain', 'mmseg', 'mmdet'
# A registry would import and call any other dotted path.
_CLASS_NAME = re.compile(rf'(({"|".join(_SCOPES)})\.)?[A-Z]\w*')
# mmcv selects these operators and layers by a lowercase name. It passes some
# to `eval`, so no other name is accepted.
_OPERATOR_NAMES = (
    *('nms', 'soft_nms', 'nms_match', 'nearest', 'bilinear', 'deconv'),
    *('pixel_shuffle', 'carafe', 'zero', 'reflect', 'replicate'),
)
# DINOv2's 518 pixels would make a probe six times as slow.
_MAX_TIMM_INPUT_SIZE = 224
_IMPORT_HINT = (
    'If it uses classes of your own, import their module first, as '
    '`--import MODULE` does.'
)


def sanitize_config(value: Any, source: PathLike) -> Any:
    """Make part of a stored config safe to build.

    Args:
        value: A dict, a list or any other value of the config.
        source: The checkpoint's path, for error messages.

    Returns:
        A copy without ``init_cfg`` and ``pretrained`` keys, so that building
        it loads no file.

    Raises:
        UserError: If a ``type`` or ``_scope_`` could import arbitrary code.
    """
    if isinstance(value, list | tuple):
        return type(value)(sanitize_config(item, source) for item in value)
    if not isinstance(value, Mapping):
        return value
    name, scope = value.get('type', 'Any'), value.get('_scope_', 'mmsynssl')
    if name not in _OPERATOR_NAMES and not _CLASS_NAME.fullmatch(str(name)):
        # The class itself, as another registry would import such a name.
        name = find_model_class(name)
        value = {**value, 'type': name or value['type']}
    if name is None or scope not in _SCOPES:
        raise UserError(
            f'The config in {source} has type {value.get("type")!r} in scope '
            f'{scope!r}, and building that could run code. Only classes '
            f'registered with {", ".join(_SCOPES)} are built. {_IMPORT_HINT}'
        )
    return ConfigDict(
        (key, sanitize_config(item, source))
        for key, item in value.items()
        if key not in ('init_cfg', 'pretrained')
    )


def get_stored_config(checkpoint: Mapping[str, Any], source: PathLike) -> dict:
    """Return the config with which a checkpoint was trained.

    Args:
        checkpoint: The content of a checkpoint.
        source: Its path, for error messages.

    Returns:
        The config as built-in data. It is not sanitized.

    Raises:
        UserError: If the checkpoint was not written by this package.
    """
    if 'settings' not in checkpoint.get('meta', {}):
        raise UserError(
            f'{source} carries no mmsynssl config, so its network and '
            'preprocessing are unknown. Pass a checkpoint written by '
            '`mmsynssl train`.'
        )
    return checkpoint['meta']['settings']


def is_pretraining(config: Config | Mapping[str, Any]) -> bool:
    """Return whether ``config`` is self-supervised pre-training.

    That is ``MultiTaskSSL``, a subclass, or one of mmpretrain's algorithms.
    """
    preprocessor_type = str(get_preprocessor_config(config).get('type'))
    return (
        is_multi_task_config(config)
        or 'SelfSupDataPreprocessor' in preprocessor_type
    )


def _get_encoder_preprocessor_config(
    config: Mapping[str, Any], source: PathLike
) -> dict[str, Any]:
    """Return a ``ViewPreprocessor`` config equivalent to pre-training's."""
    if is_multi_task_config(config):
        return get_view_preprocessor_config(config)
    preprocessing = infer_preprocessing(config)
    if preprocessing is None or preprocessing.bgr:
        raise UserError(
            f'{source} was not trained on standardized RGB input, which an '
            'encoder requires. Evaluate it with `mmsynssl benchmark`.'
        )
    return dict(
        type='mmsynssl.ViewPreprocessor',
        input_size=224,
        grey=False,
        mean=preprocessing.mean,
        std=preprocessing.std,
    )


def build_from_stored_config(
    config: Mapping[str, Any], settings: Mapping[str, Any], source: PathLike
) -> Any:
    """Build a module from a checkpoint's config, without loading weights.

    Args:
        config: The module's config, which is part of ``settings``.
        settings: The complete stored config, which sets the default scope.
        source: The checkpoint's path, for error messages.

    Returns:
        The module.

    Raises:
        UserError: If the config is unsafe or names an unregistered class.
    """
    scope = settings.get('default_scope') or 'mmsynssl'
    sanitized = sanitize_config({'_scope_': scope, **config}, source)
    with (
        DefaultScope.overwrite_default_scope(sanitized._scope_),
        warnings.catch_warnings(),
    ):
        suppress_mmseg_warnings(None)
        try:
            return MODELS.build(sanitized)
        except KeyError as error:
            raise UserError(
                f'Cannot build the model of {source}: {error}. {_IMPORT_HINT}'
            ) from error


def load_model(checkpoint: PathLike) -> nn.Module:
    """Load the complete model of a checkpoint.

    Args:
        checkpoint: A checkpoint file or a work directory.

    Returns:
        The model, on the CPU and in evaluation mode.

    Raises:
        UserError: If the model cannot be built or its weights do not fit.
    """
    return restore_model(read_checkpoint(checkpoint), checkpoint)


def restore_model(content: Mapping[str, Any], checkpoint: PathLike) -> Any:
    """Build the model of a checkpoint that is already in memory.

    Args:
        content: The result of ``read_checkpoint``.
        checkpoint: Its path, for error messages.

    Returns:
        The model with its weights, on the CPU and in evaluation mode.
    """
    config = get_stored_config(content, checkpoint)
    model_config = dict(config['model'])
    if preprocessor_config := get_preprocessor_config(config):
        model_config['data_preprocessor'] = preprocessor_config
    model = build_from_stored_config(model_config, config, checkpoint)
    weights = require_tensors(model, content['state_dict'], str(checkpoint))
    model.load_state_dict(weights, strict=False)
    return model.eval()


def _build_transfer_encoder(
    backbone: TransferBackbone, input_size: int, random_weights: bool
) -> Encoder:
    """Wrap a loaded backbone, whose preprocessing random weights keep."""
    if random_weights:
        backbone.init_cfg = None
        backbone.init_weights()
    return Encoder(build_identity_normalizer(), backbone, input_size).eval()


def load_encoder(
    checkpoint: PathLike, random_weights: bool = False
) -> Encoder:
    """Load the backbone of a pre-training checkpoint, with its preprocessing.

    Args:
        checkpoint: A checkpoint file, a work directory, ``timm/NAME`` or the
            directory of a timm model.
        random_weights: Initialize the same network randomly, as a baseline.

    Returns:
        An encoder in evaluation mode. It maps (N, 3, H, W) RGB floats in
        [0, 1] to a tuple of each stage's features: conv1 to conv5 for AlexNet.

    Raises:
        UserError: If the checkpoint is neither from self-supervised
            pre-training nor a timm model.
    """
    if timm_config := read_timm_config(checkpoint):
        init_cfg = dict(type='Pretrained', checkpoint=checkpoint)
        backbone = TransferBackbone(out_indices=None, init_cfg=init_cfg)
        backbone.init_weights()
        size = _MAX_TIMM_INPUT_SIZE
        if shape := timm_config['pretrained_cfg'].get('input_size'):
            size = min(size, shape[-1])
        return _build_transfer_encoder(backbone, size, random_weights)
    content = read_checkpoint(checkpoint)
    config = get_stored_config(content, checkpoint)
    model_config = config['model']
    if not is_pretraining(config):
        raise UserError(
            f'{checkpoint} holds a {model_config["type"]}. Pass a checkpoint '
            'of self-supervised pre-training.'
        )
    if 'backbone' in model_config:
        backbone = build_from_stored_config(
            model_config['backbone'], config, checkpoint
        )
    else:  # a subclass that defines its backbone in code
        backbone = build_from_stored_config(
            model_config, config, checkpoint
        ).backbone
    enable_all_stages(backbone)
    has_preprocessing = isinstance(backbone, TransferBackbone)
    if random_weights and not has_preprocessing:
        backbone.init_weights()
    else:
        weights = {
            name.removeprefix('backbone.'): tensor
            for name, tensor in content['state_dict'].items()
        }
        weights = require_tensors(backbone, weights, str(checkpoint))
        backbone.load_state_dict(weights, strict=False)
    preprocessor = build_from_stored_config(
        _get_encoder_preprocessor_config(config, checkpoint),
        config,
        checkpoint,
    )
    if has_preprocessing:
        return _build_transfer_encoder(
            backbone, preprocessor.input_size, random_weights
        )
    encoder = Encoder(
        preprocessor.normalizer, backbone, preprocessor.input_size
    )
    return encoder.eval()
