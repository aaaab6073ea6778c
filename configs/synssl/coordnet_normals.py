# A small network that learns normals from the one-hour recipe's rooms alone.
# configs/selftrain/normals_joined.py scores it on NYUv2, and fine-tunes it.
_base_ = 'alexnet_1h.py'

decoder = dict(scale=2)
model = dict(
    data_preprocessor=dict(input_size=72),
    backbone=dict(_delete_=True, type='CoordNet', channels=(24, 48, 96, 160)),
    neck=dict(channels=128, skips=[1, 0], skip_channels=[64, 32]),
    physical_heads=dict(
        depth=dict(decoder=decoder, loss_weight=2),
        contour=None,
        normal=dict(decoder=decoder, angular=True),
        semantic=dict(loss_weight=0.5),
    ),
    patch_head=None,
)

pack = dict(type='PackViews', target_size=(40, 32))
train_dataloader = dict(
    dataset=dict(
        patches=None,
        pipeline=[
            dict(type='RandomResizedCropViews', size=(80, 64), sides=(0.8, 1)),
            dict(type='RandomFlipViews', together=False),
            dict(type='RandomToneViews'),
            pack,
        ],
    ),
)
val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[dict(type='ResizeViews', size=(80, 64)), pack])
)

optim_wrapper = dict(optimizer=dict(min_side=32, lr=0.01, weight_decay=0.05))
train_cfg = dict(max_iters=3000, val_interval=1000)
