from types import SimpleNamespace

import pytest
from mmengine import Config, DefaultScope
from mmengine.registry import MODELS

from mmsynssl.engine.hooks.class_count_hook import (
    ClassCountHook,
    check_class_count,
)
from mmsynssl.utils import UserError
from tests.helpers.classification_data import write_lines, write_striped_image

CLASSES = ['ant', 'bee', 'cat']
BACKBONE = dict(type='ResNet', depth=18, stem_channels=4, base_channels=4)


def build_model(scope, **config):
    with DefaultScope.overwrite_default_scope(scope):
        return MODELS.build(Config(dict(config, _scope_=scope)).to_dict())


def build_seg_head(num_classes, **options):
    head = dict(type='FCNHead', in_channels=32, channels=2)
    return head | dict(num_classes=num_classes, **options)


def build_segmentor(decode_head, auxiliary_head=None):
    heads = dict(decode_head=decode_head, auxiliary_head=auxiliary_head)
    return build_model(
        'mmseg', type='EncoderDecoder', backbone=BACKBONE, **heads
    )


def build_classifier(num_classes):
    head = dict(type='LinearClsHead', in_channels=32, num_classes=num_classes)
    return build_model(
        'mmpretrain', type='ImageClassifier', backbone=BACKBONE, head=head
    )


def build_dataset(classes):
    return SimpleNamespace(metainfo=dict(classes=classes))


def build_runner(model, step=0, **datasets):
    dataloaders = {
        f'{split}_dataloader': SimpleNamespace(dataset=dataset)
        for split, dataset in datasets.items()
    }
    val_loop = datasets.get('val')
    return SimpleNamespace(
        model=model, iter=step, val_loop=val_loop, **dataloaders
    )


@pytest.mark.parametrize('num_classes', [2, 19])
def test_decode_and_auxiliary_heads_are_checked(num_classes):
    valid_head, invalid_head = build_seg_head(3), build_seg_head(num_classes)
    dataset = build_dataset(CLASSES)
    check_class_count(build_segmentor(valid_head, valid_head), dataset, 'val')
    model = build_segmentor(invalid_head, [valid_head, invalid_head])
    message = (
        f'^model.decode_head.num_classes is {num_classes} and '
        f'model.auxiliary_head.1.num_classes is {num_classes}, but '
        r'val_dataloader.dataset has 3 classes \(ant, bee, cat\)'
    )
    for candidate in model, SimpleNamespace(student=model):
        with pytest.raises(UserError, match=message):
            check_class_count(candidate, dataset, 'val')


def test_boundary_and_sigmoid_heads_are_accepted():
    boundary_head = build_seg_head(2, type='STDCHead')
    model = build_segmentor(build_seg_head(3), boundary_head)
    check_class_count(model, build_dataset(CLASSES), 'train')
    loss = dict(type='CrossEntropyLoss', use_sigmoid=True)
    options, dataset = dict(threshold=0.5), build_dataset(CLASSES[:2])
    model = build_segmentor(build_seg_head(1, loss_decode=loss, **options))
    check_class_count(model, dataset, 'train')
    model = build_segmentor(build_seg_head(1, **options))
    with pytest.raises(UserError, match='num_classes is 1'):
        check_class_count(model, dataset, 'train')


@pytest.mark.slow
def test_detector_heads_are_checked_except_the_rpn():
    box_head = dict(type='Shared2FCBBoxHead', in_channels=2, fc_out_channels=2)
    mask_head = dict(type='FCNMaskHead', num_convs=0, in_channels=2)
    extractor = dict(
        type='SingleRoIExtractor',
        roi_layer=dict(type='RoIAlign', output_size=7),
        out_channels=2,
        featmap_strides=[16],
    )
    with DefaultScope.overwrite_default_scope('mmdet'):
        config = dict(
            type='mmdet.MaskRCNN',
            backbone=BACKBONE,
            rpn_head=dict(type='RPNHead', in_channels=2, feat_channels=2),
            roi_head=dict(
                type='StandardRoIHead',
                bbox_roi_extractor=extractor,
                bbox_head=dict(box_head, num_classes=3),
                mask_head=mask_head,
            ),
            train_cfg=None,
            test_cfg=dict(rpn=None, rcnn=None),
        )
        model = MODELS.build(Config(dict(model=config)).model)
    message = '^model.roi_head.mask_head.num_classes is 80, but'
    with pytest.raises(UserError, match=message):
        check_class_count(model, build_dataset(CLASSES), 'train')


def test_upstream_splits_must_agree_on_class_indices(tmp_path):
    from mmpretrain.datasets import CustomDataset

    def build_split(name, classes):
        for class_name in classes:
            write_striped_image(tmp_path / name / class_name / '1.jpg', 0)
        return CustomDataset(data_prefix=str(tmp_path / name))

    model, train = build_classifier(3), build_split('train', CLASSES)
    val = build_split('prefix', ['ant', 'bee'])
    ClassCountHook().before_train(build_runner(model, train=train, val=val))
    val = build_split('shifted', ['ant', 'cat'])
    message = "'cat' has the index 1 in val_dataloader.*but 2 in train_"
    with pytest.raises(UserError, match=message):
        runner = build_runner(model, train=train, val=val)
        ClassCountHook().before_train(runner)

    write_lines(tmp_path / 'list.txt', ['a.jpg 0', 'b.jpg 3'])
    unnamed = CustomDataset(ann_file=str(tmp_path / 'list.txt'))
    with pytest.raises(UserError, match='is 3, but .* has the label 3'):
        check_class_count(model, unnamed, 'train')


@pytest.mark.parametrize(
    'method, step, is_rejected',
    [
        ('before_train', 0, False),
        ('before_train', 5, True),
        ('before_test', 0, True),
    ],
)
def test_only_fine_tuning_may_reorder_classes(method, step, is_rejected):
    dataset, hook = build_dataset(CLASSES[::-1]), ClassCountHook()
    runner = build_runner(
        build_classifier(3), step, train=dataset, test=dataset
    )
    checkpoint = dict(meta=dict(dataset_meta=dict(classes=CLASSES)))
    hook.after_load_checkpoint(runner, checkpoint)
    if is_rejected:
        with pytest.raises(UserError, match='but 2 in the checkpoint'):
            getattr(hook, method)(runner)
    else:
        getattr(hook, method)(runner)
