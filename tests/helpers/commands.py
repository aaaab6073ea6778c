"""Every command that uses a device, shrunk, with generated inputs.

The same commands run on the simulated device and on a real GPU. To add one,
extend ``COMMAND_NAMES`` and ``prepare_commands``.
"""

import logging
from pathlib import Path
from typing import NamedTuple

import pytest

from mmsynssl.apis import load_config
from tests.helpers import (
    checkpoints,
    classification_data,
    dense_data,
    dense_runs,
    geometry_models,
    runs,
    selftrain_runs,
    sim2real_runs,
    videos,
)

_CLASSIFICATION_BENCHMARKS = dict(
    linear='linear_imagenet', classification='voc07'
)
_DENSE_BENCHMARKS = dict(
    segmentation='segmentation/fcn_alexnet_voc',
    normals='normals/fcn_alexnet_nyuv2',
    detection='detection/fast_rcnn_alexnet_voc07',
)
COMMAND_NAMES = (
    'predict-geometry',
    *('train', 'train-resume', 'train-patches', 'train-detector'),
    *('test', 'probe', 'predict', 'export-onnx', 'export-openmmlab'),
    *(f'benchmark-{name}' for name in _CLASSIFICATION_BENCHMARKS),
    *(f'benchmark-{name}' for name in _DENSE_BENCHMARKS),
    *('selftrain-offline', 'selftrain-online', 'predict-segmentor'),
    *('predict-detector', 'predict-classifier', 'predict-video'),
    'sim2real',
)
# These compute on the CPU even if there is another device.
CPU_COMMANDS = 'export-onnx', 'export-openmmlab'


class Command(NamedTuple):
    """The arguments of ``mmsynssl``, and a file that it must write.

    ``prerequisite`` names an earlier command whose output this one reads.
    """

    argv: list[str]
    output_file: Path
    prerequisite: str | None


def _write_datasets(data_root):
    classification_data.write_imagenet(data_root / 'imagenet')
    classification_data.write_voc(data_root / 'voc/VOCdevkit/VOC2007')
    dense_data.write_nyuv2(data_root / 'nyuv2', size=(96, 72))
    dense_data.write_voc_segmentation(data_root)
    dense_data.write_voc_detection(data_root)
    selftrain_runs.write_data(data_root / 'colors')
    videos.write_video(data_root / 'clip.avi', 2)
    for split, count in ('train', 4), ('val', 2):
        for index in range(2 * count):
            path = data_root / f'classes/{split}/{index % 2}/{index}.jpg'
            classification_data.write_striped_image(path, index % 2)


def _load_pretraining_configs(data_root, pretraining_data):
    options = {
        'default_hooks.knn.folder': str(data_root / 'classes'),
        'log_level': logging.WARNING,
    }
    views = dict(
        render=None,
        data_root=str(pretraining_data / 'scenenet'),
        families=False,
    )
    patch_options = {
        'train_dataloader.batch_size': 4,
        'train_dataloader.dataset.patches.data_root': str(
            pretraining_data / 'places365'
        ),
        'train_cfg.max_iters': 2,
        'model.neck.channels': 16,
        'model.physical_heads.semantic': None,
        **{
            f'{split}_dataloader.dataset.{key}': value
            for split in ('train', 'val', 'test')
            for key, value in views.items()
        },
    }
    patch_config = runs.ROOT / 'configs/synssl/alexnet_1h.py'
    return dict(
        paper=load_config(runs.PAPER_CONFIG, runs.SMALL_OPTIONS | options),
        patches=load_config(patch_config, patch_options | options),
    )


def _write_configs(root, pretraining_data):
    data_root = root / 'data'
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('MMSYNSSL_DATA', str(pretraining_data))
        configs = _load_pretraining_configs(data_root, pretraining_data)
        patch.setenv('MMSYNSSL_DATA', str(data_root))
        for name, stem in _DENSE_BENCHMARKS.items():
            configs[name] = dense_runs.load_small_config(stem, root)
        configs['detector'] = dense_runs.load_small_config(
            'detection/faster_rcnn_resnet18_voc07',
            root,
            {'train_cfg.val_begin': 0, 'train_cfg.max_iters': 1},
        )
        for name, stem in _CLASSIFICATION_BENCHMARKS.items():
            if stem == 'voc07':  # detection has its own VOC2007
                patch.setenv('MMSYNSSL_DATA', str(data_root / 'voc'))
            source = dense_runs.BENCHMARKS / f'classification/{stem}.py'
            path = classification_data.write_small_config(source, root)
            path.rename(root / f'{name}.py')
    for mode in 'offline', 'online':
        options = {'selftrain.mode': mode, 'train_cfg.max_iters': 1}
        if mode == 'offline':
            options['selftrain'] = dict(
                labeled_fraction=0.5,
                strong_views=True,
                cutmix_prob=0.5,
            )
        configs[mode] = selftrain_runs.build_small_config(
            data_root / 'colors', root, options
        )
    configs['sim2real'] = sim2real_runs.build_small_config(
        sim2real_runs.write_inputs(data_root / 'parts'),
        root,
        {'sim2real.adapted.train_cfg.max_iters': 1},
    )
    for name, config in configs.items():
        config.dump(root / f'{name}.py')


def prepare_commands(root, pretraining_data):
    """Write the inputs of all commands below ``root``.

    Args:
        root: An empty directory, which also receives the outputs.
        pretraining_data: The value of the fixture of that name.

    Returns:
        A ``Command`` for each of ``COMMAND_NAMES``, in a valid order.
    """
    _write_datasets(root / 'data')
    _write_configs(root, pretraining_data)
    checkpoints.write_classifier(root / 'classifier.pth')
    geometry_models.write_model(root / 'geometry.pth')
    commands = {}

    def add_command(name, template, output_file, prerequisite='train'):
        paths = dict(root=root, out=root / name, checkpoint=root / 'train')
        argv = [argument.format(**paths) for argument in template.split()]
        commands[name] = Command(argv, root / name / output_file, prerequisite)

    add_command(
        'predict-geometry',
        'predict {root}/geometry.pth {root}/data/classes/val/0 --out {out}',
        '0.depth.npy',
        None,
    )
    add_command(
        'train', 'train {root}/paper.py --work-dir {out}', 'iter_2.pth', None
    )
    add_command(
        'train-resume',
        'train {root}/paper.py --work-dir {out} --resume {checkpoint} '
        '--no-validate --cfg-options train_cfg.max_iters=3',
        'iter_3.pth',
    )
    for name in 'patches', 'detector':
        template = f'train {{root}}/{name}.py --work-dir {{out}}'
        add_command(f'train-{name}', template, 'last_checkpoint', None)
    add_command(
        'test',
        'test {root}/paper.py {checkpoint} --work-dir {out} --show-dir {out}',
        '000000.png',
    )
    add_command(
        'probe',
        'probe {checkpoint} {root}/data/classes --out {out}/probe.json',
        'probe.json',
    )
    add_command(
        'predict',
        'predict {checkpoint} {root}/data/classes/val/0 --out {out}',
        '0.normal.npy',
    )
    add_command(
        'export-onnx',
        'export {root}/classifier.pth --to onnx --out {out}/model.onnx',
        'model.onnx',
        None,
    )
    add_command(
        'export-openmmlab',
        'export {checkpoint} --to openmmlab --out {out}/model.pth',
        'model.pth',
    )
    for name in _CLASSIFICATION_BENCHMARKS | _DENSE_BENCHMARKS:
        add_command(
            f'benchmark-{name}',
            f'benchmark {{checkpoint}} {{root}}/{name}.py --work-dir {{out}} '
            '--no-random --cfg-options train_cfg.max_iters=1 '
            'train_dataloader.batch_size=2',
            'scores.json',
        )
    for mode in 'offline', 'online':
        add_command(
            f'selftrain-{mode}',
            f'selftrain {{root}}/{mode}.py --work-dir {{out}}',
            'student_ft/last_checkpoint',
            None,
        )
    add_command(
        'predict-segmentor',
        'predict {root}/selftrain-offline/student '
        '{root}/data/colors/images/test --out {out}',
        '4.seg.npy',
        'selftrain-offline',
    )
    add_command(
        'predict-detector',
        'predict {root}/train-detector {root}/data/classes/val/0 --out {out}',
        '0.detections.json',
        'train-detector',
    )
    add_command(
        'predict-classifier',
        'predict {root}/classifier.pth {root}/data/classes/val/0 --out {out}',
        '0.classification.json',
        None,
    )
    add_command(
        'predict-video',
        'predict {checkpoint} {root}/data/clip.avi --out {out} --point-cloud',
        'clip.prediction.mp4',
    )
    add_command(
        'sim2real',
        'sim2real {root}/data/parts/meshes --images {root}/data/parts/real '
        '--config {root}/sim2real.py --work-dir {out}',
        'detector.pth',
        None,
    )
    return commands
