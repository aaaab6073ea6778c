"""Complete runs with separately named stores, and with a user's own target."""

import logging

import numpy as np
import pytest
import torch.nn.functional as F
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import build_runner
from mmsynssl.datasets import TARGET_FUNCTIONS
from mmsynssl.models import DenseHead
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError
from tests.helpers.view_stores import write_rendered_store


@pytest.fixture(autouse=True)
def work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_config(train_root, val_root, **options):
    defaults = {
        'model.backbone': dict(
            _delete_=True, type='CoordNet', channels=(4,) * 4
        ),
        'model.neck': dict(channels=4, skip_channels=[4]),
        'default_hooks.adaptation': None,
        'train_cfg.max_iters': 1,
        'train_dataloader.batch_size': 2,
        'auto_scale_lr.base_batch_size': 2,
        'log_level': logging.WARNING,
        'work_dir': 'run',
    }
    for mode, root in dict(
        train=train_root, val=val_root, test=val_root
    ).items():
        dataset = dict(data_root=str(root), render=None, split=None)
        defaults[f'{mode}_dataloader.dataset'] = dataset
    return apis.load_config(
        'mmsynssl::synssl/alexnet_quickstart.py', defaults | options
    )


def test_separate_stores_with_one_seed_are_rejected():
    config = load_config(
        write_rendered_store('a', 2), write_rendered_store('b', 1)
    )
    with pytest.raises(UserError, match='another --seed'):
        apis.train(config)


def test_class_indices_are_kept_across_stores_resume_and_test():
    val_root = write_rendered_store('val', 1, 1, ['nut'])
    runner = apis.train(
        load_config(write_rendered_store('a', 2, 0, ['bolt', 'nut']), val_root)
    )
    names = read_checkpoint('run')['meta']['dataset_meta']['families']
    assert names[95:] == ['bolt', 'nut']
    assert runner.val_dataloader.dataset.metainfo['families'] == names

    train_root = write_rendered_store('b', 2, 0, ['axle', 'nut'])
    options = {'resume': True, 'train_cfg.max_iters': 2}
    apis.train(load_config(train_root, val_root, **options))
    resumed_names = read_checkpoint('run')['meta']['dataset_meta']['families']
    assert resumed_names == [*names, 'axle']

    runner = build_runner(
        load_config(train_root, val_root, load_from='run/iter_2.pth')
    )
    runner.test()
    classes = runner.test_dataloader.dataset[0]['maps']['semantic']
    assert (classes == names.index('nut') + 1).all()


class InverseDepthHead(DenseHead):
    def criterion(self, output, target):
        return F.mse_loss(output, target)

    def decode(self, output):
        return output


def test_user_head_learns_user_target(monkeypatch):
    monkeypatch.setitem(
        MODELS.module_dict, 'InverseDepthHead', InverseDepthHead
    )
    monkeypatch.setitem(
        TARGET_FUNCTIONS.module_dict,
        'inverse_depth',
        lambda depth: 5 + 1 / depth,
    )
    heads = dict.fromkeys(['depth', 'contour', 'normal', 'semantic'])
    heads['inverse_depth'] = dict(
        type='InverseDepthHead', decoder=dict(type='PatchDecoder', scale=1)
    )
    options = {
        'model.physical_heads': heads,
        'model.contrastive_head': None,
        'train_cfg.max_iters': 30,
        'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.03),
        'param_scheduler': None,
    }
    train_root, val_root = (write_rendered_store(f'{i}', 2, i) for i in (0, 1))
    runner = apis.train(load_config(train_root, val_root, **options))
    losses, _ = runner.message_hub.get_scalar('train/loss_inverse_depth').data
    assert losses[0] > 15 and losses[-1] < 0.5

    Image.new('RGB', (40, 30), 'gray').save('image.png')
    main(['predict', 'run', 'image.png', '--out', 'maps'])
    prediction = np.load('maps/image.inverse_depth.npy')
    assert prediction.shape == (30, 40)
    assert 3 < np.median(prediction) < 8
