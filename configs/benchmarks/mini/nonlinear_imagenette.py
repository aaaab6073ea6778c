# Non-linear probes on Imagenette at 99 pixels.
_base_ = '../classification/nonlinear_imagenet.py'

model = dict(head=dict(num_classes=10, channels=512, grid=2))

train_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=112, backend='pillow'),
    dict(type='RandomCrop', crop_size=99),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadPhoto'),
    dict(type='ResizeEdge', scale=112, backend='pillow'),
    dict(type='CenterCrop', crop_size=99),
    dict(type='PackInputs'),
]
data = dict(
    type='mmsynssl.ClassFolders',
    data_root='{{$MMSYNSSL_DATA:data}}/imagenette',
)
train_dataloader = dict(
    global_batch_size=32,
    num_workers=None,
    dataset=dict(**data, pipeline=train_pipeline),
)
val_dataloader = dict(
    num_workers=0, dataset=dict(**data, pipeline=test_pipeline)
)
test_dataloader = val_dataloader

train_cfg = dict(max_iters=375)
param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]
auto_scale_lr = dict(base_batch_size=32)
default_hooks = dict(checkpoint=dict(interval=125))
