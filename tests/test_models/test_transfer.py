"""``TransferBackbone`` loads all weights and their preprocessing, or fails."""

import json
import re

import pytest
import torch
import torchvision
from safetensors.torch import save_file

from mmsynssl.apis import load_encoder
from mmsynssl.apis.backbones import load_backbone
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.models import AlexNet, MultiTaskSSL, TransferBackbone
from mmsynssl.models.backbones.calibration import (
    initialize_from_data,
    load_calibration_images,
    rescale_layers,
)
from mmsynssl.models.model_config import VIEW_PREPROCESSOR_KEY
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError

ALEXNET = dict(type='mmsynssl.AlexNet')
RESNET = dict(type='mmpretrain.ResNet', depth=18)
CALIBRATION = dict(count=4, size=67)
IMAGES = load_calibration_images(count=2, size=75)


def build_backbone(checkpoint=None, network=ALEXNET, **options):
    backbone = TransferBackbone(
        network,
        **{'out_indices': None, **options},
        init_cfg=dict(type='Pretrained', checkpoint=checkpoint),
    )
    backbone.init_weights()
    return backbone.eval()


def standardize_images(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    return torchvision.transforms.Normalize(mean, std)(IMAGES)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope='module')
def resnet():
    """torchvision's ResNet-18, with the statistics of real images."""
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    model.avgpool = model.fc = torch.nn.Identity()
    inputs = torchvision.transforms.Normalize(0.45, 0.225)(IMAGES)
    torch.optim.swa_utils.update_bn([inputs], model)
    return model.eval()


@pytest.mark.parametrize('fold_bn', [False, True])
@pytest.mark.parametrize('gray, local_contrast', [(0, 0), (1, 0), (1, 1)])
def test_preprocessing_is_loaded_and_saved_with_weights(
    pretrained, tmp_path, gray, local_contrast, fold_bn
):
    content = read_checkpoint(pretrained)
    content['meta']['settings']['model']['data_preprocessor'].update(
        grey=bool(gray),
        mean=0.3 if gray else (0.2, 0.5, 0.7),
        std=0.4,
        local_contrast=bool(local_contrast),
    )
    file = tmp_path / 'pretrained.pth'
    torch.save(content, file)
    expected = load_encoder(file)(IMAGES)
    first = build_backbone(file, fold_bn=fold_bn)
    assert_close(first(IMAGES), expected)

    file.unlink()
    second = TransferBackbone(
        ALEXNET, None, fold_bn, init_cfg=dict(checkpoint=file)
    )
    second.load_state_dict(first.state_dict())
    assert_close(second.eval()(IMAGES), expected)

    # A downstream checkpoint is itself a source.
    torch.save(dict(state_dict=first.state_dict(prefix='backbone.')), file)
    assert_close(load_backbone(file)(IMAGES), expected)


def test_rescaling_equalizes_change_rates_and_preserves_features():
    torch.manual_seed(0)
    network, inputs = AlexNet(batch_norm=False), standardize_images()
    network.conv2.conv.weight.data *= 30
    before = network(inputs)
    scales = rescale_layers(network, inputs)
    after = network(inputs)
    for old, new, scale in zip(before, after, scales):
        assert_close(new / scale, old)
    assert after[-1].std().item() == pytest.approx(1, rel=1e-3)
    after[-1].backward(torch.randn_like(after[-1]))  # other noise
    weights = [block.conv.weight for block in network.children()]
    rates = [(w.grad.norm() / w.norm()).item() for w in weights]
    assert max(rates) < 1.3 * min(rates)


def test_data_dependent_channels_have_expected_moments():
    torch.manual_seed(0)
    network, inputs, outputs = (
        AlexNet(batch_norm=False),
        standardize_images(),
        [],
    )
    initialize_from_data(network, inputs)
    for block in network.children():
        block.conv.register_forward_hook(
            lambda *a: outputs.append(a[2].clone())
        )
    network(inputs)
    assert len(outputs) == 5
    for x in outputs:
        std, mean = torch.std_mean(x, (0, 2, 3))
        assert (std - 1).abs().max() < 1e-2
        assert (mean - 0.1).abs().max() < 1e-2


def test_data_dependent_initialization_gives_unit_std():
    last = build_backbone(data_init=CALIBRATION)(
        load_calibration_images(**CALIBRATION)
    )[-1]
    assert last.std().item() == pytest.approx(1, rel=1e-2)


@pytest.mark.parametrize('is_places365', [False, True])
def test_torchvision_alexnet(tmp_path, is_places365):
    model = torchvision.models.alexnet().features
    weights = model.state_dict(prefix='features.')
    weights['classifier.6.bias'] = torch.zeros(365)
    if is_places365:  # the layout of the released file
        renamed = {
            name.replace('features', 'features.module'): tensor
            for name, tensor in weights.items()
        }
        weights = dict(arch='alexnet', epoch=90, state_dict=renamed)
    torch.save(weights, file := tmp_path / 'alexnet.pth')
    with pytest.raises(UserError, match='type=mmsynssl.TorchvisionAlexNet'):
        build_backbone(file, fold_bn=True)
    network = dict(type='mmsynssl.TorchvisionAlexNet')
    for backbone in (
        build_backbone(file, network, fold_bn=True),
        load_backbone(file),
    ):
        assert_close(backbone(IMAGES)[-1], model[:-1](standardize_images()))


def test_timm_config_supplies_preprocessing(resnet, tmp_path):
    save_file(resnet.state_dict(), file := tmp_path / 'model.safetensors')
    actual = load_backbone(file)(IMAGES)[-1]
    assert_close(actual.flatten(1), resnet(standardize_images()))
    statistics = dict(mean=[0.5] * 3, std=[0.5] * 3)
    config = dict(architecture='resnet18', pretrained_cfg=statistics)
    (tmp_path / 'config.json').write_text(json.dumps(config))
    actual = load_backbone(file)(IMAGES)[-1]
    assert_close(actual.flatten(1), resnet(standardize_images(**statistics)))


@pytest.mark.slow
@pytest.mark.parametrize(
    'name, last_stage',
    [
        ('convnext_atto', 'stages'),
        ('efficientnet_b0', 'blocks'),
        ('ghostnet_050', 'blocks.7'),
        ('mobilenetv3_small_050', 'blocks'),
    ],
)
def test_timm_classifier_supplies_its_features(tmp_path, name, last_stage):
    timm = pytest.importorskip('timm')
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=2)
    torch.optim.swa_utils.update_bn([standardize_images()], model)
    save_file(model.state_dict(), file := tmp_path / 'model.safetensors')
    config = dict(architecture=name, pretrained_cfg=model.pretrained_cfg)
    (tmp_path / 'config.json').write_text(json.dumps(config))
    outputs = []
    model.get_submodule(last_stage).register_forward_hook(
        lambda *args: outputs.append(args[2].clone())
    )
    model.eval()(standardize_images())
    assert_close(load_backbone(file)(IMAGES)[-1], outputs[0])


def test_network_with_fixed_input_size_is_rejected():
    pytest.importorskip('timm')
    network = dict(
        type='mmpretrain.TIMMBackbone',
        model_name='levit_128s',
        features_only=True,
    )
    with pytest.raises(UserError, match='levit_128s.*any input size'):
        TransferBackbone(network)


def test_deeper_timm_network_is_rejected(tmp_path):
    timm = pytest.importorskip('timm')
    weights = timm.create_model('efficientnet_b1', num_classes=2).state_dict()
    save_file(weights, file := tmp_path / 'b1.safetensors')
    network = dict(
        type='mmpretrain.TIMMBackbone',
        model_name='efficientnet_b0',
        features_only=True,
    )
    with pytest.raises(UserError, match='does not have.*blocks.0.1'):
        build_backbone(file, network)


@pytest.mark.parametrize('is_registered', [False, True])
def test_subclass_keeps_its_preprocessing(
    pretrained, tmp_path, monkeypatch, is_registered
):
    content = read_checkpoint(pretrained)
    model = content['meta']['settings']['model']
    model['data_preprocessor'].update(mean=0.3, local_contrast=True)
    content['meta']['settings'].pop(VIEW_PREPROCESSOR_KEY, None)
    torch.save(content, file := tmp_path / 'weights.pth')
    expected = load_encoder(file)(IMAGES)
    model['type'] = 'MySSL'
    if is_registered:
        subclass = type('MySSL', (MultiTaskSSL,), {})
        monkeypatch.setitem(MODELS.module_dict, 'MySSL', subclass)
    torch.save(content, file)
    assert_close(load_backbone(file)(IMAGES), expected)


def test_upstream_bgr_checkpoint(resnet, tmp_path):
    text = (
        'data_preprocessor = dict(mean=[100, 110, 120], std=[50, 60, 70], '
        "to_rgb=False)\ndefault_scope = 'mmpretrain'\nmodel = dict(backbone="
        "dict(type='ResNet', depth=18, frozen_stages=-1))"
    )
    weights = resnet.state_dict(prefix='backbone.')
    file = tmp_path / 'upstream.pth'
    torch.save(dict(state_dict=weights, meta=dict(cfg=text)), file)
    normalize = torchvision.transforms.Normalize([100, 110, 120], [50, 60, 70])
    expected = resnet(normalize(255 * IMAGES.flip(1)))
    assert_close(load_backbone(file)(IMAGES)[-1].flatten(1), expected)


def test_caffe_input_scale_is_detected(resnet, tmp_path):
    weights = resnet.state_dict()
    weights['bn1.running_var'] = weights['bn1.running_var'] * 58**2
    torch.save(weights, file := tmp_path / 'caffe.pth')
    with pytest.raises(UserError, match='times as large') as error:
        build_backbone(file, RESNET)
    advice = re.search(r'dict\(.*\)', str(error.value))[0]
    assert (
        build_backbone(file, RESNET, preprocess=eval(advice)).std.max() < 0.01
    )


def test_missing_or_unexpected_tensor_is_rejected(
    pretrained, resnet, tmp_path
):
    content = read_checkpoint(pretrained)
    del content['state_dict']['backbone.conv4.bn.running_var']
    torch.save(content, file := tmp_path / 'weights.pth')
    with pytest.raises(UserError, match='conv4.bn.running_var'):
        build_backbone(file, fold_bn=True)
    with pytest.raises(UserError, match='does not have'):
        build_backbone(pretrained, dict(ALEXNET, batch_norm=False))
    # As in ResNet-34, which holds every tensor of ResNet-18.
    deeper = {'layer1.2.conv1.weight': torch.zeros(64, 64, 3, 3)}
    torch.save(resnet.state_dict() | deeper, file)
    with pytest.raises(UserError, match='does not have.*layer1.2'):
        build_backbone(file, RESNET)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(rescale=True), 'fold_bn=True'),
        (dict(data_init=True), 'one or the other'),
        (dict(out_indices=[5]), '5 stages'),
        (dict(preprocess=dict(mean=0.5)), 'was trained with'),
        (dict(preprocess=dict(mean=[123, 116, 103])), 'by 255'),
        (dict(network=RESNET, fold_bn=True), 'for AlexNet'),
        (
            dict(network=dict(RESNET, init_cfg=dict(checkpoint='a.pth'))),
            'not inside',
        ),
        (dict(network=RESNET), 'network.type=mmsynssl.AlexNet'),
    ],
)
def test_conflicting_options_are_rejected(pretrained, options, message):
    with pytest.raises(UserError, match=message):
        build_backbone(pretrained, **options)


@pytest.mark.parametrize('images', [255 * IMAGES, standardize_images()])
def test_input_outside_unit_range_is_rejected(images):
    with pytest.raises(UserError, match=r'in \[0, 1\]'):
        TransferBackbone(ALEXNET)(images)


@pytest.mark.parametrize(
    ('network', 'trainable'),
    [(ALEXNET, {'conv2', 'conv3'}), (RESNET, {'layer2', 'layer3'})],
)
def test_only_used_unfrozen_stages_are_trainable(network, trainable):
    model = TransferBackbone(network, [2], frozen_stages=1).train()
    before = {k: v.clone() for k, v in model.network.state_dict().items()}
    model(IMAGES)[0].sum().backward()
    for name, parameter in model.network.named_parameters():
        expected = name.partition('.')[0] in trainable
        assert parameter.requires_grad == expected
        assert (parameter.grad is not None) == expected
    assert trainable == {
        name.partition('.')[0]
        for name, tensor in model.network.state_dict().items()
        if not tensor.equal(before[name])
    }
