"""Detection of GPUs that are installed but that torch cannot use."""

import os
import shutil
import subprocess

import torch
from mmengine.device import get_device

from mmsynssl.utils import UserError

_CPU_HINT = 'To run on the CPU, set CUDA_VISIBLE_DEVICES= (empty).'
_WHEEL_HINT = (
    'install the torch and torchvision wheels for your GPU and driver '
    '(https://pytorch.org/get-started/locally)'
)


def _has_visible_gpu() -> bool:
    """Ask the driver, which also answers when torch cannot use it."""
    if os.environ.get('CUDA_VISIBLE_DEVICES', '0').strip() in ('', '-1'):
        return False
    if torch.cuda.device_count():
        return True
    if not shutil.which('nvidia-smi'):
        return False
    output = subprocess.run(
        ['nvidia-smi', '-L'], capture_output=True, text=True
    ).stdout
    return output.startswith('GPU ') or 'version mismatch' in output


def _describe_torch() -> str:
    cuda = torch.version.cuda
    return f'torch {torch.__version__} ({f"CUDA {cuda}" if cuda else "CPU"})'


def check_gpu() -> str | None:
    """Run one kernel on this process's GPU, if the machine has one.

    Returns:
        The name of the GPU, or ``None`` if no GPU is visible.

    Raises:
        UserError: If a GPU is visible and torch cannot compute on it.
    """
    if get_device() != 'cuda':
        if not _has_visible_gpu():
            return None
        raise UserError(
            f'This machine has an NVIDIA GPU, but {_describe_torch()} cannot '
            'use it. Update the driver until `nvidia-smi` reports at least '
            f"torch's CUDA version, or {_WHEEL_HINT}. {_CPU_HINT}"
        )
    try:
        torch.ones(1, device='cuda').add_(1).item()
        return torch.cuda.get_device_name()
    except RuntimeError as error:
        reason = str(error).partition('\n')[0]
        fix = 'free its memory' if 'out of memory' in reason else _WHEEL_HINT
        raise UserError(
            f'{_describe_torch()} cannot run a kernel on the GPU: {reason}. '
            f'To use it, {fix}. {_CPU_HINT}'
        ) from error
