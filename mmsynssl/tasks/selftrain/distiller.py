"""Training of a dense student on the labels of a teacher."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from mmengine.dist import all_reduce
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmsynssl.registry import MODELS
from mmsynssl.tasks.pixelnet import PixelNetHead
from mmsynssl.tasks.pixelnet.hypercolumns import sample_pixels
from mmsynssl.tasks.selftrain.detection import DetectorPseudoLabel
from mmsynssl.tasks.selftrain.labeler import PseudoLabeler, get_task_target
from mmsynssl.tasks.selftrain.pixel_references import (
    MIN_REFERENCE,
    decode_references,
    get_axis_signs,
)
from mmsynssl.tasks.selftrain.strong_views import apply_cutmix, distort_colors
from mmsynssl.tasks.selftrain.student_wrapper import (
    StudentWrapper,
    is_detector_config,
)
from mmsynssl.utils import UserError

# Training stops if no label is kept in this many batches from its start.
_MAX_EMPTY_BATCHES = 50


class BatchLabels(NamedTuple):
    """The pseudo-labels of a batch.

    Attributes:
        labels: N x C x H x W labels, void where rejected or not needed.
        modes: The same, with the most probable class in place of a sampled
            one.
        kept_fraction: The fraction of the requested labels that is not void.
    """

    labels: Tensor
    modes: Tensor
    kept_fraction: Tensor


def _is_unlabeled(sample: SegDataSample) -> bool:
    return 'pseudo_labels' in sample or 'teacher_inputs' in sample


@MODELS.register_module()
class PseudoLabel(StudentWrapper):
    """Trains a student on a teacher's predictions (Bansal's Eq. 2).

    This model fills in the labels of each sample of a ``PseudoLabelDataset``
    and calls the student's own losses, so the student can be any
    encoder-decoder of mmsegmentation. Other samples of a batch, as from a
    ``MixedDataset``, keep their own labels. Its state dict is the student's,
    so its checkpoints load into the student's config. It logs
    ``kept_fraction``, the fraction of labels that pass ``threshold``.

    If the student is a detector of mmdetection, this name builds a
    ``DetectorPseudoLabel`` and takes the arguments of that class.

    Args:
        student: The config of the model to train.
        teacher: The config of the teacher. It is not needed if the dataset
            has stored ``labels``.
        teacher_checkpoint: The teacher's checkpoint file or work directory.
        soft: Whether the labels are class probabilities. Each step samples a
            class from them, which gives the soft cross-entropy on average.
        flip: Whether to average the teacher over each image and its mirror
            image.
        threshold: The minimum confidence of a label: the probability of its
            class, or with ``flip`` the cosine between the two normals or the
            smaller depth over the larger.
        data_preprocessor: The default for ``student`` and ``teacher``. The
            runner passes the top-level key of a config here.
        strong_views: Whether the student's images get random color jitter,
            grayscale conversion and blur. The teacher's do not.
        cutmix_prob: The probability that a random box of another image of the
            batch is pasted into a student's image, with its labels.
        ema_decay: If given, the teacher is an exponential moving average of
            the student with this decay. It starts from ``teacher_checkpoint``
            or, without ``teacher``, from the student.

    Raises:
        UserError: If ``cutmix_prob`` is out of range.
    """

    def __new__(cls, student: Any = None, *args: Any, **kwargs: Any) -> Any:
        if student is not None and is_detector_config(student):
            return DetectorPseudoLabel(student, *args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self,
        student: Mapping[str, Any],
        teacher: Mapping[str, Any] | None = None,
        teacher_checkpoint: str = '',
        soft: bool = False,
        flip: bool = False,
        threshold: float = 0,
        data_preprocessor: Mapping[str, Any] | None = None,
        strong_views: bool = False,
        cutmix_prob: float = 0,
        ema_decay: float | None = None,
    ) -> None:
        super().__init__(
            student, teacher, teacher_checkpoint, data_preprocessor, ema_decay
        )
        if not 0 <= cutmix_prob <= 1:
            raise UserError(
                f'PseudoLabel has cutmix_prob={cutmix_prob}. Set a number '
                'from 0 to 1.'
            )
        self.target = get_task_target(self.student)
        self.soft, self.flip, self.threshold = soft, flip, threshold
        self.strong_views, self.cutmix_prob = strong_views, cutmix_prob
        self._batch_count = 0
        # The number of unlabeled batches, and the sum of their kept fractions.
        self._label_totals = torch.zeros(2)

    @functools.cached_property
    def labeler(self) -> PseudoLabeler:
        """The teacher with the label options."""
        return PseudoLabeler(
            self.teacher_model, self.soft, self.flip, self.threshold
        )

    def _look_up_labels(
        self, samples: list[SegDataSample], references: Tensor
    ) -> Tensor:
        """Return the P x C teacher labels of P pixel references."""
        is_stored = 'pseudo_labels' in samples[0]
        sources: dict[int, Tensor] = {}
        for sample in samples:
            sources |= (
                sample.pseudo_labels if is_stored else sample.teacher_inputs
            )
        image_indices, pixels = decode_references(references)
        image_indices, order = image_indices.sort(stable=True)
        used, counts = image_indices.unique_consecutive(return_counts=True)
        data = [sources[index] for index in used.tolist()]
        groups = list(pixels[order].split(counts.tolist()))
        if is_stored:
            labels = [
                label.to(group.device).flatten(0, 1)[group]
                for label, group in zip(data, groups)
            ]
        else:
            padded = self.labeler.label_pixels(
                data, pad_sequence(groups, batch_first=True)
            )
            labels = [x[: len(group)] for x, group in zip(padded, groups)]
        values = torch.cat(labels)
        return torch.empty_like(values).index_copy_(0, order, values)

    def _select_pixels(
        self, samples: list[SegDataSample], references: Tensor
    ) -> Tensor:
        """Return the N x P mask of the pixels whose labels a loss reads."""
        valid, head = references >= MIN_REFERENCE, self.student.decode_head
        needs_dense_labels = (
            self.cutmix_prob or 'target_generator' in samples[0]
        )
        if needs_dense_labels or not isinstance(head, PixelNetHead):
            return valid
        indices = sample_pixels(valid, head.pixels)
        return valid & torch.zeros_like(valid).scatter_(1, indices, True)

    def _convert_to_classes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return P x 1 training classes and most probable classes."""
        if self.soft != values.is_floating_point():
            raise UserError(
                f'PseudoLabel has soft={self.soft}, but the stored `labels` '
                f'were made with soft={not self.soft}. Use the same value.'
            )
        if self.soft:
            cumulative = values.cumsum(1)
            total = cumulative[:, -1:]
            below = cumulative < torch.rand_like(total) * total
            classes = below.sum(1, keepdim=True)
            modes, rejected = values.argmax(1, keepdim=True), total == 0
        else:
            # The teacher's ignore_index may differ from the student's.
            class_count = max(2, self.student.num_classes)
            classes = modes = values
            rejected = (values < 0) | (values >= class_count)
        classes = classes.masked_fill(rejected, self.target.void)
        return classes, modes.masked_fill(rejected, self.target.void)

    @torch.no_grad()
    def compute_labels(self, samples: list[SegDataSample]) -> BatchLabels:
        """Compute the pseudo-labels of a batch.

        Args:
            samples: Samples of a ``PseudoLabelDataset``, after the data
                preprocessor.

        Returns:
            The labels at the size of the samples' ``gt_sem_seg``. A PixelNet
            student gets labels only at as many pixels as it samples.
        """
        masks = torch.cat([sample.gt_sem_seg.data for sample in samples])
        selected = self._select_pixels(samples, masks.flatten(1))
        selected = selected.view_as(masks)
        references, target = masks[selected], self.target
        if not len(references):  # augmentation left no pixel of any image
            dtype = torch.int64 if target.task == 'seg' else torch.float32
            channel_count = (
                1 if target.task == 'seg' else self.student.out_channels
            )
            values = modes = masks.new_zeros(0, channel_count, dtype=dtype)
        else:
            values = modes = self._look_up_labels(samples, references)
            if target.task == 'seg':
                values, modes = self._convert_to_classes(values)
            elif target.task != 'depth':
                values[:, :3] *= get_axis_signs(references)

        def scatter_values(rows: Tensor) -> Tensor:
            dense = rows.new_full((*masks.shape, rows.shape[1]), target.void)
            dense[selected] = rows
            return dense.movedim(3, 1).contiguous()

        labels = scatter_values(values)
        return BatchLabels(
            labels,
            scatter_values(modes) if self.soft else labels,
            target.get_valid_mask(values).sum() / max(1, len(values)),
        )

    def _require_labels(self, kept_fraction: Tensor | None) -> None:
        """Raise on all ranks if the first batches keep no label at all."""
        if self._batch_count >= _MAX_EMPTY_BATCHES:
            return
        self._batch_count += 1
        if kept_fraction is not None:
            self._label_totals += torch.tensor([1, kept_fraction.item()])
        if self._batch_count == _MAX_EMPTY_BATCHES:
            all_reduce(self._label_totals)
            unlabeled_count, kept_sum = self._label_totals.tolist()
            if unlabeled_count and not kept_sum:
                raise UserError(
                    f'No pseudo-label was kept in {_MAX_EMPTY_BATCHES} '
                    f'batches with threshold={self.threshold}. Lower the '
                    'threshold, or train the teacher longer.'
                )

    def _generate_targets(self, sample: SegDataSample, mask: Tensor) -> None:
        """Replace the targets that the pipeline derives from the mask."""
        fields = sample.target_generator(mask[0].cpu().numpy())
        for name, value in fields.items():
            if isinstance(value, PixelData):  # keep the preprocessor's padding
                height, width = value.shape
                sample.get(name).data[..., :height, :width] = value.data.to(
                    mask.device
                )
            else:
                sample.set_field(self.data_preprocessor.cast_data(value), name)

    def _assign_labels(self, samples: list[SegDataSample]) -> Tensor:
        """Give unlabeled samples their labels; return the kept fraction."""
        if any('pseudo_labels' in sample for sample in samples) and (
            self.ema_decay is not None
        ):
            raise UserError(
                'With ema_decay the teacher changes at every step, so its '
                'labels cannot be stored. Remove `labels` from the dataset.'
            )
        labels, modes, kept_fraction = self.compute_labels(samples)
        for sample, label, mask in zip(samples, labels, modes):
            del sample.gt_sem_seg
            setattr(sample, self.target.field, PixelData(data=label))
            if 'target_generator' in sample:
                self._generate_targets(sample, mask)
        return kept_fraction

    def forward(
        self,
        inputs: Tensor,
        data_samples: Any = None,
        mode: str = 'tensor',
    ) -> Any:
        """Call the student; in ``loss`` mode, label the samples first."""
        if mode != 'loss':
            return self.student(inputs, data_samples, mode)
        unlabeled = list(filter(_is_unlabeled, data_samples))
        kept_fraction = self._assign_labels(unlabeled) if unlabeled else None
        self._require_labels(kept_fraction)
        if kept_fraction is None:  # all ranks must log the same keys
            kept_fraction = inputs.new_ones(())
        if self.strong_views:
            inputs = distort_colors(inputs, self.data_preprocessor)
        if self.cutmix_prob:
            inputs = apply_cutmix(inputs, data_samples, self.cutmix_prob)
        losses = self.student(inputs, data_samples, mode)
        return dict(losses, kept_fraction=kept_fraction)
