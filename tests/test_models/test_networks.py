import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from scipy.ndimage import gaussian_filter

from mmsynssl.apis import load_config
from mmsynssl.models import AlexNet, Normalizer, PatchDiscriminator, losses
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError
from tests.helpers.runs import PAPER_CONFIG


def build_model(config):
    with DefaultScope.overwrite_default_scope('mmsynssl'):
        return MODELS.build(config)


def generate_batch(size=67):
    torch.manual_seed(0)
    normal = torch.nn.functional.normalize(torch.randn(4, 3, size, size))
    return torch.randn(4, 3, size, size), dict(
        depth=torch.rand(4, size, size) + 1,
        contour=torch.rand(4, size, size) < 0.1,
        normal=normal,
    )


def test_feature_sizes_match_the_paper():
    with torch.device('meta'):
        model = build_model(load_config(PAPER_CONFIG).model)
        features = model.backbone(torch.zeros(2, 3, 227, 227))
        top = model.neck(features)
        assert [x.shape[1:3] for x in (*features, *top)] == [
            (96, 56),
            (256, 27),
            (384, 13),
            (384, 13),
            (256, 13),
            (4096, 13),
        ]
        assert model.contrastive_head(top).shape == (2, 2048)
        decoder = model.physical_heads['normal'].decoder
        assert decoder(top[0]).shape == (2, 3, 227, 227)
        assert PatchDiscriminator(256)(features[-1]).shape == (2, 1, 6, 6)


def test_one_gray_plane_equals_three_copies():
    torch.manual_seed(0)
    network = AlexNet(out_indices=[0]).double()
    gray = torch.randn(2, 1, 35, 35).double().expand(-1, 3, -1, -1)
    results = []
    for x in gray, gray.contiguous():
        (y,) = network(x)
        gradient = torch.autograd.grad(
            y.square().sum(), network.conv1.conv.weight
        )
        results.append((y, gradient))
    torch.testing.assert_close(*results)


def test_gray_is_one_channel_in_training_and_the_mean_otherwise():
    images = torch.tensor([[51, 102, 255]] * 2, dtype=torch.uint8)[
        ..., None, None
    ]
    normalizer = Normalizer(mean=0.2, std=0.5)
    chosen = normalizer(images[:, 2:]).flatten().tolist()
    assert chosen == pytest.approx([1.6] * 6, abs=1e-6)
    mean = normalizer(images / 255).flatten().tolist()
    assert mean == pytest.approx([2 / 3] * 6)


def test_terms_carry_the_weights_of_equations_6_and_8(small_config):
    model = build_model(small_config().model).eval()
    inputs, targets = generate_batch()
    features = model(inputs)
    raw = {
        k: head(features, (67, 67)) for k, head in model.physical_heads.items()
    }
    expected = dict(
        loss_depth=3.5 * losses.depth_loss(raw['depth'], targets['depth']),
        loss_contour=0.7
        * losses.contour_loss(raw['contour'], targets['contour']),
        loss_normal=7 * losses.normal_loss(raw['normal'], targets['normal']),
        loss_contrastive=0.3
        * losses.contrastive_loss(model.contrastive_head(features), 0.1),
    )
    torch.testing.assert_close(model(inputs, targets, 'loss'), expected)


@pytest.mark.parametrize(
    'options, tasks',
    [
        ({'model.physical_weight': 0}, {'contrastive'}),
        ({'model.physical_weight': 1}, {'depth', 'contour', 'normal'}),
        (
            {
                'model.physical_heads.depth.loss_weight': 0,
                'model.contrastive_head': None,
            },
            {'contour', 'normal'},
        ),
    ],
)
def test_disabled_task_has_no_parameters(small_config, options, tasks):
    config = small_config()
    config.merge_from_dict(options)
    model = build_model(config.model)
    terms = model(*generate_batch(), 'loss')
    assert terms.keys() == {f'loss_{task}' for task in tasks}
    sum(terms.values()).backward()
    assert all(p.grad is not None for p in model.parameters())


def test_disabling_every_task_is_rejected():
    with pytest.raises(UserError, match='Every task'):
        build_model(dict(type='MultiTaskSSL', backbone=dict(type='AlexNet')))


@pytest.mark.parametrize(
    'backbone',
    [
        dict(type='mmpretrain.MobileNetV2', widen_factor=0.5),
        dict(
            type='mmpretrain.VisionTransformer',
            arch=dict(
                embed_dims=16,
                num_layers=1,
                num_heads=2,
                feedforward_channels=8,
            ),
            img_size=67,
            out_type='featmap',
        ),
    ],
)
def test_any_mmpretrain_backbone_learns(small_config, backbone):
    model = build_model({**small_config().model, 'backbone': backbone})
    sum(model(*generate_batch(), 'loss').values()).backward()
    assert max(p.grad.abs().max() for p in model.backbone.parameters()) > 0


def test_local_contrast_equals_gaussian_filters_that_stop_at_the_border():
    def apply_blur(x, sigma):
        filters = (
            gaussian_filter(y, sigma, mode='constant', truncate=9)
            for y in (x, np.ones_like(x))
        )
        return np.divide(*filters)

    image = torch.rand(1, 3, 37, 70, generator=torch.manual_seed(0))
    gray = (image[0].mean(0).double().numpy() - 0.45) / 0.225
    detail = gray - 0.9 * apply_blur(gray, 4)
    expected = detail / np.sqrt(apply_blur(detail**2, 6) + 0.018)
    with torch.autocast('cpu', torch.bfloat16):
        result = Normalizer(local_contrast=True)(image)
    np.testing.assert_allclose(result[0], [expected] * 3, atol=1e-4)
    with pytest.raises(UserError, match='grey'):
        Normalizer(grey=False, local_contrast=True)


def test_losses_are_configurable(small_config):
    heads = 'model.physical_heads'
    options = {
        f'{heads}.depth.loss': dict(
            type='ScaleInvariantDepthLoss', shift_weight=0
        ),
        f'{heads}.normal.loss': dict(type='mmdet.MSELoss'),
        'model.contrastive_head.loss': dict(
            type='NTXentLoss', temperature=1e9
        ),
    }
    model = build_model(small_config(options=options).model).eval()
    inputs, targets = generate_batch()
    actual = model(inputs, targets, 'loss')
    depth, normal = (
        model.physical_heads[name](model(inputs), (67, 67))
        for name in ('depth', 'normal')
    )
    expected = dict(
        loss_depth=3.5 * (depth - targets['depth'].log()).square().mean(),
        loss_normal=7 * (normal - targets['normal']).square().mean(),
        # Each of the 4 views has 3 equally likely candidates.
        loss_contrastive=0.3 * torch.tensor(3.0).log(),
    )
    torch.testing.assert_close({k: actual[k] for k in expected}, expected)
