# FCN-AlexNet, with Zhang et al.'s schedule for self-supervised weights.
_base_ = '../_mmseg_runtime.py'

model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[0, 0, 0],
        std=[255, 255, 255],
        bgr_to_rgb=True,
        pad_val=0.45,
        size_divisor=32,
        test_cfg=dict(size_divisor=32),
    ),
    backbone=dict(
        type='mmsynssl.PaddedBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        out_indices=(4,),
        padding=(96, 95),
        fold_bn=True,
        rescale=True,
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    decode_head=dict(
        type='mmsynssl.FCN32sHead',
        in_channels=256,
        channels=4096,
        num_classes=21,
        loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True),
    ),
    test_cfg=dict(mode='whole'),
)

train_cfg = dict(
    type='IterBasedTrainLoop', max_iters=150_000, val_interval=10_000
)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=1e-4, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2, bias_decay_mult=0),
)
param_scheduler = [dict(type='StepLR', by_epoch=False, step_size=50_000)]
auto_scale_lr = dict(enable=False, base_batch_size=20)
