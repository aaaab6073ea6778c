"""The segmentor for depth and normals, and its data preprocessor."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch import Tensor

from mmsynssl.geometry.cameras import check_fov
from mmsynssl.registry import MODELS
from mmsynssl.tasks.geometry.frustums import (
    compute_ray_maps,
    get_input_frustum,
)
from mmsynssl.tasks.normals.models import pad_label, postprocess_normals
from mmsynssl.tasks.normals.transforms import (
    DEPTH_KEY,
    GEOMETRY_KEY,
    NORMAL_KEY,
)
from mmsynssl.utils import UserError

_DEPTH_LOSS = dict(type='mmsynssl.GradientMatchingDepthLoss')
_NORMAL_LOSS = dict(type='mmsynssl.AngularNormalLoss')
# Rays are scaled so that two channels count among hundreds of features.
_RAY_SCALE = 4.0
# An output of 0 is a surface that faces the camera, at the distance where the
# diagonal of the image spans this many meters.
_INITIAL_DIAGONAL = 4.0


@MODELS.register_module()
class GeometryDataPreProcessor(SegDataPreProcessor):
    """A ``SegDataPreProcessor`` that pads depth and normals as invalid.

    In training it adds ``gt_geometry_map``, 4 x H x W: the normal and then the
    depth. A label that the sample lacks is invalid there. The arguments are
    those of mmseg's ``SegDataPreProcessor``.
    """

    def forward(self, data: dict, training: bool = False) -> dict[str, Any]:
        data = super().forward(data, training)
        for sample in data['data_samples'] if training else ():
            if DEPTH_KEY not in sample and NORMAL_KEY not in sample:
                continue
            height, width = sample.img_shape
            label = data['inputs'].new_zeros(4, *data['inputs'].shape[2:])
            if NORMAL_KEY in sample:
                label[:3] = pad_label(sample, NORMAL_KEY)
            if DEPTH_KEY in sample:
                depth = sample.get(DEPTH_KEY).data
                depth[:, height:] = depth[:, :, width:] = 0
                label[3:] = depth
            sample.set_field(PixelData(data=label), GEOMETRY_KEY)
        return data


@MODELS.register_module()
class GeometryEstimator(EncoderDecoder):
    """An mmseg encoder-decoder that predicts metric depth and normals.

    Each feature map gets two more channels with the viewing rays, and depth is
    proportional to the focal length, so one model serves many cameras.
    Predictions are ``pred_depth_map.data``, 1 x H x W in meters, and
    ``pred_normal_map.data``, 3 x H x W unit vectors, at the image's size.

    Args:
        backbone: The config of a backbone that has ``out_channels``.
        decode_head: The config of a head that takes all its feature maps,
            without ``in_channels`` and ``num_classes``.
        normals: Whether to predict normals as well as depth.
        fov: The field of view in degrees, along the longer edge, of an image
            whose sample has neither ``frustum`` nor ``fov``.
        depth_loss: The config of a loss of log depth; by default
            ``GradientMatchingDepthLoss``.
        normal_loss: The config of a loss of normals; by default
            ``AngularNormalLoss``.
        **kwargs: The arguments of mmseg's ``EncoderDecoder``.
    """

    def __init__(
        self,
        backbone: Any,
        decode_head: Mapping[str, Any],
        normals: bool = True,
        fov: float = 60.0,
        depth_loss: Mapping[str, Any] | None = None,
        normal_loss: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs['test_cfg'] = kwargs.get('test_cfg') or ConfigDict(mode='whole')
        if kwargs['test_cfg']['mode'] != 'whole' or kwargs.get('neck'):
            raise UserError(
                "GeometryEstimator needs test_cfg.mode='whole' and no neck."
            )
        check_fov(fov, 'model.fov')
        head = dict(decode_head, num_classes=4 if normals else 1, threshold=0)
        super().__init__(backbone, head, **kwargs)
        self.normals, self.fov = normals, fov
        self.depth_loss = MODELS.build(dict(depth_loss or _DEPTH_LOSS))
        self.normal_loss = MODELS.build(dict(normal_loss or _NORMAL_LOSS))

    def _init_decode_head(self, decode_head: Any) -> None:
        channels = [count + 2 for count in self.backbone.out_channels]
        super()._init_decode_head({**decode_head, 'in_channels': channels})

    def _get_frustums(
        self, inputs: Tensor, metainfos: Sequence[Mapping[str, Any]]
    ) -> Tensor:
        size = inputs.shape[2:]
        frustums = [get_input_frustum(x, size, self.fov) for x in metainfos]
        return torch.tensor(frustums).to(inputs.device, non_blocking=True)

    def compute_outputs(self, inputs: Tensor, frustums: Tensor) -> Tensor:
        """Run the network.

        Args:
            inputs: N x 3 x H x W outputs of the data preprocessor.
            frustums: Their N x 4 left, top, right and bottom edges at z = 1.

        Returns:
            N x C x h x w maps at the head's resolution: three channels of
            unnormalized normals if the model has them, and then log depth.
        """
        features = []
        for x in self.extract_feat(inputs):
            rays = compute_ray_maps(frustums * _RAY_SCALE, x.shape[2:])
            features.append(torch.cat([x, rays.to(x.dtype)], 1))
        outputs = self.decode_head(features).float().contiguous()
        diagonal = (frustums[:, 2:] - frustums[:, :2]).square().sum(1).sqrt()
        offsets = [(_INITIAL_DIAGONAL / diagonal).log()]
        if self.normals:
            offsets[:0] = [torch.full_like(diagonal, x) for x in (0, 0, -1)]
        return outputs + torch.stack(offsets, 1)[:, :, None, None]

    def compute_maps(self, inputs: Tensor, frustums: Tensor) -> Tensor:
        """Call ``compute_outputs``, and give depth at the size of inputs."""
        outputs = self.compute_outputs(inputs, frustums)
        maps = torch.cat([outputs[:, :-1], outputs[:, -1:].exp()], 1)
        return F.interpolate(maps, inputs.shape[2:], mode='bilinear')

    def encode_decode(
        self, inputs: Tensor, batch_img_metas: list[dict]
    ) -> Tensor:
        frustums = self._get_frustums(inputs, batch_img_metas)
        return self.compute_maps(inputs, frustums)

    def _forward(self, inputs: Tensor, data_samples: Any = None) -> Tensor:
        size = inputs.shape[2:]
        metainfos = [dict(ori_shape=size, img_shape=size)] * len(inputs)
        if data_samples:
            metainfos = [sample.metainfo for sample in data_samples]
        return self.compute_outputs(
            inputs, self._get_frustums(inputs, metainfos)
        )

    def loss(
        self, inputs: Tensor, data_samples: list[SegDataSample]
    ) -> dict[str, Tensor]:
        key = GEOMETRY_KEY if self.normals else DEPTH_KEY
        labels = torch.stack([x.get(key).data for x in data_samples])
        outputs = self._forward(inputs, data_samples)
        # Labels are sampled, which costs less than resizing the outputs.
        labels = F.interpolate(labels, outputs.shape[2:], mode='nearest-exact')
        losses = dict(
            loss_depth=self.depth_loss(outputs[:, -1], labels[:, -1])
        )
        if self.normals:
            losses['loss_normal'] = self.normal_loss(
                outputs[:, :3], labels[:, :3]
            )
        return losses

    def postprocess_result(
        self,
        seg_logits: Tensor,
        data_samples: list[SegDataSample] | None = None,
    ) -> list[SegDataSample]:
        # The upstream method undoes padding, flips and resizing of the pixels.
        # It would apply a sigmoid to a single channel.
        maps = seg_logits.expand(-1, 4, -1, -1)
        samples = super().postprocess_result(maps, data_samples)
        for sample in samples:
            maps = sample.seg_logits.data
            del sample.seg_logits, sample.pred_sem_seg
            sample.pred_depth_map = PixelData(data=maps[3:])
            if self.normals:
                sample.pred_normal_map = postprocess_normals(maps[:3], sample)
        return samples
