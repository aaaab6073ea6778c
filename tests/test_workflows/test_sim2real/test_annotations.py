import json

import pytest
from PIL import Image

from mmsynssl.utils import UserError
from mmsynssl.workflows.sim2real.annotations import read_annotations

CLASSES = ['bolt', 'nut', 'washer']


def write_document(root, directory='.', encoding='utf-8', **changes):
    (root / directory / 'day').mkdir(parents=True, exist_ok=True)
    Image.new('RGB', (8, 6)).save(root / directory / 'day/a.png')
    box = dict(id=0, image_id='a', bbox=[1, 2, 3, 4])
    document = dict(
        images=[dict(id='a', file_name='day\\a.png', width=8, height=6)],
        categories=[
            dict(id=i, name=name)
            for i, name in enumerate([' NUT', 'cat', 'bolt'])
        ],
        annotations=[dict(box, category_id=index) for index in range(3)],
    )
    path = root / 'labels.json'
    path.write_text(json.dumps(document | changes), encoding)
    return path


@pytest.mark.parametrize('directory', ['.', 'labels', 'images', 'other'])
def test_categories_match_by_name_and_images_are_found(tmp_path, directory):
    path = write_document(tmp_path, directory, 'utf-8-sig')
    annotations = read_annotations(path, CLASSES, None, tmp_path / 'other')
    assert annotations.image_paths == [str(tmp_path / directory / 'day/a.png')]
    common = dict(image_id=1, bbox=[1, 2, 3, 4], area=12, iscrowd=0)
    assert annotations.content['annotations'] == [
        dict(common, id=1, category_id=2),
        dict(common, id=2, category_id=1),
    ]
    assert not annotations.has_masks
    assert [note.split(': ')[1] for note in annotations.notes] == [
        'cat.',
        'washer.',
    ]


def test_ambiguous_directory_must_be_given(tmp_path):
    write_document(tmp_path, 'other')
    path = write_document(tmp_path, 'labels')
    with pytest.raises(UserError, match='could be those in'):
        read_annotations(path, CLASSES, None, tmp_path / 'other')
    annotations = read_annotations(path, CLASSES, tmp_path / 'other')
    assert annotations.image_paths == [str(tmp_path / 'other/day/a.png')]


BOX = dict(image_id='a', category_id=0, bbox=[1, 2, 3, 4])
IMAGE = dict(id='a', file_name='day/a.png')


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (dict(annotations=[]), 'has no box of the classes'),
        (dict(annotations=[dict(BOX, category_id=1)]), 'categories are'),
        (dict(annotations=[dict(BOX, image_id=5)]), 'id 5 is missing'),
        (dict(annotations=[dict(BOX, bbox=[1, 2])]), r'not \[x, y, width'),
        (dict(categories=None), 'not a COCO detection file'),
        (dict(images=[IMAGE, IMAGE]), 'same id'),
        (dict(images=[dict(IMAGE, file_name='b.png')]), 'not in .*b.png'),
        (dict(images=[dict(IMAGE, width=6, height=8)]), 'says 6 x 8'),
    ],
)
def test_invalid_files_are_rejected(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        read_annotations(write_document(tmp_path, **changes), CLASSES)
