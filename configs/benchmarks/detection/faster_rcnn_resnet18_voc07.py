# Faster R-CNN with a feature pyramid, for configs/synssl/resnet18_scenenet.py.
# For ResNet-50, set the depth and neck.in_channels=[256,512,1024,2048].
_base_ = ['mmdet::_base_/models/faster-rcnn_r50_fpn.py', '_voc07.py']

model = dict(
    data_preprocessor=dict(
        mean=[0, 0, 0], std=[255, 255, 255], pad_value=0.45
    ),
    backbone=dict(
        _delete_=True,
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmpretrain.ResNet', depth=18),
        out_indices=(0, 1, 2, 3),
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    neck=dict(in_channels=[64, 128, 256, 512]),
    roi_head=dict(
        bbox_roi_extractor=dict(type='mmsynssl.Float32RoIExtractor'),
        bbox_head=dict(num_classes=20),
    ),
)

train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='LoadAnnotations'),
    dict(
        type='RandomChoiceResize',
        scales=[(1333, size) for size in range(480, 801, 32)],
        keep_ratio=True,
    ),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='Resize', scale=(1333, 800), keep_ratio=True),
    dict(type='LoadAnnotations'),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(
    global_batch_size=16, dataset=dict(pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(type='IterBasedTrainLoop', max_iters=9000, val_interval=3000)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=0.02, momentum=0.9, weight_decay=1e-4),
)
param_scheduler = [
    dict(type='LinearLR', by_epoch=False, start_factor=1e-3, end=500),
    dict(type='MultiStepLR', by_epoch=False, milestones=[6000, 8000]),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
