# mmpretrain's SimCLR with our AlexNet, for as long as alexnet_1h.py takes.
_base_ = 'mmpretrain::simclr/simclr_resnet50_16xb256-coslr-200e_in1k.py'

model = dict(
    backbone=dict(_delete_=True, type='mmsynssl.AlexNet', out_indices=[4]),
    neck=dict(in_channels=256),
)

# Its own augmentation, with the blur shrunk as the views are.
views = _base_.view_pipeline
views[0].scale = 99
views[-1].magnitude_range = (0.05, 0.9)
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='MultiView', num_views=2, transforms=[views]),
    dict(type='PackInputs'),
]
train_dataloader = dict(
    batch_size=None,
    global_batch_size=64,
    num_workers=None,
    persistent_workers=False,
    drop_last=True,
    dataset=dict(
        _delete_=True,
        type='mmpretrain.CustomDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/photos/scenes',
        with_label=False,
        pipeline=train_pipeline,
    ),
)

# The best row of studies/simclr_rates.py.
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=5e-4, weight_decay=0.05)
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, end=30, by_epoch=False),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
train_cfg = dict(_delete_=True, by_epoch=False, max_iters=3200)
default_hooks = dict(
    logger=dict(interval=50),
    checkpoint=dict(by_epoch=False, interval=250),
)
auto_scale_lr = dict(base_batch_size=64)
sync_bn = 'torch'
log_processor = dict(by_epoch=False)
randomness = dict(seed=0)
