# The paper's tasks and weights in minutes on two cores, on scenes that it
# renders. It is the base of the small recipes and of the small Table 6.
_base_ = 'alexnet_scenenet.py'

# LightTop replaces fc6 and fc7, which are not transferred.
decoder = dict(_delete_=True, type='PatchDecoder', scale=4)
model = dict(
    data_preprocessor=dict(input_size=99),
    neck=dict(
        _delete_=True,
        type='LightTop',
        channels=256,
        skips=[1],
        skip_channels=[64],
    ),
    contrastive_head=dict(in_index=0, hidden_channels=512, out_channels=128),
    physical_heads=dict(
        depth=dict(decoder=decoder),
        contour=dict(decoder=decoder),
        normal=dict(decoder=decoder),
    ),
)

scenes = dict(
    data_root=None,
    render=dict(scenes=250, pairs=16, size=(128, 96), seed=0, quality='draft'),
)
train_pipeline = [
    dict(type='RandomResizedCropViews', size=99, sides=(0.7, 1.0)),
    dict(type='RandomFlipViews'),
    dict(type='PackViews', target_size=44),
]
val_pipeline = [
    dict(type='ResizeViews', size=99),
    dict(type='PackViews', target_size=44),
]
train_dataloader = dict(
    global_batch_size=16,
    dataset=dict(**scenes, pipeline=train_pipeline),
)
val_dataloader = dict(
    num_workers=0,
    dataset=dict(**scenes, pairs_per_scene=None, pipeline=val_pipeline),
)
test_dataloader = val_dataloader

# In so few iterations, the paper's SGD barely improves on random features.
optim_wrapper = dict(
    optimizer=dict(
        _delete_=True,
        type='ConvMuon',
        lr=2e-3,
        betas=(0.9, 0.98),
        weight_decay=0.05,
    )
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, end=30, by_epoch=False),
    dict(type='CosineAnnealingLR', by_epoch=False),
]
train_cfg = dict(max_iters=1000, val_interval=250)
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(
    checkpoint=dict(interval=250),
    adaptation=dict(
        network=dict(channels=128),
        dataloader=dict(
            global_batch_size=8,
            dataset=dict(data_root=None, pipeline=train_pipeline),
        ),
    ),
)
