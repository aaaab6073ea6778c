import gc
import logging
import os

import numpy as np
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from PIL import Image

import mmsynssl  # noqa: F401  (its patches precede any import of MMEngine)
from tests.helpers import devices, runs, scenes
from tests.helpers.site import sitecustomize  # noqa: F401

settings.register_profile(
    'quick', derandomize=True, deadline=None, max_examples=20, database=None
)
settings.load_profile('quick')
# Hypothesis samples the literals of whichever modules happen to be loaded,
# so its examples would depend on the tests that a worker ran before.
providers._get_local_constants = lambda: providers._local_constants


def pytest_collection_modifyitems(items):
    for item in items:
        if marker := item.get_closest_marker('gpu'):
            count = marker.kwargs.get('count', 1)
            is_missing = count > devices.GPU_COUNT
            reason = f'needs {count} GPU(s)'
            item.add_marker(pytest.mark.skipif(is_missing, reason=reason))


def pytest_collection_finish():
    gc.freeze()  # later collections skip the objects of imported libraries


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test and its fixtures run on the CPU unless it is marked ``gpu``."""
    is_gpu_test = devices.GPU_COUNT and item.get_closest_marker('gpu')
    with devices.use_device('cuda' if is_gpu_test else 'cpu'):
        return (yield)


@pytest.fixture(scope='session', autouse=True)
def isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('MMSYNSSL_CACHE', str(tmp_path_factory.mktemp('cache')))
        patch.setenv('PYTHONPATH', runs.SITE_DIRECTORY, prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def clear_default_scope():
    """Every runner leaves its scope behind for the rest of the process."""
    from mmengine import DefaultScope

    DefaultScope._instance_dict.clear()


@pytest.fixture(scope='session')
def pretraining_data(tmp_path_factory):
    """A data root with SceneNet RGB-D and Places365 in their layouts."""
    root = tmp_path_factory.mktemp('data')
    scenes.write_scenenet(root / 'scenenet', 'train', 9)
    scenes.write_scenenet(root / 'scenenet', 'val', 3, frames=[0], first=20)
    rng = np.random.default_rng(0)
    for i in range(7):
        path = root / f'places365/data_256/a/airfield/{i:08d}.jpg'
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = rng.integers(256, size=(8, 8, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((64, 64)).save(path)
    return root


@pytest.fixture
def small_config(pretraining_data, tmp_path, monkeypatch):
    """A function that loads the shrunk paper config, with overrides."""
    from mmsynssl.apis import load_config

    monkeypatch.setenv('MMSYNSSL_DATA', str(pretraining_data))

    def load_small_config(name='run', options=None):
        defaults = dict(
            work_dir=str(tmp_path / name), log_level=logging.WARNING
        )
        return load_config(
            runs.PAPER_CONFIG,
            {**runs.SMALL_OPTIONS, **defaults, **(options or {})},
        )

    return load_small_config


@pytest.fixture(scope='session')
def pretrained(pretraining_data, tmp_path_factory):
    """The work directory of two steps of shrunk pre-training."""
    from mmsynssl.cli import main

    work_dir = tmp_path_factory.mktemp('pretrained')
    with pytest.MonkeyPatch.context() as patch, devices.use_device('cpu'):
        patch.setenv('MMSYNSSL_DATA', str(pretraining_data))
        command = [
            'train',
            str(runs.PAPER_CONFIG),
            '--work-dir',
            str(work_dir),
        ]
        main([*command, *runs.format_cfg_options(runs.SMALL_OPTIONS)])
    return work_dir
