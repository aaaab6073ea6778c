"""PixelNet against dense computation."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import nn
from torchvision.models import vgg

from mmsynssl.tasks.pixelnet import (
    ConvVGG,
    KeepInMemory,
    PixelNetHead,
    RandomGain,
    RandomWindow,
)
from mmsynssl.tasks.pixelnet import head as head_module
from mmsynssl.tasks.pixelnet.backbones import TorchvisionVGG
from mmsynssl.tasks.pixelnet.hypercolumns import (
    get_pixel_centers,
    interpolate_features,
    sample_pixels,
)
from mmsynssl.utils import UserError

SIZE = 18, 22
CHANNELS = [4, 300, 400]
sizes = st.tuples(st.integers(1, 12), st.integers(1, 12))


def create_features():
    torch.manual_seed(0)
    shapes = SIZE, (5, 6), (2, 3)
    return [torch.randn(2, c, *s) for c, s in zip(CHANNELS, shapes)]


def predict_densely(head, features):
    """Return N x C x H x W outputs from a dense hypercolumn map."""
    columns = torch.cat(
        [F.interpolate(x, SIZE, mode='bilinear') for x in features], 1
    )
    return head.rest(head.first(columns.movedim(1, 3))).movedim(3, 1)


@given(sizes, sizes)
def test_interpolation_is_bilinear_resizing(small, large):
    features = torch.randn(2, 3, *small)
    points = get_pixel_centers(torch.arange(large[0] * large[1]), large)
    actual = interpolate_features(features, points.expand(2, -1, -1))
    expected = F.interpolate(features, large, mode='bilinear').flatten(2).mT
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 40))
def test_sampled_pixels_are_valid_and_repeat_only_if_too_few(flags, count):
    valid = torch.tensor([flags])
    (indices,) = sample_pixels(valid, count)
    assert len(indices) == count
    if any(flags):
        assert valid[0, indices].all()
        assert len(indices.unique()) == min(count, sum(flags))


def test_pixels_are_sampled_uniformly():
    torch.manual_seed(0)
    valid = torch.arange(10).expand(4000, -1) < 8
    fractions = sample_pixels(valid, 2).flatten().bincount() / 8000
    torch.testing.assert_close(
        fractions, torch.full((8,), 1 / 8), atol=0.02, rtol=0
    )


@pytest.mark.parametrize('hidden_layers', [0, 2])
def test_sparse_and_chunked_outputs_match_dense_hypercolumns(
    hidden_layers, monkeypatch
):
    monkeypatch.setattr(head_module, '_CHUNK_VALUES', 20_000)
    head = PixelNetHead(
        CHANNELS, channels=200, hidden_layers=hidden_layers, num_classes=5
    ).eval()
    features = create_features()
    expected = predict_densely(head, features)
    dense = head.predict(features, [dict(img_shape=SIZE)], None)
    torch.testing.assert_close(dense, expected, atol=1e-5, rtol=0)
    for count in 3, 60:  # few pixels are sampled first, many projected first
        pixels = torch.randint(SIZE[0] * SIZE[1], (2, count))
        torch.testing.assert_close(
            head.predict_points(features, get_pixel_centers(pixels, SIZE)),
            expected.flatten(2).take_along_dim(pixels[:, None], 2).mT,
            atol=1e-5,
            rtol=0,
        )


def test_activations_are_bounded_by_sample_or_chunk_size(monkeypatch):
    monkeypatch.setattr(head_module, '_CHUNK_VALUES', 20_000)
    head = PixelNetHead(CHANNELS, channels=200, pixels=7, num_classes=5)
    shapes = []
    head.rest.register_forward_pre_hook(lambda _, x: shapes.append(x[0].shape))
    label = PixelData(data=torch.zeros(1, *SIZE, dtype=torch.long))
    head.loss(create_features(), [SegDataSample(gt_sem_seg=label)] * 2, None)
    assert shapes == [(2, 7, 200)]
    head.eval()(create_features())
    assert max(shape.numel() for shape in shapes) <= 20_000


@pytest.mark.parametrize('loss_type', ['seg', 'normal', 'angle', 'depth'])
def test_sampling_every_valid_pixel_gives_the_dense_loss(loss_type):
    task = 'normal' if loss_type == 'angle' else loss_type
    features = [x.requires_grad_() for x in create_features()]
    head = PixelNetHead(
        CHANNELS,
        task,
        channels=200,
        pixels=6 * SIZE[1],
        dropout_ratio=0,
        angular=loss_type == 'angle',
        num_classes=1 if task == 'depth' else 3,
    )
    output = predict_densely(head, features)[:, :, :6]
    if task == 'seg':
        labels = torch.randint(3, (2, 1, 6, SIZE[1]))
        expected = F.cross_entropy(output, labels[:, 0])
    elif task == 'depth':
        labels = torch.rand_like(output) + 0.5
        error = (output - labels.log()).flatten(1)
        expected = (error.square().mean(1) - error.mean(1) ** 2 / 2).mean()
    else:
        labels = F.normalize(torch.randn_like(output))
        distance = (F.normalize(output) - labels).norm(dim=1)
        angle = 2 * (distance / 2).asin()
        expected = (angle if loss_type == 'angle' else distance**2 / 2).mean()
    padded = F.pad(labels, (0, 0, 0, SIZE[0] - 6), value=head.target.void)
    samples = [
        SegDataSample(**{head.target.field: PixelData(data=x)}) for x in padded
    ]
    losses = head.loss(features, samples, None)
    (loss,) = (value for name, value in losses.items() if 'loss' in name)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    for actual_grad, expected_grad in zip(
        torch.autograd.grad(loss, features),
        torch.autograd.grad(expected, features),
    ):
        torch.testing.assert_close(
            actual_grad, expected_grad, atol=1e-5, rtol=1e-2
        )


def test_the_loss_is_configurable():
    loss = dict(type='mmsynssl.CosineNormalLoss', offset=5)
    options = dict(task='normal', num_classes=3, hidden_layers=0)
    label = PixelData(data=F.normalize(torch.ones(3, *SIZE), dim=0))
    samples = [SegDataSample(gt_normal_map=label)] * 2
    values = []
    for config in None, loss:
        features = create_features()
        head = PixelNetHead(CHANNELS, loss=config, **options)
        values.append(head.loss(features, samples, None)['loss_normal'].item())
    assert values[1] - values[0] == pytest.approx(4)
    with pytest.raises(UserError, match='loss_decode'):
        PixelNetHead(CHANNELS, num_classes=3, loss=loss)


def test_the_papers_network_has_its_published_shape():
    with torch.device('meta'):
        network = ConvVGG()
        features = network(torch.empty(2, 3, 224, 224))
    assert sum(x.shape[1] for x in features) == 5568
    assert [x.shape[2] for x in features] == [224, 112, 56, 28, 14, 7]
    # VGG-16's 138,357,544, without its classifier.
    assert sum(p.numel() for p in network.parameters()) == 134_260_544


def test_torchvisions_weights_give_its_features(tmp_path):
    torch.manual_seed(0)
    layout = [n if n == 'M' else n // 64 for n in vgg.cfgs['D']]
    source = nn.Sequential()
    source.features = vgg.make_layers(layout)
    source.flatten = nn.Flatten()
    source.classifier = nn.Sequential(
        *(nn.Linear(8 * 49, 9), nn.ReLU(), nn.Linear(9, 9), nn.ReLU())
    )
    for weight in source.parameters():
        nn.init.normal_(weight, 0.02, 0.2)
    file = str(tmp_path / 'vgg.pth')
    torch.save(source.state_dict(), file)
    channels = 1, 2, 4, 8, 8, 9
    network = ConvVGG(channels, batch_norm=False)
    TorchvisionVGG(file)(network)
    image = torch.randn(1, 3, 224, 224)
    assert source(image).any()
    torch.testing.assert_close(
        network(image)[-1][..., 3, 3], source(image), atol=1e-3, rtol=1e-3
    )
    with pytest.raises(UserError, match='another shape'):
        TorchvisionVGG(file)(ConvVGG(channels))


@given(st.integers(0, 1000))
def test_a_random_window_keeps_labels_on_their_pixels(seed):
    np.random.seed(seed)
    ramp = np.add.outer(np.arange(60), 2 * np.arange(80)).astype(np.uint8)
    results = RandomWindow((30, 20), sides=(0.3, 1))(
        dict(img=np.dstack([ramp] * 3), mask=ramp, seg_fields=['mask'])
    )
    assert results['img'].shape == (20, 30, 3)
    error = results['img'][..., 0].astype(int) - results['mask']
    assert np.abs(error).max() <= 2


def test_gain_scales_each_channel_within_its_range():
    np.random.seed(0)
    image = np.full((2, 2, 3), 100, np.uint8)
    pixels = np.array(
        [RandomGain()(dict(img=image))['img'][0, 0] for _ in range(200)]
    )
    assert (pixels.min(), pixels.max()) == (80, 130)
    assert abs(np.corrcoef(pixels.T)[0, 1]) < 0.2


def test_cached_samples_load_once_and_are_copied():
    loaded_paths = []

    def load_image(results):
        loaded_paths.append(results['img_path'])
        return dict(results, img=np.zeros(10, np.uint8))

    cache = KeepInMemory([load_image], max_bytes=15)
    for path in 'abab':
        image = cache(dict(img_path=path))['img']
        assert not image.any()
        image += 1
    assert loaded_paths == ['a', 'b', 'b']
