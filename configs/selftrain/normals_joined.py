# Both papers combined at a small budget. Teacher and student start from the
# whole network of configs/synssl/coordnet_normals.py, or MMSYNSSL_PRETRAINED.
_base_ = 'normals_mini.py'

model = dict(
    data_preprocessor=dict(mean=[0, 0, 0], std=[255, 255, 255]),
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.CoordNet', channels=(24, 48, 96, 160)),
        out_indices=None,
        init_cfg=dict(
            type='Pretrained',
            checkpoint='{{$MMSYNSSL_PRETRAINED:work_dirs/coordnet_normals}}',
        ),
    ),
    decode_head=dict(
        _delete_=True,
        type='mmsynssl.SkipFCNHead',
        channels=128,
        skips=[1, 0],
        skip_channels=[64, 32],
        scale=2,
        num_classes=3,
    ),
    transfer_decoder=True,
    angular=True,
)

optim_wrapper = dict(optimizer=dict(lr=0.006))
train_cfg = dict(max_iters=1500)
selftrain = dict(student=dict(length=1), finetune=dict(length=0.5))
