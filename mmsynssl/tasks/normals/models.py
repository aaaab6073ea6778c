"""The segmentor for normals, and its data preprocessor."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmsynssl.compat.weights import load_pretrained
from mmsynssl.models.layers import resize_bilinear
from mmsynssl.registry import MODELS
from mmsynssl.tasks.normals.transforms import FLIP_SIGNS, NORMAL_KEY
from mmsynssl.utils import UserError

_ANGULAR_LOSS = dict(type='mmsynssl.AngularNormalLoss')
_COSINE_LOSS = dict(type='mmsynssl.CosineNormalLoss', offset=1)


def pad_label(sample: SegDataSample, key: str) -> Tensor:
    """Return a sample's label with zeros where its image was padded."""
    label = sample.get(key).data
    if label.shape[1:] != tuple(sample.img_shape):
        raise UserError(
            'The pipeline changed the size of an image but not of its '
            'normals. Put LoadNormals before any resize or crop, and '
            'leave padding to the data preprocessor.'
        )
    return F.pad(label, [int(x) for x in sample.padding_size])


def postprocess_normals(outputs: Tensor, sample: SegDataSample) -> PixelData:
    """Normalize 3 x H x W vectors, and undo the flip of their axes."""
    normal = F.normalize(outputs, dim=0)
    if sample.get('flip'):
        signs = normal.new_tensor(FLIP_SIGNS[sample.flip_direction])
        normal = normal * signs[:, None, None]
    return PixelData(data=normal)


@MODELS.register_module()
class NormalDataPreProcessor(SegDataPreProcessor):
    """A ``SegDataPreProcessor`` that pads normals with invalid pixels.

    The arguments are those of mmseg's ``SegDataPreProcessor``.
    """

    def forward(self, data: dict, training: bool = False) -> dict[str, Any]:
        data = super().forward(data, training)
        for sample in data['data_samples'] if training else ():
            if NORMAL_KEY in sample:
                padded = pad_label(sample, NORMAL_KEY)
                sample.set_field(PixelData(data=padded), NORMAL_KEY)
        return data


@MODELS.register_module()
class NormalEstimator(EncoderDecoder):
    """An mmseg encoder-decoder that predicts surface normals.

    Any decode head with ``num_classes=3`` works. A head without
    ``in_channels`` gets the backbone's ``out_channels``, and a head with the
    attribute ``reads_normals = True`` computes its own loss. Predictions are
    ``pred_normal_map.data``: 3 x H x W unit vectors at the image's size.

    Args:
        backbone: The config of the backbone.
        transfer_decoder: Whether to also load a ``SkipFCNHead`` from the
            backbone's checkpoint, whose neck and normal head must match it.
        angular: Whether the default loss is ``AngularNormalLoss``. Otherwise
            it is ``CosineNormalLoss`` with ``offset=1``.
        loss: The config of a loss that takes N x 3 x H x W predictions and
            targets. Each head's ``loss_decode.loss_weight`` scales it.
        **kwargs: The arguments of mmseg's ``EncoderDecoder``.
    """

    def __init__(
        self,
        backbone: Any,
        transfer_decoder: bool = False,
        angular: bool = False,
        loss: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs['test_cfg'] = kwargs.get('test_cfg') or ConfigDict(mode='whole')
        super().__init__(backbone, **kwargs)
        if self.out_channels != 3:
            raise UserError('Set decode_head.num_classes=3 for normals.')
        if angular and loss is not None:
            raise UserError('Set either model.angular or model.loss.')
        default_loss = _ANGULAR_LOSS if angular else _COSINE_LOSS
        self.loss_module = MODELS.build(dict(loss or default_loss))
        self.decoder_source = None
        if transfer_decoder:
            init_cfg = backbone.get('init_cfg') or {}
            self.decoder_source = init_cfg.get('checkpoint')

    def _init_decode_head(self, decode_head: Any) -> None:
        if decode_head.get('in_channels') is None and not self.with_neck:
            channels = self.backbone.out_channels
            decode_head = {**decode_head, 'in_channels': channels}
        super()._init_decode_head(decode_head)

    def init_weights(self) -> None:
        super().init_weights()
        if self.decoder_source is not None:
            source, head = str(self.decoder_source), self.decode_head
            load_pretrained(head.path, source, 'neck')
            load_pretrained(
                head.conv_seg, source, 'physical_heads.normal.decoder'
            )

    def _compute_head_loss(
        self,
        head: Any,
        features: Sequence[Tensor],
        samples: list[SegDataSample],
    ) -> dict[str, Tensor]:
        if getattr(head, 'reads_normals', False):
            return head.loss(features, samples, self.train_cfg)
        target = torch.stack(
            [sample.get(NORMAL_KEY).data for sample in samples]
        )
        output = resize_bilinear(
            head(features).float().contiguous(), target.shape[2:]
        )
        error = self.loss_module(output, target)
        return dict(loss_normal=head.loss_decode.loss_weight * error)

    def loss(
        self, inputs: Tensor, data_samples: list[SegDataSample]
    ) -> dict[str, Tensor]:
        features = self.extract_feat(inputs)
        heads = dict(decode=self.decode_head)
        if self.with_auxiliary_head:
            auxiliary = self.auxiliary_head
            auxiliary = (
                auxiliary
                if isinstance(auxiliary, nn.ModuleList)
                else [auxiliary]
            )
            heads |= {f'aux_{i}': head for i, head in enumerate(auxiliary)}
        return {
            f'{prefix}.{name}': value
            for prefix, head in heads.items()
            for name, value in self._compute_head_loss(
                head, features, data_samples
            ).items()
        }

    def postprocess_result(
        self,
        seg_logits: Tensor,
        data_samples: list[SegDataSample] | None = None,
    ) -> list[SegDataSample]:
        # The upstream method undoes padding, flips and resizing of the pixels.
        samples = super().postprocess_result(seg_logits.float(), data_samples)
        for sample in samples:
            outputs = sample.seg_logits.data
            del sample.seg_logits, sample.pred_sem_seg
            sample.pred_normal_map = postprocess_normals(outputs, sample)
        return samples
