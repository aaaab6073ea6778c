"""``mmsynssl selftrain`` with detectors, on labeled files and on renders."""

import json

import pytest
from PIL import Image

from mmsynssl.apis import Inferencer
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.utils import UserError
from mmsynssl.workflows.selftrain.workflow import run_selftrain
from tests.helpers.detectors import load_detector_config
from tests.helpers.sim2real_runs import write_inputs


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp('detectors'))


def build_config(root, work_dir, **selftrain):
    options = {
        'work_dir': str(work_dir),
        'model.test_cfg.score_thr': 0,
        'model.test_cfg.max_per_img': 3,
        'train_cfg.max_iters': 1,
        'selftrain': dict(photos=f'{root}/real', threshold=1e-4, **selftrain),
    }
    return load_detector_config(root, options=options)


def test_student_trains_on_the_teachers_boxes(root, tmp_path):
    config = build_config(root, tmp_path, skip=['teacher_ft'])
    config.default_hooks.logger.interval = 1
    assert list(run_selftrain(config)) == ['teacher', 'student', 'student_ft']
    (log,) = tmp_path.glob('student/*/vis_data/scalars.json')
    assert json.loads(log.read_text())['pseudo_boxes'] > 0
    assert len(json.loads((tmp_path / 'photos.json').read_text())) == 4
    assert Image.open(tmp_path / 'predictions.png').width == 3 * 386 - 2
    assert Inferencer(tmp_path / 'student').classes == ['red', 'green']


@pytest.mark.extended
def test_student_is_not_fine_tuned_on_renders(root, tmp_path):
    config = build_config(root, tmp_path, labeled_fraction=0.5, ema_decay=0.9)
    render = dict(
        scenes=1,
        objects=f'{root}/meshes',
        views=3,
        size=(64, 48),
        quality='draft',
    )
    for loader in config.train_dataloader, config.test_dataloader:
        loader.dataset = dict(
            type='mmsynssl.RenderedDetDataset',
            render=render,
            pipeline=loader.dataset.pipeline,
        )
    assert list(run_selftrain(config)) == ['teacher', 'student']
    assert 'ema_teacher' in read_checkpoint(tmp_path / 'student')
    assert Inferencer(tmp_path).checkpoint_path.parent.name == 'student'


def test_options_of_dense_tasks_are_rejected(root, tmp_path):
    with pytest.raises(UserError, match='selftrain.soft=True is for dense'):
        run_selftrain(build_config(root, tmp_path, soft=True))
