"""Surface normal estimation, with mmsegmentation."""

from mmsynssl.tasks.normals.datasets import NormalDataset
from mmsynssl.tasks.normals.hooks import NormalVisualizationHook
from mmsynssl.tasks.normals.metrics import NormalMetric
from mmsynssl.tasks.normals.models import (
    NormalDataPreProcessor,
    NormalEstimator,
)
from mmsynssl.tasks.normals.nyuv2 import NYUv2Dataset, NYUv2RawDataset
from mmsynssl.tasks.normals.transforms import (
    LoadNormals,
    PackNormalInputs,
    RandomFlipWithNormals,
    ResizeWithNormals,
)

__all__ = [
    'LoadNormals',
    'NYUv2Dataset',
    'NYUv2RawDataset',
    'NormalDataPreProcessor',
    'NormalDataset',
    'NormalEstimator',
    'NormalMetric',
    'NormalVisualizationHook',
    'PackNormalInputs',
    'RandomFlipWithNormals',
    'ResizeWithNormals',
]
