import pytest

from mmsynssl.apis import train
from mmsynssl.engine.device import check_gpu
from mmsynssl.utils import UserError


@pytest.fixture
def set_driver_output(tmp_path, monkeypatch):
    """Installs an ``nvidia-smi`` beside a torch that sees no GPU."""

    def set_output(text):
        (tmp_path / 'nvidia-smi').write_text(f'#!/bin/sh\necho "{text}"\n')
        (tmp_path / 'nvidia-smi').chmod(0o755)

    monkeypatch.setenv('PATH', str(tmp_path), prepend=':')
    monkeypatch.delenv('CUDA_VISIBLE_DEVICES')
    monkeypatch.setattr('torch.cuda.device_count', lambda: 0)
    return set_output


@pytest.mark.parametrize(
    'output',
    [
        'GPU 0: Tesla V100 (UUID: GPU-0)',
        'Failed to initialize NVML: Driver/library version mismatch',
    ],
)
def test_training_is_rejected_if_torch_cannot_use_the_gpu(
    set_driver_output, small_config, monkeypatch, output
):
    set_driver_output(output)
    with pytest.raises(UserError, match='Update the driver.*VISIBLE_DEVICES'):
        train(small_config())
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '')
    assert check_gpu() is None


def test_driver_without_a_gpu_is_accepted(set_driver_output):
    set_driver_output('No devices found.')
    assert check_gpu() is None


def test_wheel_without_kernels_for_the_gpu_is_rejected(monkeypatch):
    def fail_to_launch(*args, **kwargs):
        raise RuntimeError('CUDA error: no kernel image is available\nDetails')

    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'cuda')
    monkeypatch.setattr('torch.ones', fail_to_launch)
    with pytest.raises(UserError, match='no kernel image.*install the torch'):
        check_gpu()
