"""Masks that keep padding out of a domain discriminator's losses.

Padding would let the discriminator classify by image size instead of content.
"""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor


def build_domain_mask(inputs: Tensor, data_samples: Sequence[Any]) -> Tensor:
    """Mark the pixels of a batch that represent its domain.

    Args:
        inputs: N x C x H x W images, padded at the right and bottom edges.
        data_samples: Their samples, whose ``img_shape`` excludes the padding.

    Returns:
        An N x 1 x H x W mask of the type of ``inputs``. It is 0 on padding,
        and on all of a sample that ``is_pseudo_labeled``, which is a real
        image in a synthetic batch.
    """
    mask = inputs.new_zeros(len(inputs), 1, *inputs.shape[2:])
    for index, sample in enumerate(data_samples):
        if not sample.get('is_pseudo_labeled'):
            height, width = sample.get('img_shape', inputs.shape[2:])[:2]
            mask[index, :, :height, :width] = 1
    return mask


def select_logits(logits: Tensor, mask: Tensor | None) -> Tensor:
    """Return the logits of the cells that lie within a mask.

    Args:
        logits: N x C x h x w logits, or N x C logits of whole images.
        mask: The result of ``build_domain_mask``, or ``None`` for all cells.

    Returns:
        The selected logits in one dimension, or ``logits`` without a mask. An
        image that covers no cell completely keeps those that it covers most.
    """
    if mask is None:
        return logits
    if logits.dim() != 4:
        logits = logits.reshape(len(logits), -1, 1, 1)
    coverage = F.adaptive_avg_pool2d(mask.float(), logits.shape[2:])  # type: ignore[arg-type]
    maximum = coverage.amax((2, 3), keepdim=True)
    return logits.masked_select((coverage >= 0.999 * maximum) & (maximum > 0))
