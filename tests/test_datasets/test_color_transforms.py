import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from mmsynssl import datasets
from mmsynssl.datasets.transforms.color import (
    _filter_by_convolution,
    _filter_by_shifting,
)


@given(st.integers(0, 999))
def test_jitter_matches_torchvision_in_sampled_order(seed):
    torch.manual_seed(seed)
    images = torch.rand(4, 3, 9, 7)
    images[:, :, 0] = images[:, :1, 0]  # Gray pixels have no hue.
    jitter = datasets.ColorJitterViews(prob=1)
    np.random.seed(seed)
    parameters = torch.tensor(
        [jitter.sample_parameters() for _ in images]
    ).float()
    np.random.seed(seed)
    changes = (
        reference.adjust_brightness,
        reference.adjust_saturation,
        reference.adjust_contrast,
        reference.adjust_hue,
    )
    for image, actual in zip(images, jitter.apply(images.clone(), parameters)):
        np.random.random()
        for index in np.random.permutation(4):
            limits = (-0.2, 0.2) if index == 3 else (0.2, 1.8)
            image = changes[index](image, np.random.uniform(*limits))
        torch.testing.assert_close(actual, image, atol=1e-3, rtol=0)


def test_blur_grayscale_and_tone_match_definitions():
    images = torch.rand(2, 3, 20, 17)

    def apply_transform(transform):
        parameters = torch.tensor(
            [transform.sample_parameters() for _ in images]
        ).float()
        return transform.apply(images.clone(), parameters), parameters

    blurred, _ = apply_transform(datasets.RandomBlurViews((1.5, 1.5), prob=1))
    expected = gaussian_filter(images, 1.5, mode='nearest', axes=(2, 3))
    assert blurred.numpy() == pytest.approx(expected, abs=1e-3)
    assert apply_transform(datasets.RandomBlurViews(prob=0))[0].equal(images)
    gray, _ = apply_transform(datasets.RandomGreyViews(prob=1))
    expected = reference.rgb_to_grayscale(images, 3)
    torch.testing.assert_close(gray, expected, atol=1e-3, rtol=0)
    toned, ((gamma, gain), _) = apply_transform(datasets.RandomToneViews())
    expected = (gain * images[0] ** gamma).clamp(max=1)
    torch.testing.assert_close(toned[0], expected, atol=1e-4, rtol=0)


def test_gpu_blur_matches_cpu_blur():
    torch.manual_seed(0)
    images, kernel = torch.rand(4, 3, 20, 17), torch.rand(5, 4, 1, 1, 1)
    torch.testing.assert_close(
        _filter_by_convolution(images, kernel),
        _filter_by_shifting(images, kernel),
    )
