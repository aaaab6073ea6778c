"""Unusual image files in every reader, and inputs that exceed the limits."""

import shutil
import struct
import zlib
from functools import partial

import numpy as np
import pytest
from PIL import Image

from mmsynssl.apis import load_config
from mmsynssl.utils.images import find_images
from tests.helpers.runs import ROOT
from tests.integration.test_faults import jobs

# After EXIF rotation, each image has a light top and a dark bottom.
EXPECTED_IMAGE = np.repeat(np.uint8([204, 51]), 16 * 32).reshape(32, 32)


@pytest.fixture(scope='module')
def image_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp('images')
    (directory := root / 'train' / 'class 1').mkdir(parents=True)
    gray, exif = Image.fromarray(EXPECTED_IMAGE), Image.Exif()
    exif[0x0112] = 6
    gray.save(directory / 'gray.JPG')
    gray.convert('CMYK').save(directory / 'cmyk.jpeg')
    gray.convert('RGBA').save(directory / 'with alpha.png')
    gray.convert('LA').save(directory / 'серый.png')
    gray.convert('P').save(directory / 'a gif.jpg', 'GIF')
    gray.convert('RGB').save(directory / '写真.webp', lossless=True)
    gray.rotate(90).save(directory / 'rotated.jpg', exif=exif)
    Image.fromarray(EXPECTED_IMAGE * np.uint16(257)).save(
        directory / '16 bits.PNG'
    )
    (directory / '__MACOSX').mkdir()
    for name in '.DS_Store', '._gray.JPG', '__MACOSX/gray.JPG':
        (directory / name).write_text('metadata')
    shutil.copytree(directory, root / 'train' / 'class 2')
    return root / 'train'


def load_with_photo_dataset(directory):
    import torch
    from torch.utils.data import default_collate

    from mmsynssl.datasets import PhotoDataset, unpack_views

    dataset = PhotoDataset(directory, [dict(type='mmsynssl.PackViews')])
    batch = default_collate([dataset[i] for i in range(len(dataset))])
    images = unpack_views(batch, torch.device('cpu'))[0]
    return 255 * images.permute(0, 2, 3, 1)


def load_with_probe_dataset(directory):
    from mmsynssl.evaluation.probes import LabeledImageDirectory

    data = LabeledImageDirectory(directory.parent, 100, 0)
    return 255 * next(data.iterate_batches('train', 32))[0].permute(0, 2, 3, 1)


def load_with_transform(name, directory):
    from mmsynssl.registry import TRANSFORMS

    load = TRANSFORMS.build(dict(type=name))
    paths = (str(directory / name) for name in find_images(directory))
    return [load(dict(img_path=path))['img'] for path in paths]


@pytest.mark.parametrize(
    'load_images',
    [
        load_with_photo_dataset,
        load_with_probe_dataset,
        partial(load_with_transform, 'LoadPhoto'),
        partial(load_with_transform, 'LoadUprightImage'),
    ],
)
def test_all_readers_decode_the_same_image(image_directory, load_images):
    images = np.asarray(load_images(image_directory), float)
    assert images.shape == (16, 32, 32, 3)
    assert abs(images - EXPECTED_IMAGE[..., None]).max() <= 2


def test_shipped_configs_use_no_upstream_image_loader():
    files = [
        file
        for directory in ('benchmarks', 'selftrain', 'synssl')
        for file in ROOT.glob(f'configs/{directory}/**/[a-z]*.py')
    ]
    assert len(files) > 50
    for file in files:
        assert 'LoadImageFrom' not in str(load_config(file).to_dict()), file


def write_png_header(file, size):
    def build_chunk(chunk_type, data):
        checksum = struct.pack('>I', zlib.crc32(chunk_type + data))
        return struct.pack('>I', len(data)) + chunk_type + data + checksum

    header = build_chunk(
        b'IHDR', struct.pack('>II5B', size, size, 8, 2, 0, 0, 0)
    )
    file.write_bytes(b'\x89PNG\r\n\x1a\n' + header + build_chunk(b'IDAT', b''))


def get_error_message(tmp_path, *argv):
    """Return the error of a command whose memory is limited to 250 MB."""
    set_memory_limit = partial(jobs.limit_memory, 250_000_000)
    output = jobs.run_job(
        tmp_path / 'log', *argv, setups=[set_memory_limit], status=1
    )
    assert output.startswith('mmsynssl: '), output
    return output


@pytest.mark.parametrize('size', [9_000, 12_000, 60_000])
def test_oversized_image_is_rejected_by_its_header(tmp_path, size):
    (directory := tmp_path / 'textures').mkdir()
    write_png_header(directory / 'huge.png', size)
    argv = 'render', tmp_path / 'out', '--scenes=1', '--textures', directory
    assert 'huge.png: it has over 80,000,000' in get_error_message(
        tmp_path, *argv
    )


def test_oversized_meshes_are_rejected_before_parsing(tmp_path):
    (directory := tmp_path / 'assets').mkdir()
    (directory / 'dense.obj').write_text('v 0 0 0\n' + 'f 1 1 1\n' * 4_000_000)
    with open(directory / 'scan.ply', 'wb') as file:
        file.truncate(10**10)
    argv = 'render', tmp_path / 'out', '--scenes=1', '--assets', directory
    message = get_error_message(tmp_path, *argv)
    assert 'limit is 2,000,000' in message and 'limit is 64 MB' in message
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
    'command, limit',
    [
        ('render {} --scenes=1000000000000', '10,000,000'),
        ('render {} --scenes=1 --size=99999x99999', '2,048'),
        ('pack {} {} --size=99999x99999', '4096'),
        ('browse {} --count=1000000', '200'),
    ],
)
def test_oversized_arguments_are_rejected(tmp_path, command, limit):
    argv = [argument.format(tmp_path / 'out') for argument in command.split()]
    assert limit in get_error_message(tmp_path, *argv)
