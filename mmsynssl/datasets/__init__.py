"""The pre-training datasets, with their transforms and samplers."""

from mmsynssl.datasets.collate import collate_views
from mmsynssl.datasets.photos import PhotoDataset
from mmsynssl.datasets.pipeline import PackViews
from mmsynssl.datasets.samplers import (
    MixedBatchSampler,
    SceneSampler,
    WholeBatchSampler,
)
from mmsynssl.datasets.synthetic_views import SyntheticViewDataset
from mmsynssl.datasets.targets import TARGET_FUNCTIONS
from mmsynssl.datasets.transforms.color import (
    ColorJitterViews,
    ColorTransform,
    RandomBlurViews,
    RandomGreyViews,
    RandomToneViews,
)
from mmsynssl.datasets.transforms.geometric import (
    CropViews,
    RandomAreaCropViews,
    RandomFlipViews,
    RandomPatchPairs,
    RandomResizedCropViews,
    ResizeViews,
)
from mmsynssl.datasets.unpack import unpack_views

__all__ = [
    'TARGET_FUNCTIONS',
    'ColorJitterViews',
    'ColorTransform',
    'CropViews',
    'MixedBatchSampler',
    'PackViews',
    'PhotoDataset',
    'RandomAreaCropViews',
    'RandomBlurViews',
    'RandomFlipViews',
    'RandomGreyViews',
    'RandomPatchPairs',
    'RandomResizedCropViews',
    'RandomToneViews',
    'ResizeViews',
    'SceneSampler',
    'SyntheticViewDataset',
    'WholeBatchSampler',
    'collate_views',
    'unpack_views',
]
