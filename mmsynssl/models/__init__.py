"""Networks, losses and algorithms."""

from mmsynssl.models.backbones import (
    AlexNet,
    TimmNetwork,
    TorchvisionAlexNet,
    TransferBackbone,
    merge_adapters,
)
from mmsynssl.models.data_preprocessors import Normalizer, ViewPreprocessor
from mmsynssl.models.encoder import Encoder
from mmsynssl.models.heads import (
    ContourHead,
    ContrastiveHead,
    DeconvDecoder,
    DenseHead,
    DepthHead,
    NormalHead,
    PatchDecoder,
    PatchDiscriminator,
    SemanticHead,
)
from mmsynssl.models.losses import (
    AngularNormalLoss,
    BalancedContourLoss,
    CoarseCrossEntropyLoss,
    CosineNormalLoss,
    DomainAdversarialLoss,
    NTXentLoss,
    ScaleInvariantDepthLoss,
)
from mmsynssl.models.necks import DilatedTop, LightTop
from mmsynssl.models.selfsup import MultiTaskSSL

__all__ = [
    'AlexNet',
    'AngularNormalLoss',
    'BalancedContourLoss',
    'CoarseCrossEntropyLoss',
    'ContourHead',
    'ContrastiveHead',
    'CosineNormalLoss',
    'DeconvDecoder',
    'DenseHead',
    'DepthHead',
    'DilatedTop',
    'DomainAdversarialLoss',
    'Encoder',
    'LightTop',
    'MultiTaskSSL',
    'NTXentLoss',
    'NormalHead',
    'Normalizer',
    'PatchDecoder',
    'PatchDiscriminator',
    'ScaleInvariantDepthLoss',
    'SemanticHead',
    'TimmNetwork',
    'TorchvisionAlexNet',
    'TransferBackbone',
    'ViewPreprocessor',
    'merge_adapters',
]
