"""Losses: pure tensor functions, and registered modules."""

from mmsynssl.models.losses.adversarial import (
    DomainAdversarialLoss,
    adversarial_loss,
    discriminator_loss,
)
from mmsynssl.models.losses.contrastive import NTXentLoss, contrastive_loss
from mmsynssl.models.losses.depth import GradientMatchingDepthLoss
from mmsynssl.models.losses.physical import (
    AngularNormalLoss,
    BalancedContourLoss,
    CoarseCrossEntropyLoss,
    CosineNormalLoss,
    ScaleInvariantDepthLoss,
    angular_normal_loss,
    coarse_cross_entropy_loss,
    contour_loss,
    depth_loss,
    normal_loss,
)

__all__ = [
    'AngularNormalLoss',
    'BalancedContourLoss',
    'CoarseCrossEntropyLoss',
    'CosineNormalLoss',
    'DomainAdversarialLoss',
    'GradientMatchingDepthLoss',
    'NTXentLoss',
    'ScaleInvariantDepthLoss',
    'adversarial_loss',
    'angular_normal_loss',
    'coarse_cross_entropy_loss',
    'contour_loss',
    'contrastive_loss',
    'depth_loss',
    'discriminator_loss',
    'normal_loss',
]
