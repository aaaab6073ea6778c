"""Reading a backbone's weights, architecture and preprocessing from a file."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmengine.runner import CheckpointLoader
from torch import Tensor

from mmsynssl.compat.timm_hub import read_timm_config
from mmsynssl.compat.weights import get_state_dict, select_by_prefix
from mmsynssl.models.backbones.adapters import merge_adapter_tensors
from mmsynssl.models.backbones.timm_network import get_network_config
from mmsynssl.models.backbones.torchvision_alexnet import FEATURE_INDICES
from mmsynssl.models.data_preprocessors import Normalizer
from mmsynssl.models.model_config import (
    get_preprocessor_config,
    get_view_preprocessor_config,
    is_multi_task_config,
)
from mmsynssl.utils import UserError

# The key is the number of blocks, and whether they are bottlenecks.
_RESNET_DEPTHS = {
    (8, False): 18,
    (16, False): 34,
    (16, True): 50,
    (33, True): 101,
    (50, True): 152,
}
_NORMALIZER_KEYS = {'grey', 'mean', 'std', 'local_contrast'}


@dataclass
class Preprocessing:
    """The transformation from RGB values in [0, 1] to a network's input.

    Args:
        grey: Whether each channel is replaced by the mean of all three.
        mean: The value to subtract; one, or three in the network's channel
            order.
        std: The value to divide by, in the same form as ``mean``.
        bgr: Whether the network's channel order is BGR.
        local_contrast: Whether ``equalize_contrast`` is applied last.
    """

    grey: bool = False
    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)
    bgr: bool = False
    local_contrast: bool = False

    def __post_init__(self) -> None:
        mean, std = np.ravel(self.mean), np.ravel(self.std)
        if not (
            {mean.size, std.size} <= {1, 3}
            and np.abs(mean).max() <= 1
            and 0 < std.min() <= std.max() <= 1
        ):
            raise UserError(
                f'mean {self.mean} and std {self.std} must each be one value '
                'or three, for pixels in [0, 1]. Divide byte values by 255.'
            )
        if self.grey and (np.ptp(mean) or np.ptp(std)):
            raise UserError('grey=True takes one `mean` and one `std`.')
        if self.local_contrast and not self.grey:
            raise UserError('local_contrast=True requires grey=True.')
        self.mean, self.std = (
            tuple(round(v, 7) for v in np.resize(values, 3).tolist())
            for values in (mean, std)
        )

    @classmethod
    def from_normalizer_options(cls, **options: Any) -> 'Preprocessing':
        """Return the preprocessing of ``Normalizer(**options)``."""
        normalizer = Normalizer(**options)
        return cls.from_state(
            vars(normalizer) | dict(normalizer.named_buffers())
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> 'Preprocessing':
        """Return the RGB preprocessing in a module's buffers, ``state``."""
        return cls(
            bool(state['grey']),
            state['mean'].tolist(),
            state['std'].tolist(),
            local_contrast=bool(state['local_contrast']),
        )


@dataclass
class BackboneCheckpoint:
    """The backbone in a checkpoint.

    Args:
        tensors: Its state dict, without any prefix.
        preprocessing: That of its training, or ``None`` if it is not recorded.
        network: The config of its architecture, or ``None`` if it is unknown.
            It comes from the file, so it must be sanitized before it is built.
    """

    tensors: dict[str, Tensor]
    preprocessing: Preprocessing | None = None
    network: dict[str, Any] | None = None


def _parse_literal(node: ast.expr) -> Any:
    """Return the value of a config expression, without executing it."""
    if isinstance(node, ast.Call):
        return {item.arg: _parse_literal(item.value) for item in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return [_parse_literal(item) for item in node.elts]
    if isinstance(node, ast.UnaryOp):
        return ast.literal_eval(node)
    return node.value if isinstance(node, ast.Constant) else None


def _read_settings(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config, stored as a dict (mmsynssl) or as text (upstream)."""
    if 'settings' in meta or not isinstance(meta.get('cfg'), str):
        return meta.get('settings', {})
    return {
        ast.unparse(statement.targets[0]): _parse_literal(statement.value)
        for statement in ast.parse(meta['cfg']).body
        if isinstance(statement, ast.Assign)
    }


def infer_preprocessing(settings: Mapping[str, Any]) -> Preprocessing | None:
    """Return the preprocessing of a run, or ``None`` if it states none.

    Args:
        settings: The run's config, for mmsynssl or any OpenMMLab library.
    """
    config: Mapping[str, Any]
    if is_multi_task_config(settings):
        config = get_view_preprocessor_config(settings)
        keys = config.keys() & _NORMALIZER_KEYS
        return Preprocessing.from_normalizer_options(
            **{k: config[k] for k in keys}
        )
    config = get_preprocessor_config(settings)
    if config.get('mean') is None:
        return None
    # OpenMMLab's pipelines load BGR.
    is_rgb = config.get('to_rgb') or config.get('bgr_to_rgb')
    mean, std = (
        np.divide(config[key], 255).tolist() for key in ('mean', 'std')
    )
    return Preprocessing(False, mean, std, bgr=not is_rgb)


def _qualify_type(
    config: Mapping[str, Any], scope: str | None
) -> dict[str, Any]:
    """Return ``config`` with a type that is valid in any default scope."""
    network = dict(config)
    scope = network.pop('_scope_', scope) or 'mmsynssl'
    if '.' not in network['type']:
        network['type'] = f'{scope}.{network["type"]}'
    return network


def _infer_architecture(
    tensors: Mapping[str, Tensor],
) -> dict[str, Any] | None:
    """Return the config of an AlexNet or a standard ResNet, if it is one."""
    if 'conv5.conv.weight' in tensors:
        if len(tensors['conv1.conv.weight']) == 64:
            return dict(type='mmsynssl.TorchvisionAlexNet')
        has_norm = 'conv1.bn.weight' in tensors
        return dict(type='mmsynssl.AlexNet', batch_norm=has_norm)
    block_count = sum(
        bool(re.fullmatch(r'layer\d\.\d+\.conv1\.weight', n)) for n in tensors
    )
    depth = _RESNET_DEPTHS.get(
        (block_count, 'layer1.0.conv3.weight' in tensors)
    )
    return dict(type='mmpretrain.ResNet', depth=depth) if depth else None


def _rename_torchvision_alexnet(
    tensors: dict[str, Tensor],
) -> dict[str, Tensor]:
    """Rename ``features.N`` to ``convN.conv`` in torchvision's AlexNet."""
    first_weight = tensors.get('features.0.weight')
    if first_weight is None or first_weight.shape[1:] != (3, 11, 11):
        return tensors
    for stage, index in enumerate(FEATURE_INDICES, 1):
        for name in select_by_prefix(tensors, f'features.{index}.'):
            tensor = tensors.pop(f'features.{index}.{name}')
            tensors[f'conv{stage}.conv.{name}'] = tensor
    return tensors


def read_backbone_checkpoint(
    checkpoint: str, prefix: str | None = None
) -> BackboneCheckpoint:
    """Read the backbone from a file, directory, URL or ``timm/NAME``.

    Args:
        checkpoint: A checkpoint of pre-training, of a model with a
            ``TransferBackbone`` or of OpenMMLab, or torchvision's or timm's
            weights.
        prefix: The prefix of the backbone's names, if not ``backbone.``.

    Returns:
        The tensors, with the architecture and preprocessing where known.
        Low-rank adapters are merged into their layers' weights.

    Raises:
        UserError: The file is unreadable, or has no tensors under ``prefix``.
    """
    content = CheckpointLoader.load_checkpoint(checkpoint, 'cpu')
    tensors = {
        # DataParallel adds `module.`, in Places365's AlexNet mid-name.
        re.sub(r'(?<!\w)module\.', '', name): value
        for name, value in get_state_dict(content).items()
    }
    if prefix:
        tensors = select_by_prefix(tensors, f'{prefix.rstrip(".")}.')
    else:
        tensors = select_by_prefix(tensors, 'backbone.') or tensors
    if not tensors:
        raise UserError(
            f'{checkpoint} holds no tensors named {prefix or ""}*. Give a '
            'state dict, or a checkpoint with one under `state_dict`.'
        )
    settings = _read_settings(content.get('meta', {}))
    model = settings.get('model') or {}
    network = model.get('student', model).get('backbone') or {}
    preprocessing = infer_preprocessing(settings)
    if 'grey' in tensors:  # a buffer of TransferBackbone
        preprocessing = Preprocessing.from_state(tensors)
        tensors = merge_adapter_tensors(select_by_prefix(tensors, 'network.'))
        network = network.get('network')
    tensors = _rename_torchvision_alexnet(tensors)
    backbone = BackboneCheckpoint(
        tensors, preprocessing, _infer_architecture(tensors)
    )
    if network and 'conv5.conv.weight' not in tensors:
        backbone.network = _qualify_type(
            network, settings.get('default_scope')
        )
    if timm_config := read_timm_config(checkpoint):
        data = timm_config['pretrained_cfg']
        backbone.preprocessing = Preprocessing(
            False, data['mean'], data['std']
        )
        backbone.network = get_network_config(timm_config)
    return backbone
