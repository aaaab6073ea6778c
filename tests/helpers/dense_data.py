"""Tiny datasets in the official layouts of NYUv2, VOC and SBD."""

import bisect

import h5py
import numpy as np
import scipy.io
import torch
from PIL import Image

from mmsynssl.geometry import normalize_vectors

# Frames 2, 3 and 5 are the test set, and rooms are not shared between sets.
NYU_SCENES = [
    *('kitchen_0001a', 'office_0002', 'den_0003a', 'den_0003b', 'office_0002')
]
NYU_TRAIN, NYU_TEST = [1, 4], [2, 3, 5]


def write_image(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, compress_level=1)


def write_list(path, names):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(''.join(f'{name}\n' for name in names))


def generate_image(seed, size):
    blocks = np.random.default_rng(seed).integers(256, size=(4, 5, 3))
    image = Image.fromarray(blocks.astype(np.uint8))
    return np.array(image.resize(size, Image.Resampling.NEAREST))


def encode_normal(normal):
    return np.rint((np.asarray(normal) + 1) * 127.5).astype(np.uint8)


def get_frame_normal(frame):
    """Return the normal of the single plane that ``frame`` shows."""
    return normalize_vectors(np.array([0.1 * frame, -0.3, -1.0]))


def compute_plane_depth(normal, focal, center, size=(640, 480)):
    """Return z of the plane through (0, 0, 2); ``center`` is one-based."""
    u, v = np.meshgrid(*(np.arange(1, length + 1) for length in size))
    x, y = (u - center[0]) / focal[0], (v - center[1]) / focal[1]
    return 2 * normal[2] / (normal[0] * x + normal[1] * y + normal[2])


def write_nyuv2(root, size=(640, 480)):
    """Write the labeled file, the split, Ladicky's normals and raw videos.

    The top quarter has no raw depth. Below it, from the left, are a chair,
    a sofa, a bed and unlabeled pixels.
    """
    root.mkdir(parents=True, exist_ok=True)
    frames = range(1, len(NYU_SCENES) + 1)
    width, height = size
    camera = (518.8579, 519.4696), (325.5824, 253.7362), size
    depths = np.stack(
        [compute_plane_depth(get_frame_normal(i), *camera) for i in frames]
    )
    depths[:, : height // 4] = 0
    labels = np.zeros(depths.shape, np.uint16)
    labels[:] = np.repeat([5, 83, 157, 0], width // 4)
    with h5py.File(root / 'nyu_depth_v2_labeled.mat', 'w') as file:
        file['images'] = np.stack([generate_image(i, size).T for i in frames])
        file['rawDepths'] = depths.transpose(0, 2, 1).astype(np.float32)
        file['labels'] = labels.transpose(0, 2, 1)
        cells = file.create_dataset('scenes', (1, len(frames)), h5py.ref_dtype)
        for i, scene in enumerate(NYU_SCENES):
            file[f'#refs#/{i}'] = np.uint16([[ord(c)] for c in scene])
            cells[0, i] = file[f'#refs#/{i}'].ref
    splits = dict(train=NYU_TRAIN, test=NYU_TEST)
    scipy.io.savemat(
        root / 'splits.mat',
        {f'{k}Ndxs': np.uint16(v)[:, None] for k, v in splits.items()},
    )
    for split, numbers in splits.items():
        for i in numbers:
            stored = np.tile(
                encode_normal(get_frame_normal(i)[::-1]), (height, width, 1)
            )
            write_image(root / f'nyu_normals_gt/{split}/{i:05d}.png', stored)

    depth = compute_plane_depth(
        get_frame_normal(1), (582.6245, 582.6910), (313.0448, 238.4439)
    )
    disparity = np.rint(1092.5 - 351.3 / depth).astype('<u2')
    for scene in 'kitchen_0001b', 'office_0002', 'den_0003b', 'den_0003c':
        directory = root / 'raw' / scene
        for i, time in enumerate(['10.000000', '10.033000']):
            write_image(
                directory / f'r-{time}-{i}.ppm', generate_image(i, (640, 480))
            )
        content = b'P5 640 480 65535\n' + disparity.tobytes()
        (directory / 'd-10.030000-7.pgm').write_bytes(content)
        (directory / 'd-10.060000-8.pgm').write_bytes(content[:1000])


def build_voc_mask(seed, size):
    """Return two classes and the background, above an ignored row."""
    mask = np.zeros(size[::-1], np.uint8)
    mask[5:30, 5:30], mask[20:, 35:], mask[-1] = 1 + seed % 3, 15, 255
    return mask


def write_palette_mask(path, mask):
    image = Image.fromarray(mask)
    image.putpalette(np.random.default_rng(0).bytes(768))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_voc_segmentation(root):
    """Write VOC2012 and SBD, whose training split overlaps VOC's val."""
    voc, sbd = root / 'VOCdevkit/VOC2012', root / 'benchmark_RELEASE/dataset'
    names = [f'2008_{i:06d}' for i in range(10)]
    lists = dict(
        train=names[:2], val=names[4:9], seg11valid=names[5:8], test=names[9:]
    )
    for split, split_names in lists.items():
        write_list(voc / f'ImageSets/Segmentation/{split}.txt', split_names)
    write_list(sbd / 'train.txt', [names[1], names[2], names[4]])
    write_list(sbd / 'val.txt', [names[3], names[5]])
    (sbd / 'cls').mkdir()
    for i, name in enumerate(names):
        size = 60 + 3 * i, 50
        write_image(voc / f'JPEGImages/{name}.jpg', generate_image(i, size))
        mask = build_voc_mask(i, size)
        if name in lists['train'] + lists['val']:
            write_palette_mask(voc / f'SegmentationClass/{name}.png', mask)
        if 1 <= i <= 5:
            write_image(sbd / f'img/{name}.jpg', generate_image(i, size))
            mask[mask == 255] = 0
            fields = dict(Segmentation=mask, CategoriesPresent=np.unique(mask))
            scipy.io.savemat(sbd / f'cls/{name}.mat', dict(GTcls=fields))


def build_voc_xml(objects, size=(120, 90)):
    """Return the XML of (name, one-based box, difficult or None) tuples."""
    lines = [
        f'<size><width>{size[0]}</width><height>{size[1]}</height></size>'
    ]
    for name, box, difficult in objects:
        corners = zip(('xmin', 'ymin', 'xmax', 'ymax'), box)
        lines += [
            f'<object><name>{name}</name>',
            '' if difficult is None else f'<difficult>{difficult}</difficult>',
            '<bndbox>',
            *(f'<{tag}>{value}</{tag}>' for tag, value in corners),
            '</bndbox></object>',
        ]
    return '\n'.join(['<annotation>', *lines, '</annotation>'])


def write_proposals(path, boxes_by_image):
    """Write a Fast R-CNN file from one-based (x1, y1, x2, y2) boxes."""
    cells = np.empty((1, len(boxes_by_image)), object)
    for i, boxes in enumerate(boxes_by_image):
        cells[0, i] = np.array(boxes, float).reshape(-1, 4)[:, [1, 0, 3, 2]]
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, dict(boxes=cells))


def write_voc_detection(root):
    """Write VOC2007 with proposals. Each dog is a white box on black."""
    voc = root / 'VOCdevkit/VOC2007'
    (voc / 'Annotations').mkdir(parents=True)
    for split, numbers in dict(trainval=range(4), test=range(4, 7)).items():
        names, proposals = [f'{i:06d}' for i in numbers], []
        for i, name in zip(numbers, names):
            dog, cat = (11 + i, 21, 60 + i, 70), (81, 6, 115, 50)
            image = np.zeros((90, 120, 3), np.uint8)
            image[20:70, 10 + i : 60 + i], image[5:50, 80:115, 0] = 255, 150
            write_image(voc / f'JPEGImages/{name}.jpg', image)
            xml = build_voc_xml([('dog', dog, 0), ('cat', cat, i % 2)])
            (voc / f'Annotations/{name}.xml').write_text(xml)
            proposals.append([dog, cat, (1, 1, 120, 90), (40, 30, 100, 88)])
        write_list(voc / f'ImageSets/Main/{split}.txt', names)
        file = voc / f'selective_search_data/voc_2007_{split}.mat'
        write_proposals(file, proposals)


def find_receptive_columns(network, images, column):
    """Return the first and last input column of a receptive field."""
    with torch.no_grad():
        network(images)  # the first batch must be a real image
        for name, value in network.named_parameters():
            value.fill_(1 / value[0].numel() if 'weight' in name else 0)

        # With positive weights, one huge pixel is the maximum of every pool.
        def is_in_field(pixel):
            probe = torch.ones_like(images)
            probe[..., pixel] = 1e30
            output = network(probe)
            output = output[0] if isinstance(output, tuple) else output
            return bool(output[..., column].max() > 1e6)

        width = images.shape[-1]
        halves = range(width // 2, -1, -1), range(width // 2, width)
        return [
            half[
                bisect.bisect(half, False, key=lambda x: not is_in_field(x))
                - 1
            ]
            for half in halves
        ]
