# The skip-connected FCN of configs/synssl/fcn_rendered.py, and its schedule.
_base_ = '../_mmseg_runtime.py'

model = dict(
    type='mmsynssl.NormalEstimator',
    data_preprocessor=dict(
        type='mmsynssl.NormalDataPreProcessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        pad_val=0.45,
        size_divisor=1,
    ),
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        out_indices=(0, 1, 2, 3, 4),
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    decode_head=dict(
        type='mmsynssl.SkipFCNHead',
        channels=512,
        skips=[1, 0],
        skip_channels=[256, 128],
        scale=4,
        num_classes=3,
    ),
    transfer_decoder=False,
)

train_cfg = dict(
    type='IterBasedTrainLoop', max_iters=20_000, val_interval=20_000
)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=3e-4, weight_decay=0.05),
)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(
    visualization=dict(type='mmsynssl.NormalVisualizationHook')
)
