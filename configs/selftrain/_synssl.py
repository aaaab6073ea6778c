# PixelNet's head on the AlexNet of synthetic pre-training. The checkpoint is
# MMSYNSSL_PRETRAINED, by default the quick start's.
alexnet = dict(
    data_preprocessor=dict(mean=[0, 0, 0], std=[255, 255, 255]),
    backbone=dict(
        _delete_=True,
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        out_indices=(0, 1, 2, 3, 4),
        init_cfg=dict(
            type='Pretrained',
            checkpoint='{{$MMSYNSSL_PRETRAINED:work_dirs/quickstart}}',
        ),
    ),
    decode_head=dict(in_channels=[96, 256, 384, 384, 256]),
)
