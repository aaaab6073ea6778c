"""Semantic segmentation with mmsegmentation."""

from mmsynssl.tasks.segmentation.class_areas import DumpClassAreas
from mmsynssl.tasks.segmentation.datasets import MaskDataset
from mmsynssl.tasks.segmentation.heads import FCN32sHead, SkipFCNHead
from mmsynssl.tasks.segmentation.losses import BalancedCrossEntropyLoss
from mmsynssl.tasks.segmentation.pyramid_head import PyramidHead
from mmsynssl.tasks.segmentation.transforms import LoadMask, ResizeWithLabels
from mmsynssl.tasks.segmentation.voc import VOCSegDataset

__all__ = [
    'BalancedCrossEntropyLoss',
    'DumpClassAreas',
    'FCN32sHead',
    'LoadMask',
    'MaskDataset',
    'PyramidHead',
    'ResizeWithLabels',
    'SkipFCNHead',
    'VOCSegDataset',
]
