"""She & Xu's Eqs. 1 and 2, with negatives from every rank."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from mmengine.dist import get_dist_info
from torch import Tensor, nn

from mmsynssl.registry import MODELS


class _AllGather(torch.autograd.Function):
    """Concatenates the equally sized batches of all ranks.

    Every rank's loss depends on this rank's rows, so the backward pass sums
    over ranks. mmpretrain's layer does not, which divides the gradient by
    the world size (lightly issue 1528).
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Tensor:
        total = grad_outputs[0].clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.chunk(dist.get_world_size())[dist.get_rank()]


def contrastive_loss(embeddings: Tensor, temperature: float) -> Tensor:
    """Compute Eq. 2 for this rank's anchors, in float32.

    Args:
        embeddings: 2N x D, where rows 2k and 2k + 1 are a positive pair.
        temperature: Divisor of the cosine similarities.

    Returns:
        A scalar, whose mean over ranks is the loss of the global batch.
    """
    rank, world_size = get_dist_info()
    with torch.autocast(embeddings.device.type, enabled=False):
        anchors = F.normalize(embeddings.float(), dim=1)
        keys = _AllGather.apply(anchors) if world_size > 1 else anchors
        indices = torch.arange(len(anchors), device=anchors.device)
        indices += rank * len(anchors)
        logits = anchors @ keys.T / temperature
        logits = logits.scatter(1, indices[:, None], -torch.inf)
        return F.cross_entropy(logits, indices ^ 1)


@MODELS.register_module()
class NTXentLoss(nn.Module):
    """SimCLR's loss (She & Xu, Eq. 2), with negatives from every rank.

    It takes 2N x D embeddings, where rows 2k and 2k + 1 are a positive pair.

    Args:
        temperature: Divisor of the cosine similarities.
    """

    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, embeddings: Tensor) -> Tensor:
        return contrastive_loss(embeddings, self.temperature)
