"""PixelNet (Bansal et al. 2017) for mmsegmentation, large and small."""

from mmsynssl.tasks.pixelnet.backbones import ConvVGG, CoordNet
from mmsynssl.tasks.pixelnet.head import PixelNetHead
from mmsynssl.tasks.pixelnet.transforms import (
    KeepInMemory,
    RandomGain,
    RandomWindow,
)

__all__ = [
    'ConvVGG',
    'CoordNet',
    'KeepInMemory',
    'PixelNetHead',
    'RandomGain',
    'RandomWindow',
]
