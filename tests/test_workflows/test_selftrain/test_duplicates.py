"""Detection of edited copies, on the sample images of scikit-image."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from mmsynssl.utils.images import get_sample_image_paths, read_image
from mmsynssl.workflows.selftrain import duplicates
from mmsynssl.workflows.selftrain.duplicates import (
    DuplicateIndex,
    Thumbnails,
    create_thumbnail,
)


def recompress(image, quality):
    buffer = io.BytesIO()
    image.save(buffer, 'JPEG', quality=quality)
    return Image.open(buffer)


def brighten(image, factor):
    return ImageEnhance.Brightness(image).enhance(factor)


EDITS = dict(
    halved=lambda x: x.reduce(2),
    nearest=lambda x: x.resize((84, 64), Image.Resampling.NEAREST),
    squashed=lambda x: x.resize((224, 224)),
    brightened=lambda x: brighten(x, 1.4),
    darkened=lambda x: brighten(x, 0.5),
    gamma=lambda x: x.point(lambda value: 255 * (value / 255) ** 0.55),
    recompressed=lambda x: recompress(x, 15),
    grayscale=lambda x: x.convert('L'),
    mirrored=ImageOps.mirror,
    transverse=lambda x: x.transpose(Image.Transpose.TRANSVERSE),
    rotated_90=lambda x: x.rotate(90, expand=True),
    rotated_180=lambda x: x.rotate(180),
    rotated_3=lambda x: x.rotate(3, Image.Resampling.BILINEAR),
    rotated_on_white=lambda x: x.rotate(-15, fillcolor='white'),
    mirrored_and_rotated=lambda x: ImageOps.mirror(x).rotate(110),
    combined=lambda x: recompress(
        brighten(x.rotate(270, expand=True), 1.2).resize((80, 100)), 50
    ),
)


def stack_thumbnails(images):
    arrays = [np.array(image.convert('RGB')) for image in images]
    return Thumbnails(
        torch.tensor(np.stack(list(map(create_thumbnail, arrays)))).float(),
        torch.tensor([image.width / image.height for image in images]),
    )


def find_originals(images, references):
    index = DuplicateIndex(stack_thumbnails(references))
    return index.find_originals(stack_thumbnails(images)).tolist()


@pytest.fixture(scope='module')
def images():
    return [
        Image.fromarray(read_image(path)).resize((168, 128))
        for path in get_sample_image_paths()
    ]


@pytest.mark.parametrize('edit', EDITS)
def test_edited_copies_match_their_originals(edit, images):
    copies = list(map(EDITS[edit], images))
    assert find_originals(copies, images) == list(range(len(images)))


def test_rotation_with_an_enlarged_canvas_matches(images, monkeypatch):
    monkeypatch.setattr(duplicates, '_SEARCH_CHUNK_SIZE', 7)
    copies = [image.rotate(30, expand=True) for image in images[:2]]
    assert find_originals(copies, images) == [0, 1]


def test_other_images_and_other_regions_do_not_match(images):
    corners = [image.crop((0, 0, 84, 64)) for image in images]
    blank = Image.new('RGB', (168, 128), 'gray')
    others = [*images[5:], *corners, blank]
    assert set(find_originals(others, images[:5])) == {-1}
    assert find_originals([blank, images[0]], [blank]) == [0, -1]


def test_a_frame_with_a_new_object_is_not_a_copy(images):
    frames = [np.array(image) for image in images]
    for frame in frames:
        region = frame[50:66, 70:86]
        region[:] = 0 if region.mean() > 128 else 255
    assert set(find_originals(list(map(Image.fromarray, frames)), images)) == {
        -1
    }
