"""Every command that uses a device, on a simulated one.

As a script, this module is the subprocess that owns the device:
``python -m tests.integration.test_simulated_device DIRECTORY``.
"""

import gc
import json
import sys
import traceback
from pathlib import Path

import torch

from mmsynssl.cli import main
from mmsynssl.models import AlexNet
from tests.helpers import runs, simulated_device
from tests.helpers.commands import (
    COMMAND_NAMES,
    CPU_COMMANDS,
    prepare_commands,
)

# Each is applied to the backbone's input during `predict`.
PLANTED_OPERATIONS = dict(
    numpy=lambda images: images.numpy(),
    mixed_devices=lambda images: images - torch.zeros(3, 1, 1),
    cpu_indexed_by_device=lambda images: torch.ones(3)[images[0, :, 0, 0] > 0],
)


def run_command(argv):
    """Run ``mmsynssl``; return its traceback or None, and its kernel count."""
    kernel_count, error = simulated_device.get_kernel_count(), None
    gc.freeze()  # MMEngine runs a full collection for each dataset it builds
    try:
        main(argv)
    except (Exception, SystemExit):
        error = traceback.format_exc()
    kernel_count = simulated_device.get_kernel_count() - kernel_count
    return dict(error=error, kernel_count=kernel_count)


def plant_operation(operation):
    """Return a context in which AlexNet applies ``operation`` to its input."""

    def hook(module, args):
        if isinstance(module, AlexNet):
            operation(args[0])

    return torch.nn.modules.module.register_module_forward_pre_hook(hook)


def run_all_commands(root):
    """Run the commands in ``commands.json``, and write ``results.json``."""
    simulated_device.install_simulated_device()
    commands = json.loads((root / 'commands.json').read_text())
    results = {name: run_command(argv) for name, argv in commands.items()}
    for name, operation in PLANTED_OPERATIONS.items():
        with plant_operation(operation):
            argv = [*commands['predict'], '--out', str(root / name)]
            results[name] = run_command(argv)
    (root / 'results.json').write_text(json.dumps(results))


def test_commands_run_on_device_and_planted_errors_fail(
    pretraining_data, tmp_path, subtests
):
    """One test, so that parallel workers do not each run the subprocess."""
    commands = prepare_commands(tmp_path, pretraining_data)
    assert tuple(commands) == COMMAND_NAMES
    argvs = {name: command.argv for name, command in commands.items()}
    (tmp_path / 'commands.json').write_text(json.dumps(argvs))
    runs.run_command(
        *(sys.executable, '-m', 'tests.integration.test_simulated_device'),
        tmp_path,
        PYTHONPATH=f'{runs.ROOT}:{runs.SITE_DIRECTORY}',
    )
    results = json.loads((tmp_path / 'results.json').read_text())

    for name, command in commands.items():
        with subtests.test(name):
            assert results[name]['error'] is None, results[name]['error']
            assert command.output_file.is_file()
            assert name in CPU_COMMANDS or results[name]['kernel_count'] > 0
    assert 'device type tensor to numpy' in results['numpy']['error']
    assert "'other' of aten.sub" in results['mixed_devices']['error']
    assert "'self' of aten.index" in results['cpu_indexed_by_device']['error']


if __name__ == '__main__':
    run_all_commands(Path(sys.argv[1]))
