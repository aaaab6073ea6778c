import copy

import pytest
import torch
from torch import nn

from mmsynssl.engine import ConvMuon
from mmsynssl.engine.optimizers.conv_muon import _orthogonalize_newton_schulz


@pytest.mark.parametrize('channels', [(8, 64), (8, 96)], ids=['wide', 'tall'])
def test_kernels_step_along_the_polar_factor_and_the_rest_as_adamw(channels):
    torch.manual_seed(0)
    actual = (
        nn.Conv2d(*channels, 3).double().to(memory_format=torch.channels_last)
    )
    adamw_layer = copy.deepcopy(actual)
    for a, b in zip(actual.parameters(), adamw_layer.parameters()):
        a.grad = b.grad = torch.randn_like(a)
    u, _, vt = torch.linalg.svd(
        actual.weight.grad.flatten(1), full_matrices=False
    )
    step = 0.2 * max(72, channels[1]) ** 0.5 * (u @ vt).view(-1, 8, 3, 3)
    expected = actual.weight.detach() * (1 - 0.1 * 0.5) - 0.1 * step
    ConvMuon(actual.parameters(), lr=0.1, weight_decay=0.5).step()
    torch.optim.AdamW(
        adamw_layer.parameters(), lr=0.1, weight_decay=0.5
    ).step()
    torch.testing.assert_close(actual.weight, expected, atol=5e-4, rtol=0)
    torch.testing.assert_close(actual.bias, adamw_layer.bias)


def test_zero_gradient_leaves_the_weight_unchanged():
    weight = nn.Parameter(torch.ones(64, 64))
    weight.grad = torch.zeros(64, 64)
    ConvMuon([weight], lr=1, weight_decay=0).step()
    assert (weight == 1).all()


@pytest.mark.parametrize('seed', range(3))
def test_newton_schulz_gives_the_polar_factor(seed):
    torch.manual_seed(seed)
    u, _, vt = torch.linalg.svd(torch.randn(64, 200), full_matrices=False)
    matrix = 10.0**-seed * u * torch.logspace(0, -1.5, 64) @ vt
    torch.testing.assert_close(
        _orthogonalize_newton_schulz(matrix), u @ vt, atol=5e-3, rtol=0
    )
    assert not _orthogonalize_newton_schulz(0 * matrix).any()
