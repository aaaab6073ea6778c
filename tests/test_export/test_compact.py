"""Compact checkpoints, which leave frozen tensors in the timm model."""

import pytest
import torch

from mmsynssl.apis.loading import build_from_stored_config
from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from mmsynssl.export.exporter import export_checkpoint
from mmsynssl.models.backbones.transfer import record_architectures
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError
from tests.helpers import checkpoints, geometry_models, timm_models


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """A model whose adapters and one frozen tensor differ from timm's."""
    timm_models.isolate_hub(monkeypatch, tmp_path)
    timm_models.save_to_cache(tmp_path)
    content = read_checkpoint(geometry_models.write_model(tmp_path / 'a.pth'))
    settings = content['meta']['settings']
    config = settings['model']['backbone']
    config.update(network=None, init_cfg=dict(type='Pretrained'))
    config['init_cfg']['checkpoint'] = timm_models.CACHED_NAME
    backbone = MODELS.build(config)
    backbone.init_weights()
    record_architectures(config, backbone)
    backbone.network.timm_model.norm.bias.data += 1
    model = build_from_stored_config(settings['model'], settings, '')
    model.backbone = backbone
    settings['train_dataloader'] = dict(dataset=dict(data_root='/private'))
    content['state_dict'] = model.state_dict()
    torch.save(to_serializable(content), tmp_path / 'a.pth')
    return tmp_path / 'a.pth'


@pytest.mark.slow
def test_compact_checkpoint_restores_every_tensor(checkpoint, tmp_path):
    export_checkpoint(checkpoint, 'compact', path := tmp_path / 'b.pth')
    assert path.stat().st_size < checkpoint.stat().st_size / 10
    assert b'/private' not in path.read_bytes()
    expected, actual = map(read_checkpoint, (checkpoint, path))
    torch.testing.assert_close(
        actual['state_dict'],
        expected['state_dict'],
        rtol=1e-3,
        atol=1e-6,
        check_dtype=False,
    )
    export_checkpoint(path, 'compact', again := tmp_path / 'c.pth')
    torch.testing.assert_close(
        read_checkpoint(again)['state_dict'], actual['state_dict']
    )


def test_other_base_weights_are_rejected(checkpoint, tmp_path):
    export_checkpoint(checkpoint, 'compact', path := tmp_path / 'b.pth')
    timm_models.save_to_cache(tmp_path, seed=1)
    with pytest.raises(UserError, match='local copy has other values'):
        read_checkpoint(path)


@pytest.mark.parametrize('name', ['classifier', 'detector', 'segmentor'])
def test_model_without_timm_weights_is_complete(name, tmp_path):
    source = getattr(checkpoints, f'write_{name}')(tmp_path / 'a.pth')
    export_checkpoint(source, 'compact', path := tmp_path / 'b.pth')
    expected, actual = (torch.load(file) for file in (source, path))
    assert actual['state_dict'].keys() == expected['state_dict'].keys()
    assert actual['meta']['dataset_meta']['classes'] == checkpoints.CLASSES


def test_shipped_model_is_small_and_names_its_backbone():
    content = read_checkpoint('geometry-small', 'meta')
    assert find_checkpoint('geometry-small').stat().st_size <= 12e6
    source = content['meta']['base_weights']['source']
    assert source == 'timm/vit_small_patch14_dinov2.lvd142m'
    settings = content['meta']['settings']
    model = build_from_stored_config(settings['model'], settings, '')
    names = {*content['state_dict'], *content['meta']['base_weights']['names']}
    assert names == model.state_dict().keys()
