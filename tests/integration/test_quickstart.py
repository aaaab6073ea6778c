from pathlib import Path
from unittest import mock

import pytest
import torch

from mmsynssl.apis import training
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.engine.hooks import FiniteLossHook
from tests.helpers.runs import format_cfg_options

SHORT_OPTIONS = {
    'train_cfg.max_iters': 3,
    'train_dataloader.batch_size': 2,
    'default_hooks.checkpoint.interval': 2,
    'default_hooks.adaptation.dataloader.batch_size': 2,
    **{
        f'{split}_dataloader.dataset.render.{key}': value
        for split in ('train', 'val')
        for key, value in dict(scenes=3, pairs=1).items()
    },
}


def run_quickstart(work_dir, *argv, **options):
    argv += (*format_cfg_options(SHORT_OPTIONS | options),)
    main(['quickstart', '--work-dir', str(work_dir), *argv])
    return read_checkpoint(work_dir)['state_dict']


def test_quickstart_reports_resumes_and_reuses_its_run(
    tmp_path, pretraining_data
):
    complete = run_quickstart(tmp_path / 'complete')
    page = (tmp_path / 'complete/report.html').read_text()
    assert 'With only 10 real' in page
    assert 'Synthetic pairs and their labels' in page

    interrupt = mock.patch.object(
        FiniteLossHook,
        'after_train_iter',
        side_effect=[0, 0, KeyboardInterrupt],
    )
    with interrupt, pytest.raises(SystemExit):
        run_quickstart(tmp_path / 'resumed')
    assert read_checkpoint(tmp_path / 'resumed')['meta']['iter'] == 2
    torch.testing.assert_close(
        run_quickstart(tmp_path / 'resumed'), complete, rtol=0, atol=0
    )

    with mock.patch.object(training, 'train') as train:
        options = {'log_level': 'ERROR', 'train_dataloader.num_workers': 1}
        run_quickstart(tmp_path / 'resumed', **options)
    train.assert_not_called()

    # Other images make another run, and the first is archived.
    run_quickstart(
        tmp_path / 'complete', '--photos', str(pretraining_data / 'places365')
    )
    assert (
        'With only 7 real' in (tmp_path / 'complete/report.html').read_text()
    )
    assert len(list(tmp_path.glob('complete.*/iter_3.pth'))) == 1


def test_missing_image_directory_is_rejected_before_rendering(tmp_path):
    with pytest.raises(SystemExit, match='There is no .*nowhere'):
        run_quickstart(tmp_path / 'run', '--photos', 'nowhere')
    assert not Path(tmp_path / 'run').exists()
