"""The projection head of the contrastive task."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from mmsynssl.registry import MODELS


@MODELS.register_module()
class ContrastiveHead(nn.Module):
    """Average pooling and a two-layer projection (She & Xu's G).

    Args:
        in_channels: Number of channels of each of the neck's outputs.
            ``MultiTaskSSL`` fills it in.
        in_index: Index of the output to read.
        hidden_channels: Size of the hidden layer.
        out_channels: Size of the embedding.
        temperature: Temperature of the default loss.
        loss: Config of the loss, which is called on 2N x D embeddings. The
            default is ``NTXentLoss``.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_index: int = -1,
        hidden_channels: int = 2048,
        out_channels: int = 2048,
        temperature: float = 0.1,
        loss: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.in_index = in_index
        self.projection = nn.Sequential(
            nn.Linear(in_channels[in_index], hidden_channels, bias=False),
            nn.BatchNorm1d(hidden_channels),
            nn.ReLU(inplace=True),
            nn.Linear(hidden_channels, out_channels),
        )
        self.loss_module = MODELS.build(
            loss or dict(type='mmsynssl.NTXentLoss', temperature=temperature)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return the N x D embeddings of N x C x H x W features."""
        return self.projection(features[self.in_index].mean((2, 3)))

    def loss(self, features: Sequence[Tensor]) -> Tensor:
        """Return the loss of features in which a pair's views are adjacent."""
        return self.loss_module(self(features))
