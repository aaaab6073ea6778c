"""The patches that only a new interpreter can show."""

import os
import subprocess
import sys

import pytest

from tests.helpers.runs import run_command


def test_import_applies_only_the_required_patches(tmp_path):
    metadata = tmp_path / 'transformers-5.0.0.dist-info' / 'METADATA'
    metadata.parent.mkdir()
    metadata.write_text('Name: transformers\nVersion: 5.0.0\n')
    code = (
        'import sys, mmsynssl\n'
        'assert "torch" not in sys.modules\n'
        'import mmdet.models, mmpretrain.models, mmseg.models\n'
        'assert "mmpretrain.models.multimodal.blip" not in sys.modules\n'
        'assert "mmsynssl.compat.mmengine_logging" not in sys.modules\n'
        'assert "mmsynssl.compat.mmengine_history" not in sys.modules'
    )
    run_command(sys.executable, '-c', code, PYTHONPATH=str(tmp_path))


def test_yapf_cache_is_complete_before_rename(tmp_path):
    script = tmp_path / 'first_import.py'
    script.write_text(
        """
import pickle, sys
def read_as_another_rank(event, arguments):
    if event == 'os.rename' and str(arguments[1]).endswith('.pickle'):
        with open(arguments[0], 'rb') as file:
            print('complete', len(pickle.load(file)))
sys.addaudithook(read_as_another_rank)
import mmsynssl, mmengine
"""
    )
    result = subprocess.run(
        [sys.executable, script],
        env={**os.environ, 'XDG_CACHE_HOME': str(tmp_path / 'empty')},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout.count('complete') == 2


@pytest.mark.parametrize(
    'platform, name', [('darwin', 'macOS'), ('win32', 'Windows')]
)
def test_unsupported_platform_prints_one_message(platform, name):
    def run_simulated(statement):
        code = (
            # The standard library must see the real platform.
            'import argparse, asyncio, os, shutil, signal, sys, wrapt\n'
            f'sys.platform = {platform!r}\n'
            'sys.modules["fcntl"] = None\n'
            'del os.fork, os.register_at_fork, signal.sigwaitinfo\n'
            'from mmsynssl.cli import main\n'
        )
        return run_command(sys.executable, '-c', code + statement, check=False)

    for argv in ['check'], ['render', 'out'], ['train', 'config.py']:
        result = run_simulated(f'main({argv})')
        (message,) = result.stderr.splitlines()
        assert (
            result.returncode == 1 and 'Linux' in message and name in message
        )
    assert run_simulated('main(["--version"])').returncode == 0
    result = run_simulated('import mmsynssl.utils.signals')
    assert f'this system is {name}' in result.stderr.splitlines()[-1]
