"""Probes, benchmarks and self-training from ``timm/NAME``, offline."""

import json

import numpy as np
import pytest

from mmsynssl.apis.backbones import load_backbone
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.utils import hash_file
from mmsynssl.workflows.benchmark import run_benchmark
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers import classification_data, selftrain_runs
from tests.helpers.dense_data import write_image
from tests.helpers.runs import ROOT
from tests.helpers.timm_models import CACHED_NAME, isolate_hub, save_to_cache


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    isolate_hub(monkeypatch, tmp_path)
    return save_to_cache(tmp_path)


def test_probe_scores_each_stage(tmp_path):
    for index in range(16):
        split, label = 'train' if index < 12 else 'val', index % 2
        path = tmp_path / f'data/{split}/{label}/{index}.jpg'
        color = 200 * label, index, 99
        write_image(path, np.full((20, 20, 3), color, np.uint8))
    out = tmp_path / 'probe.json'
    data_root = tmp_path / 'data'
    main(['probe', CACHED_NAME, str(data_root), f'--out={out}', '--size=50'])
    result = json.loads(out.read_text())
    scores = result['scores']['pretrained']
    assert list(scores) == ['stage1', 'stage2', 'stage3', 'stage4']
    assert scores['stage4']['linear'] == 100
    digest = hash_file(find_checkpoint(CACHED_NAME))
    assert result['checkpoint_sha256'] == digest


def test_benchmark_trains_probes_on_frozen_weights(
    model, tmp_path, monkeypatch
):
    classification_data.write_imagenet(tmp_path / 'imagenet')
    monkeypatch.setenv('MMSYNSSL_DATA', str(tmp_path))
    source = ROOT / 'configs/benchmarks/classification/linear_imagenet.py'
    classification_data.write_small_config(source, tmp_path)
    suite = str(tmp_path / source.name)
    result = run_benchmark(CACHED_NAME, suite, tmp_path / 'out')
    runs = result['parts'][source.stem]['runs']
    expected = model.blocks[0].attn.qkv.weight
    for name, is_pretrained in ('ours', True), ('random', False):
        assert 'top1/stage4' in runs[name]['metrics']
        network = load_backbone(runs[name]['work_dir']).network.timm_model
        actual = network.blocks[0].attn.qkv.weight
        assert actual.equal(expected) == is_pretrained


def test_self_training_changes_only_adapted_layers(model, tmp_path):
    selftrain_runs.write_data(tmp_path)
    options = {
        'data_preprocessor.mean': [0] * 3,
        'data_preprocessor.std': [255] * 3,
        'model.decode_head.in_channels': [64],
        'model.backbone': dict(
            _delete_=True,
            type='mmsynssl.TransferBackbone',
            adapter_rank=2,
            adapter_layers='qkv',
            init_cfg=dict(type='Pretrained', checkpoint=CACHED_NAME),
        ),
    }
    work_dir = tmp_path / 'out'
    run_selftrain(
        selftrain_runs.build_small_config(tmp_path, work_dir, options)
    )
    expected = model.blocks[0].attn
    for stage in 'teacher', 'student', 'student_ft':
        network = load_backbone(work_dir / stage).network.timm_model
        actual = network.blocks[0].attn
        assert actual.proj.weight.equal(expected.proj.weight)
        assert not actual.qkv.weight.equal(expected.qkv.weight)
