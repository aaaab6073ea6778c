"""Exported weights reproduce the checkpoint's features in each library."""

import runpy
import shutil

import pytest
import torch
import torchvision
from mmengine import Config
from mmengine.registry import MODELS

from mmsynssl.apis import load_encoder
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import find_checkpoint, read_checkpoint
from mmsynssl.utils import hash_file

BYTES = torch.randint(256, (3, 3, 90, 117), generator=torch.manual_seed(0))
IMAGES = BYTES / 255


def write_resnet_checkpoint(pretrained, file, **options):
    """Write the checkpoint with an RGB ResNet-18 in place of its AlexNet."""
    content = read_checkpoint(pretrained)
    network = dict(type='mmpretrain.ResNet', depth=18, **options)
    model = content['meta']['settings']['model']
    model['backbone'] = network
    model['data_preprocessor'].update(grey=False, mean=(0.3, 0.4, 0.6))
    resnet = MODELS.build(network)
    resnet(IMAGES)  # updates the BatchNorm statistics
    content['state_dict'] = resnet.state_dict(prefix='backbone.')
    torch.save(content, file)
    return file


def write_calibrated_checkpoint(pretrained, file, local_contrast):
    """Recompute BatchNorm statistics; otherwise features reach hundreds."""
    content = read_checkpoint(pretrained)
    model = content['meta']['settings']['model']
    model['data_preprocessor']['local_contrast'] = local_contrast
    torch.save(content, file)
    encoder = load_encoder(file)
    torch.optim.swa_utils.update_bn([IMAGES], encoder)
    torch.save(content | dict(state_dict=encoder.state_dict()), file)
    return file


@pytest.fixture(scope='module', params=['alexnet', 'equalized', 'resnet'])
def source(request, pretrained, tmp_path_factory):
    file = tmp_path_factory.mktemp('source') / 'source.pth'
    if request.param == 'resnet':
        return write_resnet_checkpoint(pretrained, file)
    return write_calibrated_checkpoint(
        pretrained, file, request.param == 'equalized'
    )


def run_export(source, to, out):
    main(['export', str(source), '--to', to, '--out', str(out)])
    return out.with_name(f'{out.stem}_{to}.py')


def assert_features_match(features, source):
    expected = load_encoder(source)(IMAGES)[-len(features) :]
    assert all(x.std() > 1e-3 for x in expected)
    torch.testing.assert_close(tuple(features), expected, atol=1e-4, rtol=0)


def normalize_images(loader):
    normalize = torchvision.transforms.Normalize(loader['MEAN'], loader['STD'])
    return normalize(IMAGES)


@pytest.mark.filterwarnings('ignore:.*non-meta parameter')
def test_torchvision(source, tmp_path):
    file = tmp_path / "it's {here}.pth"
    loader = runpy.run_path(run_export(source, 'torchvision', file))
    model = loader['load']()
    assert type(model).__module__.startswith('torchvision')
    if hasattr(model, 'features'):
        assert_features_match(
            [model.features[:-1](normalize_images(loader))], source
        )
        # torchvision's channel counts must fail, even with strict=False.
        with torch.device('meta'), pytest.raises(RuntimeError, match='size'):
            upstream = torchvision.models.alexnet()
            upstream.load_state_dict(torch.load(file), strict=False)
    else:
        trunk = torch.nn.Sequential(*list(model.children())[:-2])
        assert_features_match([trunk(normalize_images(loader))], source)


@pytest.mark.filterwarnings('ignore:Overwriting mmsynssl_alexnet')
@pytest.mark.slow
def test_timm(source, tmp_path):
    timm = pytest.importorskip('timm')
    loader = runpy.run_path(run_export(source, 'timm', tmp_path / 'net.pth'))
    assert_features_match(
        loader['load'](features_only=True)(normalize_images(loader))[-4:],
        source,
    )
    model = loader['load'](num_classes=7)
    assert_features_match(
        [model.forward_features(normalize_images(loader))], source
    )
    assert model(normalize_images(loader)).shape == (3, 7)
    data_config = timm.data.resolve_model_data_config(model)
    assert (data_config['mean'], data_config['std']) == (
        loader['MEAN'],
        loader['STD'],
    )


@pytest.mark.slow
def test_openmmlab(source, tmp_path):
    config = Config.fromfile(
        run_export(source, 'openmmlab', tmp_path / 'net.pth')
    )
    model = MODELS.build(
        dict(type='ImageClassifier', _scope_='mmpretrain', **config)
    )
    model.init_weights()
    batch = model.data_preprocessor(dict(inputs=BYTES.flip(1)))
    assert_features_match(model.eval()(batch['inputs']), source)


@pytest.mark.slow
@pytest.mark.parametrize('source', ['alexnet', 'equalized'], indirect=True)
@pytest.mark.extended
def test_onnx_accepts_any_size(source, tmp_path):
    runtime = pytest.importorskip('onnxruntime')
    run_export(source, 'onnx', file := tmp_path / 'net.onnx')
    assert [*tmp_path.iterdir()] == [file]
    names = [f'conv{stage}' for stage in range(1, 6)]
    session = runtime.InferenceSession(file)
    features = session.run(names, dict(images=IMAGES.numpy()))
    assert_features_match([*map(torch.from_numpy, features)], source)


def test_mismatching_features_write_nothing(pretrained, tmp_path):
    file = write_resnet_checkpoint(
        pretrained, tmp_path / 'r.pth', dilations=(1, 1, 1, 2)
    )
    with pytest.raises(SystemExit, match='other features'):
        run_export(file, 'torchvision', tmp_path / 'out.pth')
    assert [*tmp_path.iterdir()] == [file]


def test_checkpoint_and_user_code_are_not_overwritten(pretrained, tmp_path):
    file = find_checkpoint(pretrained)
    before = hash_file(file)
    with pytest.raises(SystemExit, match='itself'):
        run_export(pretrained, 'torchvision', file)
    assert hash_file(file) == before
    (tmp_path / 'train_torchvision.py').write_text('print(1)')
    with pytest.raises(SystemExit, match='overwritten'):
        run_export(pretrained, 'torchvision', tmp_path / 'train.pth')


def test_work_directory_files_are_not_overwritten(pretrained, tmp_path):
    work_dir = shutil.copytree(pretrained, tmp_path / 'run')
    shutil.copy(find_checkpoint(work_dir), work_dir / 'best.pth')
    (work_dir / 'config.json').write_text('{}')
    (work_dir / 'link.pth').symlink_to(find_checkpoint(work_dir))
    for name in 'best.pth', 'config.json', 'last_checkpoint', 'link.pth':
        before = hash_file(work_dir / name)
        with pytest.raises(SystemExit, match=f'{name} is .*checkpoint'):
            run_export(work_dir, 'torchvision', work_dir / name)
        assert hash_file(work_dir / name) == before


@pytest.mark.slow
def test_loader_of_replaced_weights_is_deleted(pretrained, tmp_path):
    def list_names():
        return {path.name for path in tmp_path.iterdir()}

    run_export(pretrained, 'openmmlab', tmp_path / 'net.pth')
    (tmp_path / 'net_timm.py').write_text("checkpoint='net.pth'")
    run_export(pretrained, 'torchvision', tmp_path / 'net.pth')
    expected = {'net.pth', 'net_torchvision.py', 'net_timm.py'}
    assert list_names() == expected

    # These weights have the same stem, and so the same loader names.
    with pytest.raises(SystemExit, match='not the loader of net.pt'):
        run_export(pretrained, 'torchvision', tmp_path / 'net.pt')
    run_export(pretrained, 'openmmlab', tmp_path / 'net.pt')
    run_export(pretrained, 'torchvision', tmp_path / 'net.pth')
    assert list_names() == expected | {'net.pt', 'net_openmmlab.py'}
