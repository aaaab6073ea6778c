"""Division of a schedule's global batch between ranks and micro-batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class BatchPlan:
    """The batch sizes of a training run.

    Attributes:
        batch_size: Number of samples that one rank loads in an iteration.
        micro_batch_count: Number of forward passes that share those samples.
        global_batch_size: Number of samples in one optimizer update, over all
            ranks and accumulated passes.
        requested_size: The dataloader's ``global_batch_size``, or ``None`` if
            its ``batch_size`` applies.
    """

    batch_size: int
    micro_batch_count: int
    global_batch_size: int
    requested_size: int | None


def plan_batches(
    dataloader: Mapping[str, Any], world_size: int, accumulative_counts: int
) -> BatchPlan:
    """Compute the batch sizes that a dataloader config stands for.

    With ``global_batch_size``, an iteration is one optimizer update whatever
    ``world_size`` and ``accumulative_counts`` are, so schedules need no
    change. The size is rounded to the nearest one that divides evenly.

    A ``batch_size`` takes precedence and has MMEngine's meaning: it is the
    size on one rank, and an update takes ``accumulative_counts`` iterations.

    Args:
        dataloader: A dataloader config.
        world_size: Number of ranks.
        accumulative_counts: Number of forward passes in one update.

    Returns:
        The sizes for one rank.
    """
    batch_size = dataloader.get('batch_size')
    requested_size = dataloader.get('global_batch_size')
    if batch_size or not requested_size:
        batch_size = batch_size or 1
        global_size = batch_size * world_size * accumulative_counts
        return BatchPlan(batch_size, 1, global_size, None)
    rank_size = max(1, requested_size / world_size)
    count = min(accumulative_counts, round(rank_size))
    batch_size = round(rank_size / count) * count
    return BatchPlan(
        batch_size, count, batch_size * world_size, requested_size
    )
