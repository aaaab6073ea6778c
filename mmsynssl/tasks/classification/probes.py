"""Classifiers on frozen features, for all layers and learning rates."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModule
from mmengine.optim import DefaultOptimWrapperConstructor
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from mmsynssl.evaluation.probes import POOLED_FEATURE_COUNT
from mmsynssl.models.layers import append_norm_relu
from mmsynssl.registry import (
    METRICS,
    MODELS,
    OPTIM_WRAPPER_CONSTRUCTORS,
    OPTIM_WRAPPERS,
    OPTIMIZERS,
)
from mmsynssl.utils import UserError

_DEFAULT_LOSS = dict(type='mmpretrain.CrossEntropyLoss')


class _BaseProbes(BaseModule):
    """An independent classifier for each feature map and learning rate.

    ``LinearProbes`` documents the arguments.
    """

    held_out_accuracy: Tensor

    def __init__(
        self,
        in_channels: Mapping[str, int],
        num_classes: int,
        rates: Sequence[float] = (1,),
        hold_out: int = 100,
        window: int = 10_000,
        loss: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if not rates or min(rates) <= 0 or hold_out < 2:
            raise UserError(
                'Probes need positive rates and a hold_out of at least 2, but '
                f'rates is {rates} and hold_out is {hold_out}.'
            )
        self.num_classes, self.rates = num_classes, list(rates)
        self.hold_out, self.window = hold_out, window
        self.loss_module = MODELS.build(dict(loss or _DEFAULT_LOSS))
        self.stems = nn.ModuleDict()
        self.classifiers: Any = nn.ModuleDict()
        for name, channels in in_channels.items():
            is_last = name == [*in_channels][-1]
            self.stems[name] = self._build_stem(channels)
            self.classifiers[name] = probes = nn.ModuleList()
            for lr_mult in rates:
                classifier = self._build_classifier(channels, is_last)
                classifier.lr_mult = lr_mult
                probes.append(classifier)
        self.register_buffer(
            'held_out_accuracy', torch.zeros(len(in_channels), len(rates))
        )

    def _build_stem(self, in_channels: int) -> nn.Module:
        """Build the parameter-free layers that all learning rates share."""
        return nn.Identity()

    def _build_classifier(self, in_channels: int, is_last: bool) -> Any:
        """Build the module from the stem's output to the logits."""
        raise NotImplementedError

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Return N x num_classes x layers x rates float32 logits."""
        logits = []
        for (name, stem), x in zip(self.stems.items(), features):
            x = stem(x)
            logits.append(
                torch.stack([probe(x) for probe in self.classifiers[name]], -1)
            )
        return torch.stack(logits, -2).float()

    def _get_labels(self, samples: Sequence[DataSample]) -> Tensor:
        labels = torch.cat([sample.gt_label for sample in samples])
        if (max_label := int(labels.max())) >= self.num_classes:
            raise UserError(
                f'The dataset has the label {max_label}, but '
                f'model.head.num_classes is {self.num_classes}. Set it to the '
                'number of classes.'
            )
        return labels

    @torch.no_grad()
    def _update_held_out_accuracy(self, is_correct: Tensor) -> None:
        """Update the running mean from N x layers x rates booleans."""
        counts = torch.stack([is_correct, torch.ones_like(is_correct)])
        counts = counts.sum(1).float()
        all_reduce(counts)
        correct_count, total_count = counts
        momentum = (total_count / self.window).clamp(max=1)
        accuracy = correct_count / total_count.clamp(min=1)
        self.held_out_accuracy.lerp_(accuracy, momentum)

    def loss(
        self, features: Sequence[Tensor], samples: Sequence[DataSample]
    ) -> dict[str, Tensor]:
        """Compute the loss of every probe, excluding held-out images.

        Args:
            features: The backbone's outputs, each N x C x H x W.
            samples: N samples with ``gt_label`` and ``sample_idx``.

        Returns:
            ``loss_<layer>`` for each layer, summed over the learning rates.
        """
        logits = self(features)
        labels = self._get_labels(samples)
        labels = labels.view(-1, 1, 1).expand_as(logits[:, 0])
        losses = self.loss_module(
            logits.movedim(1, -1).flatten(0, -2),
            labels.flatten(),
            reduction_override='none',
        ).view_as(labels)
        if len(self.rates) > 1:
            indices = torch.tensor([sample.sample_idx for sample in samples])
            is_held_out = indices % self.hold_out == self.hold_out - 1
            is_held_out = is_held_out.to(labels.device)
            is_correct = logits.argmax(1) == labels
            self._update_held_out_accuracy(is_correct[is_held_out])
            losses = losses * ~is_held_out.view(-1, 1, 1)
        return {
            f'loss_{name}': loss
            for name, loss in zip(self.stems, losses.mean(0).sum(1))
        }

    def predict(
        self, features: Sequence[Tensor], samples: Sequence[DataSample]
    ) -> list[DataSample]:
        """Classify each image by the mean logits of its crops.

        Args:
            features: The backbone's outputs, each (N * crops) x C x H x W.
            samples: N samples.

        Returns:
            The samples. ``probe_labels`` has the prediction of every probe,
            and ``pred_label`` and ``pred_score`` that of the last layer.
        """
        if 'gt_label' in samples[0]:
            self._get_labels(samples)
        logits = self(features).unflatten(0, (len(samples), -1)).mean(1)
        best_indices = self.held_out_accuracy.argmax(1).tolist()
        for sample, sample_logits in zip(samples, logits):
            labels = {}
            for name, best_index, row in zip(
                self.stems, best_indices, sample_logits.argmax(0).tolist()
            ):
                labels[name] = row[best_index]
                for lr_mult, label in zip(self.rates, row):
                    labels[f'{name}@{lr_mult:g}'] = label
            scores = sample_logits[:, -1, best_indices[-1]].softmax(0)
            sample.set_pred_score(scores).set_pred_label(int(scores.argmax()))
            sample.set_field(labels, 'probe_labels')
        return list(samples)


def _compute_grid_size(channels: int) -> int:
    return max(1, round((POOLED_FEATURE_COUNT / channels) ** 0.5))


@MODELS.register_module()
class LinearProbes(_BaseProbes):
    """The linear probes of Zhang et al. (2016), on every backbone output.

    Each feature map is resized to about 9,400 values and standardized. Each
    layer's learning rate is selected on training images that are excluded
    from the loss, so the evaluation split does not influence it.

    Args:
        in_channels: The channels of each feature map, keyed by its name.
        num_classes: The number of classes.
        rates: Multipliers of the optimizer's learning rate. One classifier is
            trained for each; this needs the constructor ``ProbeRates``.
        hold_out: One training image in this many is held out to select the
            learning rate. With a single rate, none is.
        window: The approximate number of held-out images in the running mean
            of their accuracy.
        loss: The config of a loss with mmpretrain's interface, such as
            ``mmpretrain.LabelSmoothLoss``. The default is the cross-entropy.
    """

    def _build_stem(self, in_channels: int) -> nn.Module:
        return nn.Sequential(
            nn.UpsamplingBilinear2d(_compute_grid_size(in_channels)),
            nn.BatchNorm2d(in_channels, affine=False),
            nn.Flatten(),
        )

    def _build_classifier(self, in_channels: int, is_last: bool) -> nn.Module:
        in_features = in_channels * _compute_grid_size(in_channels) ** 2
        layer = nn.Linear(in_features, self.num_classes)
        # The problem is convex, and all learning rates should start equal.
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
        return layer


@MODELS.register_module()
class NonLinearProbes(_BaseProbes):
    """The non-linear probes of Gidaris et al. (2018).

    The remaining layers of AlexNet are trained from scratch on each frozen
    backbone output.

    Args:
        channels: The number of units of the two hidden linear layers.
        grid: The size to which the convolutional features are max-pooled.
        **kwargs: The arguments of ``LinearProbes``.
    """

    def __init__(
        self, channels: int = 4096, grid: int = 6, **kwargs: Any
    ) -> None:
        self.channels, self.grid = channels, grid
        super().__init__(**kwargs)

    def _build_classifier(self, in_channels: int, is_last: bool) -> nn.Module:
        layers = nn.Sequential()
        if not is_last:
            conv = nn.Conv2d(in_channels, 256, 3, 1, 1, bias=False)
            layers.append(append_norm_relu(conv))
            in_channels = conv.out_channels
        layers.extend([nn.AdaptiveMaxPool2d(self.grid), nn.Flatten()])
        for in_features in in_channels * self.grid**2, self.channels:
            layers.append(nn.Linear(in_features, self.channels, bias=False))
            layers.extend([nn.BatchNorm1d(self.channels), nn.ReLU(True)])
        return layers.append(nn.Linear(self.channels, self.num_classes))


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class ProbeRates(DefaultOptimWrapperConstructor):
    """Build an optimizer that gives each probe its own learning rate.

    Args:
        optim_wrapper_cfg: The config of the optimizer wrapper. Its learning
            rate is multiplied by each of the head's ``rates``.
        paramwise_cfg: Not supported; it must be empty.
    """

    def __call__(self, model: nn.Module) -> Any:
        if self.paramwise_cfg:
            raise UserError('Probes take model.head.rates, not paramwise_cfg.')
        lr_mults: dict[Tensor, Any] = {
            p: 1 for p in model.parameters() if p.requires_grad
        }
        for probe in model.modules():
            if hasattr(probe, 'lr_mult'):
                lr_mults |= dict.fromkeys(probe.parameters(), probe.lr_mult)
        groups = [
            dict(
                params=[p for p in lr_mults if lr_mults[p] == lr_mult],
                lr=self.base_lr * lr_mult,
            )
            for lr_mult in sorted(set(lr_mults.values()))
        ]
        optimizer = OPTIMIZERS.build({**self.optimizer_cfg, 'params': groups})
        return OPTIM_WRAPPERS.build(
            self.optim_wrapper_cfg,
            default_args=dict(type='OptimWrapper', optimizer=optimizer),
        )


@METRICS.register_module()
class ProbeAccuracy(BaseMetric):
    """The top-1 accuracy of each probe, in percent.

    ``top1/conv3`` is at the learning rate that training selected, and
    ``top1/conv3@0.1`` at that multiple of the optimizer's learning rate. The
    arguments are those of MMEngine's ``BaseMetric``.
    """

    default_prefix = 'top1'

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            target = int(sample['gt_label'])
            self.results.append(
                {k: v == target for k, v in sample['probe_labels'].items()}
            )

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        return {
            name: 100 * sum(result[name] for result in results) / len(results)
            for name in results[0]
        }
