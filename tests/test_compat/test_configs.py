"""Config bases of the form ``package::path``."""

import pytest
from mmengine import Config


@pytest.mark.parametrize(
    'base, model_type',
    [
        ('mmsynssl::synssl/alexnet_scenenet.py', 'MultiTaskSSL'),
        ('mmdet::_base_/models/faster-rcnn_r50_fpn.py', 'FasterRCNN'),
        ('mmseg::_base_/models/fcn_r50-d8.py', 'EncoderDecoder'),
        ('mmpretrain::resnet/resnet18_8xb32_in1k.py', 'ImageClassifier'),
    ],
)
def test_package_base_is_resolved(tmp_path, base, model_type):
    (tmp_path / 'child.py').write_text(f'_base_ = {base!r}')
    model = Config.fromfile(tmp_path / 'child.py').model
    assert (model.type, model._scope_) == (model_type, base.partition(':')[0])
