"""The classifier of the PASCAL VOC classification benchmark."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from mmsynssl.registry import MODELS

_DEFAULT_LOSS = dict(type='mmpretrain.CrossEntropyLoss', use_sigmoid=True)


@MODELS.register_module()
class MultiLabelHead(BaseModule):
    """AlexNet's fc6 to fc8 on the last feature map, with sigmoid outputs.

    It ignores classes whose ``gt_score`` is -1, which mmpretrain's multi-label
    heads would treat as absent.

    Args:
        in_channels: The channels of each feature map, keyed by its name.
        num_classes: The number of classes.
        channels: The number of units of fc6 and fc7.
        grid: The size to which the features are max-pooled. From 13 x 13, a
            size of 6 corresponds to pool5.
        dropout: The dropout probability after fc6 and fc7.
        loss: The config of an element-wise loss with mmpretrain's interface,
            such as ``mmpretrain.AsymmetricLoss``. The default is the binary
            cross-entropy.
    """

    def __init__(
        self,
        in_channels: Mapping[str, int],
        num_classes: int = 20,
        channels: int = 4096,
        grid: int = 6,
        dropout: float = 0.5,
        loss: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            dict(type='Normal', layer='Linear', std=0.01, bias=0.1)
        )
        self.num_classes = num_classes
        self.loss_module = MODELS.build(dict(loss or _DEFAULT_LOSS))
        self.layers = nn.Sequential(nn.AdaptiveMaxPool2d(grid), nn.Flatten())
        for in_features in [*in_channels.values()][-1] * grid**2, channels:
            self.layers.extend(
                [
                    nn.Linear(in_features, channels),
                    nn.ReLU(True),
                    nn.Dropout(dropout),
                ]
            )
        self.layers.append(nn.Linear(channels, num_classes))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return N x num_classes float32 logits."""
        return self.layers(features[-1]).float()

    def loss(
        self, features: Sequence[Tensor], samples: Sequence[DataSample]
    ) -> dict[str, Tensor]:
        """Sum the loss over classes and average it over images.

        Args:
            features: The backbone's outputs, each N x C x H x W.
            samples: N samples whose ``gt_score`` is 1, 0, or -1 to ignore.

        Returns:
            The scalar ``loss``.
        """
        targets = torch.stack([sample.gt_score for sample in samples])
        losses = self.loss_module(
            self(features), targets.clamp(min=0), reduction_override='none'
        )
        return dict(loss=(losses * (targets >= 0)).sum() / len(samples))

    def predict(
        self, features: Sequence[Tensor], samples: Sequence[DataSample]
    ) -> list[DataSample]:
        """Score each image by the mean logits of its crops.

        Args:
            features: The backbone's outputs, each (N * crops) x C x H x W.
            samples: N samples.

        Returns:
            The samples, with ``pred_score`` and ``pred_label``.
        """
        logits = self(features).unflatten(0, (len(samples), -1)).mean(1)
        # In float32, confident scores would tie at 1.
        for sample, scores in zip(samples, logits.cpu().double().sigmoid()):
            sample.set_field(scores, 'pred_score')
            sample.set_pred_label((scores > 0.5).nonzero()[:, 0])
        return list(samples)
