"""Viewing rays, depth losses, depth scores and RGB-D data."""

import json

import numpy as np
import pytest
import torch
from mmengine import DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import MODELS

from mmsynssl.geometry import compute_frustum, compute_pixel_rays
from mmsynssl.models.losses import GradientMatchingDepthLoss
from mmsynssl.tasks.geometry import DepthMetric, NYUv2DepthDataset, RGBDDataset
from mmsynssl.tasks.geometry.frustums import (
    compute_ray_maps,
    get_input_frustum,
)
from mmsynssl.tasks.rendered import RenderedViewDataset
from mmsynssl.tasks.selftrain.labeler import PseudoLabeler
from mmsynssl.utils import UserError
from tests.helpers import dense_data, geometry_models, view_stores

LOAD_IMAGE = dict(type='mmsynssl.LoadUprightImage')
LOAD_DEPTH = dict(type='mmsynssl.LoadDepth')
PACK = dict(type='mmsynssl.PackGeometryInputs')


def build_model(**options):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmseg'):
        config = geometry_models.build_model_config(**options)
        return MODELS.build(config).eval()


@pytest.mark.parametrize('seed', range(12))
def test_augmented_rays_keep_a_plane_planar(seed):
    """Points that rays and depth give must satisfy the normal's equation."""
    intrinsics = np.array([[150, 0, 70], [0, 170, 65], [0, 0, 1]])
    normal = np.array([0.48, -0.36, -0.8], np.float32)
    depth = -2 / (compute_pixel_rays(intrinsics, (160, 120)) @ normal)
    window = dict(type='mmsynssl.RandomWindow', sides=(0.5, 1))
    flip = dict(
        type='mmsynssl.RandomFlipWithNormals',
        prob=0.75,
        direction=['horizontal', 'vertical', 'diagonal'],
    )
    steps = [dict(window, scale=(120, 90)), flip] * 2 + [PACK]
    np.random.seed(seed)
    sample = Compose(steps)(
        dict(
            img=np.zeros((120, 160, 3), np.uint8),
            ori_shape=(120, 160),
            frustum=compute_frustum(intrinsics, (160, 120)),
            gt_depth_map=depth,
            gt_normal_map=np.tile(normal, (120, 160, 1)),
            seg_fields=['gt_depth_map', 'gt_normal_map'],
        )
    )['data_samples']
    frustum = get_input_frustum(sample.metainfo, (100, 150), 60)
    rays = compute_ray_maps(torch.tensor([frustum]), (100, 150))[0]
    rays = torch.cat([rays[:, :90, :120], torch.ones(1, 90, 120)])
    points = rays * sample.gt_depth_map.data
    distances = -(points * sample.gt_normal_map.data).sum(0)
    torch.testing.assert_close(
        distances, torch.full((90, 120), 2.0), atol=0.03, rtol=0
    )


@pytest.mark.parametrize(
    'camera, expected',
    [({}, [-0.5, -1, 0.5, 1]), (dict(fov=90), [-1, -2, 1, 2])],
)
def test_default_fov_spans_the_longer_edge(camera, expected):
    metainfo = dict(camera, ori_shape=(40, 20), img_shape=(8, 8))
    assert get_input_frustum(metainfo, (8, 8), 90) == pytest.approx(expected)


def test_depth_loss_matches_closed_forms():
    depth = torch.rand(2, 6, 8) + 1
    depth[0, :2] = 0
    log_depth = depth.clamp(min=1e-3).log()
    loss = GradientMatchingDepthLoss(0.5, (1, 2), scale_weight=0.2)
    assert loss(log_depth + 3, depth) == pytest.approx(0.6, abs=1e-5)
    # A ramp of 0.1 per column deviates from its mean by 0.2 on average.
    ramp = 0.1 * (torch.arange(8) - 3.5)
    expected = 0.2 + 0.5 * (0.1 + 0.2)
    assert loss(log_depth + ramp, depth) == pytest.approx(expected, abs=1e-5)
    assert loss(log_depth, 0 * depth) == 0


def score_depth(pairs, **metainfo):
    metric = DepthMetric()
    metric.dataset_meta = metainfo
    for target, prediction in pairs:
        sample = dict(
            gt_depth_map=dict(data=torch.tensor([[target]])),
            pred_depth_map=dict(data=torch.tensor([[prediction]])),
        )
        metric.process(None, [sample])
    return metric.evaluate(len(pairs))


def test_depth_scores_match_closed_forms():
    pairs = [
        ([1.0, 2, 4, 0], [3.0, 5, 9, 70]),  # 2 * target + 1
        ([1.0, 3], [1.2, 1.2]),  # aligned to the mean, 2
        ([0.0], [1.0]),
    ]
    assert score_depth(pairs) == pytest.approx(
        {
            'depth/aligned/abs_rel': (0 + (1 + 1 / 3) / 2) / 2,
            'depth/aligned/delta1': 50,
            'depth/metric/abs_rel': ((2 + 1.5 + 1.25) / 3 + 0.4) / 2,
            'depth/metric/delta1': 25,
        }
    )
    assert len(score_depth(pairs, relative_depth=True)) == 2
    with pytest.raises(UserError, match='No pixel'):
        score_depth(pairs[2:])
    with pytest.raises(UserError, match='not finite'):
        score_depth([([1.0], [float('inf')])])


@pytest.fixture
def rgbd_root(tmp_path):
    depth = np.full((12, 16), 2500, np.uint16)
    depth[0], depth[1] = 0, 65535
    image = dense_data.generate_image(0, (16, 12))
    dense_data.write_image(tmp_path / 'images/room/a.JPG', image)
    dense_data.write_image(tmp_path / 'depth/room/a.png', depth)
    camera = dict(fx=8, cx=4, depth_unit='MM')
    (tmp_path / 'camera.json').write_text(json.dumps(camera))
    return tmp_path


def test_rgbd_directory_gives_meters_and_its_camera(rgbd_root):
    pipeline = [LOAD_IMAGE, LOAD_DEPTH, PACK]
    dataset = RGBDDataset(data_root=str(rgbd_root), pipeline=pipeline)
    sample = dataset[0]['data_samples']
    assert sample.frustum == (-0.5, -0.75, 1.5, 0.75)
    expected = torch.tensor([0, 0] + [2.5] * 10)
    torch.testing.assert_close(sample.gt_depth_map.data[0, :, 0], expected)


def test_smaller_depth_is_accepted_only_for_scoring(rgbd_root):
    def load_sample(*steps):
        dataset = RGBDDataset(data_root=str(rgbd_root), pipeline=list(steps))
        return dataset[0]['data_samples']

    path = rgbd_root / 'depth/room/a.png'
    dense_data.write_image(path, np.full((6, 8), 900, np.uint16))
    steps = LOAD_IMAGE, geometry_models.RESIZE, LOAD_DEPTH, PACK
    sample = load_sample(*steps)
    assert sample.ori_shape == (6, 8) and sample.frustum[2] == 1.5
    with pytest.raises(UserError, match='is 8 x 6, but'):
        load_sample(LOAD_IMAGE, LOAD_DEPTH, PACK)
    dense_data.write_image(path, np.full((8, 6), 900, np.uint16))
    with pytest.raises(UserError, match='is 6 x 8, but'):
        load_sample(*steps)
    dense_data.write_image(path, np.full((6, 8), 90, np.uint8))
    with pytest.raises(UserError, match='has 8 bits'):
        load_sample(*steps)


@pytest.mark.slow
def test_nyuv2_depth_is_the_plane_inside_the_crop(tmp_path):
    dense_data.write_nyuv2(tmp_path)
    dataset = NYUv2DepthDataset(
        'test', data_root=str(tmp_path), pipeline=[LOAD_IMAGE, LOAD_DEPTH]
    )
    sample = dataset[0]
    depth = sample['gt_depth_map']
    rows, columns = depth.nonzero()
    assert (rows.min(), rows.max()) == (120, 470)
    assert (columns.min(), columns.max()) == (41, 600)
    x, y = compute_ray_maps(torch.tensor([sample['frustum']]), (480, 640))[0]
    normal = dense_data.get_frame_normal(dense_data.NYU_TEST[0])
    distances = depth * (np.dstack([x, y, np.ones_like(x)]) @ normal)
    np.testing.assert_allclose(distances[depth > 0], 2 * normal[2], atol=2e-3)


def test_rendered_labels_agree_with_the_stored_camera(tmp_path):
    maps = 'semantic', 'depth', 'normal'
    dataset = RenderedViewDataset(
        str(view_stores.write_rendered_store(tmp_path, 3)),
        pipeline=[dict(type='mmsynssl.LoadRenderedView', maps=maps)],
    )
    assert len(dataset) == 6 and len(dataset.metainfo['classes']) == 13
    sample = dataset[2]
    assert (sample['gt_seg_map'] == 255).all()
    x, y = compute_ray_maps(torch.tensor([sample['frustum']]), (24, 32))[0]
    points = np.dstack([x, y, np.ones_like(x)])
    points *= sample['gt_depth_map'][..., None]
    steps = np.diff(points, axis=1)
    cosines = (steps * sample['gt_normal_map'][:, 1:]).sum(2)
    cosines /= np.linalg.norm(steps, axis=2)
    assert np.median(np.abs(cosines)) < 0.01


def test_padding_and_missing_normals_are_invalid_labels(rgbd_root):
    model = build_model()
    pipeline = [LOAD_IMAGE, LOAD_DEPTH, PACK]
    item = RGBDDataset(data_root=str(rgbd_root), pipeline=pipeline)[0]
    batch = model.data_preprocessor(pseudo_collate([item]), True)
    expected = torch.zeros(4, 16, 16)
    expected[3, 2:12] = 2.5
    (sample,) = batch['data_samples']
    torch.testing.assert_close(sample.gt_geometry_map.data, expected)
    losses = model(**batch, mode='loss')
    assert losses['loss_normal'] == 0 < losses['loss_depth']


def test_constant_output_scales_with_the_focal_length():
    model = build_model(normals=False)
    torch.nn.init.zeros_(model.decode_head.conv_seg.weight)
    frustums = torch.tensor([[-0.4, -0.3, 0.4, 0.3], [-0.8, -0.6, 0.8, 0.6]])
    narrow, wide = model.compute_maps(torch.rand(2, 3, 16, 16), frustums)
    torch.testing.assert_close(narrow, 2 * wide)


def test_flip_averaged_labels_of_a_mirror_image_are_mirrored():
    labeler = PseudoLabeler(build_model(), flip=True)
    image = torch.randint(256, (3, 16, 32), dtype=torch.uint8)
    label, mirrored = labeler.label_images([image, image.flip(2)])
    signs = torch.tensor([-1, 1, 1, 1])
    torch.testing.assert_close(mirrored.flip(1) * signs, label)
    torch.testing.assert_close(label[..., :3].norm(dim=2), torch.ones(16, 32))
    assert (label[..., 3] > 0).all()


@pytest.mark.parametrize(
    'step',
    [
        dict(type='mmseg.RandomCrop', crop_size=8),
        dict(type='mmseg.RandomFlip', prob=0.5),
    ],
)
def test_transform_that_ignores_the_camera_is_rejected(rgbd_root, step):
    with pytest.raises(UserError, match='would move'):
        RGBDDataset(
            data_root=str(rgbd_root), pipeline=[LOAD_IMAGE, step, PACK]
        )
