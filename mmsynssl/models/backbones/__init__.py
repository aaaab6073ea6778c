"""Backbones."""

from mmsynssl.models.backbones.adapters import merge_adapters
from mmsynssl.models.backbones.alexnet import AlexNet
from mmsynssl.models.backbones.timm_network import TimmNetwork
from mmsynssl.models.backbones.torchvision_alexnet import TorchvisionAlexNet
from mmsynssl.models.backbones.transfer import TransferBackbone

__all__ = [
    'AlexNet',
    'TimmNetwork',
    'TorchvisionAlexNet',
    'TransferBackbone',
    'merge_adapters',
]
