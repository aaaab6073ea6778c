"""The mask encodings that annotation tools and PNG optimizers produce."""

import numpy as np
import pytest
from PIL import Image

from mmsynssl.tasks.segmentation import MaskDataset
from mmsynssl.tasks.segmentation.class_files import read_class_file
from mmsynssl.utils import UserError

LOAD_TRANSFORMS = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadMask'),
]
CLASSES = ['soil', 'crop', 'weed']
COLORS = [[0, 0, 0], [250, 50, 83], [128, 128, 128]]
IGNORED_COLOR = [224, 224, 192]


def build_palette_image(indices, colors):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(colors).tobytes())
    return image


def build_dataset(root, masks, **options):
    for name in 'images', 'masks':
        (root / name).mkdir(exist_ok=True)
    for index, mask in enumerate(masks):
        image = Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask
        image.save(root / f'masks/{index}.png')
        Image.new('RGB', image.size).save(root / f'images/{index}.jpg')
    defaults = dict(
        data_root=str(root),
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        metainfo=dict(classes=CLASSES),
        pipeline=LOAD_TRANSFORMS,
    )
    return MaskDataset(**(defaults | options))


def load_labels(root, masks, **options):
    """Return the first row of the labels of each mask."""
    dataset = build_dataset(root, masks, **options)
    return [dataset[i]['gt_seg_map'][0].tolist() for i in range(len(dataset))]


def test_gray_encodings_give_the_same_labels(tmp_path):
    gray = Image.fromarray(np.uint8([[0, 2, 255]]))
    masks = [gray.convert(mode) for mode in ('L', 'LA', 'RGB', 'RGBA')]
    grays = [[255] * 3, [2] * 3, [0] * 3]
    masks.append(build_palette_image([[2, 1, 0]], grays))
    masks.append(Image.fromarray(np.array([[False, False, True]])))
    assert load_labels(tmp_path, masks) == [[0, 2, 255]] * 5 + [[0, 0, 255]]


def test_1_bit_masks_of_two_classes(tmp_path):
    masks = [
        np.array([[False, True]]),
        build_palette_image([[0, 1]], [[0] * 3, [255] * 3]),
    ]
    options = dict(metainfo=dict(classes=CLASSES[:2]))
    assert load_labels(tmp_path, masks, **options) == [[0, 1]] * 2
    options['mask_values'] = [255, 0]
    assert load_labels(tmp_path, masks, **options) == [[1, 0]] * 2


@pytest.mark.parametrize(
    'ignore_value, stored, expected',
    [
        (0, [0, 1, 3], [255, 0, 2]),
        (3, [0, 2, 3], [0, 2, 255]),
        (65535, [0, 2, 65535], [0, 2, 255]),
        ([254, 255], [1, 254, 255], [1, 255, 255]),
    ],
)
def test_ignore_value(tmp_path, ignore_value, stored, expected):
    masks = [np.uint16([stored])]
    actual = load_labels(tmp_path, masks, ignore_value=ignore_value)
    assert actual == [expected]


@pytest.mark.parametrize(
    'options, message',
    [
        (dict(ignore_value=None), r'0.png holds the values \[255\]'),
        (dict(ignore_value=2, mask_values=[0, 1, 2]), 'not ignore_value'),
        (dict(ignore_value='#000000'), 'not read by color'),
        (
            dict(ignore_value=0, metainfo=dict(classes=['Unlabeled', 'crop'])),
            "index of the class 'Unlabeled'",
        ),
        (dict(mask_colors=COLORS[:2]), 'each of the 3 classes'),
        (dict(mask_colors=[*COLORS[:2], (1, 2, 300)]), r'\(1, 2, 300\)'),
    ],
)
def test_contradictory_options_are_rejected(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        load_labels(tmp_path, [np.uint8([[1, 255]])], **options)


@pytest.mark.parametrize(
    'options',
    [
        dict(mask_colors=COLORS, ignore_value=IGNORED_COLOR),
        dict(mask_colors=['#000', '#FA3253', 'gray'], ignore_value='#e0e0c0'),
        dict(
            metainfo=dict(classes=CLASSES, palette=COLORS),
            ignore_value=[IGNORED_COLOR],
        ),
        dict(class_file='labelmap.txt', ignore_value=IGNORED_COLOR),
    ],
)
def test_color_masks(tmp_path, options):
    (tmp_path / 'labelmap.txt').write_text(
        '# label:color_rgb:parts:actions\nsoil:0,0,0::\n'
        'ignored:224,224,192::\ncrop:250,50,83::\nweed:128,128,128::\n'
    )
    rgb = Image.fromarray(np.uint8([[*COLORS, IGNORED_COLOR]]))
    gray = np.uint8([[128, 128, 0, 0]])
    masks = [rgb, rgb.convert('RGBA'), rgb.quantize(4), gray]
    expected = [[0, 1, 2, 255]] * 3 + [[2, 2, 0, 0]]
    assert load_labels(tmp_path, masks, **options) == expected


def test_unknown_color_names_the_file(tmp_path):
    masks = [np.uint8([[COLORS[1], [250, 50, 82]]])]
    with pytest.raises(UserError, match=r'0.png .* \[\(250, 50, 82\)\]'):
        load_labels(tmp_path, masks, mask_colors=COLORS)
    with pytest.raises(UserError, match='by color.*mask_colors'):
        load_labels(tmp_path, masks)


def test_reordered_palettes_are_read_by_color(tmp_path):
    masks = [
        build_palette_image([[0, 1]], COLORS),
        build_palette_image([[1, 0]], COLORS[1::-1]),
    ]
    with pytest.raises(UserError, match='by color'):
        load_labels(tmp_path, masks)
    metainfo = dict(classes=CLASSES, palette=COLORS)
    assert load_labels(tmp_path, masks, metainfo=metainfo) == [[0, 1]] * 2


def test_roboflow_export(tmp_path):
    (tmp_path / '_classes.csv').write_text(
        'Pixel Value, Class\n0, background\n1, crop\n4, weed\n'
    )
    Image.new('RGB', (3, 1)).save(tmp_path / 'a_jpg.rf.1f.jpg')
    mask = Image.fromarray(np.uint8([[0, 4, 1]]))
    mask.save(tmp_path / 'a_jpg.rf.1f_mask.png')
    options = dict(
        data_prefix=dict(img_path='', seg_map_path=''),
        class_file='_classes.csv',
        mask_tag='_mask',
    )
    assert load_labels(tmp_path, [], **options) == [[0, 2, 1]]
    options['ignore_value'] = 0
    assert load_labels(tmp_path, [], **options) == [[255, 1, 0]]


@pytest.mark.parametrize(
    'text, colors',
    [
        ('\ufeffsoil:0,0,0::\r\n\r\nsugar beet:1,2,3:a,b:\r\n', True),
        ('name,r,g,b\nsoil, 0, 0, 0\n"sugar beet", 1, 2, 3', True),
        ('Name;R;G;B\nsoil;0;0;0\nsugar beet;1;2;3', True),
        ('0 0 0\t\tsoil\n1 2 3 sugar beet', True),
        ('__ignore__\nsoil\nsugar beet\n', False),
    ],
)
def test_class_file_formats(tmp_path, text, colors):
    (tmp_path / 'classes').write_bytes(text.encode())
    classes = read_class_file(tmp_path / 'classes')
    assert classes.names == ['soil', 'sugar beet']
    assert classes.colors == ([[0, 0, 0], [1, 2, 3]] if colors else None)


def test_malformed_class_file_names_the_line(tmp_path):
    (tmp_path / 'classes').write_text('soil:0,0,0::\ncrop:1,2::\n')
    with pytest.raises(UserError, match="'crop:1,2::'"):
        read_class_file(tmp_path / 'classes')


@pytest.mark.parametrize(
    'resize',
    [
        dict(type='mmsynssl.ResizeWithLabels', scale=(80, 60)),
        dict(type='RandomResize', scale=(40, 30), ratio_range=(2, 2)),
        dict(type='RandomChoiceResize', scales=[(80, 60)]),
    ],
)
def test_large_image_is_reduced_and_scored_at_full_size(tmp_path, resize):
    mask = np.zeros((1200, 1600), np.uint8)
    mask[:, 400:] = 2
    load_image, load_mask = LOAD_TRANSFORMS
    resize = dict(resize, keep_ratio=True)
    pipeline = [load_image, load_mask, resize]
    sample = build_dataset(tmp_path, [mask], pipeline=pipeline)[0]
    assert sample['reduced_shape'] == (150, 200)
    assert np.array_equal(sample['gt_seg_map'], mask[::20, ::20])
    pipeline = [load_image, resize, load_mask]
    sample = build_dataset(tmp_path, [], pipeline=pipeline)[0]
    assert sample['img'].shape == (60, 80, 3)
    assert sample['ori_shape'] == mask.shape
    assert np.array_equal(sample['gt_seg_map'], mask)
