"""The CPU convolution algorithms, against torch's."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from mmsynssl.ops import im2col_conv, winograd_conv
from mmsynssl.ops.conv_dispatch import use_fast_convolutions


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@given(
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    kernel_size=st.integers(2, 6),
    padding=st.integers(0, 5),
    dilation=st.integers(1, 3),
    tile_size=st.integers(2, 9),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_winograd_values_and_gradients_match_float64(
    sizes, kernel_size, padding, dilation, tile_size, layout
):
    assume(tile_size + kernel_size <= 12)
    assume(min(sizes) + 2 * padding > dilation * (kernel_size - 1))
    torch.manual_seed(0)
    inputs = (
        torch.randn(3, 4, *sizes).to(memory_format=layout).requires_grad_()
    )
    weight = torch.randn(5, 4, kernel_size, kernel_size, requires_grad=True)
    expected = F.conv2d(
        inputs.double(), weight.double(), None, 1, padding, dilation
    )
    assume(expected.any())
    axes = (
        winograd_conv.plan_axis(
            size, kernel_size, padding, dilation, tile_size
        )
        for size in sizes
    )
    output = winograd_conv.WinogradConvolution.apply(inputs, weight, *axes)
    assert compute_relative_error(output, expected) < 1e-3
    grad_output = torch.randn_like(output)
    actual_gradients = torch.autograd.grad(
        output, (inputs, weight), grad_output
    )
    expected_gradients = torch.autograd.grad(
        expected, (inputs, weight), grad_output.double()
    )
    assert (
        max(map(compute_relative_error, actual_gradients, expected_gradients))
        < 1e-3
    )


@pytest.mark.parametrize('frozen', ['input', 'weight'])
@pytest.mark.parametrize(
    'layout', [torch.contiguous_format, torch.channels_last]
)
def test_module_uses_winograd_and_keeps_memory_format(layout, frozen):
    torch.manual_seed(0)
    layer = nn.Conv2d(128, 192, 3, padding=(1, 0)).to(memory_format=layout)
    inputs = torch.randn(16, 128, 13, 16).to(memory_format=layout)
    layer.weight.requires_grad_(frozen == 'input')
    trainable = layer.weight if frozen == 'input' else inputs.requires_grad_()
    expected = layer(inputs)
    with use_fast_convolutions():
        output = layer(inputs)
    assert 0 < compute_relative_error(output, expected) < 1e-4
    assert output.stride() == expected.stride()
    gradients = [
        torch.autograd.grad(result.relu_().square().sum(), trainable)[0]
        for result in (output, expected)
    ]
    assert compute_relative_error(*gradients) < 1e-3


@pytest.mark.parametrize(
    'options',
    [
        dict(stride=2),
        dict(groups=2),
        dict(padding='same'),
        dict(kernel_size=1),
        dict(kernel_size=(3, 5)),
        dict(kernel_size=11),
    ],
)
def test_unsupported_convolutions_fall_back_to_torch(options):
    layer = nn.Conv2d(128, 128, **{'kernel_size': 3, **options})
    inputs = torch.randn(16, 128, 14, 14)
    with use_fast_convolutions():
        output = layer(inputs)
    assert torch.equal(output, layer(inputs))


@given(
    sizes=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    kernel_size=st.integers(1, 6),
    padding=st.tuples(st.integers(0, 5), st.integers(0, 5)),
    dilation=st.tuples(st.integers(1, 3), st.integers(1, 3)),
)
def test_im2col_gradients_match_torch(sizes, kernel_size, padding, dilation):
    for size, pad, step in zip(sizes, padding, dilation):
        assume(size + 2 * pad > step * (kernel_size - 1))
    torch.manual_seed(0)
    leaves = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(3, 4, *sizes), (5, 4, kernel_size, kernel_size), (5,)]
    ]
    expected = F.conv2d(*leaves, 1, padding, dilation)
    output = im2col_conv.Im2colConvolution.apply(*leaves, padding, dilation)
    grad_output = torch.randn_like(expected)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(x, leaves, grad_output)
            for x in (output, expected)
        )
    )


@pytest.mark.parametrize('channels', [128, 256])
def test_autocast_output_matches_torch(channels):
    torch.manual_seed(0)
    layer = nn.Conv2d(channels, channels, 3)
    inputs = torch.randn(2, channels, 5, 5)
    with torch.autocast('cpu', torch.bfloat16):
        expected = layer(inputs)
        with use_fast_convolutions():
            output = layer(inputs)
    assert output.dtype == torch.bfloat16 and output.equal(expected)
    gradients = [
        torch.autograd.grad(result.square().sum(), layer.weight)[0]
        for result in (output, expected)
    ]
    assert compute_relative_error(*gradients) < 1e-2


@pytest.mark.parametrize('bias', [True, False])
def test_transposed_convolution_matches_torch(bias):
    layer = nn.ConvTranspose2d(4, 3, 3, 2, output_padding=1, bias=bias)
    inputs = torch.randn(2, 4, 5, 5)
    with use_fast_convolutions():
        output = layer(inputs)
    torch.testing.assert_close(output, layer(inputs))
