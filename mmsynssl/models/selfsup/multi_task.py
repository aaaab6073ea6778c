"""The pre-training algorithm of She & Xu (2021)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmsynssl.models.backbones import TransferBackbone
from mmsynssl.models.encoder import Encoder, build_identity_normalizer
from mmsynssl.models.layers import (
    eval_mode,
    extract_features,
    freeze_batch_norm_statistics,
)
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError

Config = Mapping[str, Any]


def _build_module(config: Config, features: Sequence[Tensor]) -> nn.Module:
    """Build a neck or head whose ``in_channels`` fit ``features``."""
    in_channels = [x.shape[1] for x in features]
    return MODELS.build(config, default_args=dict(in_channels=in_channels))


@MODELS.register_module()
class MultiTaskSSL(BaseModel):
    """Contrasts two views of a scene and predicts their physical maps.

    The loss is She & Xu's Eq. 8 without its adversarial term, which the
    ``DomainDiscriminator`` hook adds. The ``in_channels`` of the neck and the
    heads are inferred by a forward pass, so any backbone fits. A head that is
    ``None`` or whose weight is 0 is not built.

    Args:
        backbone: Config of a network that returns N x C x H x W features. A
            ``TransferBackbone`` applies the preprocessing of its weights,
            which replaces the normalization of ``data_preprocessor``.
        neck: Config of the layers between the backbone and the heads.
        contrastive_head: Config of the head that contrasts a pair's views.
        physical_heads: Configs of dense heads, by the name of their target.
        physical_weight: Weight of the physical losses, lambda in Eq. 8. The
            contrastive loss has the weight 1 - lambda.
        patch_head: Config of a contrastive head on the backbone's features of
            the dataset's ``patches``. This task is not in the paper.
        patch_weight: Weight of the patch contrastive loss.
        data_preprocessor: Config of the preprocessor, whose default type is
            ``ViewPreprocessor``.
        init_cfg: MMEngine's config of the weight initialization.
    """

    def __init__(
        self,
        backbone: Config,
        neck: Config | None = None,
        contrastive_head: Config | None = None,
        physical_heads: Mapping[str, Config | None] | None = None,
        physical_weight: float = 0.7,
        patch_head: Config | None = None,
        patch_weight: float = 0.3,
        data_preprocessor: Config | None = None,
        init_cfg: Any = None,
    ) -> None:
        preprocessor = {
            'type': 'ViewPreprocessor',
            **(data_preprocessor or {}),
        }
        super().__init__(MODELS.build(preprocessor), init_cfg)
        if not 0 <= physical_weight <= 1:
            raise UserError(
                f'physical_weight is {physical_weight}; use 0 to 1.'
            )
        self.physical_weight = physical_weight
        self.backbone = MODELS.build(backbone)
        if isinstance(self.backbone, TransferBackbone):
            self.data_preprocessor.normalizer = build_identity_normalizer()
        size = self.data_preprocessor.input_size
        with eval_mode(self.backbone):
            features = extract_features(
                self.backbone, torch.zeros(1, 3, size, size)
            )
        self.patch_head: Any = None
        self.patch_weight = patch_weight
        if patch_head is not None and patch_weight > 0:
            self.patch_head = _build_module(patch_head, features)
        self.neck = (
            nn.Identity() if neck is None else _build_module(neck, features)
        )
        with eval_mode(self.neck):
            features = extract_features(self.neck, features)

        self.contrastive_head: Any = None
        if contrastive_head is not None and physical_weight < 1:
            self.contrastive_head = _build_module(contrastive_head, features)
        self.physical_heads: Any = nn.ModuleDict(
            {
                name: _build_module(head, features)
                for name, head in (physical_heads or {}).items()
                if head and physical_weight * head.get('loss_weight', 1) > 0
            }
        )
        if self.contrastive_head is None and not self.physical_heads:
            raise UserError(
                'Every task on whole views is disabled. Give MultiTaskSSL a '
                'contrastive_head or physical_heads whose weight is not 0.'
            )
        # Convolutions are faster in this memory format on CPUs and GPUs.
        self.to(memory_format=torch.channels_last)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the targets that the dataset has to provide."""
        return tuple(self.physical_heads)

    def get_encoder(self) -> Encoder:
        """Return the backbone, shared and not copied, with its normalizer."""
        preprocessor = self.data_preprocessor
        return Encoder(
            preprocessor.normalizer, self.backbone, preprocessor.input_size
        )

    def extract_feat(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Compute the features that the heads read.

        Args:
            inputs: N x 3 x H x W normalized images.

        Returns:
            The neck's outputs, each N x C x h x w.
        """
        features = extract_features(self.backbone, inputs)
        return extract_features(self.neck, features)

    def _compute_patch_loss(self, patches: Tensor | None) -> Tensor:
        if patches is None:
            raise UserError(
                'The model has a patch_head, but the batch has no patches. '
                'Give the training dataset `patches`, or set patch_weight=0.'
            )
        # Padding fills much of a patch's features, so their statistics differ
        # from those of whole images.
        with freeze_batch_norm_statistics(self.backbone):
            features = extract_features(self.backbone, patches)
        return self.patch_head.loss(features)

    def loss(
        self, inputs: Tensor, targets: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Compute each task's term of Eq. 8, with its weights applied.

        Args:
            inputs: 2N x 3 x H x W normalized images, in which the two views
                of a pair are adjacent.
            targets: The target of each physical head, with 2N rows, and
                ``patches`` if there is a patch head.

        Returns:
            A scalar ``loss_<task>`` for each task.
        """
        losses = {}
        # Patches go first, as hooks on the backbone record its last pass.
        if self.patch_head is not None:
            loss = self._compute_patch_loss(targets.get('patches'))
            losses['loss_patches'] = self.patch_weight * loss
        features = self.extract_feat(inputs)
        for name, head in self.physical_heads.items():
            loss = head.loss(features, targets[name])
            losses[f'loss_{name}'] = self.physical_weight * loss
        if self.contrastive_head is not None:
            loss = self.contrastive_head.loss(features)
            losses['loss_contrastive'] = (1 - self.physical_weight) * loss
        return losses

    def predict_maps(
        self, inputs: Tensor, size: Sequence[int]
    ) -> dict[str, Tensor]:
        """Predict every physical map, and an embedding.

        Args:
            inputs: N x 3 x H x W normalized images.
            size: (height, width) of the predicted maps.

        Returns:
            Each head's prediction by its name, and an N x D ``embedding``.
        """
        features = self.extract_feat(inputs)
        outputs = {
            name: head.predict(features, size)
            for name, head in self.physical_heads.items()
        }
        if self.contrastive_head is None:
            return {**outputs, 'embedding': features[0].mean((2, 3))}
        return {**outputs, 'embedding': self.contrastive_head(features)}

    def predict(
        self, inputs: Tensor, targets: Mapping[str, Tensor]
    ) -> list[dict[str, dict[str, Tensor]]]:
        """Predict at the size of the targets, for a metric.

        Args:
            inputs: As for ``loss``.
            targets: As for ``loss``.

        Returns:
            For each pair, ``pred`` and ``gt``, which hold the maps of its two
            views by task.
        """
        size = next(iter(targets.values()), inputs).shape[-2:]
        outputs = self.predict_maps(inputs, size)
        return [
            dict(
                pred={k: v[start : start + 2] for k, v in outputs.items()},
                gt={k: v[start : start + 2] for k, v in targets.items()},
            )
            for start in range(0, len(inputs), 2)
        ]

    def forward(
        self,
        inputs: Tensor,
        data_samples: Mapping[str, Tensor] | None = None,
        mode: str = 'tensor',
    ) -> Any:
        """Call ``extract_feat``, ``loss`` or ``predict``, by ``mode``."""
        if mode == 'tensor':
            return self.extract_feat(inputs)
        method = {'loss': self.loss, 'predict': self.predict}[mode]
        return method(inputs, data_samples or {})
