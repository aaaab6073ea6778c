"""Object detection on PASCAL VOC with mmdetection."""

from mmsynssl.tasks.detection.datasets import VOCDetDataset
from mmsynssl.tasks.detection.metrics import VOC07Metric
from mmsynssl.tasks.detection.models import (
    DropoutBBoxHead,
    Float32RoIExtractor,
)
from mmsynssl.tasks.detection.rendered import RenderedDetDataset
from mmsynssl.tasks.detection.transforms import (
    RandomCameraEffects,
    RandomObjectCrop,
)

__all__ = [
    'DropoutBBoxHead',
    'Float32RoIExtractor',
    'RandomCameraEffects',
    'RandomObjectCrop',
    'RenderedDetDataset',
    'VOC07Metric',
    'VOCDetDataset',
]
