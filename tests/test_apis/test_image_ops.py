"""The OpenCV operations equal torch's resizing and decoding."""

import pytest
import torch
import torch.nn.functional as F

from mmsynssl.apis.predictors.image_ops import decode_classes, decode_normals

SIZES = [(9, 7), (5, 4), (1, 1), (150, 131)]


def generate_maps(channel_count):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(2, channel_count, 9, 7, generator=generator)


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('size', SIZES)
def test_normals_equal_normalized_interpolation(size, align_corners):
    maps = generate_maps(3)
    resized = F.interpolate(
        maps.double(), size, mode='bilinear', align_corners=align_corners
    )
    expected = F.normalize(resized, dim=1).movedim(1, 3).float()
    actual = decode_normals(maps, size, align_corners)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert torch.equal(maps, generate_maps(3))


def test_zero_vectors_stay_zero():
    normals = decode_normals(torch.zeros(1, 3, 2, 2), (3, 5), False)
    assert torch.equal(normals, torch.zeros(1, 3, 5, 3))


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('size', SIZES)
def test_classes_have_the_largest_interpolated_logit(size, align_corners):
    maps = generate_maps(300)
    resized = F.interpolate(
        maps, size, mode='bilinear', align_corners=align_corners
    )
    classes = decode_classes(maps, size, align_corners)
    assert classes.dtype == torch.int32
    actual = resized.gather(1, classes[:, None].long())[:, 0]
    torch.testing.assert_close(actual, resized.amax(1), atol=1e-4, rtol=0)


def test_first_class_wins_a_tie():
    maps = torch.tensor([0.0, 1, 1]).view(1, 3, 1, 1)
    assert decode_classes(maps, (2, 2), False).tolist() == [[[1, 1], [1, 1]]]
