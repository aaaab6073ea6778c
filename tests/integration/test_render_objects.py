"""`mmsynssl render --objects` shards, resumes and feeds the datasets."""

import shutil

import pytest

from mmsynssl.cli import main
from mmsynssl.datasets import SyntheticViewDataset
from mmsynssl.store import ShardStore
from mmsynssl.synthesis.objects.generator import ObjectSceneGenerator
from mmsynssl.synthesis.settings import ObjectSettings
from mmsynssl.tasks.detection import RenderedDetDataset
from mmsynssl.utils import UserError
from tests.helpers.meshes import build_box, write_file
from tests.integration.test_render_job import read_shards
from tests.test_synthesis.test_objects import CLASSES, write_cuboids

FIELDS = dict(views=2, size=(64, 48), quality='draft')


def test_shards_are_independent_of_order_and_mesh_location(tmp_path, capsys):
    meshes, out = write_cuboids(tmp_path / 'meshes'), tmp_path / 'out'
    options = '--scenes=2 --pairs=1 --size=64x48 --quality=draft --workers=1'
    main(['render', str(out), f'--objects={meshes}', *options.split()])
    assert 'can (160 mm), mug (120 mm)' in capsys.readouterr().err
    expected = read_shards(out)

    moved = shutil.move(meshes, tmp_path / 'moved')
    ShardStore(out).get_shard_path(1, 2).unlink()
    ObjectSceneGenerator(ObjectSettings(moved, **FIELDS)).write_scene(out, 1)
    assert read_shards(out) == expected

    render = dict(FIELDS, objects=moved, scenes=2)
    dataset = RenderedDetDataset(out, render)
    assert list(dataset.metainfo['classes']) == CLASSES
    assert len(dataset) == 4 and all(map(dataset.get_cat_ids, range(4)))
    pairs = SyntheticViewDataset(out, split=None, families=True)
    assert 'can' in pairs.metainfo['families'] and len(pairs) == 4

    write_file(moved / 'wall.STL', build_box((90, 50, 20)))
    with pytest.raises(UserError, match='other settings: objects was'):
        RenderedDetDataset(out, render)
