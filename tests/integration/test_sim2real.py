"""The sim-to-real workflow: its outputs, reuse, resumption and errors."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict, DefaultScope

from mmsynssl.apis import Inferencer
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.engine import IterBasedTrainLoop
from mmsynssl.utils import UserError, hash_file
from mmsynssl.workflows.sim2real.workflow import run_sim2real
from tests.helpers import runs
from tests.helpers.sim2real_runs import build_small_config, write_inputs

STAGES = ['source', 'adapted']


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp('sim2real'))


def build_arguments(root, config):
    path = Path(f'{config.work_dir}.py')
    config.dump(path)
    return [
        *('sim2real', f'{root}/meshes', '--images', f'{root}/real'),
        *('--annotations', f'{root}/boxes.json', '--config', str(path)),
    ]


@pytest.fixture(scope='module')
def finished(root):
    main(build_arguments(root, build_small_config(root, root / 'finished')))
    return root / 'finished'


@pytest.fixture
def work_dir(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / 'copy')


def run_workflow(root, work_dir, options=None, annotations=None):
    config = build_small_config(root, work_dir, options)
    annotations = annotations or root / 'boxes.json'
    return run_sim2real(config, root / 'meshes', root / 'real', annotations)


def read_weights(path):
    return read_checkpoint(path)['state_dict']


def hash_checkpoints(directory):
    return [hash_file(find_checkpoint(directory / name)) for name in STAGES]


def test_work_directory_is_the_adapted_plain_detector(work_dir):
    assert find_checkpoint(work_dir).parent == work_dir
    source, adapted = hash_checkpoints(work_dir)
    assert hash_file(find_checkpoint(work_dir)) == adapted != source
    config = read_checkpoint(work_dir / 'source')['meta']['settings']
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(ConfigDict(config['model']))
    model.load_state_dict(read_weights(work_dir), strict=True)
    assert Inferencer(work_dir).classes == ['green', 'red']


def test_report_and_image_lists(root, finished):
    table = json.loads((finished / 'table.json').read_text())
    assert table['columns'] == ['Metric', *STAGES]
    assert table['rows'][0][0] == 'Real images: AP50'
    images = json.loads((finished / 'images.json').read_text())
    assert images == [f'{root}/real/a{index}.png' for index in range(4)]
    excluded = json.loads((finished / 'excluded_images.json').read_text())
    assert excluded['evaluation'] == {
        f'{root}/real/copy.png': f'{root}/images/2.png'
    }
    page = (finished / 'report.html').read_text()
    assert 'Detections in real images' in page
    assert '&lt;b&gt;cut.png' in page


def test_own_detections_score_fully_without_training(root, finished, work_dir):
    """The file has other category ids, in another order and letter case."""
    document = json.loads((root / 'boxes.json').read_text())
    document.update(
        annotations=[],
        categories=[dict(id=7, name='RED'), dict(id=9, name='Green')],
    )
    inferencer = Inferencer(finished)
    for image in document['images']:
        image['file_name'] = str(root / 'images' / image['file_name'])
        detections = inferencer(image['file_name'])
        for box, label in zip(detections['boxes'], detections['labels']):
            document['annotations'].append(
                dict(
                    image_id=image['id'],
                    category_id=[9, 7][label],
                    bbox=[*box[:2].tolist(), *(box[2:] - box[:2]).tolist()],
                )
            )
    path = work_dir.with_name('own.json')
    path.write_text(json.dumps(document))
    scores = run_workflow(root, work_dir, annotations=path)
    assert scores['adapted']['real']['coco/bbox_mAP_50'] == 1
    assert hash_checkpoints(work_dir) == hash_checkpoints(finished)
    assert len(list(work_dir.glob('previous_results/*/table.json'))) == 1


def test_resume_matches_uninterrupted_run(
    root, finished, work_dir, monkeypatch
):
    shutil.rmtree(work_dir / 'adapted')
    run_iter, steps = IterBasedTrainLoop.run_iter, []

    def run_interruptible_iter(loop, batch):
        if Path(loop.runner.work_dir).name in STAGES:  # not a trial step
            steps.append(loop.iter)
        if steps == [0, 1, 2]:
            steps.append('interrupted')
            raise KeyboardInterrupt
        run_iter(loop, batch)

    monkeypatch.setattr(IterBasedTrainLoop, 'run_iter', run_interruptible_iter)
    with pytest.raises(KeyboardInterrupt):
        run_workflow(root, work_dir)
    with pytest.raises(UserError, match='no checkpoint'):
        find_checkpoint(work_dir)
    run_workflow(root, work_dir)
    assert steps == [0, 1, 2, 'interrupted', 2]
    actual, expected = map(read_checkpoint, (work_dir, finished))
    for key in 'state_dict', 'ema_teacher':
        torch.testing.assert_close(actual[key], expected[key], atol=0, rtol=0)


def test_without_images_the_source_is_the_last_stage(root, work_dir):
    scores = run_sim2real(build_small_config(root, work_dir), root / 'meshes')
    assert {name: list(x) for name, x in scores.items()} == dict(
        source=['rendered']
    )
    assert (
        hash_file(find_checkpoint(work_dir)) == hash_checkpoints(work_dir)[0]
    )


def test_source_without_detections_is_not_adapted(root, finished, work_dir):
    with pytest.raises(UserError, match='detects nothing with a score of 0.9'):
        run_workflow(root, work_dir, {'sim2real.pseudo_label.threshold': 0.9})
    (archive,) = work_dir.glob('adapted.*')
    assert hash_file(find_checkpoint(archive)) == hash_checkpoints(finished)[1]


def test_other_runs_are_not_overwritten(root, finished):
    with pytest.raises(UserError, match='holds another run'):
        run_workflow(root, finished / 'source')
    with pytest.raises(UserError, match='count as a class'):
        run_workflow(root, root / 'meshes/out')


@pytest.mark.extended
def test_two_ranks_train_masks_with_a_discriminator(root, tmp_path):
    optimizer = dict(type='SGD', lr=0.1)
    options = {'sim2real.discriminator': dict(optimizer=optimizer)}
    config = build_small_config(
        root, tmp_path / 'out', options, 'rtmdet_masks_2h.py'
    )
    runs.run_command(
        *(sys.executable, '-m', 'torch.distributed.run', '--standalone'),
        *('--local-addr', '127.0.0.1', '--nproc-per-node', 2),
        *('-m', 'mmsynssl', *build_arguments(root, config)),
    )
    scores = json.loads((tmp_path / 'out/scores.json').read_text())
    assert 'coco/segm_mAP' in scores['adapted']['real']
    assert 'domain_discriminator' in read_checkpoint(tmp_path / 'out')
    detections = Inferencer(tmp_path / 'out')(root / 'images/0.png')
    assert detections['masks'].shape[1:] == (64, 96)
    # One rank reuses the stages of two.
    hashes = hash_checkpoints(tmp_path / 'out')
    main(build_arguments(root, config))
    assert hash_checkpoints(tmp_path / 'out') == hashes
