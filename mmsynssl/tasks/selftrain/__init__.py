"""The registered components of self-training (Bansal 2020)."""

from mmsynssl.tasks.selftrain.dataset import PseudoLabelDataset
from mmsynssl.tasks.selftrain.detection import DetectorPseudoLabel
from mmsynssl.tasks.selftrain.detection_dataset import PseudoLabelDetDataset
from mmsynssl.tasks.selftrain.distiller import PseudoLabel
from mmsynssl.tasks.selftrain.feature_cache import FeatureCacheHook
from mmsynssl.tasks.selftrain.labeler import PseudoLabeler
from mmsynssl.tasks.selftrain.mixed_dataset import MixedDataset

__all__ = [
    'DetectorPseudoLabel',
    'FeatureCacheHook',
    'MixedDataset',
    'PseudoLabeler',
    'PseudoLabel',
    'PseudoLabelDataset',
    'PseudoLabelDetDataset',
]
