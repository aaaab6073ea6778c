# Table 1: linear classifiers on conv1 to conv5, as in Zhang et al. (2016).
_base_ = '_classifier.py'

model = dict(
    backbone=dict(out_indices=None, frozen_stages='all'),
    # A multiplier of 1 gives the protocol's learning rate.
    head=dict(
        type='mmsynssl.LinearProbes', num_classes=1000, rates=(0.1, 1, 10)
    ),
)

train_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=256, backend='pillow'),
    dict(type='RandomCrop', crop_size=227),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=256, backend='pillow'),
    dict(type='CenterCrop', crop_size=227),
    dict(type='PackInputs'),
]
data = dict(
    type='mmsynssl.ImageNet', data_root='{{$MMSYNSSL_DATA:data}}/imagenet'
)
train_dataloader = dict(
    global_batch_size=256,
    dataset=dict(**data, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    dataset=dict(**data, split='val', pipeline=test_pipeline)
)
test_dataloader = val_dataloader
val_evaluator = dict(type='mmsynssl.ProbeAccuracy')
test_evaluator = val_evaluator

train_cfg = dict(max_iters=140_000)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    constructor='mmsynssl.ProbeRates',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=5e-4),
)
param_scheduler = [dict(type='StepLR', by_epoch=False, step_size=40_000)]
auto_scale_lr = dict(enable=False, base_batch_size=256)
