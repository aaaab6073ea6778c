"""The strict ``Pretrained`` initializer."""

from unittest import mock

import pytest
import torch

from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.models import AlexNet
from mmsynssl.utils import UserError, hash_file


def initialize_alexnet(checkpoint, **options):
    init = dict(type='Pretrained', checkpoint=str(checkpoint), **options)
    network = AlexNet(init_cfg=init)
    network.init_weights()
    return network


def test_loading_logs_tensor_count_and_hash(pretrained):
    with mock.patch('mmengine.logging.print_log') as log:
        initialize_alexnet(pretrained)
    file = pretrained / 'iter_2.pth'
    # Five layers, with two convolution and four BatchNorm tensors each.
    text = f'30 tensors from {file} (SHA-256 {hash_file(file)[:12]})'
    assert text in log.call_args.args[0]


@pytest.mark.parametrize('options', [{}, dict(prefix='backbone')])
def test_weights_load_from_work_directory(pretrained, options):
    saved = read_checkpoint(pretrained)['state_dict']
    for name, value in (
        initialize_alexnet(pretrained, **options).state_dict().items()
    ):
        assert torch.equal(value, saved[f'backbone.{name}'])


@pytest.mark.parametrize('prefix', ['encoder.', 'neck.', ''])
def test_wrong_prefix_is_rejected(pretrained, prefix):
    with pytest.raises(UserError, match='prefix'):
        initialize_alexnet(pretrained, prefix=prefix)


def test_missing_tensor_is_rejected_unless_allowed(tmp_path):
    weights = AlexNet().state_dict()
    del weights['conv5.conv.bias']
    torch.save(weights, tmp_path / 'partial.pth')
    with pytest.raises(UserError, match='conv5.conv.bias'):
        initialize_alexnet(tmp_path / 'partial.pth')
    network = initialize_alexnet(
        tmp_path / 'partial.pth', allow_missing=['conv5']
    )
    assert torch.equal(network.conv1.conv.weight, weights['conv1.conv.weight'])
