"""Validation of render jobs. Jobs that render are integration tests."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mmsynssl.cli import main
from mmsynssl.cli.render import get_launcher_shard
from mmsynssl.store import ShardStore
from mmsynssl.synthesis import job
from mmsynssl.synthesis.job import RenderSettings, render_dataset
from mmsynssl.utils import UserError, write_json
from tests.helpers.meshes import write_file, write_obj

SETTINGS = RenderSettings(pairs=2, size=(64, 48), seed=5, quality='draft')
RELEASED_STORE = Path(__file__).parents[1] / 'data/version_1/rooms'


@pytest.fixture(autouse=True)
def clear_launcher_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith('SLURM_') or name in ('RANK', 'WORLD_SIZE'):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    'options, message',
    [
        ('--scenes=0', 'scenes is 0'),
        ('--scenes=99999999999', 'from 1 to 10,000,000'),
        ('--pairs=-1', 'pairs is -1'),
        ('--pairs=5000', 'at most 1,302 at 320x240'),
        ('--size=8x8', 'width is 8'),
        ('--size=2048X2048', 'at most 2,073,600 pixels'),
        ('--size=400x100', 'aspect ratio of at most 3'),
        ('--seed=-1', 'seed is -1'),
        ('--max-yaw=nan', 'max_yaw is nan'),
        ('--workers=0', 'workers is 0'),
        ('--shard=2/2', 'rank is 2'),
    ],
)
def test_invalid_options_are_rejected_before_writing(
    tmp_path, options, message
):
    with pytest.raises(SystemExit, match=message):
        main(['render', str(tmp_path / 'out'), '--scenes=1', options])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    'overrides',
    [dict(size=64), dict(size='64x48'), dict(pairs=2.5), dict(quality='best')],
)
def test_invalid_setting_is_named(overrides):
    with pytest.raises(UserError, match=f'{next(iter(overrides))} is'):
        RenderSettings(**overrides)


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / 'thesis.tex').touch()
    with pytest.raises(UserError, match='holds other files'):
        render_dataset(tmp_path, 1, SETTINGS)


def build_array_variables(**values):
    return {f'SLURM_ARRAY_TASK_{key}': x for key, x in values.items()}


STEP = dict(SLURM_PROCID=1, SLURM_STEP_NUM_TASKS=2)


@pytest.mark.parametrize(
    'variables, expected',
    [
        ({}, (0, 1)),
        (dict(RANK=2, WORLD_SIZE=4, **STEP), (2, 4)),
        (STEP, (1, 2)),
        (dict(SLURM_PROCID=0, SLURM_NTASKS=8), (0, 1)),
        (build_array_variables(ID=4, MIN=1, MAX=4, COUNT=4), (3, 4)),
        (
            build_array_variables(ID=4, MIN=0, MAX=8, COUNT=3, STEP=4) | STEP,
            (3, 6),
        ),
        (build_array_variables(ID=7, MIN=1, MAX=7, COUNT=3), 'has gaps'),
        (dict(RANK='first', WORLD_SIZE=2), "RANK is 'first'"),
    ],
)
def test_shard_is_read_from_launcher_variables(
    monkeypatch, variables, expected
):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            get_launcher_shard()
    else:
        assert get_launcher_shard() == expected


@pytest.fixture
def asset_settings(tmp_path):
    write_obj(tmp_path / 'assets/spray_bottle', 'Kd 1 0 0')
    return replace(SETTINGS, assets=tmp_path / 'assets')


def test_released_asset_store_opens_but_is_not_extended(
    tmp_path, asset_settings
):
    root = shutil.copytree(RELEASED_STORE, tmp_path / 'store')
    # The released version computes this hash for the files of the fixture.
    settings = ShardStore(root).settings | dict(library='4e48cbd6e513')
    manifest = dict(format_version=1, kind='views', settings=settings)
    write_json(root / 'store.json', manifest)
    render_dataset(root, 1, asset_settings)
    with pytest.raises(UserError, match='earlier release.*not extended'):
        render_dataset(root, 2, asset_settings)
    assert ShardStore(root).list_shards()[0].tolist() == [0]
    assert ShardStore(root).settings == settings


def test_edited_asset_of_equal_size_is_rejected(
    tmp_path, asset_settings, monkeypatch, capsys
):
    monkeypatch.setattr(job, '_render_scenes', lambda *_: (x for x in ()))
    root = tmp_path / 'store'
    render_dataset(root, 1, asset_settings)
    assert 'spray_bottle (1)' in capsys.readouterr().err
    moved = (tmp_path / 'assets').rename(tmp_path / 'moved')
    render_dataset(root, 2, replace(SETTINGS, assets=moved))
    write_file(moved / 'spray_bottle/mesh.mtl', 'newmtl a\nKd 0 1 0')
    with pytest.raises(UserError, match='library_content was'):
        render_dataset(root, 2, replace(SETTINGS, assets=moved))
