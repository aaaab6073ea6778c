# NYUv2's 795 and 654 frames at 168 x 128, in SNU's layout.
train_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadNormals'),
    dict(type='RandomCrop', crop_size=(115, 147)),
    dict(type='mmsynssl.RandomFlipWithNormals', prob=0.5),
    dict(type='mmsynssl.PackNormalInputs'),
]
test_pipeline = [
    dict(type='mmsynssl.LoadUprightImage'),
    dict(type='mmsynssl.LoadNormals'),
    dict(type='mmsynssl.PackNormalInputs'),
]
train_dataloader = dict(
    global_batch_size=8,
    num_workers=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    dataset=dict(
        type='mmsynssl.NormalDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
        data_prefix=dict(img_path='train/img', normal_path='train/norm'),
        convention='away',
        metainfo=dict(ground_truth='plane-fit-small'),
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='mmsynssl.NormalDataset',
        data_root='{{$MMSYNSSL_DATA:data}}/nyuv2',
        data_prefix=dict(
            img_path='test/img',
            normal_path='test/norm',
            seg_map_path='test/label13',
        ),
        convention='away',
        metainfo=dict(
            ground_truth='plane-fit-small',
            regions=dict(chair=4, sofa=9, bed=1),
        ),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='mmsynssl.NormalMetric')
test_evaluator = val_evaluator
