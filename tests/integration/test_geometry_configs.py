"""The shipped geometry and depth configs, reduced in size."""

import json

import numpy as np
import pytest

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.workflows.selftrain.plan import plan_stages
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers import dense_data, dense_runs, geometry_models, view_stores


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('geometry')
    view_stores.write_rendered_store(root / 'rooms', 2)
    for index in range(6):
        image = dense_data.generate_image(index, (80, 60))
        dense_data.write_image(root / f'photos/{index}.png', image)
        directory = root / 'rgbd' / ('train', 'test')[index % 2]
        depth = np.full((60, 80), 2000 + 100 * index, np.uint16)
        dense_data.write_image(directory / f'images/{index}.png', image)
        dense_data.write_image(directory / f'depth/{index}.png', depth)
    camera = dict(fov=60, depth_unit='mm')
    (root / 'rgbd/camera.json').write_text(json.dumps(camera))
    return root


@pytest.fixture(autouse=True)
def set_data_root(root, monkeypatch):
    monkeypatch.setenv('MMSYNSSL_DATA', str(root))


def load_config(name, root):
    return geometry_models.load_small_config(name, root, root / 'rooms')


@pytest.fixture(scope='module')
def teacher(root):
    apis.train(load_config('teacher_1h', root))
    return root / 'teacher_1h'


def test_metric_score_equals_that_of_the_inferencer(root, teacher):
    config = load_config('geometry_small', root)
    config.load_from = str(teacher)
    apis.train(config)
    scores = apis.test(load_config('small_rgbd', root), config.work_dir)
    inferencer, errors = apis.Inferencer(config.work_dir), []
    for index in 1, 3, 5:
        depth = inferencer(root / f'photos/{index}.png', fov=60)['depth']
        errors.append(np.abs(depth / (2 + 0.1 * index) - 1).mean())
    assert scores['depth/metric/abs_rel'] == pytest.approx(
        np.mean(errors), rel=1e-4
    )


def test_student_is_distilled_without_fine_tuning(root, teacher):
    config = load_config('student_1h', root)
    config.selftrain.teacher_checkpoint = str(teacher)
    scores = run_selftrain(config)
    assert list(scores) == ['teacher', 'student']
    assert 0 < scores['student']['rendered/valid/mean'] < 180
    inferencer = apis.Inferencer(config.work_dir)
    assert inferencer.checkpoint_path.parent.name == 'student'
    assert inferencer.output_names == ('depth', 'normal')


def test_depth_benchmark_scores_a_timm_backbone(root, teacher, tmp_path):
    options = [
        *('train_cfg.max_iters=1', 'train_dataloader.batch_size=2'),
        *(f'{split}_dataloader.num_workers=0' for split in ('train', 'test')),
        'train_dataloader.dataset.pipeline.2.scale=(64,48)',
        'test_dataloader.dataset.pipeline.1.scale=(64,48)',
    ]
    config = dense_runs.BENCHMARKS / 'depth/pyramid_rgbd.py'
    main(
        [
            *('benchmark', str(root / 'dinov2'), str(config), '--no-random'),
            *('--work-dir', str(tmp_path), '--cfg-options', *options),
        ]
    )
    # Alignment reproduces the constant true depth exactly.
    rows = json.loads((tmp_path / 'table.json').read_text())['rows']
    scores = {metric: value for _, metric, value in rows}
    assert float(scores['depth/aligned/delta1']) == 100
    assert float(scores['depth/metric/abs_rel']) > 0


@pytest.mark.parametrize('name', ['student_gpu', 'student_nyuv2'])
def test_student_config_keeps_the_teachers_camera(name):
    config = apis.load_config(geometry_models.CONFIGS / f'{name}.py')
    config.selftrain.stored_teacher = False
    spec = SelfTrainingSpec.from_config(config)
    teacher, student, *_ = plan_stages(config, spec)
    assert student.role == 'student'
    assert student.config.model.get('fov') == teacher.config.model.get('fov')
    assert not student.config.model.decode_head.get('edge_dilations')
