# Settings that the classification benchmarks share.
_base_ = '../../_base_/default_runtime.py'

default_scope = 'mmpretrain'
model = dict(
    type='mmsynssl.TransferClassifier',
    backbone=dict(
        type='mmsynssl.TransferBackbone',
        network=dict(type='mmsynssl.AlexNet'),
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
)

train_dataloader = dict(
    num_workers=4,
    sampler=dict(type='mmsynssl.WholeBatchSampler'),
    collate_fn=dict(type='default_collate'),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    collate_fn=dict(type='default_collate'),
)
test_dataloader = val_dataloader

train_cfg = dict(type='IterBasedTrainLoop', val_interval=20_000)
val_cfg = dict()
test_cfg = dict()

visualizer = dict(type='UniversalVisualizer')
default_hooks = dict(
    visualization=dict(
        type='mmsynssl.PhotoVisualizationHook', enable=False, resize=448
    )
)
