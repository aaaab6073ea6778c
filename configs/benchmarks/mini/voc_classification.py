# Multi-label classification on a few hundred images of VOC 2012, at 99 pixels.
_base_ = '../classification/voc07.py'

model = dict(head=dict(channels=512, grid=2))

windows = dict(type='mmsynssl.RandomWindows', size=99, sides=(227, 454))
train_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    windows,
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(**windows, count=10),
    dict(type='PackInputs'),
]
data = dict(data_root='{{$MMSYNSSL_DATA:data}}/VOCdevkit/VOC2012')
train_dataloader = dict(
    num_workers=None,
    dataset=dict(**data, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    num_workers=0, dataset=dict(**data, split='val', pipeline=test_pipeline)
)
test_dataloader = val_dataloader

train_cfg = dict(max_iters=400)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
default_hooks = dict(checkpoint=dict(interval=100))
