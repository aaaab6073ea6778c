"""The number of floating-point operations that a stage costs.

Unlike time, it is the same on every machine, at any load, and after resuming.
Matrix products, convolutions and attention are counted.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.dist import get_world_size
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mmsynssl.config.loading import build_dataset
from mmsynssl.engine.batch_plan import plan_batches
from mmsynssl.engine.dataloader import seed_cpu

# BatchNorm after global pooling cannot train on a single sample.
_MEASURED_BATCH_SIZE = 2


def _count_convolution_backward(
    output_shape: Sequence[int],
    input_shape: Sequence[int],
    weight_shape: Sequence[int],
    *arguments: Any,
    **_: Any,
) -> int:
    """Replace torch's formula, which ignores groups in the weight gradient."""
    *_arguments, is_transposed, _padding, _groups, gradient_mask = arguments
    batch_size, _channels, *size = (
        input_shape if is_transposed else output_shape
    )
    forward = 2 * math.prod([batch_size, *size, *weight_shape])
    return forward * sum(gradient_mask[:2])


def count_flops(function: Callable[[], Any]) -> int:
    """Return the number of floating-point operations of calling a function."""
    formulas = {
        torch.ops.aten.convolution_backward: _count_convolution_backward
    }
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), counter:
        function()
    return counter.get_total_flops()


def _build_model(config: Config) -> Any:
    seed_cpu(0)  # random crops may differ in size
    return revert_sync_batchnorm(MODELS.build(copy.deepcopy(config.model)))


def get_samples_per_iteration(config: Config) -> int:
    """Return the number of samples that all ranks load in one iteration."""
    count = config.optim_wrapper.get('accumulative_counts', 1)
    plan = plan_batches(config.train_dataloader, get_world_size(), count)
    return plan.batch_size * get_world_size()


def count_training_flops(config: Config, sample_count: int | None) -> float:
    """Count the operations of training a model, from one step on the CPU.

    Args:
        config: The config that trains the model on labeled data.
        sample_count: The number of samples in all iterations, or ``None`` for
            the length in ``config``.

    Returns:
        The operations of all forward and backward passes. With a
        ``FeatureCacheHook``, the backbone counts once for each image.
    """
    model, dataset = _build_model(config), build_dataset(config, 'train')
    if sample_count is None and config.train_cfg.get('max_epochs'):
        sample_count = config.train_cfg.max_epochs * len(dataset)
    elif sample_count is None:
        batch_size = get_samples_per_iteration(config)
        sample_count = config.train_cfg.max_iters * batch_size
    batch = pseudo_collate([dataset[0] for _ in range(_MEASURED_BATCH_SIZE)])
    data = model.train().data_preprocessor(batch, True)
    total = sample_count * count_flops(
        lambda: model.parse_losses(model(**data, mode='loss'))[0].backward()
    )
    if 'FeatureCacheHook' in str(config.get('custom_hooks')):
        hit_count = max(0, sample_count - len(dataset))
        total -= hit_count * count_flops(
            lambda: model.backbone(data['inputs'])
        )
    return total / _MEASURED_BATCH_SIZE


@torch.no_grad()
def count_prediction_flops(config: Config) -> int:
    """Count the operations of a model on the first test image of a config."""
    model = _build_model(config).eval()
    batch = pseudo_collate([build_dataset(config, 'test')[0]])
    return count_flops(lambda: model.test_step(batch))
