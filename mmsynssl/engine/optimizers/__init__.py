"""Optimizers and optimizer wrappers."""

from mmsynssl.engine.optimizers.amp_optim_wrapper import AmpOptimWrapper
from mmsynssl.engine.optimizers.conv_muon import ConvMuon

__all__ = ['AmpOptimWrapper', 'ConvMuon']
