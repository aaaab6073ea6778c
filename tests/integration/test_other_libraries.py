"""``::`` bases, and our components in upstream configs and tools."""

import json
import sys

import pytest
import torch
from mmengine import Config

from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from tests.helpers import runs, selftrain_runs
from tests.helpers.dense_data import write_voc_detection
from tests.integration.test_docs.manual import shrink_config

SEGMENTOR = """
_base_ = 'mmseg::fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024.py'
head = dict(num_classes=3, in_channels=256, in_index=0, channels=8)
model = dict(
    data_preprocessor=dict(mean=[0, 0, 0], std=[255, 255, 255]),
    backbone=dict(
        _delete_=True,
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        frozen_stages=1,
        init_cfg=dict(type='Pretrained', checkpoint='pretrained'),
    ),
    decode_head=head,
    auxiliary_head=None,
)
data = dict(
    type='mmsynssl.MaskDataset',
    data_root='.',
    data_prefix=dict(img_path='images/train', seg_map_path='masks/train'),
    metainfo=dict(classes=['red', 'green', 'blue']),
)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=data)
default_hooks = dict(checkpoint=dict(save_last=True))
"""
DETECTOR = """
_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'
model = dict(
    backbone=dict(init_cfg=None),
    neck=dict(out_channels=8),
    bbox_head=dict(num_classes=20, in_channels=8, feat_channels=8),
    test_cfg=dict(score_thr=0),
)
data = dict(
    type='mmsynssl.VOCDetDataset',
    data_root='VOCdevkit/VOC2007',
    ann_file='ImageSets/Main/trainval.txt',
    data_prefix=dict(_delete_=True, sub_data_root=''),
)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=data)
val_evaluator = dict(_delete_=True, type='mmsynssl.VOC07Metric')
test_evaluator = val_evaluator
optim_wrapper = dict(optimizer=dict(_delete_=True, type='mmsynssl.ConvMuon'))
"""


@pytest.fixture
def train_with_tool(tmp_path, monkeypatch):
    """Return a function that trains a reduced config with upstream's tool."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, 'path', list(sys.path))
    monkeypatch.setattr(sys, 'argv', list(sys.argv))

    def train(library, text):
        (tmp_path / 'full.py').write_text(text)
        small = shrink_config(Config.fromfile('full.py')).to_dict()
        (tmp_path / 'small.py').write_text(
            ''.join(f'{key} = {value!r}\n' for key, value in small.items())
        )
        main(['run', f'{library}::train.py', 'small.py', '--work-dir', 'out'])

    return train


def test_mmseg_tool_trains_transfer_backbone(
    train_with_tool, pretrained, tmp_path
):
    selftrain_runs.write_data(tmp_path)
    (tmp_path / 'pretrained').symlink_to(pretrained)
    train_with_tool('mmseg', SEGMENTOR)
    before, after = (
        read_checkpoint(path)['state_dict'] for path in (pretrained, 'out')
    )
    unchanged = [
        torch.equal(
            before[f'backbone.{layer}.conv.weight'],
            after[f'backbone.network.{layer}.conv.weight'],
        )
        for layer in ('conv1', 'conv5')
    ]
    assert unchanged == [True, False]


@pytest.mark.extended
def test_mmdet_test_tool_matches_validation(train_with_tool, tmp_path):
    write_voc_detection(tmp_path)
    train_with_tool('mmdet', DETECTOR)
    tool = 'run', 'mmdet::test.py', 'small.py', 'out', '--work-dir', 'tested'
    runs.run_command('mmsynssl', *tool)
    (log,) = tmp_path.glob('out/*/vis_data/scalars.json')
    (scores,) = tmp_path.glob('tested/*/*.json')
    validated = json.loads(log.read_text().splitlines()[-1])
    assert json.loads(scores.read_text())['mAP'] == validated['mAP']


@pytest.mark.parametrize(
    'base, scope',
    [
        ('synssl/alexnet_quickstart.py', 'mmsynssl'),
        ('benchmarks/mini/linear_scene15.py', 'mmpretrain'),
        ('selftrain/normals_mini.py', 'mmseg'),
    ],
)
def test_bases_keep_their_default_scope(tmp_path, base, scope):
    (tmp_path / 'child.py').write_text(f"_base_ = 'mmsynssl::{base}'")
    config = Config.fromfile(tmp_path / 'child.py')
    assert config.visualizer._scope_ == scope
    assert '_scope_' not in config.train_dataloader.get('collate_fn', {})


def test_unknown_script_or_module_is_named():
    with pytest.raises(SystemExit, match='no script .*mmdet.*tools/trian.py'):
        main(['run', 'mmdet::trian.py'])
    with pytest.raises(SystemExit, match='Cannot import my_haeds'):
        main(['report', 'run', '--import', 'my_haeds'])
