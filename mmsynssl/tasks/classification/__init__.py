"""Linear and non-linear probes and VOC classification with mmpretrain."""

from mmsynssl.tasks.classification.classifier import TransferClassifier
from mmsynssl.tasks.classification.datasets import (
    ClassFolders,
    ImageNet,
    Places205,
    Places365,
    VOCClassification,
)
from mmsynssl.tasks.classification.hooks import PhotoVisualizationHook
from mmsynssl.tasks.classification.multi_label import MultiLabelHead
from mmsynssl.tasks.classification.probes import (
    LinearProbes,
    NonLinearProbes,
    ProbeAccuracy,
    ProbeRates,
)
from mmsynssl.tasks.classification.transforms import LoadPhoto, RandomWindows

__all__ = [
    'ClassFolders',
    'ImageNet',
    'LinearProbes',
    'LoadPhoto',
    'MultiLabelHead',
    'NonLinearProbes',
    'PhotoVisualizationHook',
    'Places205',
    'Places365',
    'ProbeAccuracy',
    'ProbeRates',
    'RandomWindows',
    'TransferClassifier',
    'VOCClassification',
]
