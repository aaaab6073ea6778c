"""Selection of the device on which a test runs."""

import os
from contextlib import contextmanager

import pytest
import torch

GPU_COUNT = torch.cuda.device_count() if torch.cuda.is_available() else 0
if GPU_COUNT:
    torch.cuda.init()  # it reads CUDA_VISIBLE_DEVICES, which tests change
_VISIBLE_DEVICES = os.environ.get('CUDA_VISIBLE_DEVICES')


@contextmanager
def use_device(device):
    """Run this process and its children on ``'cpu'`` or ``'cuda'``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('mmengine.device.utils.DEVICE', device)
        patch.setattr('torch.cuda.is_available', lambda: device == 'cuda')
        visible_devices = _VISIBLE_DEVICES if device == 'cuda' else ''
        if visible_devices is None:
            patch.delenv('CUDA_VISIBLE_DEVICES', raising=False)
        else:
            patch.setenv('CUDA_VISIBLE_DEVICES', visible_devices)
        yield
