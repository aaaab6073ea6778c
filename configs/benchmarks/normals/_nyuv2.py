# NYUv2's 795 and 654 labeled frames, with Ladicky's normals.
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadNormals'),
    dict(type='mmsynssl.ResizeWithNormals', scale=(320, 240)),
    dict(type='RandomCrop', crop_size=(227, 291)),
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='mmsynssl.PackNormalInputs'),
]
# Predictions are upsampled and scored against the full-size normals.
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.ResizeWithNormals', scale=(320, 240)),
    dict(type='mmsynssl.LoadNormals'),
    dict(type='mmsynssl.PackNormalInputs'),
]
frames = dict(
    type='mmsynssl.NYUv2Dataset',
    data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
    ground_truth='ladicky',
)
train_dataloader = dict(
    global_batch_size=16,
    num_workers=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(**frames, split='train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=4,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        **frames, split='test', test_mode=True, pipeline=test_pipeline
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='mmsynssl.NormalMetric')
test_evaluator = val_evaluator
