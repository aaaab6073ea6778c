# Depth and normals from rendered rooms alone, in an hour on two cores.
_base_ = '_rooms.py'

model = dict(
    type='mmsynssl.GeometryEstimator',
    data_preprocessor=dict(
        type='mmsynssl.GeometryDataPreProcessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        init_cfg=dict(
            type='Pretrained',
            checkpoint='timm/vit_small_patch14_dinov2.lvd142m',
        ),
        out_indices=None,
        return_input=True,
        adapter_rank=16,
        # No gradient passes the first half, which saves a quarter of a step.
        adapter_layers=r'blocks\.([6-9]|1[01])\.',
    ),
    decode_head=dict(
        type='mmsynssl.PyramidHead',
        stem_channels=(16, 32, 48),
        widths=(16, 40, 80, 160),
        depths=(1, 1, 1, 3),
    ),
)

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(
        type='mmsynssl.ConvMuon',
        min_side=32,
        lr=0.004,
        betas=(0.9, 0.99),
        weight_decay=0.05,
    ),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15))),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, end=40, by_epoch=False),
    dict(type='PolyLR', by_epoch=False),
]
train_cfg = dict(type='IterBasedTrainLoop', max_iters=1500, val_interval=500)
auto_scale_lr = dict(base_batch_size=8)
default_hooks = dict(checkpoint=dict(interval=250))
