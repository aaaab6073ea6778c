"""Loading checkpoints with ``weights_only=True``."""

import os

import numpy as np
import pytest
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader

from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.utils import UserError


def test_upstream_checkpoint_is_readable(tmp_path):
    content = dict(
        state_dict=dict(weight=torch.ones(2)),
        meta=dict(options=ConfigDict(a=1), best=np.float64(0.5)),
        message_hub=dict(log_scalars=dict(loss=HistoryBuffer([1.0], [1]))),
    )
    torch.save(content, tmp_path / 'upstream.pth')
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / 'upstream.pth'))
    assert loaded['state_dict']['weight'].tolist() == [1, 1]


def test_checkpoint_with_code_is_rejected_without_execution(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'ran'),)

    torch.save(dict(state_dict=Code()), tmp_path / 'code.pth')
    with pytest.raises(UserError, match='code.pth.*could run code'):
        read_checkpoint(tmp_path / 'code.pth')
    assert not (tmp_path / 'ran').exists()


@pytest.mark.parametrize('length', [0, 3, 1000, -10])
def test_truncated_checkpoint_is_named(pretrained, tmp_path, length):
    complete = (pretrained / 'iter_2.pth').read_bytes()
    (tmp_path / 'truncated.pth').write_bytes(complete[:length])
    with pytest.raises(UserError, match='truncated.pth is truncated'):
        read_checkpoint(tmp_path / 'truncated.pth')


@pytest.mark.parametrize('text', ['<html>', 'version https://git-lfs', 'JJ'])
def test_failed_download_is_reported_as_corrupt(tmp_path, text):
    (tmp_path / 'page.pth').write_text(text)
    with pytest.raises(UserError, match='page.pth.*not a checkpoint'):
        read_checkpoint(tmp_path / 'page.pth')


def test_newer_format_version_is_rejected(tmp_path):
    torch.save(dict(meta=dict(format_version=99)), tmp_path / 'new.pth')
    with pytest.raises(UserError, match='version 99.*Upgrade'):
        read_checkpoint(tmp_path / 'new.pth')
