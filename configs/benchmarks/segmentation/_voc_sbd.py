# FCN's splits: SBD's 8,498 training images, and 736 disjoint VOC images.
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadMask'),
    dict(type='PackSegInputs'),
]
test_pipeline = train_pipeline
images = dict(
    type='mmsynssl.VOCSegDataset', data_root='{{$MMSYNSSL_DATA:data}}'
)
train_dataloader = dict(
    global_batch_size=20,
    num_workers=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(**images, split='sbd_train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        **images,
        split='seg11valid',
        without='sbd_train',
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='IoUMetric')
test_evaluator = val_evaluator
