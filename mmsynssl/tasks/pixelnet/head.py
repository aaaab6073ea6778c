"""PixelNet's MLP on hypercolumns."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmsynssl.registry import MODELS
from mmsynssl.tasks.pixelnet.hypercolumns import (
    get_pixel_centers,
    interpolate_features,
    sample_pixels,
)
from mmsynssl.tasks.pixelnet.targets import FIELDS, Target
from mmsynssl.utils import UserError

# The maximum number of one layer's activations during prediction.
_CHUNK_VALUES = 2**22


def _get_default_loss(task: str, angular: bool) -> dict[str, Any]:
    if task == 'depth':
        return dict(type='mmsynssl.ScaleInvariantDepthLoss')
    if angular:
        return dict(type='mmsynssl.AngularNormalLoss')
    return dict(type='mmsynssl.CosineNormalLoss', offset=1)


@MODELS.register_module()
class PixelNetHead(BaseDecodeHead):
    """Predicts each pixel from its hypercolumn: all features at its location.

    Training samples a few pixels of each image, and prediction processes all
    pixels in chunks, so a dense hypercolumn map is never allocated.

    Args:
        in_channels: The channel count of each of the backbone's outputs.
        task: ``seg``, ``normal`` (in a ``NormalEstimator``, with three
            classes) or ``depth`` (in a ``DepthEstimator``, with one).
        channels: The channel count of the hidden layers.
        hidden_layers: The number of hidden layers; 0 gives a linear head.
        pixels: The number of pixels sampled from each training image.
        dropout_ratio: The dropout probability after each hidden layer.
        top_dropout: The dropout probability on the backbone's last output.
        hidden_std: The std of the initial hidden weights. By default,
            PyTorch's initialization is used.
        angular: Whether the loss for normals is the angle, instead of one
            minus its cosine.
        loss: The config of the loss for normals or depth. By default it is
            ``CosineNormalLoss``, ``AngularNormalLoss`` if ``angular``, or
            ``ScaleInvariantDepthLoss``. Segmentation uses ``loss_decode``.
        **kwargs: Arguments of ``BaseDecodeHead``, such as ``num_classes``.
    """

    reads_normals = True

    def __init__(
        self,
        in_channels: Sequence[int],
        task: str = 'seg',
        channels: int = 4096,
        hidden_layers: int = 2,
        pixels: int = 2000,
        dropout_ratio: float = 0.5,
        top_dropout: float = 0,
        hidden_std: float | None = None,
        angular: bool = False,
        loss: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if task not in FIELDS:
            raise UserError(
                f'PixelNetHead has no task {task!r}. Choose from '
                f'{", ".join(FIELDS)}.'
            )
        if loss and (task == 'seg' or angular):
            raise UserError(
                f'PixelNetHead got `loss` with task={task!r} and '
                f'angular={angular}. Use `loss_decode` for segmentation, and '
                'only one of `loss` and `angular` for normals.'
            )
        if task == 'depth':  # mmseg treats one channel as a binary mask
            kwargs['threshold'] = 0
        kwargs.setdefault('in_index', list(range(len(in_channels))))
        kwargs.setdefault('init_cfg', None)
        super().__init__(
            in_channels,
            channels,
            input_transform='multiple_select',
            dropout_ratio=0,
            **kwargs,
        )
        del self.conv_seg
        self.target = Target(task, self.ignore_index)
        self.pixels = pixels
        if task != 'seg':
            loss = loss or _get_default_loss(task, angular)
            self.loss_module = MODELS.build(dict(loss))
        layer_channels = [channels] * hidden_layers + [self.out_channels]
        self.top_dropout = nn.Dropout(top_dropout)
        self.first = nn.Linear(sum(in_channels), layer_channels[0])
        self.rest = nn.Sequential()
        for in_features, out_features in itertools.pairwise(layer_channels):
            self.rest.extend(
                [
                    nn.ReLU(inplace=True),
                    nn.Dropout(dropout_ratio),
                    nn.Linear(in_features, out_features),
                ]
            )
        if hidden_std is not None:
            layers: list[Any] = [self.first, *self.rest[2::3]]
            *hidden, last = layers
            for layer in hidden:
                nn.init.normal_(layer.weight, std=hidden_std)
                nn.init.zeros_(layer.bias)
            nn.init.normal_(last.weight, std=hidden_std / 2)
            nn.init.constant_(last.bias, 0.1)

    def _project_coarse_features(
        self, features: Sequence[Tensor], point_count: int
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Apply the first layer to the features on which that is cheaper.

        The layer is linear, so it commutes with interpolation, and a coarse
        feature map has far fewer positions than ``point_count``.

        Returns:
            The projected features, the others, and the latter's weights.
        """
        *fine, top = self._transform_inputs(features)
        blocks = self.first.weight.split(list(self.in_channels), 1)
        projected, unprojected, weights = [], [], []
        for x, block in zip([*fine, self.top_dropout(top)], blocks):
            x = x.contiguous(memory_format=torch.channels_last)
            out_channels, in_channels = block.shape
            # Interpolating a value takes as long as about 128 products.
            projection_first_cost = out_channels * (
                x[0, 0].numel() * in_channels + 128 * point_count
            )
            interpolation_first_cost = (
                point_count * in_channels * (out_channels + 128)
            )
            if projection_first_cost < interpolation_first_cost:
                x = F.linear(x.permute(0, 2, 3, 1), block)
                projected.append(x.permute(0, 3, 1, 2))
            else:
                unprojected.append(x)
                weights.append(block)
        return projected, unprojected, weights

    def predict_points(
        self, features: Sequence[Tensor], points: Tensor
    ) -> Tensor:
        """Compute the outputs at single points.

        Args:
            features: The backbone's N x C x H x W outputs.
            points: N x P x 2 points (x, y), as fractions of the image size.

        Returns:
            N x P x C float32 logits, unnormalized normals or depths in meters.
        """
        batch_size, point_count = points.shape[:2]
        projected, unprojected, blocks = self._project_coarse_features(
            features, point_count
        )
        weight = torch.cat(blocks, 1) if blocks else self.first.weight[:, :0]
        chunk_size = max(1, _CHUNK_VALUES // (batch_size * max(weight.shape)))
        if self.training:
            chunk_size = point_count
        outputs = []
        for chunk in points.split(chunk_size, 1):
            hypercolumns = [
                interpolate_features(x, chunk) for x in unprojected
            ]
            hidden = F.linear(
                torch.cat(hypercolumns, 2) if unprojected else chunk[..., :0],
                weight,
                self.first.bias,
            )
            for x in projected:
                hidden += interpolate_features(x, chunk)
            outputs.append(self.rest(hidden).float())
        output = torch.cat(outputs, 1)
        return output.exp() if self.target.task == 'depth' else output

    def _predict_upsampled(
        self, features: Sequence[Tensor], size: Sequence[int]
    ) -> Tensor:
        """Predict all pixels at once, with operators that ONNX has."""
        blocks = self.first.weight.split(list(self.in_channels), 1)
        hidden = self.first.bias[:, None, None]
        for x, block in zip(self._transform_inputs(features), blocks):
            projected = F.conv2d(x, block[..., None, None])
            hidden = hidden + F.interpolate(projected, size, mode='bilinear')
        output = self.rest(hidden.movedim(1, 3)).movedim(3, 1)
        return output.exp() if self.target.task == 'depth' else output

    def _predict_dense(
        self, features: Sequence[Tensor], size: Sequence[int]
    ) -> Tensor:
        if torch.compiler.is_exporting():
            return self._predict_upsampled(features, size)
        pixels = torch.arange(size[0] * size[1], device=features[0].device)
        points = get_pixel_centers(pixels.expand(len(features[0]), -1), size)
        outputs = self.predict_points(features, points)
        return outputs.mT.unflatten(2, tuple(size))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return N x C x H x W outputs at the size of the first input."""
        return self._predict_dense(inputs, inputs[self.in_index[0]].shape[2:])

    def predict(
        self, inputs: Sequence[Tensor], metas: list[dict], test_cfg: Any
    ) -> Tensor:
        """Return N x C x H x W outputs at the size of the network's input."""
        size = metas[0]['img_shape']
        if not isinstance(size, torch.Size):  # which marks a sliding window
            size = metas[0].get('pad_shape') or size
        return self._predict_dense(inputs, size[:2])

    def loss(
        self,
        inputs: Sequence[Tensor],
        samples: list[SegDataSample],
        train_cfg: Any,
    ) -> dict[str, Tensor]:
        """Return the task's loss on a sample of the labeled pixels."""
        dense = self.target.stack_labels(samples)
        flat = dense.flatten(2)
        indices = sample_pixels(self.target.get_valid_mask(flat), self.pixels)
        labels = flat.take_along_dim(indices[:, None], 2)[..., None]
        points = get_pixel_centers(indices, dense.shape[2:])
        output = self.predict_points(inputs, points).mT[..., None]
        if self.target.task == 'depth':
            return dict(
                loss_depth=self.loss_module(output[:, 0].log(), labels[:, 0])
            )
        if self.target.task == 'seg':
            return self.loss_by_feat(output, labels)
        return dict(loss_normal=self.loss_module(output, labels))

    def _stack_batch_gt(self, labels: Tensor) -> Tensor:
        # `loss` passes the sampled labels to mmseg's losses as a P x 1 image.
        return labels
