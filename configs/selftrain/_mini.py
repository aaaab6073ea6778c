# The base of the small configs: PixelNet's head on a network of 0.2 million
# parameters, for 80 x 64 images.
_base_ = '_pixelnet.py'

model = dict(
    data_preprocessor=dict(std=[64, 64, 64]),
    backbone=dict(type='mmsynssl.CoordNet'),
    decode_head=dict(
        in_channels=[32, 64, 96],
        channels=64,
        pixels=256,
        dropout_ratio=0,
        hidden_std=None,
    ),
)

window = dict(type='mmsynssl.RandomWindow', scale=(80, 64))
colours = dict(type='mmsynssl.RandomGain', gains=(0.8, 1.2), tone=1.5)
shrink = dict(type='mmsynssl.ResizeWithLabels', scale=(80, 64))

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(
        _delete_=True,
        type='mmsynssl.ConvMuon',
        min_side=32,
        lr=0.015,
        betas=(0.9, 0.99),
        weight_decay=0.05,
    ),
    paramwise_cfg=None,
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, end=60, by_epoch=False),
    dict(type='PolyLR', by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(logger=dict(interval=200), checkpoint=dict(interval=500))

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/photos/scenes',
    mode='offline',
    flip=True,
    student=dict(length=7),  # the ratio of the paper's h to its f
)
