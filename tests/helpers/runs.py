"""Launchers of the tools, and overrides that shrink the paper's config."""

import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SITE_DIRECTORY = str(ROOT / 'tests/helpers/site')
PAPER_CONFIG = ROOT / 'configs/synssl/alexnet_scenenet.py'

_DECODERS = [
    f'model.physical_heads.{task}.decoder'
    for task in ('depth', 'contour', 'normal')
]
_PIPELINES = [
    f'{loader}.dataset.pipeline'
    for loader in (
        'train_dataloader',
        'val_dataloader',
        'test_dataloader',
        'default_hooks.adaptation.dataloader',
    )
]
SMALL_OPTIONS = {
    'model.data_preprocessor.input_size': 67,
    'model.neck.channels': 16,
    'model.contrastive_head.hidden_channels': 16,
    'model.contrastive_head.out_channels': 8,
    **{f'{decoder}.channels': 4 for decoder in _DECODERS},
    **{f'{pipeline}.0.size': 75 for pipeline in _PIPELINES},
    **{f'{pipeline}.1.size': 67 for pipeline in _PIPELINES},
    **{p.replace('dataset.pipeline', 'num_workers'): 0 for p in _PIPELINES},
    'default_hooks.adaptation.network.channels': 8,
    'default_hooks.logger.interval': 1,
    'train_dataloader.batch_size': 2,
    'train_cfg.max_iters': 2,
}


def format_cfg_options(options):
    """Format a dict as ``--cfg-options`` arguments."""
    return ['--cfg-options', *(f'{k}={v}' for k, v in options.items())]


def start_training(runner):
    """Set up a runner for training without running an iteration."""

    def call_start_hooks():
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')

    runner.train_loop.run = call_start_hooks
    runner.train()
    return runner


def find_free_port():
    with socket.socket() as listener:
        listener.bind(('127.0.0.1', 0))
        return listener.getsockname()[1]


def run_command(*command, check=True, **variables):
    """Run a script of tools/, or any command, in this environment."""
    port = find_free_port()
    tool = ROOT / 'tools' / str(command[0])
    if tool.is_file():
        start = [sys.executable, tool] if tool.suffix == '.py' else [tool]
        command = *start, *command[1:]
    path = f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}'
    environment = {**os.environ, 'PORT': str(port), 'PATH': path, **variables}
    result = subprocess.run(
        list(map(str, command)),
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    if check:
        assert result.returncode == 0, result.stdout + result.stderr
    return result
