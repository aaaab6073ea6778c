"""The patches that the commands and the runner apply to logging."""

import copy
import pickle

import pytest
from mmengine.logging import HistoryBuffer, MMLogger

from mmsynssl.compat import install_logging_patches


@pytest.fixture(autouse=True)
def install_patches():
    install_logging_patches()


def test_history_appends_without_copying_and_keeps_max_length():
    history, copy_count = HistoryBuffer([0], [1], max_length=300), 0
    for value in range(1, 1000):
        storage = history.data[0].base
        history.update(value, 2)
        copy_count += history.data[0].base is not storage
        if value == 500:
            history = pickle.loads(pickle.dumps(copy.deepcopy(history)))
    assert history.data[0].tolist() == list(range(700, 1000))
    assert history.mean(2) == (998 + 999) / 4
    assert copy_count < 10


@pytest.mark.parametrize('log_level', ['INFO', 'DEBUG'])
def test_routine_messages_appear_only_at_debug_level(log_level, capsys):
    logger = MMLogger(f'test_{log_level}', log_level=log_level)
    logger.info('Exp name: example')
    logger.info('Iter(train) [1/2]')
    output = capsys.readouterr().out
    assert 'Iter(train)' in output
    assert ('Exp name' in output) == (log_level == 'DEBUG')
