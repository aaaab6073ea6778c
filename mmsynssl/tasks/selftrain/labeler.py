"""Pseudo-labels and their confidence, from a model of mmsegmentation."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from mmseg.models import DepthEstimator, EncoderDecoder
from mmseg.models.decode_heads import Mask2FormerHead, MaskFormerHead
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmsynssl.compat.weights import load_pretrained
from mmsynssl.models.model_config import uses_only_sigmoid_losses
from mmsynssl.tasks.geometry import GeometryEstimator
from mmsynssl.tasks.normals import NormalEstimator
from mmsynssl.tasks.normals.transforms import FLIP_SIGNS
from mmsynssl.tasks.pixelnet import PixelNetHead
from mmsynssl.tasks.pixelnet.hypercolumns import get_pixel_centers
from mmsynssl.tasks.pixelnet.targets import Target
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike


def get_last_head(model: Any) -> Any:
    """Return the head that makes a model's predictions, also in a cascade."""
    head = model.decode_head
    return head[-1] if isinstance(head, nn.ModuleList) else head


def get_task_target(model: nn.Module) -> Target:
    """Return the task and ignore index of a model of mmsegmentation.

    Raises:
        UserError: If the model is not an ``EncoderDecoder``.
    """
    if not isinstance(model, EncoderDecoder):
        raise UserError(
            f'{type(model).__name__} is not an encoder-decoder of '
            'mmsegmentation. Use EncoderDecoder, DepthEstimator, '
            'mmsynssl.NormalEstimator or a subclass.'
        )
    task = 'depth' if isinstance(model, DepthEstimator) else 'seg'
    task = 'normal' if isinstance(model, NormalEstimator) else task
    if isinstance(model, GeometryEstimator):
        task = 'geometry' if model.normals else 'depth'
    return Target(task, get_last_head(model).ignore_index)


def build_frozen_model(
    config: Mapping[str, Any], checkpoint: PathLike | None
) -> Any:
    """Build a model for inference, without advancing the random state.

    Args:
        config: The config of the model.
        checkpoint: Its checkpoint file or work directory, or ``None`` to
            keep the constructor's weights.

    Returns:
        The model on the current device, in evaluation mode.
    """
    with torch.random.fork_rng(devices=[]):
        model = MODELS.build(copy.deepcopy(config))
    if checkpoint is not None:
        load_pretrained(model, str(checkpoint))
    model = revert_sync_batchnorm(model).to(get_device())
    return model.requires_grad_(False).eval()


def compute_class_probabilities(head: nn.Module, outputs: Tensor) -> Tensor:
    """Convert the outputs of a segmentation head to class probabilities.

    Args:
        head: The head, whose type and losses determine what it outputs.
        outputs: N x P x C values of its ``predict`` method.

    Returns:
        N x P x max(C, 2) probabilities. They sum to less than 1 where a head
        that scores classes independently assigns a pixel to none.
    """
    if outputs.shape[2] == 1:
        return torch.cat([-outputs, outputs], 2).sigmoid()
    is_distribution = (outputs >= 0).all() & (
        (outputs.sum(2) - 1).abs() < 0.01
    ).all()
    if isinstance(head, MaskFormerHead | Mask2FormerHead) or is_distribution:
        scores = outputs
    elif uses_only_sigmoid_losses(head):
        scores = outputs.sigmoid()
    else:
        return outputs.softmax(2)
    return scores / scores.sum(2, keepdim=True).clamp(min=1)


def _normalize_normals(labels: Tensor) -> Tensor:
    """Give the first three channels of N x P x C labels unit length."""
    return torch.cat([F.normalize(labels[..., :3], dim=2), labels[..., 3:]], 2)


def _group_by_shape(images: Sequence[Tensor]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, image in enumerate(images):
        groups[image.shape].append(index)
    return list(groups.values())


@dataclass(frozen=True)
class PseudoLabeler:
    """Labels the 3 x H x W unnormalized images that a test pipeline gives.

    A label is a unit normal, a depth, both of those, a class index, or with
    ``soft`` a distribution over the classes. A rejected pixel gets the task's
    void value, or all zeros with ``soft``.

    Args:
        model: The teacher, in evaluation mode.
        soft: Whether to give class probabilities.
        flip: Whether to average over the image and its mirror image.
        threshold: The minimum confidence of a label: the probability of its
            class, or with ``flip`` the cosine between the two normals or the
            smaller depth over the larger.
    """

    model: Any
    soft: bool = False
    flip: bool = False
    threshold: float = 0

    @property
    def target(self) -> Target:
        """The task of the model."""
        return get_task_target(self.model)

    def _run_model(self, images: Sequence[Tensor], pixels: Tensor) -> Tensor:
        """Return N x P x C raw outputs for images of one size."""
        model, size = self.model, tuple(images[0].shape[1:])
        samples = [
            SegDataSample(metainfo=dict(img_shape=size, ori_shape=size))
            for _ in images
        ]
        data: Any = dict(inputs=list(images), data_samples=samples)
        data = model.data_preprocessor(data, False)
        inputs, samples = data['inputs'], data['data_samples']
        # The preprocessor may have padded the right and bottom edges.
        padded_size = tuple(inputs.shape[2:])
        pixels = pixels // size[1] * padded_size[1] + pixels % size[1]
        head = model.decode_head
        if isinstance(head, PixelNetHead) and model.test_cfg.mode == 'whole':
            points = get_pixel_centers(pixels, padded_size)
            return head.predict_points(model.extract_feat(inputs), points)
        window = 0, 0, padded_size[1] / size[1], padded_size[0] / size[0]
        metas = [
            dict(sample.metainfo, img_shape=padded_size, window=window)
            for sample in samples
        ]
        outputs = model.inference(inputs, metas)
        indices = pixels[..., None].expand(-1, -1, outputs.shape[1])
        return outputs.flatten(2).mT.gather(1, indices).float()

    def _predict_pixels(
        self, images: Sequence[Tensor], pixels: Tensor
    ) -> Tensor:
        """Return N x P x C unit normals, depths or probabilities."""
        outputs = self._run_model(images, pixels)
        if self.target.has_normals:
            return _normalize_normals(outputs)
        if self.target.task == 'depth':
            return outputs
        return compute_class_probabilities(get_last_head(self.model), outputs)

    def _select_classes(self, probabilities: Tensor) -> Tensor:
        """Return the N x P x 1 classes that the model predicts in a test."""
        if self.model.out_channels == 1:
            threshold = get_last_head(self.model).threshold
            return (probabilities[..., 1:] > threshold).long()
        return probabilities.argmax(2, keepdim=True)

    def _label_batch(self, images: Sequence[Tensor], pixels: Tensor) -> Tensor:
        task, width = self.target.task, images[0].shape[2]
        labels = first = second = self._predict_pixels(images, pixels)
        if self.flip:
            second = self._predict_pixels(
                [image.flip(2) for image in images],
                pixels + width - 1 - 2 * (pixels % width),
            )
            if self.target.has_normals:
                second[..., :3] *= second.new_tensor(FLIP_SIGNS['horizontal'])
            labels = (first + second) / 2
        if self.target.has_normals:
            labels = _normalize_normals(labels)
            cosine = (first * second)[..., :3].sum(2, keepdim=True)
            confidence = cosine.clamp(min=0)
        elif task == 'depth':
            confidence = first.minimum(second) / first.maximum(second)
        else:
            classes = self._select_classes(labels)
            confidence = labels.gather(2, classes)
            labels = F.normalize(labels, 1, 2) if self.soft else classes
        void = 0 if self.soft else self.target.void
        return labels.masked_fill(confidence < self.threshold, void)

    @torch.no_grad()
    def label_pixels(self, images: Sequence[Tensor], pixels: Tensor) -> Tensor:
        """Label some pixels. A PixelNet is evaluated at those pixels only.

        Args:
            images: N images, whose sizes may differ.
            pixels: N x P row-major indices into each image, on the device of
                the model.

        Returns:
            N x P x C labels.
        """
        labels: dict[int, Tensor] = {}
        for group in _group_by_shape(images):
            batch = [images[index] for index in group]
            labels.update(zip(group, self._label_batch(batch, pixels[group])))
        return torch.stack([labels[index] for index in range(len(images))])

    def label_images(self, images: Sequence[Tensor]) -> list[Tensor]:
        """Label every pixel.

        Args:
            images: Images, whose sizes may differ.

        Returns:
            The H x W x C labels of each image.
        """
        labels: dict[int, Tensor] = {}
        for group in _group_by_shape(images):
            batch = [images[index] for index in group]
            size = batch[0].shape[1:]
            pixels = torch.arange(size.numel(), device=get_device())
            values = self.label_pixels(batch, pixels.expand(len(batch), -1))
            labels.update(zip(group, values.unflatten(1, size)))
        return [labels[index] for index in range(len(images))]

    def get_kept_mask(self, labels: Tensor) -> Tensor:
        """Return which of P x C ``labels`` are not rejected."""
        if self.soft:
            return labels.sum(1) > 0
        return self.target.get_valid_mask(labels)
