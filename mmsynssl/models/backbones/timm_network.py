"""timm's convolutional networks and vision transformers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError, format_suggestion

# The modules of timm.models whose networks keep one grid of tokens.
_VIT_MODULES = 'vision_transformer', 'deit', 'eva'
_SWIN_MODULES = 'swin_transformer', 'swin_transformer_v2'
_VIT_STAGE_COUNT = 4
# Arguments of timm.create_model that read files or select the outputs.
_RESERVED_ARGUMENTS = re.compile(
    r'pretrained.*|checkpoint_path|cache_dir|features_only|out_indices'
)
# Arguments that do not change a network's features in eval mode.
_TRAINING_ARGUMENTS = re.compile(r'num_classes|global_pool|drop_.*rate')


def get_network_config(timm_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config of the network for a timm model's weights.

    Args:
        timm_config: The result of ``read_timm_config``.

    Returns:
        mmpretrain's ``ResNet`` for a standard ResNet, which more benchmarks
        and exports support, and otherwise a ``TimmNetwork``.
    """
    name, data = timm_config['architecture'], timm_config['pretrained_cfg']
    arguments = dict(timm_config.get('model_args') or {})
    match = re.fullmatch(r'resnet(18|34|50|101|152)', name)
    if match and all(map(_TRAINING_ARGUMENTS.fullmatch, arguments)):
        return dict(type='mmpretrain.ResNet', depth=int(match[1]))
    if data.get('fixed_input_size') and data.get('input_size'):
        # This sets the shape of the position embedding.
        arguments.setdefault('img_size', list(data['input_size'][1:]))
    config = dict(type='mmsynssl.TimmNetwork', model_name=name)
    return {**config, 'model_args': arguments} if arguments else config


def _create_model(name: str, arguments: Mapping[str, Any]) -> tuple[Any, str]:
    """Return a model with random weights, and its module in timm.models."""
    import timm

    if ':' in name or not timm.is_model(name):
        raise UserError(
            f'timm {timm.__version__} has no model {name!r}.'
            + format_suggestion(name, timm.list_models())
        )
    if reserved := list(filter(_RESERVED_ARGUMENTS.fullmatch, arguments)):
        raise UserError(
            f'Remove {", ".join(reserved)} from the model_args of {name}. '
            'Give weights as model.backbone.init_cfg.checkpoint.'
        )
    module = timm.models.model_entrypoint(name).__module__.rpartition('.')[2]
    options: dict[str, Any] = dict(features_only=True)
    if module in _VIT_MODULES:
        options = dict(dynamic_img_size=True, num_classes=0)
    elif module in _SWIN_MODULES:
        options['strict_img_size'] = False
    try:
        return timm.create_model(name, **{**arguments, **options}), module
    except (AssertionError, RuntimeError, TypeError) as error:
        raise UserError(
            f'timm cannot build {name} with model_args {dict(arguments)} as a '
            f'feature extractor: {error}'
        ) from error


@MODELS.register_module()
class TimmNetwork(nn.Module):
    """A timm architecture, as the ``network`` of a ``TransferBackbone``.

    It takes N x 3 x H x W normalized images of any size, and returns a tuple
    with the N x C x h x w features of each stage. Those of a convolutional
    network or a Swin transformer are timm's ``features_only`` outputs. Those
    of a ViT are the patch tokens of some blocks, after its final LayerNorm.
    The input of a ViT or Swin is resized to the nearest multiple of the patch
    size, so that its features cover exactly the image.

    Args:
        model_name: The name of the architecture, such as ``convnext_tiny``.
        model_args: Further arguments of ``timm.create_model``.
        blocks: For a ViT, the indices of the blocks that end a stage, in
            increasing order. The default is the last block of each quarter.
    """

    def __init__(
        self,
        model_name: str,
        model_args: Mapping[str, Any] | None = None,
        blocks: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        model, module = _create_model(model_name, model_args or {})
        self.timm_model: Any = model
        self.block_indices = None
        self.patch_size = None
        if module in _VIT_MODULES + _SWIN_MODULES:
            self.patch_size = model.patch_embed.patch_size
        if module in _VIT_MODULES:
            self.block_indices = _select_blocks(blocks, len(model.blocks))
            model.prune_intermediate_layers(1)  # removes only the head
        elif blocks is not None:
            raise UserError(
                f'`blocks` is for ViTs. Select the stages of {model_name} '
                'with model.backbone.out_indices.'
            )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        model = self.timm_model
        if self.patch_size is not None:
            size = [
                torch.sym_max((length + patch // 2) // patch, 1) * patch
                for length, patch in zip(images.shape[2:], self.patch_size)
            ]
            # No branch on the size, which an exported graph would fix.
            images = F.interpolate(images, size, mode='bilinear')
        if self.block_indices is None:
            if getattr(model, 'output_fmt', None) == 'NHWC':
                return tuple(x.permute(0, 3, 1, 2) for x in model(images))
            return tuple(model(images))
        return tuple(
            model.forward_intermediates(
                images,
                self.block_indices,
                norm=True,
                stop_early=True,
                intermediates_only=True,
            )
        )


def _select_blocks(blocks: Sequence[int] | None, depth: int) -> list[int]:
    if blocks is None:
        count = min(_VIT_STAGE_COUNT, depth)
        return [depth * (stage + 1) // count - 1 for stage in range(count)]
    if not blocks or list(blocks) != sorted({*blocks} & {*range(depth)}):
        raise UserError(
            f'blocks is {list(blocks)}, and the network has {depth} blocks. '
            f'Give increasing indices from 0 to {depth - 1}.'
        )
    return list(blocks)
