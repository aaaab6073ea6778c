"""A subclass of ``MultiTaskSSL``, with and without its module imported."""

import copy

import pytest
import torch

from mmsynssl import apis
from mmsynssl.apis.backbones import load_backbone
from mmsynssl.apis.loading import is_pretraining
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.models import MultiTaskSSL
from mmsynssl.models.model_config import is_multi_task_config
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError
from tests.helpers.runs import PAPER_CONFIG, SMALL_OPTIONS, format_cfg_options

NAME = 'my-ssl'
IMAGES = torch.rand(1, 3, 67, 67, generator=torch.Generator().manual_seed(0))


class LocalContrastSSL(MultiTaskSSL):
    """Sets preprocessing that no config shows, and has a ``student``."""

    def __init__(self, data_preprocessor, **kwargs):
        options = dict(data_preprocessor, local_contrast=True, mean=0.3)
        super().__init__(data_preprocessor=options, **kwargs)
        self.student = torch.nn.Identity()


def test_subclass_works_in_every_loader(small_config, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(MODELS.module_dict, NAME, LocalContrastSSL)
        options = {'model.type': NAME, 'train_cfg.val_begin': 99}
        runner = apis.train(small_config(options=options))
        work_dir = runner.work_dir
        expected = runner.model.eval().get_encoder()(IMAGES)[-1]
        assert type(apis.load_model(work_dir)) is LocalContrastSSL
        argv = 'test', PAPER_CONFIG, work_dir, '--show-dir', tmp_path / 'shown'
        argv += (
            '--work-dir',
            tmp_path,
            *format_cfg_options(SMALL_OPTIONS | options),
        )
        main(list(map(str, argv)))
        image_path = tmp_path / 'shown/000000.png'
        apis.predict_files(work_dir, image_path, tmp_path / 'maps')
        assert (tmp_path / 'maps/000000.normal.npy').is_file()

    with pytest.raises(UserError, match='--import'):
        apis.load_model(work_dir)
    for encoder in apis.load_encoder(work_dir), load_backbone(work_dir):
        actual = encoder(IMAGES)[-1]
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_unimported_subclass_is_recognized_in_version_0_1_config(pretrained):
    config = copy.deepcopy(read_checkpoint(pretrained)['meta']['settings'])
    config['model']['type'] = 'MySSL'
    assert is_pretraining(config)
    del config['model']['data_preprocessor']['type']
    assert is_pretraining(config)


def test_name_suffix_does_not_make_a_subclass(monkeypatch):
    config = dict(model=dict(type='NotMultiTaskSSL'))
    assert not is_multi_task_config(config)
    monkeypatch.setitem(MODELS.module_dict, 'NotMultiTaskSSL', torch.nn.Module)
    assert not is_multi_task_config(config)
