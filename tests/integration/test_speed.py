import importlib
import sys

import pytest
import torch

from mmsynssl.apis import load_config
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError
from tests.helpers.runs import PAPER_CONFIG, ROOT, run_command

BENCHMARKS = ROOT / 'tools/benchmarks'


@pytest.fixture
def import_script(monkeypatch):
    for directory in BENCHMARKS, BENCHMARKS / 'peers':
        monkeypatch.syspath_prepend(directory)
    return importlib.import_module


@pytest.mark.extended
def test_row_is_measured_and_failing_peer_is_skipped(tmp_path):
    out = tmp_path / 'speed.json'
    result = run_command(
        *('benchmarks/speed.py', 'render', 'alexnet', '--tiny'),
        *('--out', out, '--blender-python', tmp_path / 'absent'),
    )
    assert 'render is left out' in result.stderr
    assert '| `alexnet` | views/s |' in result.stdout
    assert '| `render` | | | | | not measured |' in result.stdout
    assert not out.exists()


def test_steps_are_counted_after_the_warm_up(import_script, monkeypatch):
    harness = import_script('harness')
    clock = iter([10.0, 11.0, 14.0])
    monkeypatch.setattr(harness, 'monotonic', lambda: next(clock))
    lines = 'for i in range(1, 9): print(f"step {5 * i} data_time: 0.1")'
    timing = harness.time_steps(
        [sys.executable, '-c', lines], 32, 0, warmup_lines=2
    )
    assert timing['rate'] == 32 * 10 / 4
    assert timing['waiting'] == pytest.approx(0.1 * 10 / 4)
    with pytest.raises(UserError, match='(?s)ended early.*ZeroDivision'):
        harness.time_steps(
            [sys.executable, '-c', '1 / 0'], 32, 0, warmup_lines=1
        )


def test_plain_peer_computes_the_same_loss(import_script):
    plain = import_script('plain_step')
    config = load_config(PAPER_CONFIG).model
    config.neck.channels = 8
    config.contrastive_head.update(hidden_channels=6, out_channels=6)
    for head in config.physical_heads.values():
        head.decoder.channels = 4
    torch.manual_seed(0)
    ours, peer = MODELS.build(config), plain.Model(8, 6, 4)
    for a, b in zip(ours.parameters(), peer.parameters(), strict=True):
        b.data.copy_(a)
    images, *maps = plain.generate_batch(4)
    targets = dict(zip(('depth', 'contour', 'normal'), maps))
    torch.testing.assert_close(
        sum(ours.loss(images, targets).values()),
        peer.loss(peer.backbone(images), *maps),
        atol=1e-3,
        rtol=1e-3,
    )
