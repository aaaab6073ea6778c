# The base of the full-scale configs: PixelNet from scratch, and its optimizer.
_base_ = '../benchmarks/_mmseg_runtime.py'

model = dict(
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[1, 1, 1],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(type='mmsynssl.ConvVGG'),
    decode_head=dict(
        type='mmsynssl.PixelNetHead',
        in_channels=[64, 128, 256, 512, 512, 4096],
        hidden_std=0.001,
    ),
    test_cfg=dict(mode='whole'),
)

optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2, bias_decay_mult=0),
)
train_cfg = dict(type='IterBasedTrainLoop', val_interval=20_000)
auto_scale_lr = dict(base_batch_size=5)
