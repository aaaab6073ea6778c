"""A segmentation loss that needs no class statistics in its config."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.registry import MODELS
from mmsynssl.tasks.segmentation.masks import IGNORE_INDEX


@MODELS.register_module()
class BalancedCrossEntropyLoss(nn.Module):
    """Cross-entropy that gives more weight to the rare classes of a batch.

    The loss is the weighted mean over the labeled pixels. The weight of a
    pixel is ``count ** -power``, where ``count`` is the number of pixels of
    its class in the batch.

    Args:
        power: 0 weights all pixels equally, and 1 all classes.
        loss_weight: A factor on the loss.
    """

    loss_name = 'loss_ce'

    def __init__(self, power: float = 0.5, loss_weight: float = 1) -> None:
        super().__init__()
        self.power, self.loss_weight = power, loss_weight

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        weight: Any = None,
        ignore_index: int = IGNORE_INDEX,
    ) -> Tensor:
        """Compute the loss.

        Args:
            logits: N x C x H x W class scores.
            labels: N x H x W class indices.
            weight: Optional N x H x W factors, from a head's pixel sampler.
            ignore_index: The label of pixels without a class.

        Returns:
            A scalar, which is 0 if no pixel has a class.
        """
        class_count = logits.shape[1]
        indices = labels.masked_fill(labels == ignore_index, class_count)
        counts = torch.bincount(indices.flatten(), minlength=class_count + 1)
        counts = counts[:class_count].float()
        class_weights = counts.clamp(min=1) ** -self.power
        losses = F.cross_entropy(
            logits.float(),
            labels,
            class_weights,
            ignore_index=ignore_index,
            reduction='none',
        )
        total = losses.sum() if weight is None else (losses * weight).sum()
        normalizer = (class_weights * counts).sum().clamp(min=1)
        return self.loss_weight * total / normalizer
