"""The reuse rule, and the result files of workflows."""

import json
import shutil

import pytest
from PIL import Image

from mmsynssl.utils import UserError, hash_settings
from mmsynssl.visualization import Table
from mmsynssl.workflows.cache import read_stage_result, run_stage
from mmsynssl.workflows.results import archive_stale_results, write_results


def fail_if_called(_):
    raise AssertionError('The stage ran again.')


def read_files(directory):
    paths = filter(lambda path: path.is_file(), directory.rglob('[!.]*'))
    return {str(p.relative_to(directory)): p.read_bytes() for p in paths}


def test_stage_is_resumed_then_skipped(tmp_path):
    def add_file(directory):
        (directory / str(len(list(directory.glob('[!.]*'))))).touch()
        names = sorted(path.name for path in directory.glob('[!.]*'))
        if len(names) == 2:
            raise KeyboardInterrupt
        return names

    stage, expected = tmp_path / 'stage', ['1', '2', 'stage.json']
    with pytest.raises(KeyboardInterrupt):
        run_stage(stage, dict(lr=1), add_file)
    assert read_stage_result(stage, dict(lr=1)) is None
    assert run_stage(stage, dict(lr=1), add_file) == expected
    assert run_stage(stage, dict(lr=1), fail_if_called) == expected
    assert read_stage_result(stage, dict(lr=1)) == expected
    assert read_stage_result(stage, dict(lr=2)) is None
    copy = shutil.copytree(stage, tmp_path / 'copy')
    assert run_stage(copy, dict(lr=1), fail_if_called) == expected


def test_stale_stage_is_archived_and_restored(tmp_path, capsys):
    stage = tmp_path / 'stage'
    run_stage(stage, dict(lr=1, data=1), lambda d: (d / 'a').write_text('a'))
    run_stage(stage, dict(lr=1, data=2), lambda d: (d / 'b').write_text('b'))
    assert 'input files of data changed' in capsys.readouterr().out
    assert read_files(stage).keys() == {'b', 'stage.json'}
    run_stage(stage, dict(lr=1, data=1), fail_if_called)
    assert read_files(stage).keys() == {'a', 'stage.json'}
    assert len(list(tmp_path.glob('stage.*/b'))) == 1


@pytest.mark.parametrize('result', [dict(result=0.5), {}])
def test_stage_of_first_release_is_archived_unchanged(tmp_path, result):
    stage, settings = tmp_path / 'teacher', dict(lr=1)
    (stage / 'scores').mkdir(parents=True)
    record = dict(key=hash_settings(settings), **result)
    for name in 'stage.json', 'scores/stage.json':
        (stage / name).write_text(json.dumps(record))
    (stage / 'iter_2.pth').write_text('weights')
    expected = read_files(stage)
    assert run_stage(stage, settings, lambda _: 'new') == 'new'
    assert read_files(tmp_path / f'teacher.{record["key"]}') == expected
    assert read_files(stage).keys() == {'stage.json'}


@pytest.mark.parametrize(
    'name, message', [('notes.txt', 'other work'), ('stage.json', 'JSON')]
)
def test_unknown_directory_is_rejected_and_kept(tmp_path, name, message):
    (tmp_path / name).write_text('text')
    with pytest.raises(UserError, match=message):
        run_stage(tmp_path, {}, fail_if_called)
    assert read_files(tmp_path) == {name: b'text'}


def test_results_of_other_inputs_are_archived(tmp_path):
    archive_stale_results(tmp_path, 'first')
    write_results(
        tmp_path,
        Table('First table', ['a'], [[1]]),
        dict(score=1),
        predictions=Image.new('RGB', (4, 4)),
        suffix='_train',
    )
    expected = read_files(tmp_path)
    assert len(expected) == 4
    archive_stale_results(tmp_path, 'first')
    assert read_files(tmp_path) == expected

    archive_stale_results(tmp_path, 'second')
    write_results(tmp_path, Table('Second table', ['a'], [[2]]))
    (archive,) = tmp_path.glob('previous_results/*')
    assert read_files(archive) == expected
    names = {path.name for path in tmp_path.glob('[!.]*')}
    assert names == {'previous_results', 'report.html', 'table.json'}
    page = (tmp_path / 'report.html').read_text()
    assert 'Second table' in page and 'First table' not in page
