"""Joint estimation of depth and surface normals, with mmsegmentation."""

from mmsynssl.tasks.geometry.datasets import NYUv2DepthDataset, RGBDDataset
from mmsynssl.tasks.geometry.estimator import (
    GeometryDataPreProcessor,
    GeometryEstimator,
)
from mmsynssl.tasks.geometry.hooks import GeometryVisualizationHook
from mmsynssl.tasks.geometry.metrics import DepthMetric
from mmsynssl.tasks.geometry.transforms import (
    LoadDepth,
    PackGeometryInputs,
    RandomCameraArtifacts,
    ResizeImage,
)

__all__ = [
    'DepthMetric',
    'GeometryDataPreProcessor',
    'GeometryEstimator',
    'GeometryVisualizationHook',
    'LoadDepth',
    'NYUv2DepthDataset',
    'PackGeometryInputs',
    'RGBDDataset',
    'RandomCameraArtifacts',
    'ResizeImage',
]
