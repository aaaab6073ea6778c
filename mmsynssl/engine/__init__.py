"""The runner, its loops, hooks and optimizers."""

from mmsynssl.engine.hooks import CheckpointHook, DomainDiscriminator, KNNHook
from mmsynssl.engine.loops import EpochBasedTrainLoop, IterBasedTrainLoop
from mmsynssl.engine.optimizers.amp_optim_wrapper import AmpOptimWrapper
from mmsynssl.engine.optimizers.conv_muon import ConvMuon
from mmsynssl.engine.runner import Runner

__all__ = [
    'AmpOptimWrapper',
    'CheckpointHook',
    'ConvMuon',
    'DomainDiscriminator',
    'EpochBasedTrainLoop',
    'IterBasedTrainLoop',
    'KNNHook',
    'Runner',
]
