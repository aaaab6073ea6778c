import numpy as np
import pytest
import torch
from mmcv.transforms import BaseTransform, RandomApply, RandomGrayscale
from torchvision.transforms import GaussianBlur

from mmsynssl import datasets
from mmsynssl.datasets import (
    TARGET_FUNCTIONS,
    PhotoDataset,
    SyntheticViewDataset,
    collate_views,
    unpack_views,
)
from mmsynssl.datasets.pipeline import ViewCompose
from mmsynssl.registry import TRANSFORMS
from mmsynssl.utils import UserError
from tests.helpers import scenes


@pytest.mark.slow
@pytest.mark.parametrize(
    'transform, replacement',
    [
        (dict(type='ColorJitter', hue=0.1), 'ColorJitterViews'),
        (dict(type='RandomGrayscale'), 'RandomGreyViews'),
        (dict(type='RandomFlip'), 'RandomFlipViews'),
        (dict(type='Solarize'), '.*ColorTransform'),
        (
            dict(type='RandomApply', transforms=[dict(type='GaussianBlur')]),
            'RandomBlurViews',
        ),
        (RandomApply([RandomGrayscale()]), 'RandomGreyViews'),
        (GaussianBlur(3), 'RandomBlurViews'),
        (dict(type='mmpretrain.GaussianBlur'), 'RandomBlurViews'),
        (dict(type='Lighting', _scope_='mmpretrain'), 'ColorJitterViews'),
        (dict(type='mmseg.PhotoMetricDistortion'), 'ColorJitterViews'),
    ],
)
def test_upstream_transform_is_rejected_with_replacement(
    transform, replacement
):
    with pytest.raises(UserError, match=f'Use {replacement}'):
        ViewCompose([transform])


def test_random_wrapper_accepts_only_geometric_transforms():
    ViewCompose([RandomApply([datasets.RandomFlipViews()])])
    with pytest.raises(UserError, match='RandomBlurViews cannot be inside'):
        ViewCompose([RandomApply([datasets.RandomBlurViews()])])


def test_user_transforms_are_applied(pretraining_data, monkeypatch):
    class KeepFirstView(BaseTransform):
        def transform(self, results):
            return {**results, 'views': results['views'][:1]}

    class InvertViews(datasets.ColorTransform):
        def sample_parameters(self):
            return [1]

        @staticmethod
        def apply(images, parameters):
            return 1 - images

    monkeypatch.setitem(TRANSFORMS.module_dict, 'InvertViews', InvertViews)
    root = pretraining_data / 'places365'
    item = PhotoDataset(root, [KeepFirstView(), dict(type='InvertViews')], 2)[
        0
    ]
    assert np.array_equal(item['img'], 255 - PhotoDataset(root)[0]['img'])


@pytest.fixture
def register_target(monkeypatch):
    return lambda *args: monkeypatch.setitem(
        TARGET_FUNCTIONS.module_dict, *args
    )


def compute_world_normal(normal, pose):
    return torch.einsum('nij,njhw->nihw', pose[:, :3, :3], normal)


@pytest.mark.parametrize('is_packed', [False, True])
def test_derived_target_matches_known_geometry(
    pretraining_data, register_target, is_packed
):
    register_target('world_normal', compute_world_normal)
    pipeline = [datasets.RandomFlipViews(1), datasets.ResizeViews(60)]
    pipeline += [datasets.PackViews()] * is_packed
    dataset = SyntheticViewDataset(
        pretraining_data / 'scenenet', pipeline, test_mode=True
    )
    dataset.targets = ('world_normal', 'intrinsics')
    item = dataset[0]
    if is_packed:
        _, targets = unpack_views(collate_views([item]), torch.device('cpu'))
        targets['world_normal'] = targets['world_normal'].movedim(1, -1)
        item = {name: values.numpy() for name, values in targets.items()}
    pose = item['pose'][1]
    normal = scenes.trace_maps(item['intrinsics'][1], pose, (60, 60))['normal']
    errors = abs(item['world_normal'][1] - normal @ pose[:3, :3].T).max(2)
    assert np.median(errors) < 0.03


@pytest.mark.parametrize(
    'name, function, message',
    [
        ('normals', None, "Did you mean 'normal'.*TARGET_FUNCTIONS"),
        ('height', lambda depth, rays: depth, 'named after built-in targets'),
        ('depth', lambda depth: depth, 'is a built-in target'),
    ],
)
def test_invalid_target_is_reported(
    pretraining_data, register_target, name, function, message
):
    dataset = SyntheticViewDataset(pretraining_data / 'scenenet')
    if function:
        register_target(name, function)
    with pytest.raises(UserError, match=message):
        dataset.targets = (name,)
