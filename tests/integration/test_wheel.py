"""The wheel contains all that an installation outside the checkout needs."""

import shutil
import sys
import zipfile
from pathlib import Path

from tests.helpers.runs import ROOT, run_command

SOURCES = 'mmsynssl', 'configs', 'tools', 'requirements'
CLIENT_SCRIPT = """
from mmengine import Config
import mmsynssl
open('child.py', 'w').write("_base_ = 'mmsynssl::synssl/alexnet_scenenet.py'")
print(mmsynssl.__file__, Config.fromfile('child.py').model.type)
"""


def list_files(root):
    return {p.relative_to(root) for p in root.rglob('*') if p.is_file()}


def test_wheel_includes_configs(tmp_path, monkeypatch):
    source, site = tmp_path / 'source', tmp_path / 'site'
    caches = shutil.ignore_patterns('__pycache__')
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=caches)
    for file in filter(Path.is_file, ROOT.glob('[!.]*')):
        shutil.copy(file, source)
    monkeypatch.chdir(tmp_path)
    offline = '--no-deps', '--no-index', '--no-build-isolation'
    run_command(sys.executable, '-m', 'pip', 'wheel', *offline, source)
    (wheel,) = tmp_path.glob('mmsynssl-*-py3-none-any.whl')
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)

    assert list_files(site / 'mmsynssl') == {
        *list_files(source / 'mmsynssl'),
        *('.mim/configs' / p for p in list_files(source / 'configs')),
        *('.mim/tools' / p for p in list_files(source / 'tools')),
        Path('.mim/model-index.yml'),
    }
    output = run_command(
        sys.executable, '-c', CLIENT_SCRIPT, PYTHONPATH=str(site)
    ).stdout
    assert output.split()[-2:] == [
        f'{site}/mmsynssl/__init__.py',
        'MultiTaskSSL',
    ]
