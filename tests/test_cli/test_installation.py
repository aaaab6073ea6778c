"""``mmsynssl check`` on broken installations."""

from unittest import mock

import pytest

from mmsynssl.cli import installation, main


@pytest.mark.parametrize(
    'error, versions, expected',
    [
        (ImportError('libGL.so.1: no such file'), {}, 'python-headless$'),
        (
            RuntimeError('operator torchvision::nms does not exist'),
            {},
            'reinstall torch torchvision$',
        ),
        (
            AssertionError('MMCV==2.2.0 is used but incompatible'),
            {'mmcv-lite': '2.2.0', 'regex': None},
            r'-m pip install mmcv-lite==2\.1\.0 .?regex\S*$',
        ),
    ],
)
def test_check_prints_the_command_that_fixes(
    error, versions, expected, capsys
):
    def import_module(name):
        if name.endswith('detection'):
            raise error

    get_version = installation._get_version
    with (
        mock.patch.object(
            installation, 'importlib', import_module=import_module
        ),
        mock.patch.object(
            installation,
            '_get_version',
            lambda name: versions.get(name, get_version(name)),
        ),
        pytest.raises(SystemExit, match=expected),
    ):
        main(['check'])
    output = capsys.readouterr().out
    assert 'detection: BROKEN' in output and 'rendering: ready' in output


@pytest.mark.slow
def test_check_rejects_a_gpu_that_torch_cannot_use(monkeypatch):
    monkeypatch.delenv('CUDA_VISIBLE_DEVICES', raising=False)
    monkeypatch.setattr('mmsynssl.engine.device.get_device', lambda: 'cpu')
    monkeypatch.setattr('torch.cuda.device_count', lambda: 1)
    with pytest.raises(SystemExit, match='(?s)1 problem.*Update the driver'):
        main(['check'])


@pytest.mark.slow
def test_check_prints_the_gpu_name(monkeypatch, capsys):
    monkeypatch.setattr('mmsynssl.engine.device.check_gpu', lambda: 'H100')
    monkeypatch.setattr('torch.cuda.device_count', lambda: 2)
    main(['check'])
    assert '2 GPU(s) (H100)' in capsys.readouterr().out
