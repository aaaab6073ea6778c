# RTMDet on a pretrained MobileNet, sized for a CPU and for renders of
# 320 x 240 pixels. A child sets num_classes, and each data_root.
_base_ = '../_base_/default_runtime.py'

default_scope = 'mmdet'
default_hooks = dict(visualization=dict(type='DetVisualizationHook'))
visualizer = dict(type='DetLocalVisualizer')
# Winograd convolutions are slower than torch's at so few channels.
env_cfg = dict(channels_last=True, fast_convolutions=False)

model = dict(
    type='RTMDet',
    use_syncbn=False,  # the runner synchronizes BatchNorm, also on CPUs
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        pad_size_divisor=32,
        pad_value=0.45,
    ),
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        out_indices=(-3, -2, -1),
        frozen_stages=2,
        norm_eval=True,
        init_cfg=dict(
            type='Pretrained',
            checkpoint='timm/mobilenetv4_conv_small.e2400_r224_in1k',
        ),
    ),
    neck=dict(
        type='FPN',
        in_channels=[64, 96, 960],
        out_channels=64,
        num_outs=3,
        norm_cfg=dict(type='BN'),
    ),
    bbox_head=dict(
        type='RTMDetSepBNHead',
        num_classes=1,
        in_channels=64,
        feat_channels=64,
        stacked_convs=1,
        with_objectness=False,
        exp_on_reg=True,
        norm_cfg=dict(type='BN'),
        act_cfg=dict(type='ReLU'),
        anchor_generator=dict(
            type='MlvlPointGenerator', offset=0, strides=[8, 16, 32]
        ),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='QualityFocalLoss', use_sigmoid=True, beta=2.0),
        loss_bbox=dict(type='GIoULoss', loss_weight=2.0),
    ),
    train_cfg=dict(
        assigner=dict(type='DynamicSoftLabelAssigner', topk=13),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=1000,
        min_bbox_size=0,
        score_thr=0.02,
        nms=dict(type='nms', iou_threshold=0.5),
        max_per_img=100,
    ),
)

# There is no flip, which would turn an object into its mirror image.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(
        type='RandomResize',
        scale=(400, 300),
        ratio_range=(0.7, 1.3),
        keep_ratio=True,
    ),
    dict(type='mmsynssl.RandomObjectCrop', crop_size=(192, 192)),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(4, 4), keep_empty=False),
    dict(type='mmsynssl.RandomCameraEffects'),
    dict(type='PackDetInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(400, 300), keep_ratio=True),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(
        type='PackDetInputs',
        meta_keys=(
            *('img_id', 'img_path', 'instances'),
            *('ori_shape', 'img_shape', 'scale_factor'),
        ),
    ),
]
renders = dict(type='mmsynssl.RenderedDetDataset', data_root='data/objects')
# Below 16 images a batch, torch's 1 x 1 convolutions on one core are slower.
train_dataloader = dict(
    global_batch_size=16,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(**renders, pipeline=train_pipeline),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(**renders, test_mode=True, pipeline=test_pipeline),
)
test_evaluator = dict(type='CocoMetric', metric='bbox')
test_cfg = dict(type='TestLoop')

train_cfg = dict(type='IterBasedTrainLoop', max_iters=5000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='mmsynssl.ConvMuon', lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0,
        bias_decay_mult=0,
        bypass_duplicate=True,
        custom_keys=dict(backbone=dict(lr_mult=0.2)),
    ),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='LinearLR', by_epoch=False, start_factor=0.05, end=200),
    dict(
        type='LinearLR',
        by_epoch=False,
        start_factor=1,
        end_factor=0.02,
        begin=1500,
        end=5000,
    ),
]
