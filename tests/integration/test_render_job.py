"""A store is identical however its job is split, killed or extended."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time

import loky
import numpy as np
import psutil
import pytest

from mmsynssl.cli import main
from mmsynssl.geometry import compute_angular_error, compute_normals
from mmsynssl.store import ShardStore, decode_view
from mmsynssl.synthesis.job import RenderSettings, render_dataset
from mmsynssl.synthesis.scene import CLASSES

SCENE_COUNT = 4
SETTINGS = RenderSettings(pairs=2, size=[96, 72], seed=5, quality='draft')
OPTIONS = ['--pairs=2', '--size=96x72', '--seed=5', '--quality=draft']


def read_shards(root):
    return {path.name: path.read_bytes() for path in root.glob('shards/*')}


def start_job(out, scenes=SCENE_COUNT):
    command = 'mmsynssl', 'render', out, f'--scenes={scenes}', '--workers=1'
    return subprocess.Popen(
        [sys.executable, '-m', *command, *OPTIONS], stderr=subprocess.PIPE
    )


@pytest.fixture(autouse=True)
def clear_launcher_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith('SLURM_') or name in ('RANK', 'WORLD_SIZE'):
            monkeypatch.delenv(name)


@pytest.fixture(scope='module')
def reference_store(tmp_path_factory):
    root = tmp_path_factory.mktemp('reference_store')
    render_dataset(root, SCENE_COUNT, SETTINGS, workers=1)
    return root


def test_store_contains_labeled_pairs(reference_store):
    store = ShardStore(reference_store)
    assert store.settings['paired'] and store.kind == 'views'
    assert store.settings['classes'] == list(CLASSES)
    assert np.array(store.list_shards()).tolist() == [[0, 1, 2, 3], [4] * 4]
    assert len(set(read_shards(reference_store).values())) == SCENE_COUNT
    for scene in range(SCENE_COUNT):
        views = [decode_view(store.read(scene, 4, row)) for row in range(4)]
        positions = [view.pose[:3, 3].tolist() for view in views]
        assert positions[0] == positions[1] != positions[2] == positions[3]
        names = store.read_metadata(scene, 4)['instances']
        for view in views:
            assert view.size == (96, 72) and 50 < view.img.mean() < 200
            assert view.instance.min() >= 1
            assert view.instance.max() <= len(names)
            derived = compute_normals(view.depth, view.intrinsics)
            assert np.median(compute_angular_error(view.normal, derived)) < 3


def test_two_workers_match_one_worker(reference_store, tmp_path, capfd):
    render_dataset(tmp_path, SCENE_COUNT, SETTINGS, workers=2)
    assert read_shards(tmp_path) == read_shards(reference_store)
    assert '4/4 scenes in' in capfd.readouterr().err


@pytest.mark.extended
def test_ranks_split_and_extend_store(reference_store, tmp_path, monkeypatch):
    render_dataset(tmp_path, 2, SETTINGS, rank=1, world_size=2)
    assert ShardStore(tmp_path).list_shards()[0].tolist() == [1]
    (shard,) = tmp_path.glob('shards/*')
    modification_time = shard.stat().st_mtime_ns
    main(['render', str(tmp_path), '--scenes=4', '--workers=1', *OPTIONS])
    assert read_shards(tmp_path) == read_shards(reference_store)
    assert shard.stat().st_mtime_ns == modification_time

    monkeypatch.delattr(loky, 'ProcessPoolExecutor')
    render_dataset(tmp_path, SCENE_COUNT, SETTINGS)


def test_resume_after_kill_matches_uninterrupted_run(
    reference_store, tmp_path
):
    with start_job(tmp_path, scenes=100) as job:
        while not list(tmp_path.glob('shards/0*')) and job.poll() is None:
            time.sleep(0.01)
        job.kill()
        # The worker shares this pipe, which closes only once it has died.
        job.communicate(timeout=60)
    assert 0 < len(ShardStore(tmp_path).list_shards()[0]) < 100
    (tmp_path / 'shards/.partial-0123abcd.arrow').write_bytes(b'ARROW1')
    render_dataset(tmp_path, SCENE_COUNT, SETTINGS, workers=1)
    assert not list(tmp_path.glob('shards/.*'))
    assert (
        read_shards(reference_store).items() <= read_shards(tmp_path).items()
    )


@pytest.mark.extended
def test_concurrent_jobs_match_single_job(reference_store, tmp_path):
    with start_job(tmp_path) as first, start_job(tmp_path) as second:
        assert first.wait() == second.wait() == 0
    assert read_shards(tmp_path) == read_shards(reference_store)


def test_partial_file_of_running_job_is_kept(reference_store, tmp_path):
    root = shutil.copytree(reference_store, tmp_path / 'copy')
    ShardStore(root).get_shard_path(0, 4).unlink()
    (partial := root / 'shards/.partial-0123abcd.arrow').touch()
    with open(root / '.writers') as other:
        fcntl.flock(other, fcntl.LOCK_SH)
        render_dataset(root, SCENE_COUNT, SETTINGS)
    assert partial.exists() and ShardStore(root).get_shard_path(0, 4).exists()


def test_extending_with_other_settings_is_rejected(reference_store):
    with pytest.raises(SystemExit, match='seed was 5 and is now 6'):
        main(
            [
                'render',
                str(reference_store),
                '--scenes=9',
                *OPTIONS,
                '--seed=6',
            ]
        )


def test_job_imports_no_renderer_and_renderer_no_torch():
    code = (
        'import sys, mmsynssl.synthesis.job\n'
        'print({"numba", "embreex", "mujoco"} & set(sys.modules))\n'
        'import mmsynssl.synthesis.scene_generator\n'
        'print("torch" in sys.modules)'
    )
    output = subprocess.check_output([sys.executable, '-c', code], text=True)
    assert output.split() == ['set()', 'False']


def test_killed_worker_is_reported(tmp_path):
    with start_job(tmp_path, scenes=100) as job:
        while not list(tmp_path.glob('shards/0*')) and job.poll() is None:
            time.sleep(0.01)
        children = psutil.Process(job.pid).children()
        worker = max(children, key=lambda child: child.memory_info().rss)
        worker.send_signal(signal.SIGKILL)
        _, output = job.communicate(timeout=60)
    assert job.returncode == 1
    assert b'use fewer workers' in output and b'Traceback' not in output


@pytest.mark.extended
def test_script_without_main_guard_runs_once(reference_store, tmp_path):
    (tmp_path / 'script.py').write_text(
        'from mmsynssl.synthesis.job import RenderSettings, render_dataset\n'
        'print("started")\n'
        f'render_dataset("store", 1, {SETTINGS!r})\n'
    )
    output = subprocess.check_output(
        [sys.executable, 'script.py'], cwd=tmp_path, text=True
    )
    assert output == 'started\n'
    ((name, content),) = read_shards(tmp_path / 'store').items()
    assert content == read_shards(reference_store)[name]
