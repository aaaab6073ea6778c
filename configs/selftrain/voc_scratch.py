# Table 3, "Scratch": a linear classifier on hypercolumns, scored on VOC2012's
# validation set.
_base_ = ['_pixelnet.py', '../benchmarks/segmentation/_voc_sbd.py']

model = dict(
    type='EncoderDecoder',
    decode_head=dict(
        num_classes=21, pixels=2000, hidden_layers=0, top_dropout=0.95
    ),
)

squash = dict(type='mmsynssl.ResizeWithLabels', scale=(224, 224))
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadMask'),
    squash,
    dict(type='RandomFlip', prob=0.5),
    dict(type='mmsynssl.RandomGain'),
    dict(type='PackSegInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    squash,
    dict(type='mmsynssl.LoadMask'),
    dict(type='PackSegInputs'),
]
train_dataloader = dict(
    global_batch_size=5,
    dataset=dict(split='train_aug', pipeline=train_pipeline),
)
val_dataloader = dict(
    dataset=dict(split='val', without=None, pipeline=test_pipeline)
)
test_dataloader = val_dataloader

train_cfg = dict(max_iters=160_000)
param_scheduler = [dict(type='StepLR', step_size=100_000, by_epoch=False)]
