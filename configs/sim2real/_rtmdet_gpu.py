# _rtmdet.py sized for GPUs and for renders of 640 x 480 pixels.
_base_ = '_rtmdet.py'

model = dict(
    backbone=dict(
        frozen_stages=1, init_cfg=dict(checkpoint='timm/resnet50.a1_in1k')
    ),
    neck=dict(in_channels=[512, 1024, 2048], out_channels=192),
    bbox_head=dict(in_channels=192, feat_channels=192, stacked_convs=2),
)

train_pipeline = _base_.train_pipeline
train_pipeline[2].update(scale=(640, 480))
train_pipeline[3].update(crop_size=(384, 384))
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=(640, 480))
train_dataloader = dict(
    global_batch_size=32, dataset=dict(pipeline=train_pipeline)
)
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

train_cfg = dict(max_iters=20000)
optim_wrapper = dict(type='AmpOptimWrapper', optimizer=dict(lr=1e-3))
param_scheduler = _base_.param_scheduler
param_scheduler[0].update(end=800)
param_scheduler[1].update(begin=6000, end=20000)
