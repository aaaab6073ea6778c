"""Process groups on CPUs, which MMEngine's launchers do not support.

They select a CUDA device even when there is none. They also never destroy the
process group, so gloo's threads can abort a rank while Python shuts down.
"""

import atexit
import gc
import os
from typing import Any

import torch
from mmengine import dist
from mmengine.device import get_device

from mmsynssl.utils import UserError

# By launcher: the variables that hold the rank and the rank on this machine.
_RANK_VARIABLES = dict(
    pytorch=('RANK', 'LOCAL_RANK'),
    slurm=('SLURM_PROCID', 'SLURM_LOCALID'),
    mpi=('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_LOCAL_RANK'),
)


def _destroy_process_group() -> None:
    if dist.is_distributed():
        gc.collect()  # unreachable models still refer to the group
        torch.distributed.destroy_process_group()


def _check_launcher(launcher: str) -> None:
    rank_variable, local_rank_variable = _RANK_VARIABLES[launcher]
    if rank_variable not in os.environ:
        raise UserError(
            f'The launcher is {launcher}, but {rank_variable} is not set. '
            'Start the ranks with tools/dist_*.sh or tools/slurm_*.sh, or '
            'omit --launcher.'
        )
    local_rank = int(os.environ.get(local_rank_variable, 0))
    if get_device() == 'cuda' and local_rank >= torch.cuda.device_count():
        raise UserError(
            f'{local_rank_variable} is {local_rank}, but only '
            f'{torch.cuda.device_count()} GPU(s) are visible. Start one rank '
            'for each GPU.'
        )


def init_dist(launcher: str, **options: Any) -> None:
    """Join the process group, unless this process is in it or runs alone.

    Args:
        launcher: ``'none'``, ``'pytorch'``, ``'slurm'`` or ``'mpi'``.
        **options: The config's ``dist_cfg``. CPU ranks always use gloo.

    Raises:
        UserError: If the launcher has not started this process, or has
            started more ranks than there are GPUs.
    """
    if launcher == 'none' or dist.is_distributed():
        return
    if launcher in _RANK_VARIABLES:
        _check_launcher(launcher)
    if get_device() == 'cuda':
        # Destroying an NCCL group can wait for ranks that wait for this one.
        return dist.init_dist(launcher, **options)
    set_device = torch.cuda.set_device
    torch.cuda.set_device = lambda device: None
    try:
        dist.init_dist(launcher, **{**options, 'backend': 'gloo'})
    finally:
        torch.cuda.set_device = set_device
    atexit.register(_destroy_process_group)
