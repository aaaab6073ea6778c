"""Exceptions that end a command with one message."""

from unittest import mock

import pytest
import torch

from mmsynssl.cli import main


@pytest.mark.parametrize(
    'error, expected',
    [
        (
            ImportError('libGL.so.1: cannot open shared object file'),
            'opencv-contrib-python-headless',
        ),
        (torch.OutOfMemoryError('CUDA out of memory'), 'accumulative_counts'),
    ],
)
def test_message_names_the_fix(error, expected):
    with (
        mock.patch('mmsynssl.cli.report.run', side_effect=error),
        pytest.raises(SystemExit, match=expected),
    ):
        main(['report', 'run'])
