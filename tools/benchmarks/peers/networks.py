"""The benchmarks' networks in plain PyTorch, with none of our code."""

from torch import nn


def build_block(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    """Return a layer with its BatchNorm and ReLU."""
    return [layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True)]


def build_alexnet(layer_count: int = 5) -> nn.Sequential:
    """Build the first ``layer_count`` of conv1 to conv5."""
    stages = [
        build_block(nn.Conv2d(3, 96, 11, 4, 2)),
        [nn.MaxPool2d(3, 2), *build_block(nn.Conv2d(96, 256, 5, padding=2))],
        [nn.MaxPool2d(3, 2), *build_block(nn.Conv2d(256, 384, 3, padding=1))],
        build_block(nn.Conv2d(384, 384, 3, padding=1)),
        build_block(nn.Conv2d(384, 256, 3, padding=1)),
    ]
    return nn.Sequential(*(x for stage in stages[:layer_count] for x in stage))


def build_projection(
    in_channels: int, hidden_channels: int, out_channels: int
) -> nn.Sequential:
    """Build the head that maps features to an embedding."""
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(in_channels, hidden_channels, bias=False),
        nn.BatchNorm1d(hidden_channels),
        nn.ReLU(inplace=True),
        nn.Linear(hidden_channels, out_channels),
    )
