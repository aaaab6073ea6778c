"""PixelNet's VGG-16, and a small network for CPUs."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmsynssl.compat.weights import require_tensors
from mmsynssl.models.layers import append_norm_relu
from mmsynssl.registry import MODELS, WEIGHT_INITIALIZERS

_DEPTHS = 2, 2, 3, 3, 3


@MODELS.register_module()
class ConvVGG(BaseModule):
    """VGG-16 with fc6 and fc7 as convolutions.

    It returns the outputs of conv1_2, 2_2, 3_3, 4_3, 5_3 and conv7 after their
    ReLUs, at strides 1 to 32.

    Args:
        channels: The channel counts of those six outputs.
        batch_norm: Whether every convolution is followed by a BatchNorm
            without affine parameters.
        init_cfg: MMEngine's initialization config.
    """

    def __init__(
        self,
        channels: Sequence[int] = (64, 128, 256, 512, 512, 4096),
        batch_norm: bool = True,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = list(channels)
        self.stages = nn.ModuleList()
        stage_kernel_sizes = [*([3] * depth for depth in _DEPTHS), [7, 1]]
        in_channels = 3
        for out_channels, kernel_sizes in zip(
            channels, stage_kernel_sizes, strict=True
        ):
            stage = nn.Sequential()
            if self.stages:
                stage.append(nn.MaxPool2d(2, ceil_mode=True))
            for kernel_size in kernel_sizes:
                conv: Any = nn.Conv2d(
                    in_channels,
                    out_channels,
                    kernel_size,
                    padding=kernel_size // 2,
                )
                nn.init.normal_(conv.weight, std=0.01)
                nn.init.zeros_(conv.bias)
                stage.append(conv)
                if batch_norm:
                    stage.append(nn.BatchNorm2d(out_channels, affine=False))
                stage.append(nn.ReLU(inplace=True))
                in_channels = out_channels
            self.stages.append(stage)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return tuple(features)


@WEIGHT_INITIALIZERS.register_module()
class TorchvisionVGG:
    """Loads torchvision's VGG-16 into a ``ConvVGG`` without BatchNorm.

    Args:
        checkpoint: The path or URL of torchvision's state dict.
    """

    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint

    def __call__(self, network: ConvVGG) -> None:
        state_dict = CheckpointLoader.load_checkpoint(self.checkpoint, 'cpu')
        weights = {
            name: tensor.reshape(parameter.shape)
            for (name, parameter), tensor in zip(
                network.state_dict().items(), state_dict.values()
            )
            if isinstance(tensor, Tensor)
            and tensor.numel() == parameter.numel()
        }
        network.load_state_dict(
            require_tensors(network, weights, self.checkpoint)
        )


def _append_coordinates(x: Tensor) -> Tensor:
    """Append two channels with the y and x coordinates, from -1 to 1."""
    if torch.compiler.is_exporting():  # linspace would fix the traced size
        indices = [torch.arange(size).to(x) for size in x.shape[2:]]
        axes = [2 * i / i[-1].clamp(min=1) - 1 for i in indices]
    else:
        axes = [torch.linspace(-1, 1, size).to(x) for size in x.shape[2:]]
    grid = torch.stack(torch.meshgrid(axes, indexing='ij'), -1)
    grid = grid.expand(x.shape[0], -1, -1, -1)
    return torch.cat([x.permute(0, 2, 3, 1), grid], 3).permute(0, 3, 1, 2)


@MODELS.register_module()
class CoordNet(BaseModule):
    """A small residual network with coordinate channels at every stage.

    Floors are low in an image and ceilings high, which convolutions alone are
    slow to learn. It returns the output of each stage, from stride 4.

    Args:
        channels: The channel counts of the stem and of each stage.
        init_cfg: MMEngine's initialization config.
    """

    def __init__(
        self, channels: Sequence[int] = (16, 32, 64, 96), init_cfg: Any = None
    ) -> None:
        super().__init__(init_cfg)

        def build_block(
            in_channels: int, out_channels: int, stride: int
        ) -> nn.Module:
            return append_norm_relu(
                nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
            )

        self.out_channels = list(channels[1:])
        self.stem = build_block(3, channels[0], 2)
        self.halve = nn.ModuleList(
            build_block(in_channels + 2, out_channels, 2)
            for in_channels, out_channels in zip(channels, channels[1:])
        )
        self.refine = nn.ModuleList(build_block(c, c, 1) for c in channels[1:])
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        features = []
        for halve, refine in zip(self.halve, self.refine):
            x = halve(_append_coordinates(x))
            x = x + refine(x)
            features.append(x)
        return tuple(features)
