"""Heads for the physical tasks of She & Xu's section 3.2, and for classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmsynssl.datasets.categories import MAX_CATEGORY_COUNT
from mmsynssl.models.layers import resize_bilinear
from mmsynssl.registry import MODELS

# Logits of all classes at the size of a large image would take gigabytes.
_MAX_LOGIT_SIZE = 256


class DenseHead(nn.Module):
    """A decoder with a loss. Subclass it to add a pre-training task.

    A subclass sets ``out_channels``, implements ``decode``, and either
    implements ``criterion`` or sets ``default_loss``.

    Args:
        in_channels: Number of channels of each of the neck's outputs.
            ``MultiTaskSSL`` fills it in.
        decoder: Config of the decoder, without its numbers of channels.
        in_index: Index of the output to read.
        loss_weight: Weight of the task, alpha in She & Xu's Eq. 6.
        loss: Config of the loss, which is called as ``loss(output, target)``.
            The default is the class's ``default_loss``.
    """

    out_channels = 1
    default_loss: Mapping[str, Any] | None = None

    def __init__(
        self,
        in_channels: Sequence[int],
        decoder: Mapping[str, Any],
        in_index: int = -1,
        loss_weight: float = 1.0,
        loss: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.in_index = in_index
        self.loss_weight = loss_weight
        channels = dict(
            in_channels=in_channels[in_index], out_channels=self.out_channels
        )
        self.decoder = MODELS.build(decoder, default_args=channels)
        loss = loss or self.default_loss
        self.loss_module = MODELS.build(loss) if loss else None

    def forward(
        self, features: Sequence[Tensor], size: Sequence[int]
    ) -> Tensor:
        """Compute the raw output.

        Args:
            features: The neck's outputs, each N x C x h x w.
            size: (H, W) of the output.

        Returns:
            N x ``out_channels`` x H x W floats, or N x H x W for one channel.
        """
        output = self.decoder(features[self.in_index]).float().contiguous()
        return resize_bilinear(output, size).squeeze(1)

    def criterion(self, output: Tensor, target: Tensor) -> Tensor:
        """Compute the unweighted loss.

        Args:
            output: The raw output, at the size of ``target``.
            target: The dataset's target of this head's name.

        Returns:
            A scalar.
        """
        if self.loss_module is None:
            raise NotImplementedError(
                f'{type(self).__name__} needs a `loss` or a criterion method.'
            )
        return self.loss_module(output, target)

    def decode(self, output: Tensor) -> Tensor:
        """Convert a raw output to a prediction.

        Args:
            output: The raw output.

        Returns:
            A tensor with the shape and the unit of a target.
        """
        raise NotImplementedError

    def loss(self, features: Sequence[Tensor], target: Tensor) -> Tensor:
        """Return the weighted loss of features against a target."""
        output = self(features, target.shape[-2:])
        return self.loss_weight * self.criterion(output, target)

    def predict(
        self, features: Sequence[Tensor], size: Sequence[int]
    ) -> Tensor:
        """Return the prediction at ``size``, which is (H, W)."""
        return self.decode(self(features, size))


@MODELS.register_module()
class DepthHead(DenseHead):
    """Predicts N x H x W depth in meters, through its logarithm.

    It takes the arguments of ``DenseHead``. Its default loss is
    ``ScaleInvariantDepthLoss``.
    """

    default_loss = dict(type='mmsynssl.ScaleInvariantDepthLoss')

    def decode(self, output: Tensor) -> Tensor:
        return output.exp()


@MODELS.register_module()
class ContourHead(DenseHead):
    """Predicts the N x H x W class-balanced probability of a contour.

    It takes the arguments of ``DenseHead``. Its default loss is
    ``BalancedContourLoss``.
    """

    default_loss = dict(type='mmsynssl.BalancedContourLoss')

    def decode(self, output: Tensor) -> Tensor:
        return output.sigmoid()


@MODELS.register_module()
class NormalHead(DenseHead):
    """Predicts N x 3 x H x W unit normals in the camera frame.

    Args:
        *args: The arguments of ``DenseHead``.
        angular: Make the default loss ``AngularNormalLoss`` in place of
            ``CosineNormalLoss``.
        **kwargs: The arguments of ``DenseHead``.
    """

    out_channels = 3
    default_loss = dict(type='mmsynssl.CosineNormalLoss')

    def __init__(
        self, *args: Any, angular: bool = False, **kwargs: Any
    ) -> None:
        if angular:
            self.default_loss = dict(type='mmsynssl.AngularNormalLoss')
        super().__init__(*args, **kwargs)

    def decode(self, output: Tensor) -> Tensor:
        return F.normalize(output, dim=1)


@MODELS.register_module()
class SemanticHead(DenseHead):
    """Predicts N x H x W class indices, or a dataset's object ``families``.

    It takes the arguments of ``DenseHead``. Its loss receives the logits at
    the decoder's resolution, and the default is ``CoarseCrossEntropyLoss``.
    """

    out_channels = MAX_CATEGORY_COUNT
    default_loss = dict(type='mmsynssl.CoarseCrossEntropyLoss')

    def loss(self, features: Sequence[Tensor], target: Tensor) -> Tensor:
        logits = self.decoder(features[self.in_index])
        return self.loss_weight * self.criterion(logits, target)

    def predict(
        self, features: Sequence[Tensor], size: Sequence[int]
    ) -> Tensor:
        logit_size = [min(length, _MAX_LOGIT_SIZE) for length in size]
        classes = self(features, logit_size).argmax(1, keepdim=True).byte()
        return F.interpolate(classes, tuple(size), mode='nearest-exact')[:, 0]
