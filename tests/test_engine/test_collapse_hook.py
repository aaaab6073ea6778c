"""Detection of feature collapse."""

import re
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook

from mmsynssl.config.loading import build_runner
from mmsynssl.engine.hooks.collapse_hook import compute_relative_std


def test_relative_std_matches_closed_form():
    assert compute_relative_std(torch.tensor([[3.0, 0], [3, 0]])) == 0
    assert compute_relative_std(torch.zeros(4, 2, 3, 3)) == 0
    actual = compute_relative_std(torch.tensor([[1.0], [7]]))
    assert actual == pytest.approx(3 / 5)


@pytest.mark.slow
def test_collapse_is_logged_once_after_it_occurs(small_config):
    class ZeroWeightsHook(Hook):
        def after_train_iter(self, runner, batch_idx, **_):
            if batch_idx >= 1:
                runner.model.backbone.conv5.conv.weight.data.zero_()

    options = {
        'default_hooks.collapse': dict(type='CollapseHook', interval=2),
        'train_cfg.max_iters': 6,
        'train_cfg.val_begin': 99,
    }
    runner = build_runner(small_config(options=options))
    runner.register_hook(ZeroWeightsHook())
    runner.train()
    (log_path,) = Path(runner.work_dir).glob('*/*.log')
    warning = r'collapse at step (\d).*the backbone'
    assert re.findall(warning, log_path.read_text()) == ['4']
    assert not runner.model.backbone._forward_hooks
