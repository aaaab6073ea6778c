"""Every command that uses a device, on a real GPU."""

import pytest
import torch

from mmsynssl.cli import main
from tests.helpers.commands import (
    COMMAND_NAMES,
    CPU_COMMANDS,
    prepare_commands,
)


@pytest.fixture(scope='module')
def commands(pretraining_data, tmp_path_factory):
    return prepare_commands(tmp_path_factory.mktemp('gpu'), pretraining_data)


def count_gpu_allocations():
    return torch.cuda.memory_stats().get('allocation.all.allocated', 0)


@pytest.mark.gpu
@pytest.mark.parametrize('name', COMMAND_NAMES)
def test_command_runs_on_gpu(name, commands):
    command = commands[name]
    prerequisite = commands.get(command.prerequisite)
    if prerequisite and not prerequisite.output_file.exists():
        main(prerequisite.argv)
    allocation_count = count_gpu_allocations()
    main(command.argv)
    assert command.output_file.is_file()
    assert name in CPU_COMMANDS or count_gpu_allocations() > allocation_count
