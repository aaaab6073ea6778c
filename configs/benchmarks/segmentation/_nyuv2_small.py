# NYUv2's 13 classes on 397 and 257 frames of 168 x 128.
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadMask'),
    dict(type='RandomCrop', crop_size=(115, 147)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackSegInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadMask'),
    dict(type='PackSegInputs'),
]
frames = dict(
    type='mmsynssl.MaskDataset',
    data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
    data_prefix=dict(img_path='test/img', seg_map_path='test/label13'),
    reduce_zero_label=True,
    metainfo=dict(
        classes=[
            *('bed', 'books', 'ceiling', 'chair', 'floor', 'furniture'),
            *('objects', 'picture', 'sofa', 'table', 'tv', 'wall', 'window'),
        ]
    ),
)
train_dataloader = dict(
    global_batch_size=8,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(**frames, ann_file='seg_train.txt', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        **frames,
        ann_file='seg_val.txt',
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='IoUMetric')
test_evaluator = val_evaluator
