# Metric depth from the last four stages of any backbone, and its schedule.
_base_ = '../_mmseg_runtime.py'

model = dict(
    type='mmsynssl.GeometryEstimator',
    normals=False,
    data_preprocessor=dict(
        type='mmsynssl.GeometryDataPreProcessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        out_indices=(-4, -3, -2, -1),
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    decode_head=dict(type='mmsynssl.PyramidHead', widths=(64, 96, 128, 192)),
)

train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadDepth'),
    dict(type='mmsynssl.RandomWindow', scale=(320, 240)),
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    dict(type='mmsynssl.RandomGain', gains=(0.85, 1.15), tone=1.4),
    dict(type='mmsynssl.PackGeometryInputs'),
]
# Predictions are upsampled and scored against the full-size depth.
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.ResizeImage', scale=(320, 240), keep_ratio=True),
    dict(type='mmsynssl.LoadDepth'),
    dict(type='mmsynssl.PackGeometryInputs'),
]
train_dataloader = dict(
    global_batch_size=16,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(pipeline=train_pipeline),
)
test_dataloader = dict(
    batch_size=1,
    num_workers=None,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(test_mode=True, pipeline=test_pipeline),
)
test_evaluator = dict(type='mmsynssl.DepthMetric')
val_cfg = None

train_cfg = dict(type='IterBasedTrainLoop', max_iters=20_000)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(
    visualization=dict(type='mmsynssl.GeometryVisualizationHook')
)
