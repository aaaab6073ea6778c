"""Normalization of RGB images for a backbone."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmsynssl.utils import UserError


def equalize_contrast(images: torch.Tensor) -> torch.Tensor:
    """Apply local contrast normalization to the mean of the channels.

    Most of the local mean is subtracted from each pixel, and the result is
    divided by the local standard deviation.

    Args:
        images: N x C x H x W standardized images.

    Returns:
        N x 3 x H x W images, whose three channels are equal.
    """

    def apply_blur(x: torch.Tensor, sigma: float) -> torch.Tensor:
        for _ in range(2):
            positions = torch.arange(x.shape[3], device=x.device) / sigma
            distances = (positions[:, None] - positions).square().clamp(max=80)
            x = (x @ (-distances / 2).softmax(0).to(x.dtype)).mT
        return x

    with torch.autocast(images.device.type, enabled=False):
        gray = images.mean(1, keepdim=True)
        detail = gray - 0.9 * apply_blur(gray, 4)
        # The constant keeps the noise in flat regions from being amplified.
        std = (apply_blur(detail * detail, 6) + 0.018).sqrt()
        return (detail / std).expand(-1, 3, -1, -1)


class Normalizer(nn.Module):
    """Standardizes N x 3 x H x W RGB images in [0, 1].

    Args:
        grey: Convert to grayscale, as the mean of the channels. Training
            passes one random channel in their place. The result is expanded
            to three channels without a copy.
        mean: The value to subtract; for color, optionally one per channel.
        std: The value to divide by; for color, optionally one per channel.
        local_contrast: Also apply ``equalize_contrast``. It needs ``grey``.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        grey: bool = True,
        mean: float | Sequence[float] = 0.45,
        std: float | Sequence[float] = 0.225,
        local_contrast: bool = False,
    ) -> None:
        super().__init__()
        if local_contrast and not grey:
            raise UserError(
                'local_contrast=True needs grey=True. Disable it for color.'
            )
        self.grey, self.local_contrast = grey, local_contrast
        for name, value in ('mean', mean), ('std', std):
            tensor = torch.tensor(value, dtype=torch.float32).view(-1, 1, 1)
            if grey and len(tensor) > 1:
                raise UserError(f'grey=True takes one `{name}`, not {value}.')
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Normalize floats in [0, 1], or uint8 values up to 255."""
        max_value = 255 if images.dtype == torch.uint8 else 1
        if self.grey and images.shape[1] != 1:
            images = images.to(self.mean.dtype).mean(1, keepdim=True)
        images = (images - self.mean * max_value).div_(self.std * max_value)
        if self.local_contrast:
            return equalize_contrast(images)
        return images.expand(-1, 3, -1, -1)
