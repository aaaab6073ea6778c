"""An L1 loss of log depth and of its gradients, in float32."""

import torch
from torch import Tensor, nn

from mmsynssl.models.losses.physical import average_per_image
from mmsynssl.registry import MODELS


def compute_gradient_error(error: Tensor, valid: Tensor, step: int) -> Tensor:
    """Compute how much an error changes between neighboring samples.

    Args:
        error: N x H x W errors.
        valid: N x H x W mask of the pixels to use.
        step: The distance between the samples, in pixels.

    Returns:
        For each image, the mean absolute horizontal difference plus the mean
        absolute vertical difference.
    """
    error, valid = error[:, ::step, ::step], valid[:, ::step, ::step]
    pairs = valid[:, 1:] & valid[:, :-1], valid[:, :, 1:] & valid[:, :, :-1]
    vertical, horizontal = (
        average_per_image(error.diff(dim=dim).abs() * mask, mask)
        for dim, mask in enumerate(pairs, 1)
    )
    return vertical + horizontal


@MODELS.register_module()
class GradientMatchingDepthLoss(nn.Module):
    """The absolute error of log depth less its mean, and of its gradients.

    It takes N x H x W predicted log depth, and true depth in meters that is 0
    where invalid. The gradient term (Li and Snavely, 2018) sharpens edges.

    Args:
        gradient_weight: The weight of the gradient error at each step.
        steps: The distances in pixels at which gradients are compared.
        scale_weight: The weight of an image's absolute mean error, which is
            the only term that depends on the metric scale.
    """

    def __init__(
        self,
        gradient_weight: float = 0.5,
        steps: tuple[int, ...] = (1, 2, 4, 8),
        scale_weight: float = 0.2,
    ) -> None:
        super().__init__()
        self.gradient_weight, self.steps = gradient_weight, steps
        self.scale_weight = scale_weight

    def forward(self, log_depth: Tensor, depth: Tensor) -> Tensor:
        valid = depth > 0
        target = depth.float().clamp(min=1e-6).log()
        error = torch.where(valid, log_depth.float() - target, 0)
        mean = average_per_image(error, valid)
        deviation = (error - mean[:, None, None]).abs() * valid
        loss = average_per_image(deviation, valid)
        loss = loss + self.scale_weight * mean.abs()
        for step in self.steps:
            gradient_error = compute_gradient_error(error, valid, step)
            loss = loss + self.gradient_weight * gradient_error
        return loss.mean()
