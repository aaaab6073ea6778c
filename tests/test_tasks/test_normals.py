import os
import shutil

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine import ConfigDict, DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from PIL import Image

from mmsynssl.geometry import (
    compute_angular_error,
    compute_intrinsics,
    compute_normals,
    normalize_vectors,
)
from mmsynssl.tasks.normals import (
    LoadNormals,
    NormalDataPreProcessor,
    NormalDataset,
    NormalEstimator,
    NormalMetric,
    NYUv2Dataset,
    NYUv2RawDataset,
    PackNormalInputs,
    RandomFlipWithNormals,
    ResizeWithNormals,
    kinect,
    metrics,
)
from mmsynssl.tasks.normals.formats import read_normals
from mmsynssl.utils import UserError
from tests.helpers import dense_data
from tests.helpers.dense_data import (
    encode_normal,
    generate_image,
    get_frame_normal,
    write_image,
)

LOAD_TRANSFORMS = [dict(type='mmsynssl.LoadUprightImage'), LoadNormals()]
KEY = 'gt_normal_map'


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope('mmseg'):
        yield


@pytest.fixture(scope='module')
def nyuv2(tmp_path_factory):
    root = tmp_path_factory.mktemp('nyuv2')
    dense_data.write_nyuv2(root)
    return root


def build_tilted_normals(degrees):
    """Return normals at an angle of ``degrees`` from (0, 0, -1)."""
    angle = np.radians(degrees)
    return np.stack([np.sin(angle), 0 * angle, -np.cos(angle)], -1)


def build_sample(errors, valid=True, classes=None):
    """Return a 1 x N sample with the angular ``errors``."""
    errors = np.array([errors], float)
    target = build_tilted_normals(0 * errors) * np.reshape(valid, (1, -1, 1))
    sample = {
        key: dict(data=torch.tensor(values).permute(2, 0, 1))
        for key, values in [
            (KEY, target),
            ('pred_normal_map', build_tilted_normals(errors)),
        ]
    }
    if classes is not None:
        sample['gt_sem_seg'] = dict(data=torch.tensor([[classes]]))
    return sample


def build_metric(*samples):
    metric = NormalMetric()
    regions = dict(chair=4, bed=1)
    metric.dataset_meta = dict(ground_truth='g', mask='m', regions=regions)
    metric.process(None, samples)
    return metric


def test_metric_records_resolutions():
    normal_metric = build_metric(
        build_sample([10, 20, 30]), build_sample([20]), build_sample([1, 2, 3])
    )
    normal_metric.evaluate(3)
    assert normal_metric.protocol == dict(resolutions=[(1, 1), (3, 1)])


def test_metric_weights_pixels_equally():
    scores = build_metric(
        build_sample([10, 170], valid=[1, 0], classes=[4, 1]),
        build_sample([20, 25, 45, 100], classes=[4, 0, 0, 0]),
    ).evaluate(2)
    expected = {
        'm': (40, 25, 2630**0.5, 20, 40, 60),
        'm+chair': (15, 15, 250**0.5, 50, 100, 100),
    }
    names = (
        'mean',
        'median',
        'rmse',
        *(f'within_{x}' for x in (11.25, 22.5, 30)),
    )
    assert scores == pytest.approx(
        {
            f'g/{mask}/{name}': value
            for mask, values in expected.items()
            for name, value in zip(names, values)
        },
        abs=0.002,
    )


@given(st.lists(st.lists(st.floats(0, 180), min_size=1), min_size=1))
def test_histogram_matches_numpy(images):
    histogram = metrics.AngularErrorHistogram()
    for errors in images:
        histogram.add_errors(np.array(errors))
    errors = np.concatenate([*images, [11.25, 22.5, 30]])
    histogram.add_errors(errors[-3:])
    expected = [errors.mean(), np.median(errors), np.sqrt((errors**2).mean())]
    expected += [
        100 * (errors < threshold).mean() for threshold in (11.25, 22.5, 30)
    ]
    assert list(histogram.compute_scores().values()) == pytest.approx(
        expected, abs=0.002
    )


@pytest.mark.parametrize('size, mean', [(3, 10), (4, 20)])
def test_metric_drops_only_sampler_padding(size, mean, monkeypatch):
    monkeypatch.setattr(metrics, 'get_dist_info', lambda: (1, 2))
    scores = build_metric(build_sample([10]), build_sample([30])).evaluate(
        size
    )
    assert scores['g/m/mean'] == pytest.approx(mean)


def test_metric_rejects_invalid_input():
    with pytest.raises(UserError, match='not finite'):
        build_metric(build_sample([np.nan]))
    with pytest.raises(UserError, match='No pixel'):
        build_metric(build_sample([5], valid=False)).evaluate(1)
    with pytest.raises(UserError, match='after the resize'):
        build_metric({**build_sample([1, 2]), KEY: build_sample([1])[KEY]})


def build_dataset(root, convention, pipeline=LOAD_TRANSFORMS, **options):
    prefix = dict(img_path='img', normal_path='norm')
    options = dict(data_root=str(root), data_prefix=prefix) | options
    return NormalDataset(convention, pipeline=pipeline, **options)


def write_pair(root, stored, names=('img/a.png', 'norm/a.png')):
    values = np.tile(np.uint8(stored), (6, 8, 1))
    values[0] = 0
    write_image(root / names[0], generate_image(0, (8, 6)))
    write_image(root / names[1], values)


@pytest.mark.parametrize(
    'convention, stored',
    [
        ('facing', encode_normal([0.6, 0, -0.8])),
        ('away', encode_normal([-0.6, 0, 0.8])),
        ('ladicky', encode_normal([-0.8, 0, 0.6])),
        ('away', [*encode_normal([-0.6, 0, 0.8]), 255]),
    ],
)
def test_conventions_give_the_same_normals(tmp_path, convention, stored):
    write_pair(tmp_path, stored, ('img/a.JPG', 'norm/a.PNG'))
    (tmp_path / 'img/._a.JPG').touch()
    normal = build_dataset(tmp_path, convention)[0][KEY]
    assert not normal[0].any()
    assert np.abs(normal[1:] - [0.6, 0, -0.8]).max() < 0.01


def test_tagged_files_share_one_directory(tmp_path):
    names = 'test/000000_img.png', 'test/000000_normal.png'
    write_pair(tmp_path, encode_normal([0, 0, 1]), names)
    dataset = build_dataset(
        tmp_path,
        'away',
        data_prefix=dict(img_path='test', normal_path='test'),
        img_tag='_img',
        normal_tag='_normal',
    )
    assert len(dataset) == 1 and dataset[0][KEY][3, 3, 2] < -0.99


def test_invalid_dataset_is_rejected(tmp_path):
    write_pair(tmp_path, encode_normal([0, 0, 1]))
    for convention in 'facing', 'ladicky':
        with pytest.raises(UserError, match='a.png.*do not face'):
            build_dataset(tmp_path, convention)
    flip = dict(type='RandomFlip', prob=0.5)
    for transform in flip, dict(type='RandomChoice', transforms=[[flip]]):
        with pytest.raises(UserError, match='RandomFlip would'):
            build_dataset(tmp_path, 'away', [*LOAD_TRANSFORMS, transform])
    write_image(tmp_path / 'img/a.png', generate_image(0, (6, 8)))
    with pytest.raises(UserError, match='8 x 6.*6 x 8'):
        build_dataset(tmp_path, 'away')[0]
    write_image(tmp_path / 'img/b.png', generate_image(0, (8, 6)))
    with pytest.raises(UserError, match="no file for 1 of the 2.*'b'"):
        build_dataset(tmp_path, 'away')


def test_labeled_file_with_ladicky_normals(nyuv2):
    dataset = NYUv2Dataset(
        'test', data_root=str(nyuv2), pipeline=LOAD_TRANSFORMS, test_mode=True
    )
    assert len(dataset) == 3
    sample = dataset[2]
    assert (sample['img'][..., ::-1] == generate_image(5, (640, 480))).all()
    assert not sample[KEY][:120].any()
    assert (
        compute_angular_error(sample[KEY][120:], get_frame_normal(5)).max()
        < 0.4
    )
    regions = dataset.metainfo['regions']
    actual = sample['gt_seg_map'][300, [0, 200, 400]].tolist()
    assert actual == [regions[name] for name in ('chair', 'sofa', 'bed')]


@pytest.mark.slow
def test_plane_fit_recovers_plane_normal(nyuv2):
    dataset = NYUv2Dataset(
        'train', 'plane-fit', data_root=str(nyuv2), pipeline=LOAD_TRANSFORMS
    )
    normal, window = dataset[1][KEY], np.s_[120:471, 40:601]
    assert (
        compute_angular_error(normal[window], get_frame_normal(4)).max() < 0.4
    )
    normal[window] = 0
    assert not normal.any()


def test_plane_fit_does_not_cross_depth_edge():
    depth = np.zeros((480, 640))
    depth[200:240, 280:320], depth[200:240, 320:360], depth[400] = 1, 3, 2
    normal = kinect.fit_normals(depth)
    assert np.allclose(normal[200:240, 280:360], [0, 0, -1], atol=1e-4)
    assert not normal[400].any()  # collinear points define no plane


def test_raw_frames_exclude_test_rooms(nyuv2):
    dataset = NYUv2RawDataset(data_root=str(nyuv2), pipeline=LOAD_TRANSFORMS)
    paths = [dataset.get_data_info(i)['img_path'] for i in range(len(dataset))]
    assert paths == [
        str(nyuv2 / f'raw/{scene}/r-10.033000-1.ppm')
        for scene in ('den_0003b', 'kitchen_0001b')
    ]
    normal = dataset[0][KEY][60:450, 60:580]
    assert np.median(compute_angular_error(normal, get_frame_normal(1))) < 2


def test_registered_depth_fills_valid_window():
    depth = kinect.register_depth(np.full((480, 640), 917))
    assert (depth[kinect.VALID_WINDOW] > 0).mean() > 0.995
    assert not depth[:36].any() and not depth[:, :30].any()
    assert depth[240, 320] == pytest.approx(351.3 / 175.5, abs=0.002)
    for marker in 0, 2047, 65535:
        assert not kinect.register_depth(np.full((480, 640), marker)).any()


@pytest.mark.parametrize('marker', [10, 65.535, np.inf, np.nan, -1])
def test_missing_depth_marker_is_treated_as_zero(marker):
    depth = np.zeros((480, 640))
    depth[200:240, 280:360] = 9.9
    expected = kinect.fit_normals(depth)
    depth[160:200, 280:360] = marker
    assert np.array_equal(kinect.fit_normals(depth), expected)


def test_invalid_markers_and_palette_in_normal_files(tmp_path):
    wall = encode_normal([0.6, 0, -0.8]).tolist()
    rgb = np.uint8([[wall, [1, 1, 1], [254] * 3, [128] * 3, wall]])
    alpha = np.uint8([[255, 255, 255, 255, 0]])
    write_image(tmp_path / 'a.png', np.dstack([rgb, alpha]))
    Image.fromarray(rgb).quantize(4).save(tmp_path / 'b.png')
    for name, expected in ('a.png', [0]), ('b.png', [0, 4]):
        normal = read_normals(str(tmp_path / name), 'facing')[0]
        assert np.flatnonzero(normal.any(-1)).tolist() == expected
        assert np.abs(normal[0] - [0.6, 0, -0.8]).max() < 0.01


def test_unpacked_frames_follow_the_file_content(tmp_path):
    dense_data.write_nyuv2(root := tmp_path / 'a', size=(16, 12))

    def get_image_path(root):
        dataset = NYUv2Dataset('train', data_root=str(root))
        return dataset.get_data_info(0)['img_path']

    original_path = get_image_path(root)
    root = root.rename(tmp_path / 'moved')
    assert get_image_path(root) == original_path
    status = (path := root / 'nyu_depth_v2_labeled.mat').stat()
    with h5py.File(path, 'r+') as file:
        file['images'][0] = 7
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (np.array(Image.open(get_image_path(root))) == 7).all()


def test_truncated_download_is_named(nyuv2, tmp_path):
    shutil.copy(nyuv2 / 'splits.mat', tmp_path)
    (tmp_path / 'nyu_depth_v2_labeled.mat').write_bytes(b'MATLAB 7.3')
    with pytest.raises(UserError, match='labeled.mat.*Download it again'):
        NYUv2Dataset('test', 'plane-fit', data_root=str(tmp_path))


def build_results(normal):
    image = np.zeros(normal.shape, np.uint8)
    return {'img': image, KEY: normal.copy(), 'seg_fields': [KEY]}


@pytest.mark.parametrize(
    'direction, axes', [('horizontal', 1), ('vertical', 0), ('diagonal', None)]
)
def test_flip_matches_normals_of_mirrored_depth(direction, axes):
    depth = dense_data.compute_plane_depth(
        get_frame_normal(3), (30, 30), (16, 12), (32, 24)
    )
    camera = compute_intrinsics((32, 24), 60)
    flip = RandomFlipWithNormals(prob=1.0, direction=direction)
    actual = flip(build_results(compute_normals(depth, camera)))[KEY]
    expected = compute_normals(np.flip(depth, axes), camera)
    assert np.abs(actual - expected).max() < 1e-4


@given(st.integers(1, 40), st.integers(1, 40))
def test_resized_normals_are_unit_or_invalid(width, height):
    rng = np.random.default_rng(width)
    normal = normalize_vectors(rng.normal(size=(9, 12, 3)).astype(np.float32))
    normal[:, :6] = 0
    actual = ResizeWithNormals(scale=(width, height))(build_results(normal))[
        KEY
    ]
    length = np.linalg.norm(actual, axis=-1)
    assert not length[:, : width // 2].any()
    assert np.allclose(length[:, (width + 1) // 2 :], 1, atol=1e-5)


def test_padding_is_invalid_and_size_mismatch_is_rejected():
    pack = Compose([PackNormalInputs()])
    maps = [np.ones((2, 5, 3), np.float32), np.ones((4, 3, 3), np.float32)]
    preprocessor = NormalDataPreProcessor(size_divisor=1)
    batch = preprocessor(
        pseudo_collate([pack(build_results(m)) for m in maps]), True
    )
    padded = batch['data_samples'][0].get(KEY).data
    assert padded.shape == (3, 4, 5) and padded[:, :2].all()
    assert not padded[:, 2:].any()
    mismatched = pack(build_results(maps[0]) | {KEY: maps[1]})
    with pytest.raises(UserError, match='before any resize'):
        preprocessor(pseudo_collate([mismatched]), True)


def test_upstream_head_gets_cosine_loss_and_unflipped_output():
    head = dict(type='FCNHead', in_channels=96, channels=4, num_classes=3)
    model = NormalEstimator(
        ConfigDict(type='mmsynssl.AlexNet', out_indices=[0]),
        decode_head=head,
        auxiliary_head=head
        | dict(loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.5)),
    )
    for head in model.decode_head, model.auxiliary_head:
        head.conv_seg.weight.data.zero_()
        head.conv_seg.bias.data = (
            7 * torch.tensor(build_tilted_normals(60.0)).float()
        )
    target = torch.zeros(3, 16, 16)
    target[2, :5] = -1
    sample = SegDataSample(gt_normal_map=PixelData(data=target))
    losses = model.loss(torch.rand(1, 3, 16, 16), [sample])
    assert [x.item() for x in losses.values()] == pytest.approx([0.5, 0.25])

    meta = dict(flip=True, flip_direction='horizontal', img_shape=(16, 16))
    sample = SegDataSample(metainfo=dict(ori_shape=(20, 30), **meta))
    actual = model.predict(torch.rand(1, 3, 16, 16), [sample])[0]
    actual = actual.pred_normal_map.data.detach().permute(1, 2, 0)
    assert actual.shape == (20, 30, 3)
    assert np.allclose(actual, build_tilted_normals(-60.0), atol=1e-5)


@pytest.mark.parametrize(
    'options, expected',
    [
        (dict(angular=True), np.pi / 3),
        (dict(loss=dict(type='mmsynssl.CosineNormalLoss')), -0.5),
    ],
)
def test_estimator_loss_is_configurable(options, expected):
    head = dict(type='FCNHead', in_channels=96, channels=4, num_classes=3)
    backbone = ConfigDict(type='mmsynssl.AlexNet', out_indices=[0])
    model = NormalEstimator(backbone, decode_head=head, **options)
    model.decode_head.conv_seg.weight.data.zero_()
    bias = torch.tensor(build_tilted_normals(60.0)).float()
    model.decode_head.conv_seg.bias.data = bias
    target = torch.tensor([0.0, 0, -1]).view(3, 1, 1).expand(3, 16, 16)
    sample = SegDataSample(gt_normal_map=PixelData(data=target))
    losses = model.loss(torch.rand(1, 3, 16, 16), [sample])
    assert losses['decode.loss_normal'].item() == pytest.approx(expected)
