"""The compute, the batches and the verdict of the control."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine import ConfigDict

from mmsynssl.workflows.selftrain.flops import count_flops
from mmsynssl.workflows.selftrain.results import (
    StageResult,
    compare_with_control,
    format_comparison,
)
from mmsynssl.workflows.selftrain.sources import mix_dataset


@pytest.mark.parametrize('groups', [1, 8])
def test_a_backward_pass_costs_two_forward_passes(groups):
    layer = torch.nn.Conv2d(8, 8, 3, padding=1, groups=groups)
    inputs = torch.rand(2, 8, 5, 5, requires_grad=True)
    forward = 2 * inputs.numel() * 9 * 8 // groups
    assert count_flops(lambda: layer(inputs).sum().backward()) == 3 * forward


def test_attention_is_counted():
    x = torch.rand(1, 2, 10, 4)
    actual = count_flops(lambda: F.scaled_dot_product_attention(x, x, x))
    assert actual == 2 * 2 * 2 * 10 * 10 * 4


def test_mixed_sources_keep_their_ratio():
    loader = ConfigDict(dataset=dict(type='Labels'))
    mix_dataset(loader, dict(type='Rooms'), 0.75, 1)
    mix_dataset(loader, dict(type='Unlabeled'), 0.5, 0)
    names = [dataset['type'] for dataset in loader.dataset.datasets]
    assert names == ['Unlabeled', 'Labels', 'Rooms']
    assert loader.sampler.source_ratio == [0.5, 0.125, 0.375]


def create_result(name, intersections):
    areas = np.array([[[count], [100]] for count in intersections])
    scores = dict(mIoU=np.mean(intersections))
    return StageResult(None, Path(name), scores, areas)


@pytest.mark.parametrize(
    'intersections, verdict, checkpoint',
    [
        ([60, 55, 70], 'images helped', 'final'),
        ([40, 45, 30], 'labels alone is better', 'control'),
        ([40, 50, 70], 'does not show an effect', 'final'),
    ],
)
def test_the_verdict_follows_the_interval(intersections, verdict, checkpoint):
    results = dict(
        student_ft=create_result('final', intersections),
        control=create_result('control', [50, 50, 50]),
    )
    text = format_comparison(compare_with_control(results, 'mIoU', 'seg'))
    assert verdict in text and text.endswith(checkpoint)


def test_a_lower_error_is_a_positive_gain():
    results = {
        name: StageResult(None, Path(name), dict(mean=error))
        for name, error in dict(student=20, control=23).items()
    }
    comparison = compare_with_control(results, 'mean', 'normal')
    assert (comparison['gain'], comparison['checkpoint']) == (3, 'student')
