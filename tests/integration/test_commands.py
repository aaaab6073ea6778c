"""The commands that use a trained model, through the command line."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from mmsynssl.apis import load_config, load_encoder, load_model, train
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.datasets import (
    CropViews,
    PackViews,
    PhotoDataset,
    collate_views,
    unpack_views,
)
from mmsynssl.utils import UserError, hash_file
from tests.helpers.runs import (
    PAPER_CONFIG,
    ROOT,
    SMALL_OPTIONS,
    format_cfg_options,
)


def run_command(*argv):
    main(list(map(str, argv)))


@pytest.fixture(scope='module')
def stripes(tmp_path_factory):
    """Vertical and horizontal stripes, which any convolution separates."""
    root = tmp_path_factory.mktemp('stripes')
    rng = np.random.default_rng(0)
    for split, count in ('train', 15), ('val', 4):
        for name in 'horizontal', 'vertical':
            (root / split / name).mkdir(parents=True)
            for i in range(count):
                wave = 128 + 99 * np.sin(np.arange(70) / 2 + rng.random())
                image = np.tile(wave.astype(np.uint8), (70, 1))
                image = Image.fromarray(
                    image.T if name == 'horizontal' else image
                )
                image.save(root / split / name / f'{i}.png')
    return root


def test_encoder_matches_training_preprocessing(pretrained):
    sample = PhotoDataset(pipeline=[CropViews(67), PackViews()])[0]
    pixels, _ = unpack_views(collate_views([sample]), torch.device('cpu'))
    model, encoder = load_model(pretrained), load_encoder(pretrained)
    batch = model.data_preprocessor(collate_views([sample]))
    features = encoder(pixels)
    assert not encoder.training
    assert [x.shape[1] for x in features] == [96, 256, 384, 384, 256]
    torch.testing.assert_close(
        features, model.backbone(batch['inputs']), atol=1e-4, rtol=1e-4
    )


def test_stored_config_cannot_run_code(pretrained, tmp_path):
    content = read_checkpoint(pretrained)
    backbone = dict(type='os.mkdir', path=str(tmp_path / 'ran'))
    content['meta']['settings']['model']['backbone'] = backbone
    torch.save(content, tmp_path / 'code.pth')
    with pytest.raises(UserError, match='could run code'):
        load_encoder(tmp_path / 'code.pth')
    assert not (tmp_path / 'ran').exists()


def test_resnet_config_trains_and_loads(small_config):
    config = small_config()
    example = ROOT / 'configs/synssl/resnet18_scenenet.py'
    options = {k: v for k, v in SMALL_OPTIONS.items() if 'neck' not in k}
    options['model.backbone.base_channels'] = 8
    train(load_config(example, {**options, 'work_dir': config.work_dir}))
    features = load_encoder(config.work_dir)(torch.rand(1, 3, 64, 64))
    assert [x.shape[1:3] for x in features] == [
        (8, 16),
        (16, 8),
        (32, 4),
        (64, 2),
    ]


def test_probe_separates_stripe_orientations(
    pretrained, stripes, tmp_path, capsys
):
    run_command('probe', pretrained, stripes, '--out', tmp_path / 'probe.json')
    result = json.loads((tmp_path / 'probe.json').read_text())
    for weights in 'pretrained', 'random':
        assert result['scores'][weights]['conv1'] == dict(knn=100, linear=100)
    assert result['data']['train'] == 30
    assert result['checkpoint_sha256'] == hash_file(pretrained / 'iter_2.pth')
    assert 'conv5' in capsys.readouterr().out


def test_probe_labels_by_name_when_val_lacks_a_class(
    pretrained, stripes, tmp_path
):
    directory = shutil.copytree(stripes, tmp_path / 'stripes')
    shutil.rmtree(directory / 'val/horizontal')
    run_command(
        'probe', pretrained, directory, '--out', tmp_path / 'probe.json'
    )
    scores = json.loads((tmp_path / 'probe.json').read_text())['scores']
    assert scores['pretrained']['conv1']['linear'] == 100
    with pytest.raises(SystemExit, match='pixels, not 100000'):
        run_command('probe', pretrained, directory, '--size', 100_000)
    (directory / 'val/vertical').rename(directory / 'val/diagonal')
    with pytest.raises(
        SystemExit, match='diagonal is not the directory of a training class'
    ):
        run_command('probe', pretrained, directory)


def test_test_command_writes_scores_and_visualizations(
    pretrained, stripes, small_config, tmp_path
):
    options = format_cfg_options(
        {**SMALL_OPTIONS, 'default_hooks.knn.folder': stripes}
    )
    run_command(
        *('test', PAPER_CONFIG, pretrained, '--work-dir', tmp_path),
        *('--show-dir', tmp_path / 'shown', '--interval', 2, *options),
    )
    (file,) = tmp_path.glob('*/scores.json')
    record = json.loads(file.read_text())
    assert record['metrics']['knn/conv1'] == 100
    assert record['checkpoint_sha256'] == hash_file(pretrained / 'iter_2.pth')
    shown = sorted(file.stem for file in (tmp_path / 'shown').glob('*.png'))
    assert shown == ['000000', '000002']


def test_test_command_rejects_mismatched_checkpoint(
    pretrained, small_config, tmp_path
):
    options = format_cfg_options({**SMALL_OPTIONS, 'model.neck.channels': 8})
    with pytest.raises(SystemExit, match='another shape.*neck.fc6'):
        run_command(
            'test', PAPER_CONFIG, pretrained, '--work-dir', tmp_path, *options
        )


def test_browse_accepts_directory_or_config(
    pretraining_data, small_config, tmp_path
):
    for source in pretraining_data / 'scenenet', PAPER_CONFIG:
        run_command(
            'browse', source, '--count', 2, '--out', tmp_path / 'a.png'
        )
        sheet = np.asarray(Image.open(tmp_path / 'a.png'))
        assert sheet.shape[1] == 7 * 194 - 2  # two views and five labels
        assert sheet[20:100, :190].std() > 10


@pytest.mark.parametrize(
    'option, message',
    [
        ('train_cgf.max_iters=1', "Did you mean 'train_cfg'"),
        ('train_dataloader.batch_size=10', 'has 9 to train'),
        (
            'default_hooks.adaptation.layer=conv9',
            'conv9.*conv1',
        ),
    ],
)
def test_invalid_override_exits_with_message(
    small_config, tmp_path, option, message
):
    with pytest.raises(SystemExit, match=message):
        run_command(
            'train',
            PAPER_CONFIG,
            '--work-dir',
            tmp_path,
            *format_cfg_options(SMALL_OPTIONS),
            option,
        )
