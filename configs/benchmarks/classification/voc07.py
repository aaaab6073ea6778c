# Tables 4 and 6: all layers fine-tuned on PASCAL VOC 2007, as in
# Krähenbühl et al. (2016).
_base_ = '_classifier.py'

model = dict(
    backbone=dict(out_indices=(-1,), fold_bn=True, rescale=True),
    head=dict(type='mmsynssl.MultiLabelHead', num_classes=20),
)

windows = dict(type='mmsynssl.RandomWindows', size=227, sides=(114, 454))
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
data = dict(
    type='mmsynssl.VOCClassification',
    data_root='{{$MMSYNSSL_DATA:data}}/VOCdevkit/VOC2007',
)
train_dataloader = dict(
    global_batch_size=16,
    dataset=dict(**data, split='trainval', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=8, dataset=dict(**data, split='test', pipeline=test_pipeline)
)
test_dataloader = val_dataloader
val_evaluator = dict(type='AveragePrecision', prefix='voc')
test_evaluator = val_evaluator

train_cfg = dict(max_iters=80_000)
optim_wrapper = dict(
    type='AmpOptimWrapper',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=1e-6),
    # fc6 to fc8 are randomly initialized and have a 10x learning rate, as in
    # Ren & Lee (2018).
    paramwise_cfg=dict(
        bias_lr_mult=2, custom_keys=dict(head=dict(lr_mult=10))
    ),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type='StepLR', by_epoch=False, step_size=10_000, gamma=0.5)
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
