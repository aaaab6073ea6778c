"""Metrics and probes."""

from mmsynssl.evaluation.pretext import PretextMetric
from mmsynssl.evaluation.probes import LabeledImageDirectory, probe_encoder

__all__ = ['LabeledImageDirectory', 'PretextMetric', 'probe_encoder']
