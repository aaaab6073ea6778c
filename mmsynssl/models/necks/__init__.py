"""Layers between a backbone and its heads."""

from mmsynssl.models.necks.dilated_top import DilatedTop
from mmsynssl.models.necks.light_top import LightTop

__all__ = ['DilatedTop', 'LightTop']
