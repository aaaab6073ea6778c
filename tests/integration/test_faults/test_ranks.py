"""An upstream mmsegmentation config on two CPU ranks."""

import shutil

from tests.helpers import selftrain_runs
from tests.integration.test_faults import jobs


def test_sync_batch_norm_trains_and_every_rank_draws(tmp_path):
    selftrain_runs.write_data(tmp_path)
    config = selftrain_runs.build_small_config(tmp_path, tmp_path / 'run')
    config.model = selftrain_runs.build_model_config(
        pixelnet=False, norm_cfg=dict(type='SyncBN')
    )
    config.default_hooks.visualization = dict(type='SegVisualizationHook')
    config.visualizer = dict(type='SegLocalVisualizer')
    config.test_dataloader.dataset.metainfo.palette = [
        *([255, 0, 0], [0, 255, 0], [0, 0, 255])
    ]
    config.dump(file := tmp_path / 'config.py')
    test = 'test', file, tmp_path / 'run', '--show-dir'
    for argv in ['train', file], [*test, tmp_path / 'two']:
        with jobs.start_two_ranks(tmp_path / 'log', *argv) as ranks:
            assert not any(
                'site-packages/mmseg' in job.wait_for_exit() for job in ranks
            )
    shutil.rmtree(tmp_path / 'images/train')  # testing must not read it
    jobs.run_job(tmp_path / 'log', *test, tmp_path / 'one')
    expected, actual = (
        {
            file.name: file.read_bytes()
            for file in (tmp_path / name).glob('*.png')
        }
        for name in ('one', 'two')
    )
    assert sorted(actual) == [f'00000{i}_{i + 4}.png' for i in range(3)]
    assert expected == actual
