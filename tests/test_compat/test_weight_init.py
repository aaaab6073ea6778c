"""Backbones that load their own checkpoint load all of it, or are rejected."""

import pytest
import torch
from mmengine import ConfigDict
from mmengine.model import BaseModule
from mmengine.registry import MODELS

from mmsynssl.utils import UserError

SWIN = dict(embed_dims=8, depths=(2, 2, 2, 2), num_heads=(1, 1, 1, 1))
VIT = dict(img_size=32, embed_dims=8, num_layers=2, num_heads=1)
PYRAMID = dict(num_layers=[1, 1, 1, 1], num_heads=[1, 1, 1, 1], embed_dims=8)
SMALL_VIT = dict(
    embed_dims=8, num_layers=2, num_heads=1, feedforward_channels=8
)
SMALL_SWIN = dict(embed_dims=8, depths=[2] * 4, num_heads=[1] * 4)
BACKBONES = {
    'mmseg.SwinTransformer': SWIN,
    'mmseg.VisionTransformer': VIT,
    'mmseg.BEiT': VIT,
    'mmseg.MAE': VIT,
    'mmseg.MixVisionTransformer': PYRAMID,
    'mmseg.PIDNet': dict(channels=4, ppm_channels=4),
    'mmdet.SwinTransformer': SWIN,
    'mmdet.PyramidVisionTransformer': dict(PYRAMID, pretrain_img_size=32),
    'mmpretrain.VisionTransformer': dict(arch=SMALL_VIT, img_size=32),
    'mmpretrain.SwinTransformer': dict(arch=SMALL_SWIN),
    'mmpretrain.SwinTransformerV2': dict(
        arch=dict(SMALL_SWIN, extra_norm_every_n_blocks=0)
    ),
    # Its init_weights overwrites some tensors after loading them.
    'mmpretrain.MAEViT': dict(arch=SMALL_VIT, img_size=32),
}


def build_backbone(name, **options):
    config = {**BACKBONES.get(name, {}), **options}
    if name == 'mmdet.PyramidVisionTransformer':
        config['convert_weights'] = False
    return MODELS.build(ConfigDict(type=name, **config))


def generate_weights(name, **options):
    """Return a state dict in which no tensor has its initial value."""
    torch.manual_seed(0)
    return {
        key: torch.rand_like(tensor) if tensor.is_floating_point() else tensor
        for key, tensor in build_backbone(name, **options).state_dict().items()
    }


def assert_loaded(backbone, weights):
    actual = backbone.state_dict()
    for key, expected in weights.items():
        if not key.endswith('relative_coords_table'):  # always recomputed
            assert torch.equal(actual[key], expected), key


@pytest.fixture
def save_weights(tmp_path):
    def save(name, weights, prefix=''):
        if name == 'mmdet.SwinTransformer':  # it reads no other names
            prefix = 'backbone.'
        content = {prefix + key: tensor for key, tensor in weights.items()}
        torch.save(content, tmp_path / 'weights.pth')
        return str(tmp_path / 'weights.pth')

    return save


@pytest.fixture
def load_backbone(save_weights):
    def load(name, weights, init_options=None, **options):
        init_cfg = dict(type='Pretrained', **init_options or {})
        init_cfg['checkpoint'] = save_weights(
            name, weights, init_cfg.get('prefix', '')
        )
        backbone = build_backbone(name, init_cfg=init_cfg, **options)
        backbone.init_weights()
        return backbone

    return load


@pytest.mark.parametrize('name', BACKBONES)
def test_matching_checkpoint_is_loaded(load_backbone, name):
    weights = generate_weights(name)
    assert_loaded(load_backbone(name, weights), weights)


@pytest.mark.parametrize(
    'name',
    ['mmseg.VisionTransformer', 'mmseg.SwinTransformer', 'mmseg.PIDNet'],
)
def test_prefix_applies_where_upstream_ignores_it(load_backbone, name):
    weights = generate_weights(name)
    backbone = load_backbone(name, weights, dict(prefix='encoder.'))
    assert_loaded(backbone, weights)


@pytest.mark.parametrize('name', BACKBONES)
def test_incomplete_checkpoint_is_rejected(load_backbone, name):
    weights = generate_weights(name)
    renamed = {f'other_{key}': tensor for key, tensor in weights.items()}
    with pytest.raises(UserError, match='weights.pth'):
        load_backbone(name, renamed)

    key = [key for key in weights if weights[key].ndim == 4][0]
    with pytest.raises(UserError, match=f'weights.pth.* 1 of .*{key}'):
        load_backbone(name, {**weights, key: torch.zeros(3)})
    del weights[key]
    with pytest.raises(UserError, match=f'weights.pth.* 1 of .*{key}'):
        load_backbone(name, weights)
    backbone = load_backbone(name, weights, dict(allow_missing=[key]))
    assert_loaded(backbone, weights)


@pytest.mark.parametrize(
    'name, options',
    [
        ('mmdet.SwinTransformer', {}),
        ('mmseg.SwinTransformer', {}),
        (
            'mmseg.STDCNet',
            dict(
                stdc_type='STDCNet1',
                in_channels=3,
                channels=(8, 8, 16, 16, 16),
                bottleneck_type='cat',
                norm_cfg=dict(type='BN'),
                act_cfg=dict(type='ReLU'),
            ),
        ),
    ],
)
@pytest.mark.filterwarnings('ignore:.*pretrained is deprecated')
def test_pretrained_argument_is_loaded(save_weights, name, options):
    weights = generate_weights(name, **options)
    path = save_weights(name, weights)
    model = BaseModule()
    model.backbone = build_backbone(name, pretrained=path, **options)
    model.init_weights()
    assert_loaded(model.backbone, weights)


def test_checkpoint_below_torch_module_is_loaded(save_weights):
    name = 'mmseg.MixVisionTransformer'
    weights = generate_weights(name)
    init_cfg = dict(type='Pretrained', checkpoint=save_weights(name, weights))
    model = BaseModule()
    # MMEngine does not call init_weights below a module that has none.
    model.backbones = torch.nn.Sequential(
        build_backbone(name, init_cfg=init_cfg)
    )
    model.init_weights()
    assert_loaded(model.backbones[0], weights)


@pytest.mark.parametrize(
    'name, options, resized',
    [
        ('mmseg.VisionTransformer', dict(img_size=64), 'pos_embed'),
        ('mmpretrain.VisionTransformer', dict(img_size=64), 'pos_embed'),
        ('mmseg.SwinTransformer', dict(window_size=5), 'bias_table'),
        ('mmdet.SwinTransformer', dict(window_size=5), 'bias_table'),
    ],
)
def test_position_embedding_is_resized(load_backbone, name, options, resized):
    weights = generate_weights(name)
    keys = [key for key in weights if key.endswith(resized)]
    for key in keys:
        weights[key].fill_(0.25)  # a constant is invariant to interpolation
    actual = load_backbone(name, weights, **options).state_dict()
    assert keys
    for key in keys:
        assert actual[key].shape != weights[key].shape
        assert (actual[key] - 0.25).abs().max() < 1e-5


@pytest.mark.parametrize(
    'name, options',
    [
        ('mmseg.SwinTransformer', {}),
        ('mmdet.SwinTransformer', {}),
        ('mmpretrain.SwinTransformer', dict(out_indices=(0, 1, 2, 3))),
        ('mmseg.VisionTransformer', dict(final_norm=True)),
    ],
)
def test_output_norms_may_be_new(load_backbone, name, options):
    complete = generate_weights(name, **options)
    weights = {
        key: tensor
        for key, tensor in complete.items()
        if not key.startswith(('norm', 'ln'))
    }
    assert len(weights) < len(complete)
    assert_loaded(load_backbone(name, weights, **options), weights)

    key = next(key for key in complete if key not in weights)
    del complete[key]
    with pytest.raises(UserError, match=key):
        load_backbone(name, complete, **options)


@pytest.mark.parametrize(
    'name, deeper',
    [
        ('mmseg.SwinTransformer', dict(depths=(2, 2, 4, 2))),
        ('mmseg.MixVisionTransformer', dict(num_layers=[1, 2, 1, 1])),
    ],
)
def test_deeper_checkpoint_is_rejected(load_backbone, name, deeper):
    with pytest.raises(UserError, match='weights.pth.*deeper network'):
        load_backbone(name, generate_weights(name, **deeper))


def test_final_blocks_may_be_omitted(load_backbone):
    name = 'mmseg.VisionTransformer'
    weights = generate_weights(name, num_layers=4)
    for key, tensor in load_backbone(name, weights).state_dict().items():
        assert torch.equal(tensor, weights[key])


@pytest.mark.parametrize(
    'name', ['KnowledgeDistillationSingleStageDetector', 'LAD']
)
def test_distillation_teacher_is_checked(save_weights, name):
    backbone = dict(
        type='ResNet',
        depth=18,
        base_channels=4,
        num_stages=1,
        strides=[1],
        dilations=[1],
        out_indices=[0],
    )
    components = dict(
        backbone=backbone,
        neck=None,
        bbox_head=dict(
            type='RetinaHead', num_classes=1, in_channels=4, feat_channels=4
        ),
    )
    if name == 'LAD':
        teacher = dict(
            teacher_backbone=backbone,
            teacher_neck=None,
            teacher_bbox_head=components['bbox_head'],
        )
    else:
        teacher = dict(
            teacher_config=dict(model=dict(type='RetinaNet', **components))
        )
    path = save_weights(name, dict(weight=torch.ones(1)))
    config = ConfigDict(type=name, teacher_ckpt=path, **components, **teacher)
    with pytest.raises(UserError, match='weights.pth lacks'):
        MODELS.build(dict(config, _scope_='mmdet'))
