"""Benchmark suites, run on the full classification configs."""

import json
import shutil
import sys

import pytest
import torch
from PIL import Image

from mmsynssl import apis
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.utils import UserError, hash_file
from mmsynssl.workflows import benchmark
from mmsynssl.workflows.benchmark_suites import (
    build_ablation_recipes,
    load_suite,
)
from mmsynssl.workflows.benchmark_tables import find_missing_files
from tests.helpers import classification_data as data
from tests.helpers.runs import ROOT, run_command
from tests.test_export.test_export import write_resnet_checkpoint

SUITES = sorted((ROOT / 'configs/benchmarks/suites').glob('*.py'))


def run_cli(*argv):
    main(list(map(str, argv)))


@pytest.fixture(scope='module')
def configs(tmp_path_factory):
    """A directory of each full config, reduced, on data in its own layout."""
    directory = tmp_path_factory.mktemp('configs')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            'MMSYNSSL_DATA', str(data.write_datasets(directory / 'data'))
        )
        for file in data.CONFIGS:
            data.write_small_config(file, directory)
    return directory


def write_suite(file, configs, **parts):
    for part in parts.values():
        part['config'] = str(configs / f'{part["config"]}.py')
    file.write_text(''.join(f'{k} = {v!r}\n' for k, v in parts.items()))
    return str(file)


def read_table(work_dir):
    table = json.loads((work_dir / 'table.json').read_text())
    return [dict(zip(table['columns'], row)) for row in table['rows']]


@pytest.mark.extended
def test_full_configs_score_alike_on_one_and_two_ranks(
    pretrained, configs, tmp_path
):
    parts = {file.stem: dict(config=file.stem) for file in data.CONFIGS}
    suite = write_suite(tmp_path / 'all.py', configs, **parts)
    launch = '-m torch.distributed.run --standalone --local-addr 127.0.0.1'
    run_command(
        sys.executable,
        *launch.split(),
        *('--nproc-per-node', 2, '-m', 'mmsynssl', 'benchmark'),
        *(pretrained, suite, '--work-dir', tmp_path / 'two', '--no-random'),
    )
    two = json.loads((tmp_path / 'two/scores.json').read_text())['parts']
    one = benchmark.run_benchmark(
        pretrained, suite, tmp_path / 'one', random=False
    )
    assert len(two) == 5
    for name, part in two.items():
        actual = part['runs']['ours']
        expected = one['parts'][name]['runs']['ours']
        assert actual['images'] == 5
        assert actual['metrics'] == pytest.approx(expected['metrics'])
        config = apis.load_config(part['config'], dict(work_dir=str(tmp_path)))
        assert apis.test(config, actual['work_dir']) == actual['metrics']
        # Equal keys let a suite resume on another number of ranks.
        assert actual['work_dir'][-12:] == expected['work_dir'][-12:]


def test_suite_resumes_skips_and_shows_paper_scores(
    pretrained, configs, tmp_path, monkeypatch, capsys
):
    scores = {'voc/mAP': 69.2}
    suite = write_suite(
        tmp_path / 'suite.py',
        configs,
        complete=dict(config='voc07', images=5, scores=scores),
        subset=dict(config='voc07', images=9, scores=scores, controls=False),
        resnet=dict(config='voc07', networks=['ResNet']),
    )
    work_dir = tmp_path / 'work'
    command = 'benchmark', pretrained, suite, '--work-dir', work_dir

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(benchmark, 'test', interrupt)
        run_cli(*command)
    (checkpoint_path,) = work_dir.rglob('*.pth')
    mtime = checkpoint_path.stat().st_mtime_ns
    run_cli(*command)
    assert checkpoint_path.stat().st_mtime_ns == mtime
    rows = read_table(work_dir)
    assert [row['Paper'] for row in rows] == [69.2, '']
    assert rows[0]['Random'] > 0 and rows[1]['Random'] == ''
    for text in (
        capsys.readouterr().out,
        (work_dir / 'report.html').read_text(),
    ):
        assert '69.2' in text and 'Xu (2021)' in text and 'resnet' in text

    runs = json.loads((work_dir / 'scores.json').read_text())
    runs = runs['parts']['complete']['runs']
    digest = hash_file(find_checkpoint(pretrained))
    assert [run['checkpoint_sha256'] for run in runs.values()] == [
        digest,
        None,
    ]
    first = [
        tensors['backbone.network.conv1.conv.weight'].flatten(1)
        for run in runs.values()
        if (tensors := read_checkpoint(run['work_dir'])['state_dict'])
    ]
    source = read_checkpoint(pretrained)['state_dict']
    source = source['backbone.conv1.conv.weight'].flatten(1)
    # Folding scales each filter by its own factor.
    similarities = [torch.cosine_similarity(x, source).mean() for x in first]
    assert similarities[0] > 0.9 and abs(similarities[1]) < 0.1

    with monkeypatch.context() as patch:
        patch.setattr(benchmark, 'train_in_directory', interrupt)
        run_cli(*command, '--cfg-options', 'log_level=ERROR')
    assert read_table(work_dir) == rows
    # Another protocol is another run, and no longer the paper's.
    options = '--no-random', '--cfg-options', 'train_cfg.max_iters=1'
    run_cli(*command, *options)
    assert len([*work_dir.glob('complete/ours-*')]) == 2
    assert 'Paper' not in read_table(work_dir)[0]


@pytest.mark.extended
def test_changed_data_repeats_only_the_affected_stages(
    pretrained, configs, tmp_path
):
    def run_suite(root):
        options = {
            f'{split}_dataloader.dataset.data_root': str(root)
            for split in ('train', 'test')
        }
        result = benchmark.run_benchmark(
            pretrained, suite, work_dir, options, random=False
        )
        patterns = '*/ours-*', '*/ours-*/test-*', 'previous_results/*'
        counts = [len(list(work_dir.glob(pattern))) for pattern in patterns]
        return result['parts']['voc07']['runs']['ours']['images'], counts

    suite, work_dir = str(configs / 'voc07.py'), tmp_path / 'work'
    original = configs / 'data/VOCdevkit/VOC2007'
    assert run_suite(original) == (5, [1, 1, 0])
    root = shutil.copytree(original, tmp_path / 'copy')
    assert run_suite(root) == (5, [1, 1, 0])

    test_list = root / 'ImageSets/Main/test.txt'
    data.write_lines(test_list, test_list.read_text().split()[:4])
    assert run_suite(root) == (4, [1, 2, 1])

    names = (root / 'ImageSets/Main/trainval.txt').read_text().split()
    Image.new('RGB', (80, 80)).save(root / f'JPEGImages/{names[0]}.jpg')
    assert run_suite(root) == (4, [2, 3, 2])


def test_head_takes_class_count_of_dataset(pretrained, configs, tmp_path):
    config = apis.load_config(
        configs / 'linear_imagenet.py', {'model.head.num_classes': 1000}
    )
    config.dump(tmp_path / 'linear.py')
    result = benchmark.run_benchmark(
        pretrained, str(tmp_path / 'linear.py'), tmp_path, random=False
    )
    work_dir = result['parts']['linear']['runs']['ours']['work_dir']
    settings = read_checkpoint(work_dir)['meta']['settings']
    assert settings['model']['head']['num_classes'] == 3


@pytest.mark.extended
def test_resnet_runs_supported_protocols(pretrained, configs, tmp_path):
    file = write_resnet_checkpoint(pretrained, tmp_path / 'resnet.pth')
    suite = write_suite(
        tmp_path / 'suite.py',
        configs,
        linear=dict(
            config='linear_imagenet', scores={r'top1/\w+': 1}, images=5
        ),
        voc=dict(config='voc07'),
    )
    benchmark.run_benchmark(file, suite, tmp_path, random=False)
    rows = read_table(tmp_path)
    stages = [f'top1/stage{i}' for i in range(1, 5)]
    assert [row['Metric'] for row in rows] == [*stages, 'voc/mAP']
    assert 'Paper' not in rows[0]
    with pytest.raises(UserError, match='holds a ResNet.*for AlexNet'):
        benchmark.run_benchmark(file, 'table5', tmp_path)


@pytest.mark.parametrize('file', SUITES, ids=lambda file: file.stem)
def test_shipped_suites_name_transfer_configs(file):
    for part in load_suite(file.stem).values():
        assert 'network' in apis.load_config(part.config).model.backbone


def test_paper_detection_score_requires_published_proposals(
    tmp_path, monkeypatch
):
    monkeypatch.setenv('MMSYNSSL_DATA', str(tmp_path))
    part = load_suite('table4')['voc_detection']
    config = apis.load_config(part.config)
    assert len(find_missing_files(part, config)) == 2
    for split in 'trainval', 'test':
        name = f'VOCdevkit/VOC2007/selective_search_data/voc_2007_{split}.mat'
        data.write_lines(tmp_path / name, [])
    assert not find_missing_files(part, config)


@pytest.mark.extended
def test_ablations_vary_only_their_keys_of_the_stored_recipe(
    pretrained, configs, tmp_path
):
    parts = load_suite('table6')
    recipes = build_ablation_recipes(str(pretrained), parts)
    assert parts.keys() - recipes.keys() == {'lambda_0p7'}
    assert {
        name: (
            recipe.model.physical_weight,
            recipe.default_hooks.adaptation.loss_weight > 0,
            recipe.train_dataloader.dataset.pairing,
        )
        for name, recipe in recipes.items()
    } == dict(
        physical_only=(1, False, 'views'),
        contrastive_only=(0, False, 'views'),
        lambda_0p0=(0, True, 'views'),
        lambda_0p3=(0.3, True, 'views'),
        lambda_0p5=(0.5, True, 'views'),
        lambda_1p0=(1, True, 'views'),
        random_frames=(0.7, True, 'frames'),
        no_adaptation=(0.7, False, 'views'),
    )

    rows = {
        name: dict(config='voc07', ablation=parts[name].ablation)
        for name in ('lambda_0p7', 'lambda_0p0')
    }
    suite = write_suite(tmp_path / 'suite.py', configs, **rows)
    result = benchmark.run_benchmark(pretrained, suite, tmp_path, random=False)
    (directory,) = tmp_path.glob('*/pretraining-*')
    saved = read_checkpoint(directory)
    assert saved['meta']['iter'] == 2
    assert not any('physical' in name for name in saved['state_dict'])
    assert [
        part['runs']['ours']['checkpoint_sha256']
        for part in result['parts'].values()
    ] == [hash_file(find_checkpoint(path)) for path in (pretrained, directory)]


def test_show_dir_draws_every_nth_image(configs, tmp_path):
    config, work = configs / 'voc07.py', ('--work-dir', tmp_path / 'run')
    run_cli('train', config, *work, '--no-validate')
    drawing = '--show-dir', tmp_path / 'shown', '--interval', 2
    run_cli('test', config, tmp_path / 'run', *work, *drawing)
    files = sorted(tmp_path.glob('shown/*.png'))
    names = [f'00000{i}_00400{i}.png' for i in (0, 2, 4)]
    assert [file.name for file in files] == names
    assert Image.open(files[0]).height == 448
