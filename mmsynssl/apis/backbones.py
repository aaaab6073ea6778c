"""Loading the backbone of any checkpoint, without a config."""

import os
from collections.abc import Mapping
from typing import Any

from mmengine import Config

from mmsynssl.apis.loading import sanitize_config
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.models import TransferBackbone
from mmsynssl.models.backbones.checkpoint_formats import (
    read_backbone_checkpoint,
)
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

_OVERRIDABLE_KEYS = 'model.backbone.network', 'model.backbone.preprocess'


def load_backbone(
    checkpoint: PathLike, options: Mapping[str, Any] | None = None
) -> TransferBackbone:
    """Load the backbone of a checkpoint, with its preprocessing.

    Args:
        checkpoint: A checkpoint file or work directory, ``timm/NAME``, or the
            directory of a timm model.
        options: Dotted overrides of a transfer config. Keys under
            ``model.backbone.network`` and ``model.backbone.preprocess`` supply
            what the checkpoint does not record; other keys are ignored.

    Returns:
        A backbone in eval mode that returns the features of every stage.

    Raises:
        UserError: The architecture is unknown, or the weights do not match it.
    """
    file = os.fspath(find_checkpoint(checkpoint).absolute())
    network = sanitize_config(
        read_backbone_checkpoint(file).network or {}, file
    )
    config = Config(dict(model=dict(backbone=dict(network=network))))
    config.merge_from_dict(
        {
            k: v
            for k, v in (options or {}).items()
            if k.startswith(_OVERRIDABLE_KEYS)
        }
    )
    if 'type' not in config.model.backbone.network:
        raise UserError(
            f'{file} does not record its architecture, which is neither '
            'AlexNet nor a standard ResNet. Name it in a transfer config or '
            'with --cfg-options model.backbone.network.type=...'
        )
    backbone = TransferBackbone(
        **config.model.backbone,
        out_indices=None,
        init_cfg=dict(type='Pretrained', checkpoint=file),
    )
    backbone.init_weights()
    return backbone.eval()
