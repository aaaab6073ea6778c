from unittest import mock

import mmengine.config.config
import pytest
from mmengine import Config
from yapf.yapflib.yapf_api import FormatCode

from mmsynssl.compat import install_logging_patches
from mmsynssl.compat.mmengine_config_text import cache_formatting
from mmsynssl.utils.signals import TerminationRequested


def test_config_is_formatted_again_only_after_a_change(monkeypatch):
    format_code = mock.Mock(wraps=FormatCode)
    monkeypatch.setattr(mmengine.config.config, 'FormatCode', format_code)
    cache_formatting(mmengine.config.config)
    config = Config(dict(size=1))
    assert config.pretty_text == config.pretty_text == 'size = 1\n'
    assert format_code.call_count == 1
    config.size = 2
    assert config.pretty_text == 'size = 2\n'


@pytest.mark.parametrize(
    ('raised', 'expected'),
    [
        (TerminationRequested, TerminationRequested),
        (KeyboardInterrupt, KeyboardInterrupt),
        (ValueError, SyntaxError),
    ],
)
def test_only_formatting_errors_become_syntax_errors(
    monkeypatch, raised, expected
):
    install_logging_patches()
    format_code = mock.Mock(side_effect=raised)
    monkeypatch.setattr(mmengine.config.config, 'FormatCode', format_code)
    with pytest.raises(expected):
        str(Config(dict(size=1)).pretty_text)
