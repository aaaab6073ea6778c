"""Classification datasets in their official layouts, and small configs.

Each has five test images and three classes, which differ in stripe direction.
"""

import numpy as np
from PIL import Image
from scipy.io import savemat

from tests.helpers.runs import ROOT

CONFIGS = sorted((ROOT / 'configs/benchmarks/classification').glob('[!_]*.py'))
TRAIN_LABELS = [0, 0, 1, 1, 2, 2]
TEST_LABELS = [2, 0, 1, 1, 0]
WNIDS = 'n01440764', 'n01443537', 'n01484850'
SCENES = 'a/airfield', 'a/apartment_building/outdoor', 'b/bar'
VOC_CLASSES = 'aeroplane', 'bicycle', 'bird'


def write_striped_image(path, label):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows, columns = np.mgrid[:80, :90]
    wave = np.sin([rows, columns, rows + columns][label] / 3 + len(str(path)))
    Image.fromarray((128 + 99 * wave).astype(np.uint8)).save(path, 'JPEG')


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(''.join(f'{line}\n' for line in lines))


def write_imagenet(root):
    for i, label in enumerate(TRAIN_LABELS):
        wnid = WNIDS[label]
        write_striped_image(root / f'train/{wnid}/{wnid}_{i}.JPEG', label)
    for i, label in enumerate(TEST_LABELS, 1):
        write_striped_image(root / f'val/ILSVRC2012_val_{i:08d}.JPEG', label)
    ids = 3, 1, 2  # the devkit's order is not that of the names
    data = root / 'ILSVRC2012_devkit_t12/data'
    write_lines(
        data / 'ILSVRC2012_validation_ground_truth.txt',
        [ids[label] for label in TEST_LABELS],
    )
    synsets = np.array(
        sorted(zip(ids, WNIDS)), [('ILSVRC2012_ID', 'O'), ('WNID', 'O')]
    )
    savemat(data / 'meta.mat', dict(synsets=synsets[:, None]))


def write_listed_images(list_path, directory, names, labels):
    write_lines(list_path, map('{} {}'.format, names, labels))
    for name, label in zip(names, labels):
        write_striped_image(directory / name.lstrip('/'), label)


def write_places365(root):
    write_listed_images(
        root / 'places365_train_standard.txt',
        root / 'data_256',
        [f'/{SCENES[k]}/{i:08d}.jpg' for i, k in enumerate(TRAIN_LABELS)],
        TRAIN_LABELS,
    )
    write_listed_images(
        root / 'places365_val.txt',
        root / 'val_256',
        [f'Places365_val_{i:08d}.jpg' for i in range(1, 6)],
        TEST_LABELS,
    )
    write_lines(
        root / 'categories_places365.txt',
        [f'/{name} {label}' for label, name in enumerate(SCENES)],
    )


def write_places205(root):
    for split, labels in ('train', TRAIN_LABELS), ('val', TEST_LABELS):
        write_listed_images(
            root / f'trainvalsplit_places205/{split}_places205.csv',
            root / 'data/vision/torralba/deeplearning/images256',
            [f'{SCENES[k]}/gsun_{split}{i}.jpg' for i, k in enumerate(labels)],
            labels,
        )


def write_annotation(path, objects):
    """``objects`` are (class, difficult); ``None`` omits the tag."""
    lines = [
        f'<object><name>{name}</name>'
        + ('' if difficult is None else f'<difficult>{difficult}</difficult>')
        + '<part><name>head</name></part></object>'
        for name, difficult in objects
    ]
    write_lines(path, ['<annotation>', *lines, '</annotation>'])


def write_voc(root):
    for split, labels in ('trainval', TRAIN_LABELS), ('test', TEST_LABELS):
        names = [f'{len(split):03d}{i:03d}' for i in range(len(labels))]
        write_lines(root / f'ImageSets/Main/{split}.txt', names)
        for name, label in zip(names, labels):
            write_striped_image(root / f'JPEGImages/{name}.jpg', label)
            write_annotation(
                root / f'Annotations/{name}.xml',
                [(VOC_CLASSES[label], 0), ('bird', 1)],
            )


def write_datasets(root):
    write_imagenet(root / 'imagenet')
    write_places365(root / 'places365')
    write_places205(root / 'places205')
    write_voc(root / 'VOCdevkit/VOC2007')
    return root


def get_small_overrides(name):
    """Return overrides that make a full config train in about a second."""
    options = {
        'train_cfg.max_iters': 2,
        'train_dataloader.batch_size': 4,
        'auto_scale_lr.base_batch_size': 4,
        'log_level': 'WARNING',
    }
    for stage in 'train', 'val', 'test':
        options[f'{stage}_dataloader.num_workers'] = 0
        pipeline = f'{stage}_dataloader.dataset.pipeline'
        if name == 'voc07':
            options[f'{pipeline}.1.size'] = 67
        else:
            options[f'{pipeline}.1.scale'] = 75
            options[f'{pipeline}.2.crop_size'] = 67
    if name != 'voc07':
        options |= {'model.head.num_classes': 3, 'model.head.hold_out': 3}
    if not name.startswith('linear'):
        options |= {'model.head.channels': 16, 'model.head.grid': 1}
    return options


def write_small_config(config, directory):
    """Write the reduced config, with its data root resolved."""
    from mmsynssl.apis import load_config

    small_config = load_config(config, get_small_overrides(config.stem))
    if small_config.model.backbone.get('rescale'):
        small_config.model.backbone.rescale = dict(count=2, size=67)
    small_config.dump(directory / config.name)
    return directory / config.name
