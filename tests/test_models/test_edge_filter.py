"""The filter that aligns the edges of a map with those of an image."""

import torch

from mmsynssl.models.edge_filter import EdgeFilter


def test_constant_map_is_unchanged():
    torch.manual_seed(0)
    maps = torch.tensor([2.0, -5]).view(1, 2, 1, 1).expand(1, 2, 5, 7)
    outputs = EdgeFilter(2, 3)(
        maps, torch.randn(1, 3, 5, 7), torch.randn(1, 3, 10, 14)
    )
    torch.testing.assert_close(outputs, maps)


def test_values_are_averaged_within_each_color_region():
    edge_filter = EdgeFilter(1, 1, dilations=[1])
    for parameter in edge_filter.network[-1].parameters():
        parameter.data.zero_()
    image = torch.tensor([0.0, 0, 0, 9, 9, 9]).expand(1, 3, 4, 6)
    ramp = torch.arange(6.0).expand(1, 1, 4, 6)
    expected = torch.tensor([1 / 3, 1, 1.5, 3.5, 4, 14 / 3]).expand_as(ramp)
    torch.testing.assert_close(edge_filter(ramp, ramp, image), expected)
