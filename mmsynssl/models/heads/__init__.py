"""Heads and their decoders."""

from mmsynssl.models.heads.contrastive import ContrastiveHead
from mmsynssl.models.heads.decoders import DeconvDecoder, PatchDecoder
from mmsynssl.models.heads.discriminator import PatchDiscriminator
from mmsynssl.models.heads.physical import (
    ContourHead,
    DenseHead,
    DepthHead,
    NormalHead,
    SemanticHead,
)

__all__ = [
    'ContourHead',
    'ContrastiveHead',
    'DeconvDecoder',
    'DenseHead',
    'DepthHead',
    'NormalHead',
    'PatchDecoder',
    'PatchDiscriminator',
    'SemanticHead',
]
