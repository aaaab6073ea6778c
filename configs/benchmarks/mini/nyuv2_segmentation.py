# 13 classes on NYUv2 at 168 x 128. A stride of 32 would leave 6 x 4 scores,
# so this FCN has a skip connection.
_base_ = ['../segmentation/_fcn32s.py', '../segmentation/_nyuv2_small.py']

model = dict(
    data_preprocessor=dict(size_divisor=1, test_cfg=None),
    backbone=dict(
        out_indices=(0, 1, 2, 3, 4),
        padding=(0, 0),
        fold_bn=False,
        rescale=False,
    ),
    decode_head=dict(
        type='mmsynssl.SkipFCNHead',
        in_channels=[96, 256, 384, 384, 256],
        channels=256,
        skips=[1],
        skip_channels=[64],
        scale=2,
        num_classes=13,
    ),
)
train_cfg = dict(max_iters=300)
optim_wrapper = dict(
    _delete_=True,
    type='AmpOptimWrapper',
    optimizer=dict(
        type='mmsynssl.ConvMuon', lr=2e-3, betas=(0.9, 0.98), weight_decay=0.05
    ),
)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
auto_scale_lr = dict(base_batch_size=8)
