"""timm's models as backbones, compared with timm's own outputs."""

import copy
import shutil

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.functional import normalize

from mmsynssl.apis import load_encoder, load_model, train
from mmsynssl.apis.backbones import load_backbone
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.models import TimmNetwork, TransferBackbone, merge_adapters
from mmsynssl.models.backbones.calibration import load_calibration_images
from mmsynssl.utils import UserError
from mmsynssl.workflows.fingerprint import compute_config_fingerprint
from tests.helpers.timm_models import (
    CACHED_NAME,
    STATISTICS,
    isolate_hub,
    save_model,
    save_to_cache,
)

IMAGES = load_calibration_images(count=2, size=64).contiguous()
INPUTS = normalize(IMAGES, **STATISTICS)


def build_backbone(checkpoint, **options):
    init_cfg = dict(type='Pretrained', checkpoint=str(checkpoint))
    backbone = TransferBackbone(out_indices=None, init_cfg=init_cfg, **options)
    backbone.init_weights()
    return backbone.eval()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    return isolate_hub(monkeypatch, tmp_path)


@pytest.mark.parametrize(
    'name, grid',
    [('swin', (12, 16)), ('convnext', (2, 3)), ('resnet', (3, 4))],
)
def test_hierarchical_features_match_timm(tmp_path, name, grid):
    model = save_model(tmp_path, name)
    expected = model.forward_intermediates(INPUTS, intermediates_only=True)
    encoder = load_encoder(tmp_path)
    actual = encoder(IMAGES)
    assert_close(actual, expected[-len(actual) :])
    assert encoder(torch.rand(1, 3, 95, 127))[-1].shape[2:] == grid


@pytest.mark.parametrize('name', ['dinov2', 'eva'])
def test_vit_features_match_timm(tmp_path, name):
    model = save_model(tmp_path, name)
    tokens = model.forward_features(INPUTS[..., :32, :32])
    actual = load_encoder(tmp_path)(IMAGES[..., :32, :32])
    assert [x.shape[1:] for x in actual] == [(24, 4, 4)] * 4
    expected = tokens[:, model.num_prefix_tokens :]
    assert_close(actual[-1].flatten(2).mT, expected)


@pytest.mark.parametrize(
    'size, grid', [((64, 48), (8, 6)), ((61, 43), (8, 5)), ((3, 12), (1, 2))]
)
def test_vit_accepts_any_size(tmp_path, size, grid):
    model = save_model(tmp_path)
    resized = [8 * length for length in grid]
    model.set_input_size(img_size=resized)
    height, width = size
    inputs = F.interpolate(
        INPUTS[..., :height, :width], resized, mode='bilinear'
    )
    expected = model.forward_intermediates(inputs, 4, norm=True)[1]
    assert_close(
        load_backbone(tmp_path)(IMAGES[..., :height, :width]), expected
    )


@pytest.mark.parametrize('name', [CACHED_NAME, 'timm/test_vit'])
def test_cached_name_makes_no_request(tmp_path, downloads, name):
    model = save_to_cache(tmp_path)
    data = model.pretrained_cfg
    images = F.interpolate(IMAGES, 160)
    tokens = model.forward_features(
        normalize(images, data['mean'], data['std'])
    )
    for module in load_encoder(name), load_backbone(name):
        assert_close(module(images)[-1].flatten(2).mT, tokens[:, 1:])
    assert downloads == []


def test_unavailable_names_are_reported(downloads):
    with pytest.raises(UserError, match="Did you mean 'resnet18.a1_in1k'"):
        find_checkpoint('timm/resnet18.a1_in1')
    assert downloads == []
    with pytest.raises(UserError, match='not in the Hugging Face cache'):
        find_checkpoint(CACHED_NAME)
    assert downloads == [(CACHED_NAME, 'model.safetensors')]


def test_existing_path_precedes_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / CACHED_NAME, 'resnet')
    assert str(find_checkpoint(CACHED_NAME).parent) == CACHED_NAME


def test_fingerprint_covers_cached_weights(tmp_path):
    backbone = dict(init_cfg=dict(checkpoint=CACHED_NAME))
    fingerprints = []
    for seed in 0, 0, 1:
        save_to_cache(tmp_path, seed)
        config = dict(model=dict(backbone=backbone))
        fingerprints.append(compute_config_fingerprint(config))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(adapter_rank=-1), 'positive integer'),
        (dict(adapter_rank=2, adapter_layers='query'), 'attn.qkv'),
        (dict(adapter_rank=2, adapter_layers='*'), 'regular expression'),
        (dict(network=dict(type='mmsynssl.AlexNet')), 'network=None'),
    ],
)
def test_invalid_backbone_options_are_rejected(tmp_path, options, message):
    save_model(tmp_path)
    with pytest.raises(UserError, match=message):
        build_backbone(tmp_path, **options)


@pytest.mark.parametrize(
    'arguments, message',
    [
        (('test_vitt',), "Did you mean 'test_vit'"),
        (('test_vit', dict(pretrained=True)), 'Remove pretrained'),
        (('test_vit', dict(dept=2)), 'cannot build'),
        (('test_vit', None, [2, 1]), 'increasing'),
        (('test_vit', None, [6]), 'from 0 to 5'),
        (('resnet10t', None, [1]), 'for ViTs'),
    ],
)
def test_invalid_network_options_are_rejected(arguments, message):
    with pytest.raises(UserError, match=message):
        TimmNetwork(*arguments)


def test_incomplete_directory_is_rejected(tmp_path):
    save_model(tmp_path)
    (tmp_path / 'model.safetensors').write_bytes(b'version')
    with pytest.raises(UserError, match='truncated'):
        build_backbone(tmp_path)
    (tmp_path / 'config.json').write_text('{"pretrained_cfg": {}}')
    with pytest.raises(UserError, match='needs `architecture`'):
        build_backbone(tmp_path)
    (tmp_path / 'config.json').unlink()
    with pytest.raises(UserError, match='config.json'):
        build_backbone(tmp_path)


@pytest.mark.parametrize('name', ['dinov2', 'eva', 'resnet'])
def test_adapters_start_at_zero_train_alone_and_merge(tmp_path, name):
    save_model(tmp_path, name)
    original = build_backbone(tmp_path, frozen_stages='all')
    assert not any(p.requires_grad for p in original.parameters())
    backbone = build_backbone(tmp_path, adapter_rank=2)
    assert_close(backbone(IMAGES), original(IMAGES))

    optimizer = torch.optim.Adam(backbone.parameters(), lr=0.02)
    features = backbone.train()(IMAGES)[-1]
    features.backward(torch.randn_like(features))
    optimizer.step()
    weights, state = original.state_dict(), backbone.eval().state_dict()
    assert all(state[key].equal(weights[key]) for key in weights)
    assert all(state[key].any() for key in state.keys() - weights.keys())
    expected = backbone(IMAGES)
    assert not expected[-1].allclose(original(IMAGES)[-1], atol=1e-2)

    merged = copy.deepcopy(backbone)
    merge_adapters(merged)
    original.load_state_dict(merged.state_dict())
    assert_close(merged(IMAGES), expected)
    assert_close(original(IMAGES), expected)


def load_pretraining_config(small_config, source, layer=-1, **options):
    config = small_config(options={'default_hooks.adaptation.layer': layer})
    config.model.backbone = dict(
        type='TransferBackbone',
        init_cfg=dict(type='Pretrained', checkpoint=str(source)),
        **options,
    )
    config.val_cfg = config.val_dataloader = config.val_evaluator = None
    config.param_scheduler = None
    return config


@pytest.mark.slow
def test_adapted_vit_checkpoint_opens_without_its_source(
    tmp_path, small_config
):
    source = tmp_path / 'vit'
    save_model(source)
    initial = build_backbone(source)(IMAGES)[-1]
    config = load_pretraining_config(small_config, source, adapter_rank=2)
    runner = train(config)
    assert 'train/loss_adversarial' in runner.message_hub.log_scalars
    model = runner.model.eval()
    assert model.data_preprocessor.normalizer(IMAGES).equal(IMAGES)
    expected = model.get_encoder()(IMAGES)[-1]
    assert 0 < (expected - initial).norm() < initial.norm()

    shutil.rmtree(source)
    work_dir = config.work_dir
    for module in load_encoder(work_dir), load_backbone(work_dir):
        assert len(module(IMAGES)) == 4
        assert_close(module(IMAGES)[-1], expected)
    assert_close(load_model(work_dir).backbone(IMAGES)[-1], expected)
    control = load_encoder(work_dir, random_weights=True)
    assert_close(control.backbone.normalize(IMAGES), INPUTS)
    assert (control(IMAGES)[-1] - expected).norm() > expected.norm() / 2


@pytest.mark.parametrize('layer', ['conv5', 'network.timm_model.blocks.0', 1])
def test_discriminator_rejects_layer_without_features(
    tmp_path, small_config, layer
):
    save_model(tmp_path / 'vit')
    config = load_pretraining_config(small_config, tmp_path / 'vit', layer)
    with pytest.raises(UserError, match='`layer` of DomainDiscriminator.* -1'):
        train(config)
