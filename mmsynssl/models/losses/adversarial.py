"""She & Xu's Eq. 7 and the first term of Eq. 8, as means, in float32.

The discriminator's logits are for the synthetic domain, which has label 1.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.registry import MODELS


def discriminator_loss(synthetic: Tensor, real: Tensor) -> Tensor:
    """Compute Eq. 7, -log D(synthetic) - log(1 - D(real)).

    Args:
        synthetic: Logits of synthetic features, of any shape.
        real: Logits of real features, of any shape.

    Returns:
        The sum of the two domains' means, a scalar.
    """
    return (
        F.softplus(-synthetic.float()).mean() + F.softplus(real.float()).mean()
    )


def adversarial_loss(synthetic: Tensor) -> Tensor:
    """Compute -log(1 - D(synthetic)), the encoder's term of Eq. 8.

    Args:
        synthetic: Logits of synthetic features, of any shape.

    Returns:
        The mean, a scalar that is lowest when they are classified as real.
    """
    return F.softplus(synthetic.float()).mean()


@MODELS.register_module()
class DomainAdversarialLoss(nn.Module):
    """The binary cross-entropy losses of ``DomainDiscriminator``.

    Called with the logits of synthetic features alone, it returns the
    encoder's loss. Called with those of synthetic and of real features, it
    returns the discriminator's (She & Xu, Eq. 7).
    """

    def forward(self, synthetic: Tensor, real: Tensor | None = None) -> Tensor:
        if real is None:
            return adversarial_loss(synthetic)
        return discriminator_loss(synthetic, real)
