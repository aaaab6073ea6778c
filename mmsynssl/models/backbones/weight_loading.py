"""Loading all of a checkpoint's weights into a network, or random ones."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmsynssl.compat.timm_hub import read_timm_config
from mmsynssl.compat.weights import ALLOW_MISSING_HINT, require_tensors
from mmsynssl.models.backbones.checkpoint_formats import BackboneCheckpoint
from mmsynssl.utils import UserError

# The attributes under which TimmNetwork, mmpretrain and timm's feature
# extractors wrap a timm model.
_TIMM_WRAPPERS = 'timm_model', 'model', 'body'


def initialize_randomly(network: nn.Module) -> None:
    """Apply He initialization to every convolution of ``network``."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity='relu')


def find_first_convolution(network: nn.Module) -> nn.Conv2d:
    """Return the convolution of ``network`` that receives the image."""
    return next(m for m in network.modules() if isinstance(m, nn.Conv2d))


def _normalize_name(name: str) -> str:
    """Return a name that is the same with and without timm's wrappers.

    They turn ``stages.0`` into ``timm_model.stages_0``, for example.
    """
    for wrapper in _TIMM_WRAPPERS:
        name = name.removeprefix(f'{wrapper}.')
    return name.replace('_', '.')


def _get_submodule_prefixes(network: nn.Module) -> tuple[str, ...]:
    """Return the normalized prefixes of the children that have tensors."""
    for wrapper in _TIMM_WRAPPERS:
        network = getattr(network, wrapper, network)
    return tuple(
        f'{_normalize_name(name)}.'
        for name, child in network.named_children()
        if child.state_dict()
    )


def _format_network_hint(config: Mapping[str, Any] | None, source: str) -> str:
    if not config:
        return ''
    if config['type'] == 'mmsynssl.TimmNetwork' and read_timm_config(source):
        return ' For its own network, set model.backbone.network=None.'
    options = ' '.join(
        f'model.backbone.network.{key}={value}'
        for key, value in config.items()
        if isinstance(value, str | int)
    )
    return f' Its own network is: --cfg-options {options}'


def load_backbone_weights(
    network: nn.Module,
    checkpoint: BackboneCheckpoint,
    source: str,
    bgr: bool = False,
) -> int:
    """Load every tensor of ``network``.

    The checkpoint may have additional submodules, such as a classifier. An
    additional tensor inside a submodule of ``network`` is an error, because it
    indicates another architecture.

    Args:
        network: The network to load into.
        checkpoint: The result of ``read_backbone_checkpoint``.
        source: The checkpoint's path or URL, for error messages.
        bgr: Whether the weights expect BGR input. If so, the first convolution
            is reordered to take RGB.

    Returns:
        The number of tensors loaded.

    Raises:
        UserError: A tensor is missing, has another shape, or is unexpected.
    """
    own_names = {_normalize_name(name): name for name in network.state_dict()}
    tensors = {
        own_names.get(_normalize_name(name), name): tensor
        for name, tensor in checkpoint.tensors.items()
    }
    hint = _format_network_hint(checkpoint.network, source)
    try:
        found = require_tensors(network, tensors, source)
    except UserError as error:
        message = str(error).removesuffix(f' {ALLOW_MISSING_HINT}')
        raise UserError(message + hint) from error
    prefixes = _get_submodule_prefixes(network)
    unexpected_names = [
        name
        for name in tensors
        if name not in found
        and _normalize_name(name).startswith(prefixes)
        and not name.endswith('num_batches_tracked')
    ]
    if unexpected_names:
        raise UserError(
            f'{source} has {len(unexpected_names)} backbone tensors that '
            f'{type(network).__name__} does not have, such as '
            f'{", ".join(unexpected_names[:3])}.{hint}'
        )
    network.load_state_dict(found, strict=False)
    if bgr:
        weight = find_first_convolution(network).weight.data
        weight.copy_(weight.flip(1))
    return len(found)


@torch.no_grad()
def check_input_scale(network: nn.Module, inputs: Tensor, source: str) -> None:
    """Compare the first BatchNorm's input with its running variance.

    This detects weights for Caffe's preprocessing, whose values are 58 times
    as large as standardized ones. A network without BatchNorm always passes.

    Args:
        network: The loaded network, in eval mode.
        inputs: N x 3 x H x W preprocessed natural images.
        source: The checkpoint's path or URL, for the error message.

    Raises:
        UserError: The standard deviations differ by a factor of 10 or more.
    """
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
    if not norms or norms[0].running_var is None:
        return
    norm_inputs = []
    with norms[0].register_forward_pre_hook(
        lambda _, args: norm_inputs.append(args[0])
    ):
        network(inputs)
    actual_variance = norm_inputs[0].var((0, 2, 3)).mean()
    ratio = float(norms[0].running_var.mean() / actual_variance) ** 0.5
    if not 0.1 < ratio < 10:
        raise UserError(
            f'{source} was trained on input about {ratio:.2g} times as large '
            'as it would get here. State its preprocessing in '
            "model.backbone.preprocess. Caffe's is dict(bgr=True, mean=(0.406,"
            ' 0.456, 0.485), std=1 / 255).'
        )
