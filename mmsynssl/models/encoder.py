"""A backbone together with its preprocessing."""

from typing import Any

from torch import Tensor, nn

from mmsynssl.models.backbones.alexnet import AlexNet
from mmsynssl.models.data_preprocessors import Normalizer
from mmsynssl.models.layers import extract_features


def enable_all_stages(network: Any) -> None:
    """Make a backbone return the features of all its stages.

    Args:
        network: An ``AlexNet``, an OpenMMLab ResNet or a ``TransferBackbone``.
            Any other network is left unchanged.
    """
    if isinstance(network, AlexNet):
        network.out_indices = tuple(range(5))
    elif hasattr(network, 'res_layers'):
        network.out_indices = tuple(range(len(network.res_layers)))
    elif hasattr(network, 'stage_count'):
        enable_all_stages(network.network)
        network.out_indices = tuple(range(network.stage_count))


def build_identity_normalizer() -> Normalizer:
    """Return the normalizer for a backbone that takes RGB in [0, 1]."""
    return Normalizer(grey=False, mean=0, std=1)


def get_stage_name(network: nn.Module, index: int) -> str:
    """Return the name of a backbone's stage.

    Args:
        network: The backbone.
        index: Index of the stage, from 0.

    Returns:
        For index 0, ``conv1`` in an ``AlexNet`` and otherwise ``stage1``.
    """
    network = getattr(network, 'network', network)
    return f'{"conv" if isinstance(network, AlexNet) else "stage"}{index + 1}'


class Encoder(nn.Module):
    """A backbone that takes N x 3 x H x W RGB floats in [0, 1].

    It returns a tuple with the N x C x h x w features of each stage.

    Args:
        normalizer: The preprocessing that the backbone was trained with.
        backbone: The network.
        input_size: Height and width of the images that it was trained on.
    """

    def __init__(
        self, normalizer: Normalizer, backbone: nn.Module, input_size: int
    ) -> None:
        super().__init__()
        self.normalizer = normalizer
        self.backbone = backbone
        self.input_size = input_size

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return extract_features(self.backbone, self.normalizer(images))

    def get_stage_name(self, output_index: int) -> str:
        """Return the name of the stage that gives one of the outputs.

        Args:
            output_index: Index in the tuple that ``forward`` returns.
        """
        indices = getattr(self.backbone, 'out_indices', None)
        index = output_index if indices is None else indices[output_index]
        return get_stage_name(self.backbone, index)
