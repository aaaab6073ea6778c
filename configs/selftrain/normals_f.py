# Table 1, "Scratch (f)": PixelNet on the video frames of NYUv2.
_base_ = ['_pixelnet.py', '../benchmarks/normals/_nyuv2.py']

model = dict(
    type='mmsynssl.NormalEstimator',
    data_preprocessor=dict(type='mmsynssl.NormalDataPreProcessor'),
    decode_head=dict(task='normal', num_classes=3, pixels=1500),
)

squash = dict(type='mmsynssl.ResizeWithNormals', scale=(224, 224))
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadNormals'),
    squash,
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    dict(type='mmsynssl.RandomGain'),
    dict(type='mmsynssl.PackNormalInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    squash,
    dict(type='mmsynssl.LoadNormals'),
    dict(type='mmsynssl.PackNormalInputs'),
]
train_dataloader = dict(
    global_batch_size=5,
    dataset=dict(
        _delete_=True,
        type='mmsynssl.NYUv2RawDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

train_cfg = dict(max_iters=60_000)
param_scheduler = [dict(type='StepLR', step_size=50_000, by_epoch=False)]
default_hooks = dict(
    visualization=dict(type='mmsynssl.NormalVisualizationHook')
)
