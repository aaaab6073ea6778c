"""Tests of the commands, snippets and links in the Markdown files."""

import contextlib
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import modelindex
import numpy as np
import pytest
import trimesh
from mmengine import Config

from mmsynssl.apis import load_config
from mmsynssl.cli import main
from mmsynssl.workflows.fingerprint import flatten_dict
from mmsynssl.workflows.spec import find_spec_file
from tests.helpers.dense_data import (
    encode_normal,
    generate_image,
    get_frame_normal,
    write_image,
)
from tests.helpers.runs import ROOT
from tests.integration.test_docs.manual import (
    PAGES,
    get_cli_arguments,
    parse_commands,
    read_code_blocks,
    read_prose,
    shrink_config,
)
from tests.integration.test_pack_and_check import write_directories
from tests.test_synthesis.test_library import create_layout_library

# These commands need hardware or data that the tests lack, so they are parsed
# but not run.
PARSE_ONLY_PAGES = re.compile(
    r'/(model_zoo|speed|paper_details|gpus|reference/\w+'
    r'|geometry|sim2real|few_labels|pretrained_backbones)\.md$'
)
# These configs have their own tests, on fixtures in their datasets' layouts.
PARSE_ONLY_COMMANDS = re.compile(
    r'scenenet|_rendered|_1h|\bpaper\b|voc|sh3d|geometry-small|sim2real|selftrain/segmentation_'
)
SMALL_RENDER_OPTIONS = (
    '--scenes 3 --pairs 2 --size 64x48 --quality draft --workers 1'
)


def write_inputs(root):
    """Write the input directories that the manual's commands name."""
    for i in range(26):
        split = 'train' if i < 22 else 'val'
        write_image(
            root / f'pets/{split}/{i % 2}/{i}.png', generate_image(i, (48, 48))
        )
    for i in range(6):
        image, split = generate_image(i, (48, 48)), 'train' if i < 4 else 'val'
        write_image(root / f'my_data/images/{split}/{i}.jpg', image)
        write_image(
            root / f'my_data/masks/{split}/{i}.png', np.uint8(image.argmax(2))
        )
        write_image(root / f'photos/{i}.jpg', generate_image(50 + i, (48, 48)))
        nyuv2 = root / 'data/nyuv2' / split.replace('val', 'test')
        normal = np.tile(encode_normal(-get_frame_normal(i)), (128, 168, 1))
        write_image(nyuv2 / f'img/{i}.png', generate_image(i, (168, 128)))
        write_image(nyuv2 / f'norm/{i}.png', normal)
        write_image(nyuv2 / f'label13/{i}.png', np.ones((128, 168), np.uint8))
    for name in 'LABELED_DIR', 'data/imagenette', 'data/scene15':
        shutil.copytree(root / 'pets', root / name)
    for name in [
        'IMAGE_DIR',
        'my_images',
        'my_data/photos',
        'data/photos/scenes',
    ]:
        shutil.copytree(root / 'photos', root / name)
    write_directories(root / 'SOURCE')
    create_layout_library(root / 'my_layouts/room.obj')
    (root / 'my_meshes').mkdir()
    trimesh.creation.box((0.2, 0.3, 0.2)).export(root / 'my_meshes/vase.obj')
    (root / 'configs').symlink_to(ROOT / 'configs')


def check_command(argv, should_run):
    """Run a command, or only parse it and load the config that it names."""
    for argument in argv:
        if argument.startswith(('tools/', 'requirements/', 'tests/')):
            assert (ROOT / argument).exists()
    if argv[0] == 'make':
        assert f'\n{argv[1]}:' in (ROOT / 'Makefile').read_text()
    if (arguments := get_cli_arguments(argv)) is None:
        return
    if should_run and not PARSE_ONLY_COMMANDS.search(' '.join(argv)):
        if arguments[0] == 'render':
            arguments += SMALL_RENDER_OPTIONS.split()
        main(arguments)
        return
    with mock.patch(f'mmsynssl.cli.{arguments[0]}.run') as run_subcommand:
        main(arguments)
    (args,) = run_subcommand.call_args.args
    if path := getattr(args, 'config', None):
        load_config(path, args.cfg_options)
    if name := getattr(args, 'study', None):
        load_config(find_spec_file(name, 'studies'))


def check_snippet(text, should_run):
    """Save a snippet that names its file, load a config, or run a script."""
    code = compile(text.replace('range(200)', 'range(2)'), 'snippet', 'exec')
    if match := re.match(r'# (\w+\.py)\n', text):
        Path(match[1]).write_text(text)
    elif text.startswith('_base_'):
        Path('snippet.py').write_text(text)
        load_config('snippet.py')
    elif should_run and re.search('^(import|from) ', text, re.M):
        exec(code, {})


@contextlib.contextmanager
def add_source_to_errors(page, text):
    try:
        yield
    except (Exception, SystemExit) as error:
        raise AssertionError(f'{page.name}: {text}') from error


def check_pages(root, monkeypatch, should_run):
    """Check every command and snippet of the manual, with ``root`` as cwd."""
    write_inputs(root)
    monkeypatch.chdir(root)
    monkeypatch.delenv('MMSYNSSL_DATA', raising=False)
    monkeypatch.setattr(sys, 'path', list(sys.path))
    monkeypatch.setattr(sys, 'argv', list(sys.argv))
    read_config = Config.fromfile
    monkeypatch.setattr(
        Config, 'fromfile', lambda file: shrink_config(read_config(file))
    )
    for page in PAGES:
        runs_page = should_run and not PARSE_ONLY_PAGES.search(str(page))
        for language, text in read_code_blocks(page):
            if language == 'python':
                with add_source_to_errors(page, text):
                    check_snippet(text, runs_page)
            elif language in ('sh', 'bash'):
                for argv in parse_commands(text):
                    with add_source_to_errors(page, ' '.join(argv)):
                        check_command(argv, runs_page)


def test_commands_parse_and_their_configs_load(tmp_path, monkeypatch):
    check_pages(tmp_path, monkeypatch, should_run=False)
    assert (tmp_path / 'my_config.py').is_file()


@pytest.mark.extended
def test_commands_and_snippets_run(tmp_path, monkeypatch):
    check_pages(tmp_path, monkeypatch, should_run=True)
    for expected_path in (
        'work_dirs/quickstart/report.html',
        'work_dirs/studies/my_study/table_train.json',
        'work_dirs/mine/student_ft/last_checkpoint',
        'classes/0.semantic.npy',
        'alexnet.onnx',
    ):
        assert (tmp_path / expected_path).is_file()


def test_config_excerpts_match_shipped_configs(monkeypatch):
    monkeypatch.delenv('MMSYNSSL_DATA', raising=False)
    excerpts = [
        (match[1], text)
        for _, text in read_code_blocks(ROOT / 'docs/user_guides/config.md')
        if (match := re.match(r'# From (\S+)\n', text))
    ]
    assert excerpts
    for path, text in excerpts:
        actual = flatten_dict(Config.fromstring(text, '.py').to_dict())
        expected = flatten_dict(load_config(ROOT / path).to_dict())
        assert actual == {key: expected.get(key) for key in actual}, path


def read_links(page):
    """Yield the target path and the anchor of each relative link."""
    pattern = r'\]\((?!http)([^)#]*)#?([^)]*)\)'
    for path, anchor in re.findall(pattern, read_prose(page)):
        yield (page.parent / (path or page.name)).resolve(), anchor


def read_anchors(page):
    """Return the anchors that GitHub generates for a page's headings."""
    return [
        re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-')
        for heading in re.findall('^#+ (.*)', read_prose(page), re.M)
    ]


def test_relative_links_resolve():
    pages = {*PAGES, *ROOT.glob('*.md'), *ROOT.glob('configs/**/*.md')}
    broken_links = [
        f'{page}: {target}#{anchor}'
        for page in sorted(pages)
        for target, anchor in read_links(page)
        if not target.exists()
        or (anchor and anchor not in read_anchors(target))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    readme, *pages = PAGES
    assert set(pages) <= {target for target, _ in read_links(readme)}


@pytest.mark.parametrize(
    'category', ['synssl', 'selftrain', 'geometry', 'sim2real', 'benchmarks']
)
def test_model_index_and_readmes_list_every_config(category):
    index = modelindex.load(str(ROOT / 'model-index.yml'))
    indexed_paths = {ROOT / model.config for model in index.models}
    directory = ROOT / 'configs' / category
    paths = set(directory.rglob('[!_]*.py')) - set(directory.glob('suites/*'))
    assert {p for p in indexed_paths if p.is_relative_to(directory)} == paths
    for path in paths:
        assert f'`{path.name}`' in path.with_name('README.md').read_text()
