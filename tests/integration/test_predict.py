"""``mmsynssl predict``: its outputs, their reuse, and their replacement."""

import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mmsynssl.apis import Inferencer
from mmsynssl.apis.predictors import multi_task
from mmsynssl.cli import main
from mmsynssl.compat.checkpoints import read_checkpoint


def predict(checkpoint, *inputs, out):
    main(['predict', *map(str, [checkpoint, *inputs]), '--out', str(out)])


def write_image(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(20, 24, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def list_files(directory):
    paths = filter(os.path.isfile, directory.rglob('[!.]*'))
    return {str(path.relative_to(directory)) for path in paths}


def get_file_names(*stems, tasks=('depth', 'contour', 'normal')):
    suffixes = 'prediction.png', *(f'{task}.npy' for task in tasks)
    return {f'{stem}.{suffix}' for stem in stems for suffix in suffixes}


@pytest.fixture(scope='module')
def checkpoints(pretrained, tmp_path_factory):
    """A checkpoint with all three heads, and one with the normal head."""
    root = tmp_path_factory.mktemp('checkpoints')
    content = read_checkpoint(pretrained)
    content = {key: content[key] for key in ('meta', 'state_dict')}
    torch.save(content, root / 'full.pth')
    heads = content['meta']['settings']['model']['physical_heads']
    heads.update(depth=None, contour=None)
    torch.save(content, root / 'normal.pth')
    return root / 'full.pth', root / 'normal.pth'


@pytest.fixture
def images(tmp_path):
    for seed, name in enumerate('abc'):
        write_image(tmp_path / f'images/{name}.bmp', seed)
    return tmp_path / 'images'


def test_outputs_have_unique_names_and_upright_size(pretrained, tmp_path):
    images, out = tmp_path / 'images', tmp_path / 'out'
    (images / 'sub').mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.effect_noise((50, 30), 60)
    image.save(images / 'a.b.jpg', exif=exif)
    for name in 'c.png', 'c.jpg', 'sub/c.png':
        image.save(images / name)
    (images / 'broken.jpg').write_text('not an image')
    with pytest.raises(SystemExit, match=r'(?s)4 of 5.*broken.jpg'):
        predict(pretrained, images, out=out)

    assert list_files(out) == get_file_names('a.b', 'c.png', 'c.jpg', 'sub/c')
    normal = np.load(out / 'a.b.normal.npy')
    assert normal.shape == (50, 30, 3)
    assert np.linalg.norm(normal, axis=2) == pytest.approx(1, abs=1e-5)
    depth = np.load(out / 'sub/c.depth.npy')
    assert depth.shape == (30, 50) and depth.min() > 0


def test_reuse_depends_on_content_only(checkpoints, images, tmp_path, capsys):
    def get_modification_times():
        paths = (tmp_path / f'out/{name}.depth.npy' for name in 'abc')
        return [path.stat().st_mtime_ns for path in paths]

    predict(checkpoints[0], images, out=tmp_path / 'out')
    before = get_modification_times()
    (tmp_path / 'out/b.normal.npy').unlink()
    status = (images / 'c.bmp').stat()
    write_image(images / 'c.bmp', 9)  # with the same size and timestamp
    os.utime(images / 'c.bmp', ns=(status.st_atime_ns, status.st_mtime_ns))
    predict(
        shutil.copy(checkpoints[0], tmp_path / 'copy.pth'),
        images.rename(tmp_path / 'moved'),
        out=tmp_path / 'out',
    )
    is_unchanged = np.equal(before, get_modification_times())
    assert is_unchanged.tolist() == [True, False, False]
    assert 'Replaced 2 earlier' in capsys.readouterr().out


def test_new_checkpoint_replaces_all_old_outputs(
    checkpoints, images, tmp_path
):
    out = tmp_path / 'out'
    write_image(images / 'd.bmp', 3)
    predict(checkpoints[0], images, out=out)
    user_files = {'a.labels.npy', 'a.txt', 'e.depth.npy'}
    for name in user_files:
        (out / name).touch()
    write_image(images / 'b.png', 4)  # changes the stem of b.bmp
    (images / 'c.bmp').write_text('not an image')
    (images / 'd.bmp').unlink()
    with pytest.raises(SystemExit, match='c.bmp'):
        predict(checkpoints[1], images, out=out)

    (archive,) = out.glob('previous-*')
    assert list_files(out) == {
        *user_files,
        *get_file_names('a', 'b.bmp', 'b.png', tasks=['normal']),
        *get_file_names(f'{archive.name}/d'),
    }


def test_predictions_for_other_inputs_are_kept(
    checkpoints, images, tmp_path, capsys
):
    out = tmp_path / 'out'
    predict(checkpoints[0], images / 'a.bmp', out=out)
    predict(checkpoints[0], images / 'b.bmp', out=out / 'nested')
    predict(checkpoints[1], images / 'b.bmp', out=out)
    assert list_files(out) == (
        get_file_names('a', 'nested/b') | get_file_names('b', tasks=['normal'])
    )
    assert 'also holds 1 prediction' in capsys.readouterr().out


def test_outputs_of_version_0_1_are_replaced(checkpoints, images, tmp_path):
    text = PngInfo()
    text.add_text('mmsynssl', '0123456789ab depth normal')
    Image.new('RGB', (8, 8)).save(tmp_path / 'a.prediction.png', pnginfo=text)
    for task in 'depth', 'normal':
        np.save(tmp_path / f'a.{task}.npy', 0)
    predict(checkpoints[1], images / 'a.bmp', out=tmp_path)
    assert not (tmp_path / 'a.depth.npy').exists()
    assert np.load(tmp_path / 'a.normal.npy').shape == (20, 24, 3)


def test_user_file_with_output_name_is_not_overwritten(checkpoints, images):
    np.save(images / 'a.normal.npy', 7)
    with pytest.raises(SystemExit, match=r'(?s)2 of 3.*a.normal.npy exists'):
        predict(checkpoints[1], images, out=images)
    assert np.load(images / 'a.normal.npy') == 7


@pytest.mark.parametrize('subdirectory', ['', 'maps'])
def test_outputs_do_not_become_inputs(checkpoints, images, subdirectory):
    out = images / subdirectory
    predict(checkpoints[1], images, out=out)
    expected = list_files(images)
    predict(checkpoints[1], images, out=out)
    predict(checkpoints[1], *images.glob('[!.]*'), out=out)
    assert list_files(images) == expected


def test_reduced_resolution_heads_match_full_resolution(
    pretrained, monkeypatch
):
    image = np.asarray(Image.effect_noise((600, 500), 60).convert('RGB'))
    predictor = Inferencer(pretrained)
    expected = predictor(image)
    monkeypatch.setattr(multi_task, '_MAX_HEAD_PIXELS', 300 * 250)
    actual = predictor(image)
    for task, values in expected.items():
        assert actual[task].dtype == values.dtype
        assert np.abs(actual[task] - values).mean() < 0.1 * values.std()
    np.testing.assert_allclose(
        np.linalg.norm(actual['normal'], axis=2), 1, 1e-5
    )
